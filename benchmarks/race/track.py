"""What all contestants share: a broker, a Redis, an image server, and the clock."""

import itertools
import json
import os
import socket
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import numpy as np
from kafka import TopicPartition

from benchmarks.race.workloads import Workloads
from tests.support import HOAXWATCH, create_topics, eventually
from topology.local.servers import free_port, local_servers
from topology.processes import child
from topology.settings import Settings
from workers.streams import clients
from workers.threads import in_background

OURS = (HOAXWATCH, "run")
SILENCE_S = 900
"""A contestant may compile for so long before its first verdict."""


class Lane:
    """One contestant, with topics of its own, so that it can wait while another runs."""

    def __init__(self, name, settings, process, log, stack):
        self.name, self.settings, self.process, self._log = name, settings, process, log
        self.sent = 0
        self._producer = stack.enter_context(closing(clients.producer(settings.kafka, linger_ms=0)))
        self._consumer = stack.enter_context(closing(clients.consumer(settings.kafka)))
        self._consumer.assign(
            [TopicPartition(settings.topics.verdicts, n) for n in range(settings.topics.partitions)]
        )

    def rate(self, posts):
        """Posts a second, from sending them all at once until the last verdict can be read."""
        return len(posts) / float(self.latencies(posts, np.zeros(len(posts))).max())

    def latencies(self, posts, schedule):
        """For each post, the seconds from when it was due until its verdict could be read."""
        numbers, start = range(self.sent, self.sent + len(posts)), time.monotonic()
        self.sent = numbers.stop
        due = dict(zip(map(str, numbers), start + schedule, strict=True))

        def send():
            for number, (text, image) in zip(numbers, posts, strict=True):
                if (early := due[str(number)] - time.monotonic()) > 0:
                    time.sleep(early)
                value = json.dumps({"id": str(number), "text": text, "images": [image] if image else []})
                topics = self.settings.topics
                self._producer.send(topics.posts, value.encode(), partition=number % topics.partitions)

        sending, took, heard = in_background(send), {}, start
        while len(took) < len(posts):
            if self.process.poll() is not None or time.monotonic() > heard + SILENCE_S:
                sys.exit(f"{self.name} does not answer:\n{self._log.read_text()}")
            for record in itertools.chain(*self._consumer.poll(500).values()):
                verdict, heard = json.loads(record.value), time.monotonic()
                assert all(image["status"] == "ok" for image in verdict["images"]), verdict
                took[verdict["post_id"]] = heard - due[verdict["post_id"]]
        sending.result()
        return np.array(list(took.values()))

    def processes(self):
        return [self.process, *self.process.children(recursive=True)]

    def cpu_s(self):
        return sum(sum(each.cpu_times()[:2]) for each in self.processes())


class Track:
    def __init__(self, folder, servers, photos, base, data):
        self.folder, self.base, self.data = folder, base, data
        self.workloads = Workloads(data, base)
        self.processes = [servers.kafka.process, servers.redis.process, photos]
        self._servers, self._numbers = servers, itertools.count()

    @contextmanager
    def lane(self, name, command=OURS, **changes):
        """All settings are the defaults, but for the addresses and the `changes`."""
        own = f"lane-{next(self._numbers)}"
        settings = Settings(
            kafka={"bootstrap_servers": self._servers.bootstrap_servers, "group": own},
            topics={
                kind: f"{own}.{kind}" for kind in ("posts", "verdicts", "dead_letters", "rescores", "reviews")
            },
            redis={"url": self._servers.redis_url, "prefix": own},
            images={"allow_hosts": [self.base.removeprefix("http://")]},
        ).with_changes(**changes)
        create_topics(settings)
        with ExitStack() as stack:
            output = stack.enter_context((log := self.folder / f"{own}.log").open("w"))
            options = {
                "env": settings.as_environment(),
                "stdout": output,
                "stderr": output,
                "cwd": self.folder,
            }
            process = stack.enter_context(child([*map(str, command)], grace_s=40, **options))
            yield Lane(name, settings, process, log, stack)

    def warm_up(self, lane):
        """Also after a wait, in which the system may have taken back its memory."""
        lane.rate(self.workloads.take("distinct", lane.settings.topics.partitions))


def pin(processes, cores):
    for process in processes:
        for thread in process.threads():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, cores)


def listens(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


@contextmanager
def opened(data):
    with tempfile.TemporaryDirectory() as name, local_servers(Path(name)) as servers:
        port = free_port()
        with child(
            [sys.executable, "-m", "benchmarks.race.workloads", str(data), str(port)], grace_s=5
        ) as photos:
            eventually(lambda: listens(port))
            yield Track(Path(name), servers, photos, f"http://127.0.0.1:{port}", data)
