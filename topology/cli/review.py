"""`review`: adding, importing, listing, withdrawing and exporting."""

import asyncio
import getpass
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import typer
from redis import RedisError

from model.errors import HoaxwatchError
from topology.settings import Settings
from topology.terminal import printable
from workers.events import Verdict
from workers.images.settings import is_web
from workers.posts.reader import post_files, raise_for_bad_lines
from workers.reviews.desk import Desk, images_for_review, opinion_of, reviews_of_post
from workers.reviews.examples import write_examples
from workers.reviews.review import Review
from workers.reviews.topic import followed, prepare_topic, publish, withdraw
from workers.view.store import Store

PUBLISHED_AT_ONCE = 2000

Flags = Mapping[str, str | None]


def stored_verdict(post_id: str, settings: Settings) -> Verdict:
    try:
        (verdict,) = Store(settings.redis).verdicts([post_id])
    except RedisError as error:
        raise HoaxwatchError(f"cannot read from Redis at {settings.redis.address}: {error}") from error
    if verdict is None:
        raise HoaxwatchError(f"Redis at {settings.redis.address} has no verdict for the post {post_id!r}")
    return verdict


def _signed(flags: Flags) -> Flags:
    return {**flags, "reviewer": flags["reviewer"] or getpass.getuser()}


def add_review(
    flags: Flags,
    post_id: str | None,
    picture: int | None,
    images: Sequence[str],
    text: str,
    settings: Settings,
) -> None:
    opinion = opinion_of(_signed(flags))
    if bool(post_id) == bool(images or text) or (picture is not None and not post_id):
        raise HoaxwatchError("give either --post (and perhaps --picture), or --image and --text")

    refs = [each if is_web(each) else str(Path(each).absolute()) for each in images]

    async def of_images() -> list[Review]:
        async with images_for_review(settings.images) as loader:
            return await Desk(loader).reviews(opinion, text, refs, base="/")

    reviews = (
        reviews_of_post(opinion, stored_verdict(post_id, settings), picture)
        if post_id
        else asyncio.run(of_images())
    )
    prepare_topic(settings.kafka, settings.topics)
    publish(reviews, settings.kafka, settings.topics)
    print(*(each.id for each in reviews), sep="\n")


def import_reviews(patterns: Sequence[str], flags: Flags, settings: Settings) -> None:
    files, defaults = post_files(patterns, settings.posts), _signed(flags)
    opinion_of({**defaults, "label": flags["label"] or "fake"})  # A bad flag is said once, not for each row.
    prepare_topic(settings.kafka, settings.topics)

    async def import_all() -> int:
        made, distinct = list[Review](), set[str]()
        async with images_for_review(settings.images) as loader:
            for file in files:
                async for reviews in Desk(loader).imported(file, settings.posts, defaults):
                    made += reviews
                    distinct.update(each.id for each in reviews)
                    if len(made) >= PUBLISHED_AT_ONCE:
                        await asyncio.to_thread(publish, made, settings.kafka, settings.topics)
                        made.clear()
        publish(made, settings.kafka, settings.topics)
        return len(distinct)

    print(f"Imported {asyncio.run(import_all()):,} reviews")
    raise_for_bad_lines(files)


def _standing(settings: Settings) -> Iterator[Review]:
    with followed(settings.kafka, settings.topics) as follower:
        book = follower.book
    return iter(book)


def list_reviews(settings: Settings, *, as_json: bool) -> None:
    count = 0
    for count, each in enumerate(_standing(settings), 1):  # noqa: B007
        line = (
            f"{each.id}  {each.reviewed_at:%Y-%m-%dT%H:%M:%SZ}  {each.label}  {each.scope:7}  {each.reviewer}"
        )
        print(
            each.model_dump_json(exclude={"fingerprint"})
            if as_json
            else printable(f"{line}  | {each.text[:80]}")
        )
    typer.echo(f"{count:,} reviews", err=True)


def withdraw_reviews(ids: Sequence[str], settings: Settings) -> None:
    with followed(settings.kafka, settings.topics) as follower:
        if unknown := [each for each in ids if not follower.book.get(each)]:
            raise HoaxwatchError(f"there is no review {unknown[0]!r}: see `hoaxwatch review list`")
    withdraw(ids, settings.kafka, settings.topics)
    print(f"Withdrew {len(set(ids)):,} reviews")


def export_reviews(out: Path, settings: Settings) -> Path:
    async def write() -> tuple[Path, int]:
        async with images_for_review(settings.images) as loader:
            return await write_examples(reviews, loader, out)

    reviews = _standing(settings)
    file, count = asyncio.run(write())
    if not count:
        raise HoaxwatchError(f"{settings.topics.reviews} has no review to learn from")
    return file
