"""How far the recent scores are from the usual ones."""

import math
from collections.abc import Sequence

import numpy as np

RECENT_S, USUAL_S = 900, 86400
LEAST_SCORES = 200


class Drift:
    def __init__(self, at_s: float, totals: Sequence[float]) -> None:
        """`totals` are the scores so far, by bucket."""
        self._at_s, self._totals = at_s, np.array(totals, float)
        self._recent, self._usual = np.zeros(len(totals)), np.zeros(len(totals))

    def after(self, at_s: float, totals: Sequence[float]) -> float:
        """The total variation distance, from 0 to 1, of two histograms that forget at different speeds."""
        new, elapsed = totals - self._totals, at_s - self._at_s
        self._at_s, self._totals = at_s, self._totals + new
        self._recent = recent = self._recent * math.exp(-elapsed / RECENT_S) + new
        self._usual = usual = self._usual * math.exp(-elapsed / USUAL_S) + new
        if recent.sum() < LEAST_SCORES:
            return 0
        return float(np.abs(recent / recent.sum() - usual / usual.sum()).sum() / 2)
