"""Measures `hoaxwatch feed bluesky` against the loopback Jetstream and a real Kafka.

Usage: python -m benchmarks.bridge speed|faults FEEDS

FEEDS is a folder with bluesky-jetstream-v1.jsonl, whose posts are repeated under new ids.
"""

import random
import sys
import tempfile
import threading
import time
from collections import Counter
from functools import partial
from pathlib import Path

from tests.chaos.world import Restartable
from tests.jetstream import V1, V2, Fault, Jetstream, post_ids, recorded, repeated
from tests.support import create_posts_topic, eventually, records, started
from topology.local.servers import free_port, kafka_broker
from topology.settings import Settings
from workers.feeds.outlet import saved_bookmark


def has_reached(settings, events):
    cursor = saved_bookmark(settings.kafka, settings.topics).cursor
    return cursor and cursor.time_us >= max(event["time_us"] for event in events[-18:])


def speed(posts, settings, bridge, server, _):
    events = repeated(posts, 6000)
    with bridge() as process:
        eventually(lambda: server.listeners)
        cpu = sum(process.cpu_times()[:2])
        server.publish(events)
        eventually(lambda: has_reached(settings, events) or time.sleep(0.5), 300)
        cpu, megabytes = sum(process.cpu_times()[:2]) - cpu, process.memory_info().rss >> 20
    return f"{len(events):,} posts, {len(events) / cpu:,.0f} for each second of CPU time, {megabytes} MB"


def faults(posts, settings, bridge, server, broker):
    """At about 360 posts a second: broken connections, SIGKILL of the bridge, and of the broker."""
    events, calm, chance = [], threading.Event(), random.Random(0)

    def happen():
        while not calm.wait(0.05):
            now_us = time.time_ns() // 1000
            new = [post | {"time_us": now_us} for post in repeated(posts, 1, first=len(events))]
            events.extend(new)
            server.publish(new)

    server.cutover_s = 1 if settings.bluesky.url.endswith(V1) else 0
    # Each connection outlasts the five seconds that a resumption reads again.
    server.script = [
        Fault(chance.choice(["cut", "close"]), chance.randrange(2500, 10_000)) for _ in range(100)
    ]
    happening = threading.Thread(target=happen, daemon=True)
    for life in range(6):
        with bridge() as process:
            eventually(lambda: server.listeners)
            if life == 0:
                happening.start()
            time.sleep(chance.uniform(1, 6))
            if life in (2, 4):
                broker.kill()
                time.sleep(25 if life == 2 else 1)
                broker.start().result()
                eventually(partial(has_reached, settings, events[-18:]))
            process.kill()
    calm.set()
    happening.join()
    with bridge():
        eventually(lambda: has_reached(settings, events))
        time.sleep(1)
    written = Counter(record.key.decode() for record in records(settings, settings.topics.posts))
    lost, doubled = len(set(post_ids(events)) - set(written)), written.total() - len(written)
    return f"{len(events):,} posts over {len(server.requests)} connections, {lost} lost, {doubled} doubled"


def main(measure, feeds):
    posts, port = [event for event in recorded(feeds) if post_ids([event])], free_port()
    with tempfile.TemporaryDirectory() as folder:
        broker = Restartable(partial(kafka_broker, Path(folder), port))
        broker.start().result()
        try:
            for name, path in {"v1": V1, "v2": V2}.items():
                with Jetstream() as server:
                    settings = Settings(
                        kafka={"bootstrap_servers": f"127.0.0.1:{port}"},
                        topics={"posts": name},
                        bluesky={"url": server.url(path)},
                        log={"level": "error"},
                    )
                    create_posts_topic(settings)
                    bridge = partial(started, "feed", "bluesky", folder=Path(folder), settings=settings)
                    print(f"{name}: {measure(posts, settings, bridge, server, broker)}", flush=True)
        finally:
            broker.kill()


if __name__ == "__main__":
    main({"speed": speed, "faults": faults}[sys.argv[1]], Path(sys.argv[2]))
