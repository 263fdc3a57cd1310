"""What a detector counts."""

import time
from collections.abc import Sequence

from model.scorer import Scorer
from workers import metrics
from workers.detector.timings import Timings
from workers.events import DeadLetter
from workers.metrics import Meter, Readings
from workers.streams.base import Finished


def count_committed(meter: Meter, finished: Sequence[Finished]) -> None:
    now_s = time.time()
    meter.add(metrics.POSTS, amount=len(finished))
    for event, outcomes in finished:
        if event.timestamp_ms > 0:
            meter.observe(metrics.LATENCY, max(now_s - event.timestamp_ms / 1000, 0))
        for outcome in outcomes:
            if isinstance(outcome, DeadLetter):
                meter.add(metrics.DEAD_LETTERS, outcome.reason)
                continue
            meter.add(metrics.VERDICTS, outcome.verdict)
            if outcome.review:
                meter.add(metrics.REVIEWED, outcome.review.label)
            if outcome.cause == "review":
                continue  # Its score and its images have been counted.
            if outcome.p_fake is not None:
                meter.observe(metrics.SCORES, outcome.p_fake)
            for image in outcome.images:
                meter.add(metrics.IMAGES, image.status)


def outcomes_in(counts: Readings) -> dict[str, int]:
    found = {kind: counts.get((metrics.VERDICTS.name, kind), 0) for kind in metrics.VERDICTS.values}
    found["dead_letter"] = sum(
        counts.get((metrics.DEAD_LETTERS.name, each), 0) for each in metrics.DEAD_LETTERS.values
    )
    return {kind: int(count) for kind, count in found.items() if count}


def all_counts(meter: Meter, timings: Timings, scorer: Scorer) -> Readings:
    """With those that are kept elsewhere."""
    counts = Meter(meter.copy())
    counts.add(metrics.MODEL_BUSY, amount=timings.model_busy_s)
    for stage, posts in timings.posts.items():
        counts.add(metrics.STAGE_POSTS, stage, posts)
        counts.add(metrics.STAGE_SECONDS, stage, timings.seconds[stage])
    for modality in scorer.modalities:
        counts.add(metrics.CACHE_HITS, modality, scorer.hits[modality])
        counts.add(metrics.CACHE_MISSES, modality, scorer.misses[modality])
    return counts
