"""What a replay would leave for its report, without running one."""

import json
from dataclasses import replace

import numpy as np

from model.bundle import Bundle
from workers.report.evidence import Candidate, Evidence, Moment, Run

SHIPPED = Bundle.open("mfcan-compact")


def bundle(number, folder=SHIPPED.folder):
    manifest = SHIPPED.manifest.model_copy(update={"name": f"model-{number}"})
    return replace(SHIPPED, folder=folder, manifest=manifest)


def post(id, *scores, image=None, status="ok", **fields):
    """Each model's line for one event. A score of None is a withdrawal."""
    images = [{"ref": f"{image}.jpg", "status": status, "sha256": image if status == "ok" else None}]
    return [
        {
            "post_id": str(id),
            "verdict": "withdrawn"
            if p is None
            else "fake"
            if p > 0.7
            else "real"
            if p < 0.3
            else "uncertain",
            "p_fake": p,
            "cause": "delete" if p is None else "new",
            "version": "1",
            "revision": 0,
            "text": f"post {id}",
            "images": images if image else [],
            "model": f"model-{number}@{SHIPPED.digest[:6]}",
            "scored_at": "2020-01-01T00:00:00Z",
            "latency_ms": 1,
            "source": {"topic": "posts.jsonl", "partition": 0, "offset": 0},
            **fields,
        }
        for number, p in enumerate(scores)
    ]


def feed(images, reposts=1, skills=(1, 1), seed=0, digits=5):
    """Labelled posts. Each model errs by image, so reposts are right or wrong together."""
    rng = np.random.default_rng(seed)
    for image in range(images):
        fake = rng.random() < 0.5
        leaning = np.array(skills) * (1 if fake else -1) + rng.normal(size=len(skills))
        for repost in range(reposts):
            scores = 1 / (1 + np.exp(-leaning - rng.normal(0, 0.05, len(skills))))
            label = "fake" if fake else "real"
            yield post(
                f"{image}-{repost}", *scores.round(digits).tolist(), image=f"{image:064x}", label=label
            )


def run(seconds=3, pace=None):
    waits = {"waiting": 2 if pace else None, "lag_s": 0.5 if pace else None}
    latency = {"latency_p50_s": 0.1, "latency_p99_s": 0.3}
    return Run(
        sources=["posts.jsonl"],
        selection="everything",
        pace=pace,
        detectors=1,
        device="cpu",
        seconds=seconds,
        events=10 * seconds,
        **dict.fromkeys(("left_out", "passed_over", "bad_lines", "failed", "out_of_order"), 0),
        **latency,
        timeline=[Moment(at_s=n + 1, arrived=10, answered=10, **waits, **latency) for n in range(seconds)],
    )


def evidence(folder, posts, models=1, likenesses=(), features=(), bundles=(), **settings):
    with (folder / "verdicts.jsonl").open("w") as file:
        file.writelines(json.dumps(line) + "\n" for lines in posts for line in lines)
    bundles = bundles or map(bundle, range(models))
    candidates = [Candidate(each, "reference", 12.5, dict(features)) for each in bundles]
    return Evidence(folder / "verdicts.jsonl", candidates, run(**settings), dict(likenesses).get)
