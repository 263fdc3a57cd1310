"""Times `score` and `run` with a bundle, on a file of posts, and compares each answer with fp32's.

Usage: python -m benchmarks.cpu POSTS [MODEL]
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from model.presets import DEFAULT
from tests.support import eventually, hoaxwatch, started
from topology.demo.photos import serve_photos
from topology.local.servers import local_servers
from topology.settings import Settings
from workers.posts.reader import PostFile
from workers.view.store import Store

REFERENCE = "--runtime reference --no-cache"


def score(posts, model):
    print("| `score` | runtime | posts/s | mean, largest change | same side of 0.5 |\n|---|---|---|---|---|")
    scores = {}
    for flags in (REFERENCE, "--no-cache", ""):
        result = hoaxwatch("score", posts, "--model", model, *flags.split(), timeout=None)
        summary = json.loads(result.stderr.splitlines()[-1])
        scores[flags] = np.array([json.loads(line)["p_fake"] for line in result.stdout.splitlines()])
        change = abs(scores[flags] - scores[REFERENCE])
        same_side = np.mean((scores[flags] > 0.5) == (scores[REFERENCE] > 0.5))
        cells = (
            flags,
            summary["runtime"],
            summary["posts_per_s"],
            f"{change.mean():.4f}, {change.max():.4f}",
        )
        print("|", " | ".join(map(str, cells)), f"| {same_side:.1%} |", flush=True)
    print("largest change of p_fake with the cache:", abs(scores[""] - scores["--no-cache"]).max())


def run(posts, model, folder):
    parsed = [post for _, post in PostFile(posts).posts()]
    refs = {ref for post in parsed for ref in post.images}
    with local_servers(folder) as servers, serve_photos(posts.parent, refs) as base:
        settings = Settings(
            kafka={"bootstrap_servers": servers.bootstrap_servers},
            redis={"url": servers.redis_url},
            images={"base": base},
            model={"bundle": model},
        )
        store, start = Store(settings.redis), time.monotonic()
        hoaxwatch("feed", posts, settings=settings)
        print(f"feed: {len(parsed):,} posts in {time.monotonic() - start:.1f} s")

        start = time.monotonic()
        with started("run", folder=folder, settings=settings):
            eventually(store.position)
            first = time.monotonic()
            eventually(lambda: (status := store.status()) and json.loads(status)["lag"] == 0, timeout=3600)
            rate = len(parsed) / (time.monotonic() - first)
            (detector,) = json.loads(store.status())["detectors"]
            peak = Path(f"/proc/{detector['pid']}/status").read_text().partition("VmHWM:")[2].split()[0]
            cpu = sum(psutil.Process(detector["pid"]).cpu_times()[:2])
    print(f"run: first verdict in Redis after {first - start:.1f} s, then {rate:,.0f} posts/s")
    print(f"detector: peak {int(peak) >> 10} MB, {cpu:.1f} s of CPU; ms a post: {detector['stage_ms']}")


def main(posts, model=DEFAULT):
    hoaxwatch("score", "-", "--model", model, input="")  # Compiles the model, if need be.
    score(Path(posts), model)
    with tempfile.TemporaryDirectory() as folder:
        run(Path(posts), model, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
