"""The demo on a file of posts, from start to summary."""

import importlib.util
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import typer

from model.errors import HoaxwatchError
from topology.demo.photos import serve_photos
from topology.demo.service import served_from
from topology.demo.steps import (
    Watched,
    console,
    prepare_model,
    prepare_reviews,
    scratch_folder,
    start_console,
    start_servers,
    watched_service,
)
from topology.demo.tally import Tally
from topology.inprocess import local_scorer, score_files
from topology.local.programs import Unavailable
from topology.settings import Settings
from workers.events import Post
from workers.posts.decoder import encoded
from workers.posts.reader import PostFile
from workers.streams.feed import feed, paced
from workers.threads import in_background

SAMPLES = Path(__file__).with_name("samples.jsonl")
SAMPLE_RATE = 4

Posts = Sequence[Post]


def run_demo(settings: Settings, path: str | None, rate: float | None, *, once: bool) -> None:
    file = PostFile(path, settings.posts) if path else PostFile(SAMPLES)
    if not (posts := [post for _, post in file.posts()]):
        raise HoaxwatchError(f"{file.name} has no posts")
    prepare_model(settings)
    if path is None:
        rate = SAMPLE_RATE if rate is None else rate
        console.print("The posts are made-up samples, over photos that scikit-image ships.", style="dim")

    with ExitStack() as running:
        refs = {ref for post in posts for ref in post.images}
        photos = running.enter_context(
            serve_photos(Path(file.base or ".") if path else _sample_photos(), refs)
        )
        try:
            servers = start_servers(running)
        except Unavailable as error:
            console.print(f"{error}\nStreaming through the same detector, with no broker.", style="yellow")
            _without_broker(
                posts, settings.with_changes(images=served_from(photos, settings)), scratch_folder(running)
            )
        else:
            prepare_reviews(settings)
            watched = running.enter_context(watched_service(settings, servers, photos))
            if not once:
                samples_are_safe = {} if path else {"blur": False}
                start_console(running, watched.service.settings.with_changes(console=samples_are_safe))
            _with_broker(posts, watched, rate, once=once)
    file.raise_for_bad_lines()


def _with_broker(posts: Posts, watched: Watched, rate: float | None, *, once: bool) -> None:
    service, tally = watched.service, Tally()
    kafka, topics = service.settings.kafka, service.settings.topics

    def send() -> Iterator[Post]:
        for post in paced(posts, rate):
            tally.sent(post.id, post.is_fake)
            yield post

    def watch() -> None:
        if feeding.done():
            feeding.result()
        if verdicts := watched.new_verdicts():
            tally.show(verdicts)

    feeding = in_background(lambda: feed(send(), kafka, topics))
    while tally.verdicts < len(posts):
        watch()
    ids = [verdict.post_id for verdict in tally.standing]
    while (in_redis := service.store.count(ids)) < len(ids):
        watch()
    delivered = f"{tally.verdicts:,} in the topic {topics.verdicts}, {in_redis:,} in Redis"
    typer.echo(tally.summary(delivered=delivered, runtime=watched.runtime))

    if not once:
        console.print(
            "\nStill running, until Ctrl-C. To use `feed`, `review` or `status` from another terminal:\n"
            f"export HOAXWATCH_KAFKA__BOOTSTRAP_SERVERS={kafka.bootstrap_servers}\n"
            f"export HOAXWATCH_REDIS__URL={service.settings.redis.url.get_secret_value()}"
        )
        with suppress(KeyboardInterrupt):
            while True:
                watch()


def _without_broker(posts: Posts, settings: Settings, folder: Path) -> None:
    copy = folder / "posts.jsonl"  # The original may have been a pipe.
    copy.write_bytes(b"\n".join(map(encoded, posts)))
    scorer, tally = local_scorer(settings), Tally()
    for post in posts:
        tally.sent(post.id, post.is_fake)
    file = PostFile(copy)
    file.base = None  # The images are served, under `images.base`.
    score_files([file], scorer, settings, tally.show)
    typer.echo(tally.summary(delivered=f"{tally.verdicts:,}, with no broker", runtime=scorer.runtime.name))


def _sample_photos() -> Path:
    package = importlib.util.find_spec("skimage")  # Found, not imported: only its files are wanted.
    if package is None or package.origin is None:
        raise HoaxwatchError("the samples need the photos of scikit-image, which is not installed")
    return Path(package.origin).with_name("data")
