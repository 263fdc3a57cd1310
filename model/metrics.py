"""How well probabilities match labels."""

from collections.abc import Sequence

import numpy as np

from model.schema import Section


class Metrics(Section):
    posts: int
    accuracy: float
    """With p_fake above 0.5 read as fake."""
    auc: float | None
    """None where all the labels are the same."""


def measure(fake: Sequence[bool], p_fake: Sequence[float], weights: Sequence[float] | None = None) -> Metrics:
    from sklearn.metrics import roc_auc_score  # A second to import, and every bundle loads this module.

    right = (np.asarray(p_fake) > 0.5) == np.asarray(fake)
    auc = round(roc_auc_score(fake, p_fake, sample_weight=weights), 4) if len(set(fake)) == 2 else None
    return Metrics(posts=len(fake), accuracy=round(float(np.average(right, weights=weights)), 4), auc=auc)
