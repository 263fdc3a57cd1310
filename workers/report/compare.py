"""Whether one model is better than another on the same posts, or only luckier."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.stats import false_discovery_control

from model.resampling import Samples
from workers.report.figures import Labelled
from workers.report.metrics import THRESHOLD, Comparison, Difference
from workers.report.table import Rows

COMPARED = ("accuracy", "auc", "recall_at_5")
SIGNIFICANT = 0.05


def compare(
    models: Sequence[str], rows: Rows, labelled: Labelled, samples: Sequence[dict[str, Samples]]
) -> list[Comparison]:
    pairs = list(combinations(range(len(models)), 2))
    differences: list[dict[str, Difference]] = [{} for _ in pairs]
    for name in COMPARED:
        gaps = [samples[second][name] - samples[first][name] for first, second in pairs]
        if not gaps or np.isnan(gaps[0][0]):
            continue
        # Among many pairs, some would differ by chance.
        p_values = false_discovery_control([_p_value(gap) for gap in gaps])
        for found, pair, gap, p_value in zip(differences, pairs, gaps, p_values, strict=True):
            interval = labelled.interval(gap)
            found[name] = Difference(
                value=gap[0],
                interval=interval,
                p_value=p_value if interval else None,
                better=models[pair[int(gap[0] > 0)]] if interval and p_value < SIGNIFICANT else None,
            )
    sides, verdicts = rows["p_fake"] > THRESHOLD, rows["verdict"]
    return [
        Comparison(
            first=models[first],
            second=models[second],
            disagreements=int((sides[:, first] != sides[:, second]).sum()),
            different_verdicts=int((verdicts[:, first] != verdicts[:, second]).sum()),
            differences=found,
        )
        for (first, second), found in zip(pairs, differences, strict=True)
    ]


def _p_value(gap: Samples) -> float:
    """Two-sided: twice the share of resamples in which the lead is gone."""
    resampled = gap[1:][~np.isnan(gap[1:])]
    return min(1.0, 2 * (int((resampled * np.sign(gap[0]) <= 0).sum()) + 1) / (len(resampled) + 1))
