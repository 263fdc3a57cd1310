"""From a network's signals to a probability and a verdict."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, cast

from pydantic import Field

from model.runtimes.base import Modality
from model.schema import Section

Label = Literal["fake", "real", "uncertain"]
Evidence = Literal["image+text", "image", "text"]
Rate = Annotated[float, Field(gt=0, lt=1)]


class Curve(Section):
    """The log-odds of a fake, were half of all posts fake, as a weighted sum. The default knows nothing."""

    weights: dict[str, float] = Field({})
    intercept: float = 0.0
    fake_above: float | None = Field(None, ge=0)
    """None where held-out posts gave no grounds for ever saying so."""
    real_below: float | None = Field(None, le=0)

    def log_odds(self, signals: Mapping[str, float]) -> float:
        return self.intercept + sum(weight * signals[name] for name, weight in self.weights.items())

    def label(self, log_odds: float) -> Label:
        if self.fake_above is not None and log_odds > self.fake_above:
            return "fake"
        return "real" if self.real_below is not None and log_odds < self.real_below else "uncertain"


class Aims(Section):
    base_rate: Rate = 0.5
    """The share of fakes that `p_fake` assumes."""
    false_alarms: Rate = 0.05
    """The share of real posts that may be called `fake`."""
    misses: Rate = 0.05
    """The share of fakes that may be called `real`."""


class Calibration(Section):
    aims: Aims = Aims()
    curves: dict[Evidence, Curve] = Field({})
    """By what the post had to score. A post with evidence that is not listed is `uncertain`."""
    novelty_limits: dict[Modality, float] = Field({})

    def curve(self, modalities: Sequence[Modality]) -> Curve:
        return self.curves.get(cast(Evidence, "+".join(modalities))) or Curve()

    def judge(
        self, signals: Mapping[str, float], modalities: Sequence[Modality]
    ) -> tuple[float, Label, tuple[Modality, ...]]:
        """p_fake, the verdict, and those of the post's modalities that are unlike the training posts."""
        curve, rate, limits = self.curve(modalities), self.aims.base_rate, self.novelty_limits
        log_odds = curve.log_odds(signals)
        p_fake = round(0.5 + math.tanh((log_odds + math.log(rate / (1 - rate))) / 2) / 2, 5)
        unfamiliar = tuple(
            each for each in modalities if each in limits and signals[f"{each}_novelty"] > limits[each]
        )
        return p_fake, "uncertain" if unfamiliar else curve.label(log_odds), unfamiliar
