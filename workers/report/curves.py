"""A model's scores across all thresholds: what each would flag, the curves, and the calibration."""

import numpy as np
from sklearn.metrics import brier_score_loss, precision_recall_curve, roc_curve

from model.resampling import Flags, Floats
from workers.report.figures import share
from workers.report.metrics import THRESHOLD, Calibration, CalibrationBin, Threshold

ROUND_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, THRESHOLD, 0.6, 0.7, 0.8, 0.9, 0.95)
TOP_SHARES = (0.01, 0.05, 0.1, 0.25, 0.75)
"""Thresholds that flag about these shares join the round ones, since a timid model stays close to 0.5."""
CURVE_POINTS = 200
CALIBRATION_BINS = 10
HISTOGRAM_BINS = 50

Curve = list[tuple[float, float]]


def thresholds(every: Floats, scores: Floats, fake: Flags) -> list[Threshold]:
    """`every` is the scores of all posts, `scores` those of the labelled."""
    if not len(every):
        return []
    tops = np.quantile(every, 1 - np.array(TOP_SHARES), method="higher").tolist()
    rows = []
    for above in sorted({*ROUND_THRESHOLDS, *tops}):
        flagged = int((every > above).sum())
        rightly, wrongly = (int((scores[side] > above).sum()) for side in (fake, ~fake))
        rows.append(
            Threshold(
                above=above,
                flagged=flagged,
                flagged_share=flagged / len(every),
                wrongly=wrongly if len(scores) else None,
                wrong_share=share(wrongly, rightly + wrongly),
                recall=share(rightly, int(fake.sum())),
                false_alarms=share(wrongly, int((~fake).sum())),
            )
        )
    return rows


def curves(scores: Floats, fake: Flags) -> tuple[Curve, Curve]:
    """Precision against recall, and the ROC curve. Both are empty without both classes."""
    if fake.all() or not fake.any():
        return [], []
    precision, recall, _ = precision_recall_curve(fake, scores)
    false_alarms, found, _ = roc_curve(fake, scores)
    # The last point of the first is a convention, not a threshold.
    return _thinned(recall[-2::-1], precision[-2::-1]), _thinned(false_alarms, found)


def _thinned(x: Floats, y: Floats) -> Curve:
    """Points at even distances along the curve, so that its steep parts keep their shape."""
    walked = np.append(0, np.hypot(np.diff(x), np.diff(y)).cumsum())
    kept = np.unique(np.searchsorted(walked, np.linspace(0, walked[-1], CURVE_POINTS)))
    return list(zip(x[kept].round(5).tolist(), y[kept].round(5).tolist(), strict=True))


def calibration(scores: Floats, fake: Flags) -> Calibration | None:
    if not len(scores):
        return None
    bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], scores)
    posts, expected, found = (np.bincount(bins, weights) for weights in (None, scores, fake))
    return Calibration(
        brier=brier_score_loss(fake, scores, pos_label=True),
        error=abs(expected - found).sum() / len(scores),
        bins=[
            CalibrationBin(posts=count, p_fake=total / count, fake_share=fakes / count)
            for count, total, fakes in zip(posts.tolist(), expected, found, strict=True)
            if count
        ],
    )


def histogram(scores: Floats) -> list[int]:
    return [int(count) for count in np.histogram(scores, HISTOGRAM_BINS, (0, 1))[0]]
