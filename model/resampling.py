"""Figures on a set of posts and on resamples of its subjects, all at once.

Reposts of one image are right or wrong together, so it is subjects that are drawn, not posts. Every figure
is a function of a table of counts, which makes a thousand resamples one matrix product. scikit-learn's
functions would sort a million posts a thousand times; the tests hold these to their answers.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 1000
MOST_LOTS = 2000
"""More subjects are dealt at random into this many lots. Drawing those gives the same spread."""
MOST_BINS = 1024
"""More distinct scores are binned in the resamples, though never for the figure itself."""

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.integer[Any]]

Samples = Floats
"""A figure on the posts themselves, then on each resample. NaN where it is undefined."""
RankFigure = Callable[[Floats, Floats], Floats]
"""Given rows of counts of fakes and of real posts, from the highest score down, a figure for each row."""


class Resampler:
    """Seeded, so figures on the same subjects are paired: they come from the same resamples."""

    def __init__(self, subjects: Codes, weights: Floats | None = None) -> None:
        _, self._lots, sizes = np.unique(subjects, return_inverse=True, return_counts=True)
        self.subjects, self._weights = len(sizes), weights
        self.effective_subjects = int(sizes.sum()) ** 2 / max(int(sizes @ sizes), 1)
        """How many subjects with equally many posts would tell as much."""
        rng, lots = np.random.default_rng(0), min(self.subjects, MOST_LOTS)
        if lots < self.subjects:
            self._lots = (rng.permutation(self.subjects) % lots)[self._lots]
        draws = (np.bincount(rng.integers(lots, size=lots), minlength=lots) for _ in range(RESAMPLES))
        self._draws = np.array([np.ones(lots), *draws])

    def count(self, cells: Codes | Flags, size: int) -> Floats:
        """How many posts are in each of `size` cells: a row for the posts, then one for each resample."""
        lots = self._draws.shape[1]
        table = np.bincount(self._lots * size + cells, self._weights, lots * size)
        return np.asarray(self._draws @ table.reshape(lots, size), dtype=np.float64)

    def share(self, part: Flags, among: Flags | None = None) -> Samples:
        counts = self.count(part if among is None else np.where(among, part, 2), 3)
        return ratio(counts[:, 1], counts[:, 0] + counts[:, 1])

    def ranked(self, scores: Floats, fake: Flags, figures: Mapping[str, RankFigure]) -> dict[str, Samples]:
        distinct, ranks = np.unique(-scores, return_inverse=True)
        exact = np.bincount(2 * ranks + fake, self._weights, 2 * len(distinct)).reshape(-1, 2).astype(float)
        bins, size = np.arange(len(distinct)), min(len(distinct), MOST_BINS)
        if size < len(distinct):  # No bin takes much of either class, however rare that is.
            mass = np.nansum(ratio(exact, exact.sum(0)), 1) / 2
            bins = ((mass.cumsum() - mass) * size).astype(int).clip(max=size - 1)
        tables = exact[None], self.count(2 * bins[ranks] + fake, 2 * size)[1:].reshape(RESAMPLES, size, 2)
        return {
            name: np.concatenate([figure(table[..., 1], table[..., 0]) for table in tables])
            for name, figure in figures.items()
        }

    def chance_of(self, gains: Codes) -> float:
        """How often the gains add up to as much, either way, with each subject's sign left to a coin."""
        sums = np.bincount(self._lots, gains)
        signs = np.random.default_rng(0).choice([-1, 1], (RESAMPLES, len(sums)))
        return float((abs(signs @ sums) >= abs(sums.sum())).sum() + 1) / (RESAMPLES + 1)


def ratio(part: Floats, whole: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return part / whole


def auc(fakes: Floats, reals: Floats) -> Floats:
    return ratio((reals * (fakes.cumsum(1) - fakes / 2)).sum(1), fakes.sum(1) * reals.sum(1))


def interval(samples: Samples) -> tuple[float, float]:
    """The middle 95% of the resamples."""
    low, high = np.nanquantile(samples[1:], [0.025, 0.975])
    return float(low), float(high)
