"""Times `hoaxwatch replay` from its start to its report, with a tiny network, and watches its memory.

Usage: python -m benchmarks.replay [POSTS...]

Every text differs, and every fourth post shows one of 120 images. The posts lie in gzipped shards.
"""

import gzip
import json
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil

from tests import made_up, tiny_models
from tests.support import started

SHARD = 25_000


def write_shards(folder, count, samples):
    for first in range(0, count, SHARD):
        with gzip.open(folder / f"{count}-{first:08}.jsonl.gz", "wt", 1) as shard:
            for number in range(first, min(first + SHARD, count)):
                post = samples[number // 4 % len(samples)]
                changes = {
                    "id": f"post-{number}",
                    "text": f"{post['text']} {number}",
                    "images": [] if number % 4 else post["images"],
                    "created_at": datetime.fromtimestamp(1.6e9 + number, UTC).isoformat(),
                }
                print(json.dumps(post | changes), file=shard)


def megabytes(process):
    """Of it and all that it started, with shared pages counted once."""
    total = 0
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += each.memory_full_info().pss
    return total >> 20


def measure(folder, bundle, count):
    out, start, peak = folder / f"out-{count}", time.monotonic(), 0
    with started("replay", f"{count}-*", "--model", bundle.folder, "--out", out, folder=folder) as replay:
        while True:
            with suppress(psutil.TimeoutExpired):
                status = replay.wait(1)
                break
            peak = max(peak, megabytes(replay))
        seconds = time.monotonic() - start
    metrics = json.loads((out / "metrics.json").read_text())
    assert (status, metrics["posts"]["total"]) == (0, count)
    return f"| {count:,} | {seconds:.0f} | {metrics['run']['seconds']:.0f} | {peak:,} |"


def main(counts):
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows = Path(scratch), ["| posts | seconds in all | of them replaying | most MB |"]
        labelled = made_up.labelled_posts(folder, images=120)
        samples = [json.loads(line) for line in labelled.read_text().splitlines()]
        with tiny_models.bundle(tiny_models.mfcan(folder), labelled, folder / "tiny") as bundle:
            for count in counts:
                write_shards(folder, count, samples)
                rows.append(measure(folder, bundle, count))
        print(*rows, sep="\n")


if __name__ == "__main__":
    main([int(each) for each in sys.argv[1:]] or [100_000, 1_000_000])
