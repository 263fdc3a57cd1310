"""Times a report on made-up verdicts of two models, and tries its statistics where the truth is known.

Usage: python -m benchmarks.report speed [POSTS]
       python -m benchmarks.report statistics [TRIALS]
"""

import hashlib
import random
import resource
import sys
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from scipy.special import expit
from scipy.stats import norm

from tests import replayed
from workers.report.compare import COMPARED, compare
from workers.report.evidence import Likeness
from workers.report.figures import Labelled
from workers.report.write import write_report

SKILL = 0.5
FEEDS = {
    "20 images, posted once": lambda rng: np.ones(20, int),
    "100 images, posted once": lambda rng: np.ones(100, int),
    "100 images, some viral": lambda rng: np.ceil(rng.lognormal(1.4, 1.3, 100)).astype(int),
    "1,000 images, some viral": lambda rng: np.ceil(rng.lognormal(1.4, 1.3, 1000)).astype(int),
}


def speed(posts=1_000_000):
    """The worst case for memory: every post has an image of its own."""

    def lines():
        for number, both in enumerate(replayed.feed(posts)):
            created = datetime.fromtimestamp(1.6e9 + 10 * number, UTC).isoformat()
            more = {"text": "word " * 30, "created_at": created, "lang": f"l{number % 40}"}
            yield [line | more | {"event": f"story {number % 1000}"} for line in both]

    def likeness(sha256):
        return Likeness(b"", hashlib.sha512(sha256.encode()).digest())

    rng = np.random.default_rng(0)
    sample = random.Random(0).sample(range(posts), min(posts, 1500))
    features = {f"{number}-0": rng.normal(size=512).astype("f") for number in sample}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        evidence = replayed.evidence(folder, lines(), 2, features=features, seconds=posts // 300)
        start, start_cpu = time.perf_counter(), time.process_time()
        write_report(replace(evidence, likeness=likeness), folder, None)
        print(
            f"{posts:,} posts: {time.perf_counter() - start:.1f} s, {time.process_time() - start_cpu:.1f} s "
            f"of CPU, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB at most; "
            f"the page has {(folder / 'report.html').stat().st_size >> 10} kB"
        )


def statistics(trials=500):
    """Two models of equal skill, each of which is right or wrong about all of an image's posts."""
    truth = {"accuracy": norm.cdf(SKILL), "auc": norm.cdf(SKILL * 2**0.5)}
    print("| posts |", *(f"{name} covered |" for name in truth), *(f"{name} led |" for name in COMPARED))
    for name, sizes in FEEDS.items():
        rng, results = np.random.default_rng(0), []
        for _ in range(trials):
            reposts = sizes(rng)
            images = np.zeros(len(reposts), [("label", "b"), ("p_fake", "d", 2), ("verdict", "b", 2)])
            images["label"] = rng.permutation(len(images)) % 2
            images["p_fake"] = expit(rng.normal(SKILL * (2 * images["label"] - 1), size=(2, len(images))).T)
            groups = np.repeat(np.arange(len(images)), reposts)
            labelled = Labelled(images[groups], groups)
            samples = [labelled.samples(0), labelled.samples(1)]
            intervals = labelled.figures(samples[0]).intervals
            [pair] = compare(["one", "other"], labelled.rows, labelled, samples)
            given = {each: intervals.get(each, (0, 1)) for each in truth}
            covered = [low <= truth[each] <= high for each, (low, high) in given.items()]
            results.append([*covered, *(bool(pair.differences[each].better) for each in COMPARED)])
        print(f"| {name} |", *(f"{share:.1%} |" for share in np.mean(results, 0)), flush=True)


if __name__ == "__main__":
    {"speed": speed, "statistics": statistics}[sys.argv[1]](*map(int, sys.argv[2:]))
