"""From a network's logit to a probability and a verdict."""

import math
from typing import Literal

from pydantic import Field

from model.schema import Section

BASE_RATE = 0.5
"""The share of fakes that `p_fake` assumes: calibration weighs both classes equally."""
LEAST_SLOPE = 0.25
"""A few held-out events can show no skill by bad luck. A flat curve would then erase the ranking too."""

Label = Literal["fake", "real", "uncertain"]
Evidence = Literal["image+text", "image", "text"]


class Calibration(Section):
    """p_fake = sigmoid(slope * logit + intercept). The default knows nothing, and always says so."""

    slope: float = Field(0.0, ge=0)
    intercept: float = 0.0
    fake_above: float = Field(1.0, ge=0.5, le=1)
    real_below: float = Field(0.0, ge=0, le=0.5)

    def p_fake(self, logit: float) -> float:
        return round(0.5 + math.tanh((self.slope * logit + self.intercept) / 2) / 2, 5)

    def label(self, p_fake: float) -> Label:
        return "fake" if p_fake > self.fake_above else "real" if p_fake < self.real_below else "uncertain"
