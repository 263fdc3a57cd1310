"""How well scores and verdicts match labels."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from model.resampling import Resampler, Samples, auc, interval
from model.schema import Section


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
    numbers: dict[Hashable, int] = {}
    subjects = np.array([numbers.setdefault(each.subject, len(numbers)) for each in outcomes])
    resampler = Resampler(subjects, np.array([each.weight for each in outcomes], float))
    figures = {
        "accuracy": resampler.share((scores > 0) == fake),
        **resampler.ranked(scores, fake, {"auc": auc}),
        "caught": resampler.share(labels == "fake", among=fake),
        "false_alarms": resampler.share(labels == "fake", among=~fake),
        "uncertain": resampler.share(labels == "uncertain"),
    }
    estimates = {name: _estimate(samples) for name, samples in figures.items()}
    return Metrics.model_validate({"posts": len(outcomes), **estimates})


def _estimate(samples: Samples) -> Estimate | None:
    if np.isnan(samples[0]):
        return None
    value, low, high = np.round([samples[0], *interval(samples)], 4)
    return Estimate(value=value, low=low, high=high)
