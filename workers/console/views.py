"""The console's pages, and the parts of them that its script fetches."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Any

from aiohttp import web
from cachetools import LRUCache

from model.bundle import Bundle
from workers.console.access import Access, Refused
from workers.console.api import PAGE, Api, number_in, verdict_of
from workers.console.feed import Feed, Filter
from workers.console.pages import pictures_of, render
from workers.console.pictures import LARGE, SMALL, Thumbnails, as_scored
from workers.events import Verdict
from workers.images.base import ImageLoader
from workers.view.store import Store

if TYPE_CHECKING:
    from model.explain import Explainer

MOST_WAITING = 4


class Explanations:
    """One at a time. The model is loaded for the first."""

    def __init__(self, bundle: str, loader: ImageLoader) -> None:
        self._bundle, self._loader = bundle, loader
        self._thread, self._turns = ThreadPoolExecutor(1, "explain"), asyncio.Semaphore(MOST_WAITING)
        self._made = LRUCache[tuple[str, tuple[str, int]], str](64)

    @cached_property
    def _explainer(self) -> Explainer:
        from model.explain import Explainer

        return Explainer(Bundle.open(self._bundle))

    async def of(self, verdict: Verdict) -> str:
        if (html := self._made.get(key := (verdict.post_id, verdict.rank))) is None:
            if self._turns.locked():
                raise Refused(429, "other posts are being explained: try again in a moment")
            async with self._turns:
                scored = verdict.first_image
                image = (await as_scored(self._loader, scored)).data if scored else None
                html = self._made[key] = await asyncio.wrap_future(
                    self._thread.submit(self._html, verdict, image)
                )
        return html

    def _html(self, verdict: Verdict, image: bytes | None) -> str:
        found = self._explainer.explain(verdict.text, image)
        return render("explanation", explanation=found, maps=pictures_of(found, image), verdict=verdict)


class Views:
    def __init__(
        self,
        feed: Feed,
        store: Store,
        api: Api,
        access: Access,
        loader: ImageLoader,
        bundle: str,
        *,
        blur: bool,
    ) -> None:
        self._feed, self._store, self._api, self._access, self._blur = feed, store, api, access, blur
        self._thumbnails, self._explanations = Thumbnails(loader), Explanations(bundle, loader)
        pages = (self.queue, self.post, self.reviews, self.status, self.image, self.explanation)
        self.routes = [web.get("/", self.live), *(web.get(f"/{each.__name__}", each) for each in pages)]

    def _page(self, request: web.Request, name: str, **values: Any) -> web.Response:
        html = render(name, page=name, blur=self._blur, user=self._access.user(request), **values)
        return web.Response(text=html, content_type="text/html")

    async def live(self, request: web.Request) -> web.Response:
        wanted = Filter(*(request.query.get(name, "") for name in ("verdict", "basis", "words")))
        return self._page(
            request, "live", verdicts=await asyncio.to_thread(self._feed.latest, wanted), wanted=wanted
        )

    async def queue(self, request: web.Request) -> web.Response:
        cards, length = await asyncio.to_thread(self._feed.cards, time.time())
        return self._page(request, "queue", cards=cards, length=length)

    async def post(self, request: web.Request) -> web.Response:
        return self._page(request, "post", verdict=await self._verdict(request))

    async def reviews(self, request: web.Request) -> web.Response:
        reviews, total = await self._api.page(request)
        return self._page(
            request, "reviews", reviews=reviews, total=total, following=number_in(request, "skip") + PAGE
        )

    async def status(self, request: web.Request) -> web.Response:
        snapshot = await asyncio.to_thread(self._store.status)
        return self._page(request, "status", status=snapshot and json.loads(snapshot))

    async def explanation(self, request: web.Request) -> web.Response:
        return web.Response(
            text=await self._explanations.of(await self._verdict(request)), content_type="text/html"
        )

    async def image(self, request: web.Request) -> web.Response:
        """Only one that a verdict names, so this is no proxy for other addresses."""
        images = (await self._verdict(request)).images
        wanted = request.query.get("sha256")
        if not (
            report := next((each for each in images if each.status == "ok" and each.sha256 == wanted), None)
        ):
            raise Refused(404, "the post has no such image")
        jpeg = await self._thumbnails.of(report, LARGE if "large" in request.query else SMALL)
        return web.Response(
            body=jpeg, content_type="image/jpeg", headers={"Cache-Control": "private, max-age=600"}
        )

    async def _verdict(self, request: web.Request) -> Verdict:
        return await verdict_of(self._store, request.query.get("id", ""))
