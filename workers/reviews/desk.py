"""Turns an opinion of a post, of an image or of a file's rows into reviews."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import structlog
from pydantic import ValidationError
from yarl import URL

from model.errors import HoaxwatchError, describe
from workers.events import BadEvent, Opinion, Post, Verdict
from workers.images.archive import Archive
from workers.images.base import ImageLoader
from workers.images.keeping import through_archive
from workers.images.loader import Loader
from workers.images.policy import url_under
from workers.images.settings import ImageSettings, is_web
from workers.posts.cells import is_blank, text_of
from workers.posts.decoder import Decoder
from workers.posts.reader import PostFile, records
from workers.posts.settings import MappingSettings, PostSettings
from workers.reviews.fingerprints import Fingerprints
from workers.reviews.review import Review, reviews_of

log = structlog.get_logger()

FILE = "file://"
ROWS_AT_ONCE = 32


@asynccontextmanager
async def images_for_review(settings: ImageSettings) -> AsyncIterator[ImageLoader]:
    """From the archive if there is one, which then also keeps what is downloaded."""
    async with Loader(settings) as loader:
        yield (
            through_archive(loader, Archive(settings.archive), settings.max_bytes)
            if settings.archive
            else loader
        )


def opinion_of(fields: Mapping[str, Any]) -> Opinion:
    """From what people type."""
    given = {
        name: text_of(fields[name]).strip() for name in Opinion.model_fields if not is_blank(fields.get(name))
    }
    try:
        return Opinion.model_validate(
            given | {name: given[name].lower() for name in given.keys() & {"label", "scope"}}
        )
    except ValidationError as error:
        raise HoaxwatchError(
            describe(error).replace(r"match pattern '^(?i:https?)://\S+$'", "be an http(s) URL")
        ) from None


def reviews_of_post(opinion: Opinion, verdict: Verdict, picture: int | None = None) -> list[Review]:
    """Of its image number `picture`, from 1, or else of them all."""
    images = verdict.images
    if picture is not None:
        if not 1 <= picture <= len(images):
            raise HoaxwatchError(f"the post has no picture {picture}: it has {len(images)}")
        images = [images[picture - 1]]
    elif opinion.scope == "picture" and len(set(verdict.fingerprints)) > 1:
        # Those beside a doctored picture may be honest.
        raise HoaxwatchError(f"the post has {len(images)} pictures: say which one the review is of")
    return reviews_of(opinion, verdict.text, images, verdict.post_id)


class Desk:
    def __init__(self, loader: ImageLoader) -> None:
        self._loader, self._fingerprints = loader, Fingerprints()

    async def reviews(
        self, opinion: Opinion, text: str, refs: Sequence[str], base: str | None
    ) -> list[Review]:
        """All of the images must load."""
        if refs and opinion.scope == "claim" and not text.strip():
            raise HoaxwatchError("give the text of the claim, or the scope `picture` for any caption")
        images = await self._fingerprints.of_all(self._loader, refs, base)
        if failed := [each for each in images if each.status != "ok"]:
            raise HoaxwatchError(f"cannot use the image {failed[0].ref[:200]}: {failed[0].status}")
        return reviews_of(
            opinion, text, [each.model_copy(update={"ref": _whole(each.ref, base)}) for each in images]
        )

    async def imported(
        self, file: PostFile, settings: PostSettings, defaults: Mapping[str, Any]
    ) -> AsyncIterator[list[Review]]:
        """In the order of the rows. Bad ones are reported to `file`."""

        async def of_row(number: int, post: Post, fields: Mapping[str, Any]) -> list[Review]:
            try:
                if is_blank(fields.get("label")):
                    raise HoaxwatchError("it has no `label`: for a file of hoaxes, add --label fake")
                return await self.reviews(opinion_of(fields), post.text, post.images, file.base)
            except HoaxwatchError as error:
                file.report(number, str(error))
                return []

        pending: list[asyncio.Task[list[Review]]] = []
        for number, post, fields in _rows(file, settings):
            pending.append(asyncio.create_task(of_row(number, post, {**defaults, **fields})))
            if len(pending) == ROWS_AT_ONCE:
                yield await pending.pop(0)
        for each in pending:
            yield await each


def _rows(file: PostFile, settings: PostSettings) -> Iterator[tuple[int, Post, dict[str, Any]]]:
    """Posts in any format, which here need no id, and what each row says of the opinion."""
    mapping, decoder = settings.mapping or MappingSettings(), Decoder(settings)
    for number, row in records(
        file.address, [*decoder.id_columns, *mapping.text, *mapping.images], settings.encoding
    ):
        try:
            if isinstance(row, BadEvent):
                raise row
            for post in decoder.posts_in_row({decoder.id_columns[0]: str(number), **row}):
                fields = {**row, "label": post.label}
                if not post.deleted:
                    yield number, post, {name: value for name, value in fields.items() if not is_blank(value)}
        except BadEvent as bad:
            file.report(number, bad.letter.detail)


def _whole(ref: str, base: str | None) -> str:
    """So that training finds it again. A reference under `images.base` stays as it is."""
    if base is None or is_web(ref := ref.strip()):
        return ref
    return str(url_under(URL(base), ref).with_user(None)) if is_web(base) else f"{FILE}{Path(base, ref)}"
