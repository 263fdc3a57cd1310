"""The console as an aiohttp application: its routes, and how a failure reaches a person or a program."""

from collections.abc import Sequence

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ValidationError
from redis import RedisError

from model.errors import HoaxwatchError, describe
from workers.console.access import HEADERS, Access, Refused
from workers.console.pages import STATIC, render
from workers.console.pictures import Gone
from workers.events import MAX_EVENT_BYTES


class SignIn(BaseModel):
    token: str


def application(access: Access, routes: Sequence[web.RouteDef]) -> web.Application:
    async def sign_in(request: web.Request) -> web.Response:
        return access.sign_in(request, SignIn.model_validate_json(await request.read()).token)

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")

    app = web.Application(middlewares=[_explained, access.guard], client_max_size=MAX_EVENT_BYTES)
    app.add_routes(
        [*routes, web.post("/sign-in", sign_in), web.get("/healthz", alive), web.static("/static", STATIC)]
    )
    app.on_response_prepare.append(add_headers)
    return app


@web.middleware
async def _explained(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refused as refusal:
        status, why = refusal.status, str(refusal)
    except web.HTTPClientError as error:
        status, why = error.status, error.text or error.reason
    except ValidationError as error:
        status, why = 400, describe(error)
    except HoaxwatchError as error:
        status, why = 410 if isinstance(error, Gone) else 400, str(error)
    except RedisError:
        status, why = 503, "Redis cannot be reached"
    if "text/html" not in request.headers.get("Accept", ""):
        return web.json_response({"error": why}, status=status)
    html = render("refusal", page="refusal", blur=True, user=None, why=why, signs_in=status == 401)
    return web.Response(text=html, status=status, content_type="text/html")
