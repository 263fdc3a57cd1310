"""How a network is trained."""

from typing import Literal

from pydantic import Field

from model.schema import Section


class Recipe(Section):
    seed: int = Field(0, ge=0, le=2**32)
    folds: int = Field(4, ge=2, le=20)
    epochs: int = Field(30, ge=1)
    """An epoch shows each group once, by one of its posts."""
    patience: int = Field(5, ge=1)
    """Epochs without a better held-out AUC, after which training stops."""
    batch: int = Field(32, ge=4)
    missing_rate: float = Field(0.1, ge=0, le=0.5)
    """How often the image is hidden from a post, and how often the text is."""
    learning_rate: float = Field(3e-4, gt=0)
    encoder_learning_rate: float = Field(2e-5, gt=0)
    filter_learning_rate: float = Field(1e-2, gt=0)
    warm_up_steps: int = Field(10, ge=0)
    """Steps in which MFCAN's band filters learn. Each needs a pass through the ResNet and back."""
    weight_decay: float = Field(0.05, ge=0)
    decay: Literal["decoupled", "l2"] = "decoupled"
