"""How unlike the training posts an image or a text is."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.networks.stages import Stage
from model.runtimes.base import Modality

DIRECTIONS = 128


def novelty_of(modality: Modality, width: int, *reads: str) -> dict[str, Stage]:
    """The stages that judge an encoder's output. A text's `reads` may end with its mask."""
    return {
        f"{modality}_gist": Stage(Gist(), *reads),
        f"{modality}_novelty": Stage(Novelty(width), f"{modality}_gist", signal=True),
    }


class Gist(nn.Module):
    """The direction of the mean region, word or sentence."""

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is not None:
            features = features * mask.to(features.dtype)[..., None]
        return functional.normalize(features.mean(1) if features.ndim == 3 else features)


class Novelty(nn.Module):
    """The length of what is left of a gist, once the main directions of the training posts are taken out."""

    centre: Tensor
    directions: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("directions", torch.zeros(width, min(DIRECTIONS, width // 4)))

    def fit(self, gists: Tensor) -> None:
        rank = min(self.directions.shape[1], (len(gists) + 1) // 2)
        self.centre.copy_(gists.mean(0))
        self.directions.zero_()[:, :rank] = torch.pca_lowrank(gists, rank, niter=4)[2]

    def forward(self, gist: Tensor) -> Tensor:
        offset = gist - self.centre
        return (offset - offset @ self.directions @ self.directions.T).square().sum(1).sqrt()
