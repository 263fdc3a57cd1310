"""What a network is built from, and the named presets. Free of PyTorch, so that it loads at once."""

from typing import Literal

from pydantic import Field

from model.hub import WEIGHTS, Pretrained
from model.schema import Section


class MfcanConfig(Section):
    """The sizes of an MFCAN. The defaults are the paper's, for Twitter (its section 5.2)."""

    architecture: Literal["mfcan"] = "mfcan"
    text_encoder: Pretrained = Pretrained(
        name="google-bert/bert-base-multilingual-cased", revision="3f076fdb1ab68d5b2880cb87a0886f315b8146f8"
    )
    image_encoder: Pretrained = Pretrained(
        name="timm/resnet50.a1_in1k", revision="767268603ca0cb0bfe326fa87277f19c419566ef"
    )
    image_size: int = Field(224, ge=32, le=1024)
    max_tokens: int = Field(30, ge=3, le=512)
    width: int = Field(768, ge=1)
    """Features of a region or a word in the fusion blocks."""
    heads: int = Field(12, ge=1)
    reduction: int = Field(1024, ge=1)
    """Width of the layer between the ResNet's features and `width`."""
    classifier: int = Field(512, ge=1)
    dropout: float = Field(0.2, ge=0, lt=1)

    @property
    def encoders(self) -> tuple[Pretrained, ...]:
        return self.text_encoder, self.image_encoder

    def fetch_encoders(self) -> None:
        for encoder in self.encoders:
            encoder.fetch(*WEIGHTS)


PRESETS = {
    "mfcan-compact": MfcanConfig(max_tokens=64, width=128, heads=4, reduction=256, classifier=128),
    "mfcan": MfcanConfig(),
}
