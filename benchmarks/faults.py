"""Measures the service under faults: recovery from SIGKILL, a host that hangs, and memory.

Usage: python -m benchmarks.faults recovery|hanging-host|backlog|large-images [MODEL]

MODEL is a bundle, or `tiny` (the default) for a real network so small that the rest of the service shows.
"""

import gc
import itertools
import json
import socket
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from kafka import TopicPartition
from PIL import Image

from model.bundle import Bundle
from tests import made_up, tiny_models
from tests.chaos.world import World
from workers.streams import clients
from workers.streams.feed import feed


def recovery(folder, bundle):
    """From the kill until Redis has a post that was sent after it, on each of the victim's partitions."""
    for detectors in (1, 2):
        (home := folder / str(detectors)).mkdir()
        with World(home, bundle, brokers=1, detectors=detectors).running(per_s=20) as world:
            world.traffic.more(10**6)
            for how in ("SIGKILL", "SIGKILL in a transaction"):
                seconds = [round(one_recovery(world, how), 1) for _ in range(5)]
                print(f"{detectors} detectors, {how}: {seconds} s", flush=True)


def one_recovery(world, how):
    victim = world.until_settled()[0]
    time.sleep(5)
    if how == "SIGKILL":
        victim.kill()
    else:
        world.switch_on("die-in-transaction")
        world.until_taken("die-in-transaction")
    start = time.monotonic()
    names = [f"{start}-{partition}" for partition in range(world.settings.topics.partitions)]
    for partition, name in enumerate(names):
        world.traffic.send({"id": name, "text": "after the kill"}, partition=partition)
    while world.client.exists(*(f"hoaxwatch:verdict:{name}" for name in names)) < len(names):
        time.sleep(0.05)
    return time.monotonic() - start


def hanging_host(folder, bundle, rounds=4, seconds=30):
    """Posts arrive at random, on the same schedule in a round with a new host that hangs and one without."""
    per_s = 150 if bundle.manifest.name == "tiny" else 25
    world = World(folder, bundle, brokers=1, detectors=1)
    world.settings = world.settings.with_changes(images={"allow_hosts": ["127.0.0.1"]})
    latencies = {False: [], True: []}
    with world.running():
        healthy_latencies(world, per_s, 10, rounds, hanging=False)
        for seed, hanging in itertools.product(range(rounds), latencies):
            latencies[hanging] += (found := healthy_latencies(world, per_s, seconds, seed, hanging))
            print(f"  hanging {hanging}: p50, p99 {np.percentile(found, (50, 99)).round(1)} ms", flush=True)
    calm, troubled = (np.percentile(each, 99) for each in latencies.values())
    print(
        f"{per_s} posts/s: p99 {calm:.1f} ms, and {troubled:.1f} ms with the host: {troubled / calm - 1:+.0%}"
    )


def healthy_latencies(world, per_s, seconds, seed, hanging):
    """Milliseconds from when each post was due until its verdict could be read, but for every twentieth.

    That one has its image on the host that hangs, or else has none.
    """
    settings, count, found = world.settings, per_s * seconds, []
    with (
        socket.create_server(("127.0.0.1", 0), backlog=4096) as silent,
        closing(clients.consumer(settings.kafka, auto_offset_reset="latest")) as consumer,
    ):
        consumer.assign(
            [TopicPartition(settings.topics.verdicts, n) for n in range(settings.topics.partitions)]
        )
        consumer.poll(500)
        other = f"http://127.0.0.1:{silent.getsockname()[1]}"

        def posts():
            start = time.time()
            for number, due in enumerate(
                start + np.random.default_rng(seed).exponential(1 / per_s, count).cumsum()
            ):
                time.sleep(max(due - time.time(), 0))
                name, rare = f"{start}-{number}", number % 20 == 0
                meta = {"due": None if rare else due}
                images = [f"{other}/{name}"] * hanging if rare else [f"{world.host.url}/{name}"]
                yield (
                    name,
                    json.dumps(
                        {"id": name, "text": f"report {name}", "images": images, "meta": meta}
                    ).encode(),
                )

        threading.Thread(target=feed, args=(posts(), settings.kafka, settings.topics)).start()
        while count:
            for record in itertools.chain(*consumer.poll(100).values()):
                count -= 1
                if due := json.loads(record.value)["meta"]["due"]:
                    found.append(1000 * (time.time() - due))
    return found


def backlog(folder, bundle):
    def post(number):
        images = [f"{number}.jpg"] if number % 50 == 0 else []
        return {"id": str(number), "text": f"weather report {number}", "images": images}

    memory_while_draining(World(folder, bundle, brokers=1, detectors=1), map(post, range(1_000_000)))


def large_images(folder, bundle):
    """64 megapixels in 20 MiB, with the cache off so that each is decoded."""
    picture = made_up.picture(0).resize((8000, 8000), Image.Resampling.NEAREST)
    for kind, mode, count in (("JPEG", "RGB", 1500), ("PNG", "RGBA", 150)):
        print(kind, flush=True)
        (home := folder / kind).mkdir()
        world = World(home, bundle, brokers=1, detectors=1)
        world.settings = world.settings.with_changes(model={"cache_mb": 0})
        world.host.photo = made_up.encoded(picture.convert(mode), kind).ljust(world.settings.images.max_bytes)
        memory_while_draining(
            world, ({"id": str(number), "images": [str(number)]} for number in range(count))
        )


def memory_while_draining(world, posts):
    """The highest resident memory of each process, in each tenth of the backlog."""
    with world.running():
        world.stop_service()
        lines = ((post["id"], json.dumps(post).encode()) for post in posts)
        lag = total = feed(lines, world.settings.kafka, world.settings.topics)
        world.start_service()
        processes = dict(zip(("detector", "indexer"), world.until_settled(), strict=True))
        processes["supervisor"], start = world.service, time.monotonic()
        peaks = {name: [0] * 10 for name in processes}
        while lag:
            time.sleep(0.05)
            lag = json.loads(world.client.get("hoaxwatch:status"))["lag"]
            for name, process in processes.items():
                tenth = min(10 * (total - lag) // total, 9)
                peaks[name][tenth] = max(peaks[name][tenth], process.memory_info().rss >> 20)
        print(f"{total:,} events at {total / (time.monotonic() - start):,.1f} a second; MB in each tenth:")
        print(*(f"  {name}: {each}" for name, each in peaks.items()), sep="\n")
        assert json.loads(world.client.get("hoaxwatch:verdict:50"))["images"][0]["status"] == "ok"


def main(name, model="tiny"):
    measure = {each.__name__: each for each in (recovery, hanging_host, backlog, large_images)}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if model == "tiny":
            config, labelled = tiny_models.mfcan(folder), made_up.labelled_posts(folder, images=120)
            bundle = stack.enter_context(tiny_models.bundle(config, labelled, folder / "tiny"))
        else:
            bundle = Bundle.open(model)
        gc.freeze()  # Or a collection over PyTorch's objects here would pass for the service's latency.
        stack.callback(gc.unfreeze)
        measure[name.replace("-", "_")](folder, bundle)


if __name__ == "__main__":
    main(*sys.argv[1:])
