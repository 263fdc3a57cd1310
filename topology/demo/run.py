"""The demo, from start to summary."""

import importlib.util
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import typer
from kafka import KafkaConsumer, TopicPartition
from rich.console import Console

from model.bundle import Bundle
from model.errors import HoaxwatchError
from model.runtimes.choose import best_device, compiled_graphs
from topology.demo.photos import serve_photos
from topology.demo.service import Service, running_service, served_from
from topology.demo.tally import Tally
from topology.inprocess import local_scorer, score_files
from topology.local.programs import Unavailable
from topology.local.servers import local_servers
from topology.settings import Settings
from topology.signals import ignore_signals
from workers.events import Post, parse_verdict
from workers.posts.decoder import encoded
from workers.posts.reader import PostFile
from workers.streams import clients
from workers.streams.feed import feed, paced
from workers.threads import in_background

SAMPLES = Path(__file__).with_name("samples.jsonl")
SAMPLE_RATE = 4

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)

Posts = Sequence[Post]


def run_demo(settings: Settings, path: str | None, rate: float | None, *, once: bool) -> None:
    file = PostFile(path, settings.posts) if path else PostFile(SAMPLES)
    if not (posts := [post for _, post in file.posts()]):
        raise HoaxwatchError(f"{file.name} has no posts")
    bundle = Bundle.open(settings.model.bundle)
    console.print("Looking for the encoders, which are downloaded once", style="dim")
    bundle.manifest.network.fetch_encoders()  # Outside a step, whose spinner would hide the progress bars.
    if settings.model.runtime == "auto" and best_device() == "cpu":
        with _step(f"Preparing the model {bundle.id}"):
            compiled_graphs(bundle)
    if path is None:
        rate = SAMPLE_RATE if rate is None else rate
        console.print("The posts are made-up samples, over photos that scikit-image ships.", style="dim")

    with ExitStack() as running:
        refs = {ref for post in posts for ref in post.images}
        photos = running.enter_context(
            serve_photos(Path(file.base or ".") if path else _sample_photos(), refs)
        )
        folder = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="hoaxwatch-demo-")))
        try:
            with _step("Starting Kafka and Redis"):
                servers = running.enter_context(local_servers(folder))
        except Unavailable as error:
            console.print(f"{error}\nStreaming through the same detector, with no broker.", style="yellow")
            _without_broker(posts, settings.with_changes(images=served_from(photos, settings)), folder)
        else:
            service = running.enter_context(running_service(settings, servers, photos))
            try:
                _with_broker(posts, service, rate, once=once)
            finally:
                ignore_signals()
                console.print("Stopping everything", style="dim")
    file.raise_for_bad_lines()


def _with_broker(posts: Posts, service: Service, rate: float | None, *, once: bool) -> None:
    with _step("Starting Ray and the detectors"):
        runtime = next(each.runtime for each in service.wait_until_ready().detectors if each.runtime)
    kafka, topics, tally = service.settings.kafka, service.settings.topics, Tally()

    def send() -> Iterator[Post]:
        for post in paced(posts, rate):
            tally.sent(post.id, post.is_fake)
            yield post

    with closing(clients.consumer(kafka)) as verdicts:
        verdicts.assign([TopicPartition(topics.verdicts, number) for number in range(topics.partitions)])
        feeding = in_background(lambda: feed(send(), kafka, topics))
        while tally.verdicts < len(posts):
            _watch(verdicts, tally, service, feeding)
        ids = [verdict.post_id for verdict in tally.standing]
        while (in_redis := service.store.count(ids)) < len(ids):
            _watch(verdicts, tally, service, feeding)
        delivered = f"{tally.verdicts:,} in the topic {topics.verdicts}, {in_redis:,} in Redis"
        typer.echo(tally.summary(delivered=delivered, runtime=runtime))

        if not once:
            console.print(
                "\nStill running, until Ctrl-C. To use `hoaxwatch feed` or `status` from another terminal:\n"
                f"export HOAXWATCH_KAFKA__BOOTSTRAP_SERVERS={kafka.bootstrap_servers}\n"
                f"export HOAXWATCH_REDIS__URL={service.settings.redis.url.get_secret_value()}"
            )
            with suppress(KeyboardInterrupt):
                while True:
                    _watch(verdicts, tally, service, feeding)


def _watch(verdicts: KafkaConsumer, tally: Tally, service: Service, feeding: Future[int]) -> None:
    service.check()
    if feeding.done():
        feeding.result()
    if records := [record for records in verdicts.poll(100).values() for record in records]:
        tally.show(
            sorted((parse_verdict(record.value) for record in records), key=lambda each: each.scored_at)
        )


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


@contextmanager
def _step(title: str) -> Iterator[None]:
    start = time.monotonic()
    with console.status(title):
        yield
    console.print(f"{title}: {time.monotonic() - start:.1f} s", style="dim")
