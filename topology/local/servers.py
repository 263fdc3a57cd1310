"""Starts and stops one Kafka broker and one Redis."""

import base64
import socket
import subprocess
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from model.errors import HoaxwatchError
from topology.local import programs
from topology.processes import child

HOST = "127.0.0.1"
START_TIMEOUT_S = 120


@dataclass(frozen=True)
class Server:
    name: str
    port: int
    process: psutil.Popen
    log: Path

    def check(self) -> None:
        if self.process.poll() is not None:
            last_words = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise HoaxwatchError(f"{self.name} stopped: {last_words} (see {self.log})")

    def wait_until_logged(self, ready: str) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while ready not in self.log.read_text(errors="replace"):
            self.check()
            if time.monotonic() > deadline:
                raise HoaxwatchError(f"{self.name} did not start in {START_TIMEOUT_S} s (see {self.log})")
            time.sleep(0.05)


@dataclass(frozen=True)
class Servers:
    kafka: Server
    redis: Server

    @property
    def bootstrap_servers(self) -> str:
        return f"{HOST}:{self.kafka.port}"

    @property
    def redis_url(self) -> str:
        return f"redis://{HOST}:{self.redis.port}/0"

    def check(self) -> None:
        """Raise if either has stopped."""
        self.kafka.check()
        self.redis.check()


@contextmanager
def local_servers(folder: Path, kafka_port: int = 0, redis_port: int = 0) -> Iterator[Servers]:
    """Both servers, ready, with their data in `folder`. Port 0 is any free one. Raises Unavailable."""
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as running:
        try:
            running.enter_context(FileLock(folder / "lock", timeout=0))
        except Timeout as error:
            raise HoaxwatchError(f"other local servers are using {folder}: choose another --dir") from error
        redis = running.enter_context(redis_server(folder, free_port(redis_port)))
        yield Servers(running.enter_context(kafka_broker(folder, free_port(kafka_port))), redis)


def free_port(wanted: int = 0) -> int:
    """It is left in TIME_WAIT: for a minute the system gives it to nobody else, yet a server may take it."""
    try:
        with socket.create_server((HOST, wanted)) as probe, socket.create_connection(probe.getsockname()):
            probe.accept()[0].close()
            return int(probe.getsockname()[1])
    except OSError as error:
        raise HoaxwatchError(f"port {wanted} is not free: choose another") from error


@contextmanager
def redis_server(folder: Path, port: int, *options: str) -> Iterator[Server]:
    # It saves nothing: the indexer refills it from the topic.
    command = [programs.redis_server(), "--bind", HOST, "--port", str(port), "--save", "", *options]
    with _server("Redis", port, command, folder / "redis.log", ready="Ready to accept connections") as server:
        yield server


@contextmanager
def kafka_broker(
    folder: Path, port: int, changes: Mapping[str, object] = {}, cluster: uuid.UUID | None = None
) -> Iterator[Server]:
    """`changes` are to its properties. The brokers of one cluster share a `cluster` id."""
    # One compiler tier and a serial collector start sooner, and leave the cores to the detectors.
    java = [programs.java(), "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    java += ["-Djava.net.preferIPv4Stack=true", "-cp", f"{programs.kafka_jars()}/*"]
    changed = "".join(f"{name}={value}\n" for name, value in changes.items())  # The last of a name counts.
    (folder / "kafka.properties").write_text(_kafka_properties(port, controller_port=free_port()) + changed)
    if not (folder / "kafka" / "meta.properties").exists():
        cluster_id = base64.urlsafe_b64encode((cluster or uuid.uuid4()).bytes).decode().rstrip("=")
        formatting = [
            *java,
            "kafka.tools.StorageTool",
            "format",
            f"--cluster-id={cluster_id}",
            "--config=kafka.properties",
        ]
        result = subprocess.run(formatting, cwd=folder, capture_output=True, text=True)
        if result.returncode:
            raise HoaxwatchError(f"cannot prepare Kafka's data in {folder}: {result.stderr.strip()[:300]}")
    command = [*java, "kafka.Kafka", "kafka.properties"]
    with _server("Kafka", port, command, folder / "kafka.log", ready="Kafka Server started") as server:
        yield server


def _kafka_properties(port: int, controller_port: int) -> str:
    return f"""\
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@{HOST}:{controller_port}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controller_port}
advertised.listeners=PLAINTEXT://{HOST}:{port}
log.dirs=kafka
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=16777216
"""


@contextmanager
def _server(name: str, port: int, command: list[str], log: Path, ready: str) -> Iterator[Server]:
    with (
        log.open("wb") as output,
        child(command, grace_s=15, cwd=log.parent, stdout=output, stderr=output) as process,
    ):
        server = Server(name, port, process, log)
        server.wait_until_logged(ready)
        yield server
