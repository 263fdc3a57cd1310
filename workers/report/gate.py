"""`--fail-under`: the least that every model must reach."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from model.errors import HoaxwatchError
from workers.report.metrics import Metrics

FIGURES = (
    "accuracy",
    "auc",
    "average_precision",
    *(f"{side}_{part}" for side in ("fake", "real") for part in ("precision", "recall", "f1")),
    *(f"recall_at_{percent}" for percent in (1, 5, 10)),
    "caught",
)


@dataclass(frozen=True)
class Gate:
    floors: tuple[tuple[str, float], ...]

    @classmethod
    def parse(cls, values: Sequence[str]) -> Self:
        """Each is `NAME=FLOOR`, or a bare floor for accuracy."""
        return cls(tuple(map(_floor, values)))

    def failures(self, metrics: Metrics) -> list[str]:
        """A figure that cannot be computed fails, or lost labels would turn a build green."""
        failures = []
        for model in metrics.models:
            for name, floor in self.floors:
                if (value := model.figure(name)) is None:
                    failures.append(f"{model.model}: {name} cannot be computed, as {_why_not(name, metrics)}")
                elif value < floor:
                    shown = value if round(value, 4) >= floor else round(value, 4)
                    failures.append(f"{model.model}: {name} is {shown}, under {floor}")
        return failures


def _floor(text: str) -> tuple[str, float]:
    name, equals, number = text.rpartition("=")
    name = name.strip().lower().replace(".", "_").replace("-", "_") if equals else "accuracy"
    if name not in FIGURES:
        raise HoaxwatchError(f"--fail-under {text}: the figure must be one of {', '.join(FIGURES)}")
    try:
        floor = float(number)
    except ValueError:
        floor = math.nan
    if not 0 <= floor <= 1:
        raise HoaxwatchError(f"--fail-under {text}: give a number from 0 to 1, as in 0.7 or auc=0.8")
    return name, floor


def _why_not(name: str, metrics: Metrics) -> str:
    posts = metrics.posts
    if not posts.labelled:
        return "no post is labelled"
    if name.endswith("_precision") and name != "average_precision":
        return f"no labelled post falls on the {name.removesuffix('_precision')} side of 0.5"
    return f"no post is labelled {'real' if posts.fake else 'fake'}"
