"""`check`: a trial of the settings that writes nothing, and is safe beside a running service."""

import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial

import typer
from kafka.errors import AuthorizationError, KafkaError
from redis import RedisError
from yarl import URL

from model.bundle import Bundle
from model.errors import HoaxwatchError
from topology.cli.preview import preview_files, preview_topic
from topology.settings import Settings
from workers.images.settings import WEB
from workers.posts.reader import post_files
from workers.streams import access
from workers.streams.admin import Admin
from workers.view.store import Store


class Checks:
    def __init__(self) -> None:
        self.failed = 0

    def run(self, subject: str, trial: Callable[[], object]) -> bool:
        """`trial` gives its problem as a string, or raises it. Anything else is a pass."""
        try:
            problem = trial()
        except AuthorizationError:
            problem = "lacks the permission READ"
        except (HoaxwatchError, KafkaError, RedisError, OSError) as error:
            problem = str(error)
        if isinstance(problem, str) and problem:
            self.failed += 1
            typer.echo(f"{typer.style('FAIL', fg='red')}  {subject}: {problem}")
            return False
        typer.echo(f"{typer.style('ok', fg='green')}    {subject}")
        return True


def check_settings(settings: Settings, patterns: Sequence[str]) -> None:
    if patterns:
        preview_files(post_files(patterns, settings.posts))
        return
    checks = Checks()
    _check_kafka(checks, settings)
    checks.run(f"Redis at {settings.redis.address}", lambda: "; ".join(Store(settings.redis).refusals()))
    checks.run(f"model {settings.model.bundle}", partial(Bundle.open, settings.model.bundle))
    for name, url in _other_servers(settings).items():
        checks.run(f"{name} at {url.host}:{url.port}", partial(_knock, url))
    if checks.failed:
        raise HoaxwatchError(f"{checks.failed} of the checks failed")


def _check_kafka(checks: Checks, settings: Settings) -> None:
    kafka, topics = settings.kafka, settings.topics
    with ExitStack() as stack:
        connected: list[Admin] = []
        if not checks.run(
            f"Kafka at {kafka.bootstrap_servers} ({kafka.security_protocol})",
            lambda: connected.append(Admin(kafka, topics)),
        ):
            return
        admin = stack.enter_context(closing(connected[0]))
        for topic in settings.topics_in_use:
            checks.run(f"topic {topic}", partial(access.topic_problem, admin, topics, topic))
        checks.run(f"group {kafka.group}", partial(access.try_group, admin))
        for slot in range(settings.detectors.max or settings.detectors.min or 1):
            trial = partial(access.transaction_problem, kafka, slot)
            checks.run(f"transactional id {kafka.transactional_id(slot)}", trial)
        if not admin.describe(topics.posts)["error_code"]:  # Else it is yet to be made, or has failed above.
            checks.run(f"the latest records of {topics.posts}", partial(preview_topic, settings))


def _other_servers(settings: Settings) -> dict[str, URL]:
    images, servers = settings.images, {}
    if images.proxy:
        servers["proxy"] = URL(images.proxy.get_secret_value())
    elif images.base and images.base.startswith(WEB):
        servers["image base"] = URL(images.base)
    if settings.ray.address not in (None, "auto"):
        servers["Ray"] = URL(f"//{settings.ray.address}")
    return servers


def _knock(url: URL) -> None:
    socket.create_connection((url.host, url.port or 0), timeout=5).close()
