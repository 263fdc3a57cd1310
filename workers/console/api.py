"""The HTTP API for reviews."""

import asyncio
import json
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from aiohttp import web
from pydantic import ConfigDict, Field

from model.errors import HoaxwatchError
from workers.console.access import Access, Refused
from workers.events import MAX_IMAGES, MAX_TEXT, Message, Name, Verdict
from workers.reviews.desk import Desk, opinion_of, reviews_of_post
from workers.reviews.review import Review
from workers.reviews.topic import Follower, publish, withdraw
from workers.streams.settings import KafkaSettings, TopicSettings
from workers.view.store import Store

PAGE = 100


class Submission(Message):
    model_config = ConfigDict(extra="forbid")

    label: str
    scope: str | None = None
    reviewer: str | None = None
    note: str | None = None
    link: str | None = None
    post_id: Name | None = None
    version: str | None = None
    picture: int | None = None
    images: list[str] = Field([], max_length=MAX_IMAGES)
    text: str = Field("", max_length=MAX_TEXT)


def number_in(request: web.Request, name: str) -> int:
    if not (text := request.query.get(name, "0")).isdecimal() or len(text) > 9:
        raise Refused(400, f"`{name}` must be a whole number")
    return int(text)


async def verdict_of(store: Store, post_id: str) -> Verdict:
    (verdict,) = await asyncio.to_thread(store.verdicts, [post_id])
    if verdict is None:
        raise Refused(404, "this post has no verdict, or was withdrawn")
    return verdict


class Api:
    def __init__(
        self,
        kafka: KafkaSettings,
        topics: TopicSettings,
        follower: Follower,
        store: Store,
        desk: Desk,
        access: Access,
    ) -> None:
        self._kafka, self._topics = kafka, topics
        self._follower, self._store, self._desk, self._access = follower, store, desk, access
        self.routes = [
            web.get("/api/reviews", self.listed),
            web.post("/api/reviews", self.add),
            web.get("/api/reviews/{id}", self.one),
            web.delete("/api/reviews/{id}", self.remove),
        ]

    async def page(self, request: web.Request) -> tuple[list[Review], int]:
        skip, book = number_in(request, "skip"), self._follower.book
        return await asyncio.to_thread(list, islice(book, skip, skip + PAGE)), len(book)

    async def listed(self, request: web.Request) -> web.Response:
        reviews, total = await self.page(request)
        return web.json_response({"reviews": _plain(reviews), "total": total})

    async def one(self, request: web.Request) -> web.Response:
        return web.json_response(_plain([self._named(request)])[0])

    async def add(self, request: web.Request) -> web.Response:
        asked = Submission.model_validate_json(await request.read())
        opinion = opinion_of(
            dict(asked) | {"reviewer": self._access.user(request) or asked.reviewer or "anonymous"}
        )
        if bool(asked.post_id) == bool(asked.images or asked.text):
            raise Refused(400, "give either `post_id`, or `images` and `text`")
        if asked.post_id:
            verdict = await verdict_of(self._store, asked.post_id)
            if asked.version not in (None, verdict.version):
                raise Refused(409, "the post has been edited since: look at it again")
            reviews = reviews_of_post(opinion, verdict, asked.picture)
        else:
            reviews = await self._desk.reviews(opinion, asked.text, asked.images, base=None)
        await self._write(partial(publish, reviews))
        return web.json_response({"reviews": _plain(reviews)}, status=201)

    async def remove(self, request: web.Request) -> web.Response:
        await self._write(partial(withdraw, [self._named(request).id]))
        return web.Response(status=204)

    def _named(self, request: web.Request) -> Review:
        if review := self._follower.book.get(request.match_info["id"]):
            return review
        raise Refused(404, "there is no such review")

    async def _write(self, write: Callable[[KafkaSettings, TopicSettings], object]) -> None:
        """Until our own book has it, so that the next request sees it."""
        try:
            await asyncio.to_thread(write, self._kafka, self._topics)
            await asyncio.to_thread(self._follower.catch_up)
        except HoaxwatchError as error:
            raise Refused(503, str(error)) from error


def _plain(reviews: Sequence[Review]) -> list[Any]:
    return [json.loads(each.model_dump_json(exclude={"fingerprint"})) for each in reviews]
