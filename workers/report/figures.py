"""The figures that need labels, with their intervals."""

from functools import partial

import numpy as np

from model.resampling import Codes, Flags, Floats, RankFigure, Resampler, Samples, auc, interval, ratio
from workers.report.metrics import THRESHOLD, Figures, Interval
from workers.report.table import VERDICTS, Rows

LEAST_GROUPS = 10
MOST_UNDEFINED = 0.01
"""A figure that more of the resamples lack rests on fewer than about five groups."""


def _average_precision(fakes: Floats, reals: Floats) -> Floats:
    precision = ratio(fakes.cumsum(1), (fakes + reals).cumsum(1))
    return np.where(reals.any(1), ratio(np.nansum(fakes * precision, 1), fakes.sum(1)), np.nan)


def _recall_at(percent: int, fakes: Floats, reals: Floats) -> Floats:
    allowed = 100 * reals.cumsum(1) <= percent * reals.sum(1, keepdims=True)
    return np.where(reals.any(1), ratio((fakes * allowed).sum(1), fakes.sum(1)), np.nan)


RANKED: dict[str, RankFigure] = {
    "auc": auc,
    "average_precision": _average_precision,
    **{f"recall_at_{percent}": partial(_recall_at, percent) for percent in (1, 5, 10)},
}


class Labelled:
    """Those of some posts that have a label."""

    def __init__(self, rows: Rows, groups: Codes) -> None:
        known = rows["label"] >= 0
        self.rows = rows[known]
        self.fake: Flags = self.rows["label"] == 1
        self.resampler = Resampler(groups[known])

    def scores(self, model: int) -> Floats:
        return np.ascontiguousarray(self.rows["p_fake"][:, model])

    def right(self, model: int) -> Flags:
        return np.equal(self.scores(model) > THRESHOLD, self.fake)

    def accuracy(self, model: int) -> Samples:
        return self.resampler.share(self.right(model))

    def samples(self, model: int) -> dict[str, Samples]:
        scores, flagged = self.scores(model), self.rows["verdict"][:, model] == VERDICTS.index("fake")
        cleared, accused, missed, found = self.resampler.count(2 * self.fake + (scores > THRESHOLD), 4).T
        return {
            "accuracy": self.accuracy(model),
            **_class_samples("fake", found, accused, missed),
            **_class_samples("real", cleared, missed, accused),
            **self.resampler.ranked(scores, self.fake, RANKED),
            "caught": self.resampler.share(flagged, among=self.fake),
            "false_alarms": self.resampler.share(flagged, among=~self.fake),
        }

    def suffice_for(self, samples: Samples) -> bool:
        return self.resampler.subjects >= LEAST_GROUPS and bool(np.isnan(samples).mean() <= MOST_UNDEFINED)

    def interval(self, samples: Samples) -> Interval | None:
        """None where resampling would feign a certainty: with few groups, or with no mistake to draw."""
        if not self.suffice_for(samples):
            return None
        low, high = interval(samples)
        return (low, high) if low < high else None

    def figures(self, samples: dict[str, Samples]) -> Figures:
        values = {name: value(each) for name, each in samples.items()}
        classes = {
            side: {part: values.pop(f"{side}_{part}") for part in ("precision", "recall", "f1")}
            for side in ("fake", "real")
        }
        intervals = {name: found for name, each in samples.items() if (found := self.interval(each))}
        return Figures.model_validate({**values, **classes, "intervals": intervals})


def _class_samples(side: str, right: Floats, taken: Floats, missed: Floats) -> dict[str, Samples]:
    return {
        f"{side}_precision": ratio(right, right + taken),
        f"{side}_recall": ratio(right, right + missed),
        f"{side}_f1": ratio(2 * right, 2 * right + taken + missed),
    }


def value(samples: Samples) -> float | None:
    return None if np.isnan(samples[0]) else float(samples[0])


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
