"""MFCAN, the Multi-Modality Frequency-aware Cross-attention Network. Equation numbers are the paper's.

Shapes: B posts, R regions of an image (7 x 7), L tokens, D the configured width.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.networks.config import MfcanConfig
from model.networks.encoders import ImageEncoder, Normalise, TextEncoder
from model.networks.stages import Network, Stage

BAND_EDGES = (1 / 16, 1 / 8)
"""Where low ends and high begins, as shares of the spectrum. The paper gives none; these are F3-Net's."""
BAND_GAINS = (0.25, 1.0, 2.0)
"""With equal gains the bands would add up to the picture again, and this branch would copy the other."""


def build(config: MfcanConfig) -> Network:
    """The paper's figure 3, with frozen encoders. Both image branches use the one ResNet."""
    bert = TextEncoder(config.text_encoder)
    resnet = ImageEncoder(config.image_encoder)
    return Network(
        picture=Stage(Normalise(resnet), "pixels", learns="never"),
        spatial=Stage(resnet, "picture", learns="never"),  # eq. 2
        bands=Stage(BandFilters(config.image_size), "picture", learns="in warm-up"),  # eqs. 5-7
        frequency=Stage(resnet, "bands", learns="never"),  # eq. 8
        regions=Stage(VisualFusion(resnet.width, config), "spatial", "frequency"),
        bert=Stage(bert, "tokens", "mask", learns="never"),  # eq. 1
        words=Stage(WordAttention(bert.width, config), "bert", "mask"),
        logit=Stage(Classifier(config), "regions", "words", "mask"),
    )


class BandFilters(nn.Module):
    """The frequency-aware tamper extractor, up to its ResNet (eqs. 4-7).

    Three bands of three colours make nine channels. A learnt 1 x 1 convolution brings them down to the
    three that the pretrained ResNet takes. It commutes with the inverse DCT, so it goes first.
    """

    dct: Tensor
    base: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        index = torch.arange(size, dtype=torch.float64)
        dct = math.sqrt(2 / size) * torch.cos((2 * index + 1) * index[:, None] * math.pi / (2 * size))
        dct[0] = 1 / math.sqrt(size)
        band = torch.bucketize(
            (index + index[:, None]) / (2 * size), index.new_tensor(BAND_EDGES), right=True
        )
        self.register_buffer("dct", dct.float(), persistent=False)
        self.register_buffer("base", torch.stack([band == n for n in range(3)]).float(), persistent=False)
        self.learnt = nn.Parameter(torch.zeros(3, size, size))
        self.mix = nn.Parameter(torch.tensor(BAND_GAINS)[:, None, None] * torch.eye(3))  # band, out, in

    def forward(self, picture: Tensor) -> Tensor:
        spectrum = self.dct @ picture @ self.dct.T  # B, colour, size, size
        filters = self.base + torch.tanh(self.learnt / 2)  # band, size, size; the paper's sigma is this tanh
        gains = (self.mix[..., None, None] * filters[:, None, None]).sum(0)  # out, in, size, size
        mixed = torch.stack([spectrum[:, colour, None] * gains[:, colour] for colour in range(3)]).sum(0)
        return self.dct.T @ mixed @ self.dct


class AttentionUnit(nn.Module):
    """layer_norm(FC(x + attention)): self-attention (eqs. 9-17), or cross-attention (eqs. 18-23)."""

    def __init__(self, config: MfcanConfig) -> None:
        super().__init__()
        self.heads = (config.heads, config.width // config.heads)
        self.query, self.key, self.value = (nn.Linear(config.width, config.width) for _ in range(3))
        self.out = nn.Sequential(dense(config.width, config.width, config), nn.LayerNorm(config.width))

    def forward(self, own: Tensor, other: Tensor, other_mask: Tensor | None = None) -> Tensor:
        query, key, value = (
            layer(source).unflatten(2, self.heads).transpose(1, 2)  # B, heads, R or L, D / heads
            for layer, source in ((self.query, own), (self.key, other), (self.value, other))
        )
        padding = None if other_mask is None else (1 - other_mask[:, None, None, :]).to(own.dtype) * -1e4
        update = functional.scaled_dot_product_attention(query, key, value, padding)
        updated: Tensor = self.out(own + update.transpose(1, 2).flatten(2))
        return updated


class VisualFusion(nn.Module):
    """Fusion block 1 (eqs. 9-24), then the image's own half of block 2 (eq. 32), which needs no text."""

    def __init__(self, features: int, config: MfcanConfig) -> None:
        super().__init__()
        self.reduce_spatial, self.reduce_frequency = (
            nn.Sequential(
                dense(features, config.reduction, config), dense(config.reduction, config.width, config)
            )
            for _ in range(2)
        )
        self.within_spatial, self.within_frequency = AttentionUnit(config), AttentionUnit(config)
        self.from_frequency, self.from_spatial = AttentionUnit(config), AttentionUnit(config)
        self.join = dense(2 * config.width, config.width, config)
        self.within_regions = AttentionUnit(config)

    def forward(self, spatial: Tensor, frequency: Tensor) -> Tensor:
        spatial, frequency = self.reduce_spatial(spatial), self.reduce_frequency(frequency)  # B, R, D
        spatial, frequency = (
            self.within_spatial(spatial, spatial),
            self.within_frequency(frequency, frequency),
        )
        crossed = [self.from_frequency(spatial, frequency), self.from_spatial(frequency, spatial)]
        joined = self.join(torch.cat(crossed, dim=2))
        regions: Tensor = self.within_regions(joined, joined)
        return regions


class WordAttention(nn.Module):
    """The text's own half of fusion block 2 (eq. 33), after narrowing BERT's features where D is smaller."""

    def __init__(self, features: int, config: MfcanConfig) -> None:
        super().__init__()
        self.reduce = nn.Identity() if features == config.width else dense(features, config.width, config)
        self.within_words = AttentionUnit(config)

    def forward(self, bert: Tensor, mask: Tensor) -> Tensor:
        reduced = self.reduce(bert)  # B, L, D
        words: Tensor = self.within_words(reduced, reduced, mask)
        return words


class Classifier(nn.Module):
    """The cross-attention of fusion block 2 (eqs. 34-39) and the detector (eqs. 40-41).

    Eqs. 38-39 have their indices swapped, so this follows eqs. 20-21. Eq. 40 joins sequences of different
    lengths, so each is averaged first. The softmax over (real, fake) is the sigmoid of their difference.
    """

    def __init__(self, config: MfcanConfig) -> None:
        super().__init__()
        self.from_words, self.from_regions = AttentionUnit(config), AttentionUnit(config)
        self.decide = nn.Sequential(
            dense(2 * config.width, config.classifier, config), nn.Linear(config.classifier, 2)
        )

    def forward(self, regions: Tensor, words: Tensor, mask: Tensor) -> Tensor:
        weights = mask.to(words.dtype)[..., None]
        seen = self.from_words(regions, words, mask).mean(1)  # B, D
        said = (self.from_regions(words, regions) * weights).sum(1) / weights.sum(1)
        scores: Tensor = self.decide(torch.cat([seen, said], dim=1))
        return scores[:, 1] - scores[:, 0]


def dense(inputs: int, outputs: int, config: MfcanConfig) -> nn.Module:
    """The paper's FC: every one but the last is followed by ReLU and dropout (its section 5.2)."""
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(config.dropout))
