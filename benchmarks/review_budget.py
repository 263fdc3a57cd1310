"""Accuracy against the review budget: MediaEval's test posts in time order, every repost altered at random.

Usage: python -m benchmarks.review_budget DATA OUT [SEED]
"""

import json
import random
import subprocess
import sys
from pathlib import Path

from tests.reposts import repost
from tests.support import HOAXWATCH

BUDGETS = (0, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.15, 0.2)
MODELS = ("fndb-siglip", "mfcan-compact")


def write_altered(source, folder, seed):
    """Only the first post of each image has its original bytes."""
    (folder / "images").mkdir(parents=True)
    chance, seen, lines = random.Random(seed), set(), []
    for post in map(json.loads, source.open()):
        for place, ref in enumerate(post["images"]):
            image = (source.parent / ref).read_bytes()
            post["images"][place] = name = f"images/{post['id']}-{place}"
            (folder / name).write_bytes(repost(image, chance) if ref in seen else image)
            seen.add(ref)
        lines.append(json.dumps(post) + "\n")
    (folder / "posts.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    data, out, seed = Path(sys.argv[1]), Path(sys.argv[2]), int([*sys.argv, 0][3])
    if not (out / "posts.jsonl").exists():
        write_altered(data / "mediaeval/test.jsonl", out, seed)
    command = [
        HOAXWATCH,
        "replay",
        out / "posts.jsonl",
        "--out",
        out / "replay",
        *(f"--model={each}" for each in MODELS),
    ]
    for budget in BUDGETS:
        subprocess.run([*command, f"--review-budget={budget}"], check=True, capture_output=True)
        for model in json.loads((out / "replay/metrics.json").read_bytes())["models"]:
            print(
                model["model"],
                f"{model['accuracy']:.3f}",
                model["intervals"].get("accuracy"),
                model["reviewing"],
            )
