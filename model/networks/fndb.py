"""FNDB, the fake news detector based on BLIP. Equation and section numbers are the paper's.

Shapes: B posts, L tokens, S sentences, P pieces of a modality's vector, D that vector's width (100).
"""

from itertools import combinations, pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.networks.config import FndbConfig
from model.networks.encoders import ImageEncoder, Normalise, TextEncoder
from model.networks.joint import multimodal
from model.networks.novelty import novelty_of
from model.networks.stages import Lent, Network, Stage


def build(config: FndbConfig) -> Network:
    """The paper's figure 1."""
    stages: dict[str, Stage] = {}
    widths: dict[str, int] = {}
    if "I" in config.features:
        cnn = ImageEncoder(config.image_encoder, pooled=True)
        normalise = Normalise(cnn.recipe["mean"], cnn.recipe["std"], cnn.recipe["input_size"][-1])
        stages["picture"] = Stage(normalise, "pixels", learns="never", cheap=True)
        stages["visual"] = Stage(cnn, "picture", learns="never")  # eq. 2
        stages |= novelty_of("image", cnn.width, "visual")
        widths["visual"] = cnn.width
    if "M" in config.features:  # Its judge of images replaces the one above.
        joint, widths["multimodal"] = multimodal(config)
        stages |= joint
    if "T" in config.features:
        text = TextEncoder(config.text_encoder)
        stages["textual"] = Stage(Sentences(text, config), "tokens", "mask", learns="never")  # eq. 1
        stages |= novelty_of("text", text.width, "textual")
        widths["textual"] = config.sentences * text.width
    processed = {f"processed_{name}": Stage(processing(size, config), name) for name, size in widths.items()}
    detector = Detector(len(widths), config)
    stages |= processed | {"embedding": Stage(Lent(detector.fuse), *processed)}
    return Network(**stages, logit=Stage(detector, "embedding", signal=True))


class Sentences(nn.Module):
    """The mean word of each sentence (B, S, width), and zeros for those that a text does not have."""

    def __init__(self, encoder: TextEncoder, config: FndbConfig) -> None:
        super().__init__()
        self.encoder, self.sentences = encoder, config.sentences

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        words: Tensor = self.encoder(tokens, mask)
        numbers = torch.arange(1, self.sentences + 1, device=mask.device)
        member = (mask[:, None, :] == numbers[:, None]).to(words.dtype)  # B, S, L
        return member @ words / member.sum(2, keepdim=True).clamp(min=1)


def processing(features: int, config: FndbConfig) -> nn.Module:
    """Section 3.1.4: three groups of a fully connected layer with ReLU, batch normalisation and dropout."""
    layers: list[nn.Module] = [nn.Flatten()]
    for (inputs, outputs), dropout in zip(pairwise((features, *config.layers)), config.dropouts, strict=True):
        linear = nn.Linear(inputs, outputs)
        nn.init.kaiming_normal_(linear.weight)
        layers += [linear, nn.ReLU(), nn.BatchNorm1d(outputs, eps=1e-3), nn.Dropout(dropout)]
    return nn.Sequential(*layers)


class Attention(nn.Module):
    """Half of eq. 3: the pieces of one modality's vector attend to the pieces of another's."""

    def __init__(self, config: FndbConfig) -> None:
        super().__init__()
        self.pieces, self.heads = config.pieces, config.heads
        piece, inner = config.layers[-1] // config.pieces, config.heads * config.head_size
        self.query, self.key, self.value = (nn.Linear(piece, inner) for _ in range(3))
        self.out = nn.Linear(inner, piece)

    def forward(self, own: Tensor, other: Tensor) -> Tensor:
        query, key, value = (
            layer(source.unflatten(1, (self.pieces, -1))).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for layer, source in ((self.query, own), (self.key, other), (self.value, other))
        )  # B, heads, P, head size
        attended = functional.scaled_dot_product_attention(query, key, value)
        pieces: Tensor = self.out(attended.transpose(1, 2).flatten(2))
        return pieces.flatten(1)  # B, D


class Detector(nn.Module):
    """The fusion of each pair of modalities (eq. 4) and the classifier (section 3.3)."""

    def __init__(self, modalities: int, config: FndbConfig) -> None:
        super().__init__()
        pairs = combinations(range(modalities), 2) if config.fusion == "attention" else ()
        self.directions = [direction for pair in pairs for direction in (pair, pair[::-1])]
        self.attentions = nn.ModuleList(Attention(config) for _ in self.directions)
        width = (len(self.directions) or modalities) * config.layers[-1]
        self.decide = nn.Sequential(
            nn.Linear(width, config.classifier), nn.ReLU(), nn.Linear(config.classifier, 2)
        )

    def fuse(self, *vectors: Tensor) -> Tensor:
        crossed = [
            attention(vectors[own], vectors[other])
            for attention, (own, other) in zip(self.attentions, self.directions, strict=True)
        ]
        return torch.cat(crossed or vectors, dim=1)

    def forward(self, embedding: Tensor) -> Tensor:
        scores: Tensor = self.decide(embedding)
        return scores[:, 1] - scores[:, 0]
