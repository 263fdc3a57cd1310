"""Judging and calibrating a network on the held-out side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize

from model.calibration import LEAST_SLOPE, Calibration, Evidence
from model.metrics import Metrics, measure
from model.training.examples import Example, Group, weights
from model.training.features import CachedForward

ERROR_RATE = 0.05
"""The share of held-out real posts that may be called fake, and of fakes that may be called real."""
BATCH = 128


@dataclass(frozen=True)
class Predictions:
    fake: list[bool]
    logits: list[float]
    weights: list[float]

    def metrics(self, calibration: Calibration) -> Metrics:
        return measure(self.fake, [calibration.p_fake(logit) for logit in self.logits], self.weights)

    def calibrate(self) -> Calibration:
        """Platt scaling, then thresholds for ERROR_RATE. A network that ranks below chance abstains."""
        auc = self.metrics(Calibration(slope=1)).auc
        if auc is None:
            return Calibration()
        margins = np.where(self.fake, 1, -1) * np.array([self.logits, np.ones(len(self.logits))])

        def loss(line: NDArray[np.float64]) -> float:
            # The penalty keeps the slope finite where a few posts happen to be perfectly separable.
            return float(np.logaddexp(0, -line @ margins) @ self.weights + (line[0] - 1) ** 2 / 2)

        slope, intercept = minimize(loss, [1, 0], bounds=[(LEAST_SLOPE, None), (None, None)]).x
        curve = Calibration(slope=slope, intercept=intercept)
        if auc <= 0.5:
            return curve
        return Calibration(
            slope=slope,
            intercept=intercept,
            fake_above=max(curve.p_fake(self._quantile(1 - ERROR_RATE, fake=False)), 0.5),
            real_below=min(curve.p_fake(self._quantile(ERROR_RATE, fake=True)), 0.5),
        )

    def _quantile(self, share: float, *, fake: bool) -> float:
        of_class = np.array(self.fake) == fake
        logits, counts = np.array(self.logits)[of_class], np.array(self.weights)[of_class]
        return float(np.quantile(logits, share, weights=counts, method="inverted_cdf"))


def reduced_to(evidence: Evidence, post: Example) -> Example | None:
    """The post with just this evidence, or None if it does not have it."""
    image, text = "image" in evidence, "text" in evidence
    if (image and not post.picture) or (text and not post.text):
        return None
    return replace(post, picture=post.picture if image else None, text=post.text if text else "")


def all_reduced_to(evidence: Evidence, groups: Sequence[Group]) -> list[Group]:
    reduced = ([kept for post in group if (kept := reduced_to(evidence, post))] for group in groups)
    return [group for group in reduced if group]


@torch.no_grad()
def predict(forward: CachedForward, groups: Sequence[Group]) -> Predictions:
    posts = [post for group in groups for post in group]
    logits = torch.cat([forward(posts[start : start + BATCH]) for start in range(0, len(posts), BATCH)])
    return Predictions([post.fake for post in posts], logits.tolist(), weights(groups))
