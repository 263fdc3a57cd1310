"""Whether one model is better than another on the same posts, or only luckier."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.stats import false_discovery_control, t

from model.resampling import Samples, interval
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
        p_values = false_discovery_control(
            [_p_value(name, pair, gap, labelled) for pair, gap in zip(pairs, gaps, strict=True)]
        )
        for found, pair, gap, p_value in zip(differences, pairs, gaps, p_values, strict=True):
            enough = labelled.suffice_for(gap)
            found[name] = Difference(
                value=gap[0],
                interval=interval(gap) if enough else None,
                p_value=p_value if enough else None,
                better=models[pair[int(gap[0] > 0)]] if enough and p_value < SIGNIFICANT else None,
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


def _p_value(name: str, pair: tuple[int, int], gap: Samples, labelled: Labelled) -> float:
    """Two-sided."""
    if name == "accuracy":  # McNemar's exact test, by group.
        return labelled.resampler.chance_of(labelled.right(pair[1]).astype(int) - labelled.right(pair[0]))
    groups = labelled.resampler.effective_subjects
    if groups <= 1 or not gap[0]:
        return 1.0
    error = max(np.nanstd(gap) * np.sqrt(groups / (groups - 1)), 1e-12)
    # Alone, the first finds too many leads among few groups, and the second in a figure that jumps.
    resamples_without_lead = np.mean(gap * np.sign(gap[0]) <= 0)
    students_tail = t.sf(abs(gap[0]) / error, groups - 1)
    return min(1.0, 2 * float(max(resamples_without_lead, students_tail)))
