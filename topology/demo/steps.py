"""The steps that every demo takes, told as it takes them."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from kafka import TopicPartition
from rich.console import Console

from model.bundle import Bundle
from model.matching.meaning import compiled_encoder
from model.runtimes.choose import allowed_runtimes, best_device, compiled_graphs
from topology.demo.service import Service, running_console, running_service
from topology.local.servers import Servers, local_servers
from topology.settings import Settings
from topology.signals import ignore_signals
from workers.events import Verdict, parse_verdict
from workers.streams import clients

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


class Watched(NamedTuple):
    service: Service
    runtime: str
    new_verdicts: Callable[[], list[Verdict]]
    """Waits briefly. Raises if a process of the demo has stopped."""


@contextmanager
def step(title: str) -> Iterator[None]:
    start = time.monotonic()
    with console.status(title):
        yield
    console.print(f"{title}: {time.monotonic() - start:.1f} s", style="dim")


def prepare_model(settings: Settings) -> None:
    bundle = Bundle.open(settings.model.bundle)
    console.print("Looking for the encoders, which are downloaded once", style="dim")
    bundle.manifest.network.fetch_encoders()  # Outside a step, whose spinner would hide the progress bars.
    if settings.model.runtime == "auto" and best_device() == "cpu":
        with step(f"Preparing the model {bundle.id}"):
            compiled_graphs(bundle, next(allowed_runtimes(bundle, 1, "cpu")).int8)


def prepare_reviews(settings: Settings) -> None:
    if settings.reviews.enabled and settings.reviews.claim_encoder:
        with step("Preparing the encoder of claims"):
            compiled_encoder(settings.reviews.claim_encoder)


def start_console(running: ExitStack, settings: Settings) -> None:
    if settings.reviews.enabled:
        console.print(f"The console is at {running.enter_context(running_console(settings))}", style="bold")


def scratch_folder(running: ExitStack) -> Path:
    return Path(running.enter_context(tempfile.TemporaryDirectory(prefix="hoaxwatch-demo-")))


def start_servers(running: ExitStack) -> Servers:
    """They stop with `running`. Raises Unavailable."""
    with step("Starting Kafka and Redis"):
        return running.enter_context(local_servers(scratch_folder(running)))


@contextmanager
def watched_service(settings: Settings, servers: Servers, photos: str | None = None) -> Iterator[Watched]:
    def new_verdicts() -> list[Verdict]:
        service.check()
        records = (record for records in consumer.poll(100).values() for record in records)
        return sorted((parse_verdict(record.value) for record in records), key=lambda each: each.scored_at)

    with running_service(settings, servers, photos) as service:
        try:
            with step("Starting Ray and the detectors"):
                runtime = next(each.runtime for each in service.wait_until_ready().detectors if each.runtime)
            topics = service.settings.topics
            with closing(clients.consumer(service.settings.kafka)) as consumer:
                consumer.assign([TopicPartition(topics.verdicts, each) for each in range(topics.partitions)])
                yield Watched(service, runtime, new_verdicts)
        finally:
            ignore_signals()
            console.print("Stopping everything", style="dim")
