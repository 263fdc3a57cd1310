"""`hoaxwatch run` as the demo's child process."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
from pydantic import SecretStr

from model.errors import HoaxwatchError
from topology.local.servers import Servers
from topology.processes import child
from topology.service.status import Status
from topology.settings import Settings
from workers.streams.settings import POSTS, KafkaSettings
from workers.view.settings import RedisSettings
from workers.view.store import Store


class Service:
    def __init__(self, process: psutil.Popen, servers: Servers, settings: Settings) -> None:
        self._process, self._servers = process, servers
        self.settings = settings
        self.store = Store(settings.redis)

    def check(self) -> None:
        self._servers.check()
        if self._process.poll() is not None:
            raise HoaxwatchError("the service has stopped (see above)")

    def wait_until_ready(self) -> Status:
        """Until the detectors own all the partitions between them."""
        while True:
            self.check()
            if snapshot := self.store.status():
                status = Status.model_validate_json(snapshot)
                if sum(len(each.partitions) for each in status.detectors) == self.settings.topics.partitions:
                    return status
            time.sleep(0.1)


def served_from(base: str, settings: Settings) -> dict[str, Any]:
    """The changes to `images` for a base on loopback, which a proxy could not reach."""
    return {"base": base, "hosts": {**settings.images.hosts, base: {"use_proxy": False}}}


@contextmanager
def running_service(settings: Settings, servers: Servers, images: str | None) -> Iterator[Service]:
    """With the user's settings, but for those that say where things are: the demo touches nothing real."""
    settings = settings.with_changes(
        kafka=KafkaSettings(bootstrap_servers=servers.bootstrap_servers).model_dump(),
        topics={"posts": POSTS, "shadow": None, "replication": 1},
        redis=RedisSettings(url=SecretStr(servers.redis_url)).model_dump(),
        images={"archive": None} | (served_from(images, settings) if images else {}),
        ray={"address": None, "own_node": False},
        detectors={"min": max(settings.detectors.min, 1), "cpus": None},
        log={"level": "warning"} if settings.log.level == "info" else {},
    )
    command = [sys.executable, "-P", "-m", "topology.cli.main", "run"]
    with child(command, grace_s=settings.detectors.grace_s + 30, env=settings.as_environment()) as process:
        yield Service(process, servers, settings)
