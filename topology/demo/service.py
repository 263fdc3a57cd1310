"""`hoaxwatch run` as the demo's child process."""

import socket
import subprocess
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
from workers.console.settings import ConsoleSettings
from workers.streams.settings import POSTS, KafkaSettings
from workers.view.settings import RedisSettings
from workers.view.store import Store

HOAXWATCH = [sys.executable, "-P", "-m", "topology.cli.main"]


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
    with child(
        [*HOAXWATCH, "run"], grace_s=settings.detectors.grace_s + 30, env=settings.as_environment()
    ) as process:
        yield Service(process, servers, settings)


@contextmanager
def running_console(settings: Settings) -> Iterator[str]:
    """Gives its address. It takes a free port if another console has the usual one."""
    console = ConsoleSettings(port=settings.console.port, blur=settings.console.blur)
    try:
        socket.create_server((console.host, port := console.port)).close()
    except OSError:
        port = 0
    environment = settings.with_changes(console=console.model_dump() | {"port": port}).as_environment()
    with child([*HOAXWATCH, "console"], grace_s=5, env=environment, stdout=subprocess.PIPE) as process:
        if not (address := process.stdout.readline().decode().strip()):
            raise HoaxwatchError("the console has stopped (see above)")
        yield address
