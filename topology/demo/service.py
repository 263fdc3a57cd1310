"""`hoaxwatch run` as the demo's child process."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from model.errors import HoaxwatchError
from topology.local.servers import Servers
from topology.processes import child
from topology.service.status import Status
from topology.settings import PREFIX, Settings
from workers.streams.settings import POSTS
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


@contextmanager
def running_service(settings: Settings, servers: Servers, images: str, folder: Path) -> Iterator[Service]:
    """With the user's settings, but for those that say where things are: the demo touches nothing real."""
    settings = settings.with_changes(
        kafka={"bootstrap_servers": servers.bootstrap_servers, "start": "earliest"},
        topics={"posts": POSTS, "replication": 1},
        redis={"url": servers.redis_url},
        images={"base": images},
        ray={"address": None},
        log={"level": "warning"} if settings.log.level == "info" else {},
    )
    config = folder / "settings.yaml"
    config.write_text(settings.model_dump_json(exclude={"redis": {"url"}}), encoding="utf-8")
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith(PREFIX)}
    environment[f"{PREFIX}REDIS__URL"] = servers.redis_url
    command = [sys.executable, "-P", "-m", "topology.cli.main", "run", "--config", str(config)]
    with child(command, grace_s=settings.detectors.grace_s + 30, env=environment) as process:
        yield Service(process, servers, settings)
