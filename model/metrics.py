"""How well scores and verdicts match labels."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from model.schema import Section

RESAMPLES = 1000


class Estimate(Section):
    """A figure, and its 95% interval from resampling images."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} [{self.low:.2f}, {self.high:.2f}]"


class Metrics(Section):
    """A figure is None where the posts lack a class that it needs."""

    posts: int
    accuracy: Estimate
    """With even odds as the threshold, which is p_fake 0.5 at a base rate of a half."""
    auc: Estimate | None
    caught: Estimate | None
    """The share of fakes that were called `fake`."""
    false_alarms: Estimate | None
    """The share of real posts that were called `fake`."""
    uncertain: Estimate | None


@dataclass(frozen=True, slots=True)
class Outcome:
    fake: bool
    score: float
    """Above zero where a fake is the likelier."""
    label: str
    subject: Hashable
    """Posts with the same one, as a rule their image, are resampled together."""
    weight: float = 1


def measure(outcomes: Sequence[Outcome]) -> Metrics:
    fake = np.array([each.fake for each in outcomes], bool)
    scores = np.array([each.score for each in outcomes])
    labels = np.array([each.label for each in outcomes])
    right, flagged, unsure = (scores > 0) == fake, labels == "fake", labels == "uncertain"
    ranks = np.unique(scores, return_inverse=True)[1]

    def figures(weights: NDArray[np.float64]) -> list[float]:
        fakes, reals = np.bincount(ranks, weights * fake), np.bincount(ranks, weights * ~fake)
        return [
            weights @ right / weights.sum(),
            fakes @ (reals.cumsum() - reals / 2) / (fakes.sum() * reals.sum()),
            weights @ (flagged & fake) / fakes.sum(),
            weights @ (flagged & ~fake) / reals.sum(),
            weights @ unsure / weights.sum(),
        ]

    numbers: dict[Hashable, int] = {}
    subjects = np.array([numbers.setdefault(each.subject, len(numbers)) for each in outcomes])
    weights, rng, count = (
        np.array([each.weight for each in outcomes], float),
        np.random.default_rng(0),
        len(numbers),
    )
    draws = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(RESAMPLES))
    with np.errstate(invalid="ignore"):
        values, resampled = figures(weights), np.array([figures(weights * each[subjects]) for each in draws])
    names = ("accuracy", "auc", "caught", "false_alarms", "uncertain")
    estimates = dict(zip(names, map(_estimate, values, resampled.T), strict=True))
    return Metrics.model_validate({"posts": len(outcomes), **estimates})


def _estimate(value: float, resampled: NDArray[np.float64]) -> Estimate | None:
    if np.isnan(value):
        return None
    low, high = np.nanquantile(resampled, [0.025, 0.975]).round(4)
    return Estimate(value=round(value, 4), low=low, high=high)
