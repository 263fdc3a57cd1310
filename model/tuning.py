"""What a bundle records of its fast runtimes: how far each moved the answers of fp32 on real posts."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field

from model.calibration import Evidence
from model.runtimes.base import Modality
from model.schema import Section

TOLERANCE = 0.01
"""How far a runtime may move p_fake, on average."""
SAME_SIDE, ACCURACY_TOLERANCE = 0.99, 0.005


class Parity(Section):
    posts: int
    mean_change: float
    """Of p_fake."""
    same_side: float
    """The share of posts that stay on their side of even odds."""
    accuracy_change: float

    @classmethod
    def of(cls, found: Sequence[float], exact: Sequence[float], fake: Sequence[bool], even: float) -> Self:
        """`even` is the p_fake of a post that tells nothing: the bundle's base rate."""
        says, should_say = np.greater(found, even), np.greater(exact, even)
        return cls(
            posts=len(fake),
            mean_change=round(np.abs(np.subtract(found, exact)).mean(), 5),
            same_side=round(np.mean(says == should_say), 5),
            accuracy_change=round(np.mean(says == fake) - np.mean(should_say == fake), 5),
        )

    @property
    def holds(self) -> bool:
        return (
            self.mean_change <= TOLERANCE
            and self.same_side >= SAME_SIDE
            and abs(self.accuracy_change) <= ACCURACY_TOLERANCE
        )


class Tuning(Section):
    data: str
    int8: list[Modality] = Field([])
    """Those whose encoders the bundle has ranges for."""
    ranges_sha256: str | None = None
    parity: dict[str, dict[Evidence, Parity]] = Field({})
    """By the runtime's name."""

    def holds(self, runtime: str) -> bool | None:
        """None for a runtime that was not tried."""
        trials = self.parity.get(runtime)
        return all(each.holds for each in trials.values()) if trials else None
