"""What a replay leaves for its report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from model.bundle import Bundle
from model.schema import Section


class Likeness(NamedTuple):
    """What is kept of an image that was scored."""

    thumbnail: bytes
    """A JPEG of at most 160 pixels a side."""
    pdq: bytes
    """By which a bundle knows its training images. Like the fingerprint, it is empty for a blank."""
    fingerprint: bytes


class Moment(Section):
    """A second of the replay, or in a long one several. The last may be shorter."""

    at_s: float
    """Its end, in seconds of replaying, without starting up or the time between a kill and a resume."""
    arrived: int
    """Posts that fell due in it, or that were sent when going flat out."""
    answered: int
    waiting: int | None
    """Posts that were due and unanswered at its end. None when going flat out, where nothing is due."""
    lag_s: float | None
    """How long the oldest of them had been due."""
    latency_p50_s: float | None
    """Of those answered in it, if any: from falling due or, flat out, from being read by a detector."""
    latency_p99_s: float | None


class Run(Section):
    sources: list[str]
    """The files, or the topic."""
    selection: str
    """In words, such as `everything` or `from 2015-11-13T00:00Z, a 10% sample (seed 0)`."""
    pace: float | None
    """Times the original pace. None is flat out."""
    detectors: int
    device: str
    seconds: float
    events: int
    """The posts, edits and deletes that were selected and answered."""
    left_out: int
    """Those outside the selection."""
    passed_over: int
    """Events that are no posts, such as likes."""
    bad_lines: int
    failed: int
    """Posts that could not be scored. They are in dead-letters.jsonl, and have no verdict."""
    out_of_order: int
    """When paced, posts that were older than one before them, and so were sent at once."""
    latency_p50_s: float | None
    latency_p99_s: float | None
    timeline: list[Moment]


class Reviewing(Section):
    """What a simulated reviewer did."""

    budget: float
    reviews: int
    matched: int
    """The verdicts that a review decided."""


@dataclass(frozen=True)
class Candidate:
    """One of the models."""

    bundle: Bundle
    runtime: str
    uncached_ms: float | None
    """What a post takes with the caches off and a detector to itself, decoding included."""
    features: Mapping[str, NDArray[np.float32]]
    """What its classifier saw, by post id, for the same random 1,500 posts at most for every model."""
    reviewing: Reviewing | None = None


@dataclass(frozen=True)
class Evidence:
    verdicts: Path
    """JSON Lines in the order of the input. For each event a `Verdict` from each model in turn, with the
    further fields `label` (`fake`, `real`, or any other value that the post had) and `event` where the post
    has them."""
    candidates: Sequence[Candidate]
    run: Run
    likeness: Callable[[str], Likeness | None]
    """By the image's SHA-256."""
