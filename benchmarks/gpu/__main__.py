"""Checks and times the CUDA path, with random weights of the real shapes. Needs no Kafka and no model hub.

Usage: python -m benchmarks.gpu [PRESET ...]

`mfcan` is also served, by us and by a plain loop. That one's torch.compile takes a minute or two.
"""

import gc
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.gpu import made_up
from benchmarks.gpu.plain import BATCH, PlainLoop
from benchmarks.gpu.served import detectors_of
from model.runtimes.choose import ModelSettings, load_scorer
from model.runtimes.cuda import CudaRuntime
from model.runtimes.parity import LEAST_WEIGHT
from model.runtimes.reference import ReferenceRuntime
from model.tuning import TOLERANCE
from topology.processes import usable_cores

SIZES = (1, 8, 32, 128)
DETECTORS, LEAST_CORES = (1, 2, 4, 8), 2
RUN_S = 4


def rate(score, batch):
    """Posts a second, from the median time. `score` must end by waiting for the GPU."""
    times = []
    for _ in range(15):
        start = time.perf_counter()
        score(batch)
        times.append(time.perf_counter() - start)
    return round(len(batch) / statistics.median(times))


def signals(runtime, batch):
    images = runtime.encode("image", [post.image.row for post in batch])
    texts = runtime.encode("text", [post.text.row for post in batch])
    return runtime.fuse([image + text for image, text in zip(images, texts, strict=True)]).signals


def change_of_p_fake(found, expected, manifest):
    """Had each post lain at 0.5, where the curve is steepest. These are easy, and lie at its ends."""
    weights = {"logit": LEAST_WEIGHT} | manifest.calibration.curve(("image", "text")).weights
    return abs((found - expected) @ [weights.get(name, 0) for name in manifest.signals]) / 4


def reserved_mb():
    gc.collect()
    torch.cuda.empty_cache()
    return torch.cuda.memory_reserved() >> 20


def serve(bundle, posts):
    counts = [each for each in DETECTORS if each == 1 or each * LEAST_CORES <= usable_cores()]
    with detectors_of(bundle, posts, counts[-1]) as latencies:
        for detectors in counts:
            top = 0
            for _ in range(2):  # The first is a warm-up, and tells how many posts fill the time.
                took = latencies(detectors, max(round(RUN_S * top), 2000))
                top = len(took) / took.max()
            p50, p99 = 1000 * np.percentile(latencies(detectors, round(RUN_S * top / 2), top / 2), (50, 99))
            print(f"  {detectors} detectors: {top:.0f} posts/s; at half, p50 {p50:.0f}, p99 {p99:.0f} ms")
    plain = PlainLoop(bundle)
    rows = [*map(plain.prepare, posts[:BATCH])]
    print(f"  the plain loop: {rate(plain.score, rows)} posts/s, and {plain.rate(posts)} from JPEGs")


def measure(bundle, pairs):
    """Prints the figures, and returns whether the answers are those of fp32."""
    manifest, before, start = bundle.manifest, reserved_mb(), time.perf_counter()
    scorer = load_scorer(ModelSettings(bundle=bundle.locator, cache_mb=0), "cuda", usable_cores())
    print(f"{manifest.name}: loads in {time.perf_counter() - start:.1f} s into {reserved_mb() - before} MB")
    batch = [scorer.prepare(*pair) for pair in pairs[: max(SIZES)]]
    print("  posts/s by batch size:", {size: rate(scorer.score, batch[:size]) for size in SIZES})

    # Some texts that fill the network, so that every length is checked.
    batch += [scorer.prepare(" ".join([text] * 2**n), image) for n, (text, image) in enumerate(pairs[:9])]
    found, expected = (
        signals(scorer.runtime, batch),
        signals(ReferenceRuntime(bundle.network(), "cuda"), batch),
    )
    singly = np.concatenate([signals(scorer.runtime, [post]) for post in batch])
    from_fp32, from_batch = (change_of_p_fake(found, other, manifest) for other in (expected, singly))
    print(f"  change of p_fake against fp32: mean {from_fp32.mean():.4f}, largest {from_fp32.max():.4f}")
    print(f"  change of p_fake with the batch: mean {from_batch.mean():.4f}, largest {from_batch.max():.4f}")
    errors = abs(found - expected).mean(0)
    for name, error, spread in zip(manifest.signals, errors, expected.std(0), strict=True):
        print(
            f"  {name}: off by {error:.5f} on average, with a standard deviation of {spread:.3f}", flush=True
        )
    close = max(from_fp32.mean(), from_batch.mean(), errors.max() / 4) <= TOLERANCE
    return scorer.runtime.name == CudaRuntime.name and close and np.isfinite([found, singly]).all()


def main(presets):
    if unknown := set(presets) - made_up.PRESETS.keys():
        sys.exit(f"no preset {', '.join(unknown)}: choose from {', '.join(made_up.PRESETS)}")
    if not torch.cuda.is_available():
        sys.exit("there is no GPU")
    print(f"{torch.cuda.get_device_name()}, {usable_cores()} cores, PyTorch {torch.__version__}", flush=True)
    posts, failed = made_up.posts(), []
    with tempfile.TemporaryDirectory() as name:
        for bundle in made_up.train(presets, Path(name)):
            failed += [] if measure(bundle, posts) else [bundle.manifest.name]
            if bundle.manifest.name == "mfcan":
                serve(bundle, posts)
    sys.exit(f"the CUDA runtime changes the answers of {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(sys.argv[1:] or [*made_up.PRESETS])
