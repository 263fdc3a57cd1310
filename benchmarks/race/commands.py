"""`score`, `replay` and `train` as a user runs them, and the answers of `score` against fp32."""

import json
import os
import time

from benchmarks.race.workloads import posts_in
from model.tuning import Parity
from tests.made_up import write_posts
from tests.support import hoaxwatch

TESTS = {"MediaEval": "mediaeval/test.jsonl", "Weibo-MFAN": "weibo-mfan/test.jsonl"}


def timed(*arguments, **options):
    start = time.monotonic()
    result = hoaxwatch(*arguments, timeout=None, **options)
    assert not result.returncode, result.stderr
    return result, round(time.monotonic() - start, 1)


def scored(file, model, *flags):
    result, seconds = timed("score", file, "--model", model, *flags)
    summary = json.loads(result.stderr.splitlines()[-1])
    figures = {"seconds": seconds} | {name: summary[name] for name in ("posts", "posts_per_s", "runtime")}
    return [json.loads(line) for line in result.stdout.splitlines()], figures


def score(track, model):
    """No post here had a part in the ranges or the trials of the shipped bundles."""
    one = write_posts(track.folder / "one.jsonl", [{"id": "1", "text": "Shark on the highway"}])
    scored(one, model)  # Compiles the model, if need be.
    found = {"one post": scored(one, model)[1]}
    for name, file in TESTS.items():
        (fast, figures), (exact, slow) = (
            scored(track.data / file, model, "--runtime", runtime) for runtime in ("auto", "reference")
        )
        fake = [post["label"] == "fake" for post in posts_in(track.data / file)]
        parity = Parity.of(*([each["p_fake"] for each in side] for side in (fast, exact)), fake, 0.5)
        same = sum(one["verdict"] == other["verdict"] for one, other in zip(fast, exact, strict=True))
        found[name] = figures | parity.model_dump()
        found[name] |= {"reference_posts_per_s": slow["posts_per_s"], "same_verdict": same / len(fast)}
    print(found, flush=True)
    return found


def replay(track, model):
    out = track.folder / f"replay-{model}"
    _, seconds = timed("replay", track.data / TESTS["MediaEval"], "--model", model, "--out", out)
    metrics = json.loads((out / "metrics.json").read_text())
    return {
        "seconds": seconds,
        "posts_per_s": round(metrics["posts"]["total"] / metrics["run"]["seconds"], 1),
    }


def train(track, model):
    """Seconds on MediaEval's training set, with no features cached."""
    caches = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    env = {
        "HF_HOME": os.environ.get("HF_HOME", f"{caches}/huggingface"),
        "XDG_CACHE_HOME": str(track.folder / f"cache-{model}"),
    }
    file = track.data / "mediaeval/train.jsonl"
    return {"seconds": timed("train", file, "--model", model, "--out", track.folder / model, env=env)[1]}
