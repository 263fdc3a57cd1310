"""How soon a review takes effect on a running service, and how long a detector takes to read many.

Usage: python -m benchmarks.review_loop [MODEL] [REVIEWS]
"""

import itertools
import random
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import psutil

from benchmarks.matching import review
from model.matching.fingerprint import packed
from tests import support
from tests.reposts import mirror, repost, resize
from tests.review_loop import call
from tests.reviewed import CLAIM, NAMES, photo
from topology.demo.service import running_console
from topology.local.servers import local_servers
from topology.settings import Settings
from workers.reviews.topic import followed, publish
from workers.streams import clients
from workers.view.store import Store

PARTITIONS = 4
REWORDED = "There's a shark swimming on a flooded Houston freeway"


def one_review(settings, address, producer, number):
    """Seconds from the request until Redis has, from every partition, a revised post and a new one."""
    store = Store(settings.redis)

    def send(kind):
        names = [f"{number}-{kind}-{each}" for each in range(PARTITIONS)]
        for partition, name in enumerate(names):
            post = f'{{"id": "{name}", "text": "{REWORDED}", "images": ["{number}-{partition + 1}"]}}'
            producer.send(settings.topics.posts, post.encode(), partition=partition)
        while not all(found := store.verdicts(names)):
            time.sleep(0.01)
        return names, all(each.review for each in found)

    earlier, _ = send("earlier")
    start = time.monotonic()
    assert (
        call(address, "POST", "/api/reviews", {"label": "fake", "text": CLAIM, "images": [f"{number}-0"]})[0]
        == 201
    )
    next(turn for turn in range(100) if send(turn)[1])
    decided = time.monotonic() - start
    while not all(each.review for each in store.verdicts(earlier)):
        assert time.monotonic() < start + 30
        time.sleep(0.01)
    return round(decided, 2), round(time.monotonic() - start, 2)


def catching_up(settings, count):
    chance = np.random.default_rng(0)
    lots = (
        packed(chance.normal(size=(1000, 32, 32)).astype(np.float32).cumsum(1).cumsum(2))
        for _ in range(count // 1000)
    )
    publish(
        itertools.starmap(review, enumerate(itertools.chain.from_iterable(lots))),
        settings.kafka,
        settings.topics,
    )
    start, before = time.monotonic(), psutil.Process().memory_info().rss
    with followed(settings.kafka, settings.topics) as follower:
        memory = (psutil.Process().memory_info().rss - before) / 1e6
        print(
            f"{len(follower.book):,} reviews read in {time.monotonic() - start:.0f} s, into {memory:.0f} MB"
        )


def main(model="mfcan-compact", count=1_000_000):
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        for number, copy in itertools.product(range(len(NAMES)), range(PARTITIONS + 1)):
            (folder / f"{number}-{copy}").write_bytes(
                repost(photo(number), random.Random(copy), [mirror, resize])
            )
        servers = running.enter_context(local_servers(folder))
        settings = Settings(
            kafka={"bootstrap_servers": servers.bootstrap_servers},
            redis={"url": servers.redis_url},
            topics={"partitions": PARTITIONS},
            images={"base": str(folder)},
            model={"bundle": model},
            detectors={"min": 2},
        )
        with support.started("run", folder=folder, settings=settings) as service:
            support.status_when(
                settings,
                service,
                lambda status: [len(each["partitions"]) for each in status["detectors"]] == [2, 2],
                300,
            )
            with running_console(settings) as address, closing(clients.producer(settings.kafka)) as producer:
                for number in range(len(NAMES)):
                    print("decided and revised after", one_review(settings, address, producer, number), "s")
        catching_up(settings, int(count))


if __name__ == "__main__":
    main(*sys.argv[1:])
