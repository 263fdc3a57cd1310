"""Fits a calibration to held-out predictions: the probabilities, the thresholds, and what is unfamiliar."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import get_args

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.stats import binom

from model.calibration import Aims, Calibration, Curve, Evidence
from model.runtimes.base import Modality
from model.training.predictions import Prediction

WEIGHED: dict[Evidence, tuple[str, ...]] = {
    "image+text": ("logit", "looks_fake", "reads_fake", "mismatch"),
    "image": ("logit", "looks_fake"),
    "text": ("logit", "reads_fake"),
}
"""The signals that may count, of those that a network has. Each can only count towards `fake`."""
LEAST_SAY = 0.05
"""Log-odds for a standard deviation of the logit. Held-out events can show no skill by bad luck, and a flat
curve would then erase the ranking too."""
DOUBT = 0.1
"""The chance that a threshold is beyond its error rate on posts like the held-out ones."""
UNFAMILIAR = 0.025
"""The share of held-out images, and of texts, that count as unlike the training posts."""


def calibrate(predictions: Mapping[Evidence, Sequence[Prediction]], aims: Aims) -> Calibration:
    limits = {}
    for modality in get_args(Modality):
        held_out, signal = predictions.get(modality, ()), f"{modality}_novelty"
        if held_out and signal in held_out[0].signals:
            novelty, weights = zip(*((each.signals[signal], each.weight) for each in held_out), strict=True)
            limits[modality] = _quantile(np.array(novelty), np.array(weights), 1 - UNFAMILIAR)
    curves = {
        evidence: _curve(held_out, WEIGHED[evidence], aims)
        for evidence, held_out in predictions.items()
        if len({each.post.fake for each in held_out}) == 2
    }
    return Calibration(aims=aims, curves=curves, novelty_limits=limits)


def _curve(held_out: Sequence[Prediction], signals: Sequence[str], aims: Aims) -> Curve:
    """A logistic regression on the signals, and its two thresholds."""
    names = [name for name in signals if name in held_out[0].signals]
    values = np.array([[each.signals[name] for name in names] for each in held_out])
    fake, weights = (
        np.array([each.post.fake for each in held_out]),
        np.array([each.weight for each in held_out]),
    )
    centre, spread = values.mean(0), np.maximum(values.std(0), 0.01)
    margins = np.where(fake, 1, -1) * np.array([np.ones(len(fake)), *((values - centre) / spread).T])

    def loss(line: NDArray[np.float64]) -> float:
        # The penalty keeps the weights finite where a few posts happen to be perfectly separable.
        return float(np.logaddexp(0, -line @ margins) @ weights + line[1:] @ line[1:] / 2)

    bounds = [(None, None), *((LEAST_SAY if name == "logit" else 0, None) for name in names)]
    line = minimize(loss, np.ones(len(bounds)), bounds=bounds).x
    slopes = line[1:] / spread
    intercept = line[0] - slopes @ centre
    log_odds = values @ slopes + intercept

    real_below = _threshold(held_out, -log_odds, ~fake, aims.misses)
    return Curve(
        weights=dict(zip(names, slopes, strict=True)),
        intercept=intercept,
        fake_above=_threshold(held_out, log_odds, fake, aims.false_alarms),
        real_below=None if real_below is None else -real_below,
    )


def _threshold(
    held_out: Sequence[Prediction], scores: NDArray[np.float64], sought: NDArray[np.bool_], error_rate: float
) -> float | None:
    """The score above which a post can be said to be one of the `sought`, or None if there is none.

    Few groups leave the rate in doubt, so the threshold allows fewer errors than their share (Tong, Feng
    and Li's umbrella algorithm, 2018). The rate must hold by posts too, where one viral image can break it.
    """
    by_group, by_post = np.array([(each.weight, each.post.stands_for) for each in held_out]).T
    targets, others = (
        len({each.post.subject for each in compress(held_out, side)}) for side in (sought, ~sought)
    )
    if (errors := binom.ppf(DOUBT, others, error_rate) - 1) < 0:
        return None
    threshold = max(
        _quantile(scores[~sought], by_group[~sought], 1 - errors / others),
        _quantile(scores[~sought], by_post[~sought], 1 - error_rate),
        0,
    )
    found = round(np.average(scores[sought] > threshold, weights=by_group[sought]) * targets)
    # Chance alone would find `error_rate` of them. Posts of one event are alike, so ask for twice those odds.
    by_luck = binom.sf(found - 1, targets, 2 * error_rate / (1 + error_rate))
    return threshold if by_luck < 0.01 else None


def _quantile(values: NDArray[np.float64], weights: NDArray[np.float64], share: float) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))
