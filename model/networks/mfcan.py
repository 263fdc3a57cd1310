"""MFCAN, the Multi-Modality Frequency-aware Cross-attention Network. Equation numbers are the paper's.

Shapes: B posts, R regions of an image (7 x 7), L tokens, D the configured width.
"""

import copy
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.networks.config import MfcanConfig
from model.networks.encoders import MASKED, ImageEncoder, Normalise, TextEncoder
from model.networks.novelty import novelty_of
from model.networks.stages import Learns, Network, Stage

BAND_EDGES = (1 / 16, 1 / 8)
"""Where low ends and high begins, as shares of the spectrum. The paper gives none; these are F3-Net's."""
BAND_GAINS = {"all": (0.25, 1.0, 2.0), "low": (1.0, 0, 0), "mid": (0, 1.0, 0), "high": (0, 0, 1.0)}
"""With equal gains the bands would add up to the picture again, and this branch would copy the other."""


def build(config: MfcanConfig) -> Network:
    """The paper's figure 3, or the part of it that an ablation keeps."""
    encoders: Learns = "slowly" if config.fine_tune else "never"
    attends = config.fusion == "attention" and "+" in config.branches
    stages: dict[str, Stage] = {}
    if config.branches != "T":
        resnet = ImageEncoder(config.image_encoder)
        normalise = Normalise(resnet.recipe["mean"], resnet.recipe["std"], config.image_size)
        stages["picture"] = Stage(normalise, "pixels", learns="never", cheap=True)
        if "S" in config.branches:
            stages["spatial"] = Stage(resnet, "picture", learns=encoders)  # eq. 2
        if "F" in config.branches:
            filters = BandFilters(config.image_size, config.bands)  # eqs. 5-7
            stages["bands"] = Stage(
                filters, "picture", learns="always" if config.fine_tune else "in warm-up", cheap=True
            )
            own = copy.deepcopy(resnet) if config.fine_tune else resnet
            stages["frequency"] = Stage(own, "bands", learns=encoders)  # eq. 8
        views = [view for view in ("spatial", "frequency") if view in stages]
        fusion = VisualFusion if attends else PooledViews
        stages["regions"] = Stage(fusion(len(views), resnet.width, config), *views)
        stages |= novelty_of("image", resnet.width, views[0])
    if "T" in config.branches:
        bert = TextEncoder(config.text_encoder)
        stages["bert"] = Stage(bert, "tokens", "mask", learns=encoders)  # eq. 1
        stages["words"] = Stage(WordAttention(bert.width, config), "bert", "mask")
        stages |= novelty_of("text", bert.width, "bert", "mask")

    if attends:
        stages["fused"] = Stage(CrossAttention(config), "regions", "words", "mask")
        vectors = ["fused"]
    else:
        if "words" in stages:
            stages["said"] = Stage(MeanWord(), "words", "mask")
        vectors = [name for name in ("regions", "said") if name in stages]
    width = config.width * (2 if attends else len(config.branches.split("+")))
    stages["embedding"] = Stage(SideBySide(), *vectors)
    return Network(**stages, logit=Stage(Detector(width, config), "embedding", signal=True))


class BandFilters(nn.Module):
    """The frequency-aware tamper extractor, up to its ResNet (eqs. 4-7).

    Three bands of three colours make nine channels. A learnt 1 x 1 convolution brings them down to the
    three that the pretrained ResNet takes. It commutes with the inverse DCT, so it goes first.
    """

    dct: Tensor
    base: Tensor

    def __init__(self, size: int, bands: str = "all") -> None:
        super().__init__()
        index = torch.arange(size, dtype=torch.float64)
        dct = math.sqrt(2 / size) * torch.cos((2 * index + 1) * index[:, None] * math.pi / (2 * size))
        dct[0] = 1 / math.sqrt(size)
        band = torch.bucketize(
            (index + index[:, None]) / (2 * size), index.new_tensor(BAND_EDGES), right=True
        )
        gains = {n: gain for n, gain in enumerate(BAND_GAINS[bands]) if gain}
        self.register_buffer("dct", dct.float(), persistent=False)
        self.register_buffer("base", torch.stack([band == n for n in gains]).float(), persistent=False)
        self.learnt = nn.Parameter(torch.zeros(len(gains), size, size))
        self.mix = nn.Parameter(
            torch.tensor([*gains.values()])[:, None, None] * torch.eye(3)
        )  # band, out, in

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
        padding = None if other_mask is None else (1 - other_mask[:, None, None, :]).to(own.dtype) * MASKED
        update = functional.scaled_dot_product_attention(query, key, value, padding)
        updated: Tensor = self.out(own + update.transpose(1, 2).flatten(2))
        return updated


def reductions(views: int, features: int, config: MfcanConfig) -> nn.ModuleList:
    """For each view of the image, the two layers from the ResNet's features to D."""
    return nn.ModuleList(
        nn.Sequential(
            dense(features, config.reduction, config), dense(config.reduction, config.width, config)
        )
        for _ in range(views)
    )


class VisualFusion(nn.Module):
    """Fusion block 1 (eqs. 9-24), then the image's own half of block 2 (eq. 32), which needs no text."""

    def __init__(self, views: int, features: int, config: MfcanConfig) -> None:
        super().__init__()
        self.reduce = reductions(views, features, config)
        self.within = nn.ModuleList(AttentionUnit(config) for _ in range(views))
        self.across = nn.ModuleList(AttentionUnit(config) for _ in range(views if views > 1 else 0))
        self.join = dense(views * config.width, config.width, config)
        self.within_regions = AttentionUnit(config)

    def forward(self, *maps: Tensor) -> Tensor:
        views = [reduce(view) for reduce, view in zip(self.reduce, maps, strict=True)]  # B, R, D
        views = [unit(view, view) for unit, view in zip(self.within, views, strict=True)]
        crossed = [unit(views[n], views[1 - n]) for n, unit in enumerate(self.across)]
        joined = self.join(torch.cat(crossed or views, dim=2))
        regions: Tensor = self.within_regions(joined, joined)
        return regions


class PooledViews(nn.Module):
    """Without attention: the mean region of each view, side by side."""

    def __init__(self, views: int, features: int, config: MfcanConfig) -> None:
        super().__init__()
        self.reduce = reductions(views, features, config)

    def forward(self, *maps: Tensor) -> Tensor:
        return torch.cat(
            [reduce(view.mean(1)) for reduce, view in zip(self.reduce, maps, strict=True)], dim=1
        )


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


class MeanWord(nn.Module):
    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        weights = mask.to(words.dtype)[..., None]
        return (words * weights).sum(1) / weights.sum(1)


class CrossAttention(nn.Module):
    """The rest of fusion block 2 (eqs. 34-40).

    Eqs. 38-39 have their indices swapped, so this follows eqs. 20-21. Eq. 40 joins sequences of different
    lengths, so each is averaged first.
    """

    def __init__(self, config: MfcanConfig) -> None:
        super().__init__()
        self.from_words, self.from_regions = AttentionUnit(config), AttentionUnit(config)
        self.mean_word = MeanWord()

    def forward(self, regions: Tensor, words: Tensor, mask: Tensor) -> Tensor:
        seen = self.from_words(regions, words, mask).mean(1)  # B, D
        return torch.cat([seen, self.mean_word(self.from_regions(words, regions), mask)], dim=1)


class SideBySide(nn.Module):
    def forward(self, *vectors: Tensor) -> Tensor:
        return torch.cat(vectors, dim=1)


class Detector(nn.Module):
    """Eq. 41. The softmax over (real, fake) is the sigmoid of their difference."""

    def __init__(self, features: int, config: MfcanConfig) -> None:
        super().__init__()
        self.decide = nn.Sequential(
            dense(features, config.classifier, config), nn.Linear(config.classifier, 2)
        )

    def forward(self, embedding: Tensor) -> Tensor:
        scores: Tensor = self.decide(embedding)
        return scores[:, 1] - scores[:, 0]


def dense(inputs: int, outputs: int, config: MfcanConfig) -> nn.Module:
    """The paper's FC: every one but the last is followed by ReLU and dropout (its section 5.2)."""
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(config.dropout))
