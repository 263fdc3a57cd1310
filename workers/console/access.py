"""Who may use the console, and from which page."""

import hashlib
import hmac

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from workers.console.settings import ConsoleSettings, is_loopback

COOKIE = "hoaxwatch"
OPEN = ("/healthz", "/sign-in", "/static/")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


class Refused(Exception):
    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


class Access:
    def __init__(self, settings: ConsoleSettings) -> None:
        self._user_header = settings.user_header
        self._token = settings.token.get_secret_value() if settings.token else None
        # A cookie goes to every port of a host, so it is not the token itself.
        self._session = hmac.new(_bytes(self._token or ""), b"session", hashlib.sha256).hexdigest()

    def user(self, request: web.Request) -> str | None:
        return request.headers.get(self._user_header) if self._user_header else None

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.method not in ("GET", "HEAD"):
            _require_our_page(request)
        if not request.path.startswith(OPEN):
            self._require_a_user(request)
        return await handler(request)

    def _require_a_user(self, request: web.Request) -> None:
        if self._user_header and not self.user(request):
            raise Refused(403, "the proxy did not name the user")
        if self._token:
            bearer = request.headers.get("Authorization", "")
            bearer = bearer[7:] if bearer[:7].lower() == "bearer " else ""
            if not (_same(bearer, self._token) or _same(request.cookies.get(COOKIE, ""), self._session)):
                raise Refused(401, "sign in, or send the token as `Authorization: Bearer`")
        elif not self._user_header and not is_loopback(_address(f"//{request.host}")[0]):
            # Any site can point its own name at 127.0.0.1.
            raise Refused(403, "without a token, use the address localhost or 127.0.0.1")

    def sign_in(self, request: web.Request, token: str) -> web.Response:
        if not (self._token and _same(token, self._token)):
            raise Refused(403, "that is not the token")
        response, secure = web.json_response({}), request.headers.get("Origin", "").startswith("https:")
        response.set_cookie(COOKIE, self._session, httponly=True, samesite="Lax", secure=secure or None)
        return response


def _require_our_page(request: web.Request) -> None:
    """Programs send neither header. A form cannot send JSON, and another site's script must ask first."""
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    is_ours = (
        site == "same-origin" if site else not origin or _address(origin) == _address(f"//{request.host}")
    )
    if not is_ours:
        raise Refused(403, "another site may not write here")
    if request.method == "POST" and request.content_type != "application/json":
        raise Refused(415, "send JSON, with `Content-Type: application/json`")


def _address(url: str) -> tuple[str, int | None]:
    try:
        return URL(url).host or "", URL(url).explicit_port
    except ValueError:
        return "", None


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(_bytes(given), _bytes(secret))


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
