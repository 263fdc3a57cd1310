"""What a network is built from. Free of PyTorch, so that it loads at once."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from model.hub import WEIGHTS, Pretrained
from model.runtimes.base import Modality
from model.schema import Section

Size = Annotated[int, Field(ge=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]


class Architecture(Section):
    text_encoder: Pretrained
    image_encoder: Pretrained
    image_size: int = Field(224, ge=32, le=1024)
    max_tokens: int = Field(ge=3, le=512)
    fusion: Literal["attention", "concatenation"] = "attention"

    @property
    def encoders(self) -> dict[str, Pretrained]:
        """Those that this variant uses, by the name of their field."""
        raise NotImplementedError

    @property
    def modalities(self) -> tuple[Modality, ...]:
        every: tuple[Modality, ...] = ("image", "text")
        return tuple(each for each in every if {f"{each}_encoder", "joint_encoder"} & self.encoders.keys())

    def example(self) -> dict[str, NDArray[Any]]:
        """The largest inputs of one post, by name, to trace or record the network with."""
        tokens = np.ones(self.max_tokens, np.int64)
        return {
            "pixels": np.zeros((self.image_size, self.image_size, 3), np.uint8),
            "tokens": tokens,
            "mask": tokens,
        }

    def pinned(self) -> Self:
        return self.model_copy(update={field: each.pinned() for field, each in self.encoders.items()})

    def fetch_encoders(self) -> None:
        for encoder in self.encoders.values():
            encoder.fetch(*WEIGHTS)


class MfcanConfig(Architecture):
    """The defaults are the paper's, for Twitter (its section 5.2)."""

    architecture: Literal["mfcan"] = "mfcan"
    max_tokens: int = Field(30, ge=3, le=512)
    branches: Literal["T", "S", "F", "T+S", "T+F", "T+S+F"] = "T+S+F"
    """Text, the image's space, and its frequencies."""
    bands: Literal["low", "mid", "high", "all"] = "all"
    fine_tune: bool = False
    """Whether the encoders learn too. The bundle then holds them."""
    width: Size = 768
    """Features of a region or a word in the fusion blocks."""
    heads: Size = 12
    reduction: Size = 1024
    """Width of the layer between the ResNet's features and `width`."""
    classifier: Size = 512
    dropout: Dropout = 0.2

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"a width of {self.width} cannot be shared among {self.heads} heads")
        return self

    @property
    def encoders(self) -> dict[str, Pretrained]:
        text = {"text_encoder": self.text_encoder} if "T" in self.branches else {}
        return text | ({"image_encoder": self.image_encoder} if self.branches != "T" else {})


class Cues(Section):
    """Descriptions that SigLIP holds against a post, besides its own text."""

    fake: tuple[str, ...] = Field(min_length=1)
    real: tuple[str, ...] = Field(min_length=1)


class FndbConfig(Architecture):
    """The defaults are the paper's (its section 4.2), where it gives any."""

    architecture: Literal["fndb"] = "fndb"
    joint_encoder: Pretrained
    """The vision-language model: a BLIP or a SigLIP."""
    max_tokens: int = Field(512, ge=3, le=512)
    features: Literal["T", "I", "M", "T+I", "T+M", "I+M", "T+I+M"] = "T+I+M"
    """Textual, image, and multimodal."""
    sentences: Size = 16
    """A text with more has the rest joined to the last."""
    caption_tokens: int = Field(64, ge=16, le=512, multiple_of=16)
    """How much of the text the joint encoder reads."""
    layers: tuple[Size, Size, Size] = (1000, 500, 100)
    dropouts: tuple[Dropout, Dropout, Dropout] = (0.5, 0.3, 0.2)
    pieces: int = Field(4, ge=2)
    """Attention runs over this many pieces of a modality's vector. Over one it would be constant."""
    heads: Size = 4
    head_size: Size = 50
    classifier: Size = 50
    cues: Cues | None = None

    @model_validator(mode="after")
    def _pieces_fit(self) -> Self:
        if self.layers[-1] % self.pieces:
            raise ValueError(f"a vector of {self.layers[-1]} cannot be cut into {self.pieces} pieces")
        return self

    @property
    def encoders(self) -> dict[str, Pretrained]:
        fields = {"T": "text_encoder", "I": "image_encoder", "M": "joint_encoder"}
        return {field: getattr(self, field) for letter, field in fields.items() if letter in self.features}

    def example(self) -> dict[str, NDArray[Any]]:
        return super().example() | {"caption": np.ones(self.caption_tokens, np.int64)}


NetworkConfig = Annotated[MfcanConfig | FndbConfig, Field(discriminator="architecture")]
