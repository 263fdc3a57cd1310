"""Pretrained encoders of one modality, behind the shapes that the networks expect."""

from collections.abc import Sequence
from typing import Any, Self, cast

import timm
import torch
import transformers
from timm.models.vgg import VGG
from torch import Tensor, nn
from torch.nn import functional

from model.errors import HoaxwatchError
from model.hub import WEIGHTS, Pretrained

MASKED = -1e4
"""Added to an attention score to hide a token. Minus infinity would give NaN in half precision."""


def config_of(source: Pretrained) -> Any:
    # Otherwise each load reports the pretraining heads, which we leave out on purpose.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers.AutoConfig.from_pretrained(source.fetch(*WEIGHTS), trust_remote_code=False)


def load(kind: Any, source: Pretrained, config: Any, attention: str = "sdpa") -> Any:
    """A model of transformers, from safetensors alone and with no code of its own."""
    config.transformers_weights = None  # It could name a pickle.
    return kind.from_pretrained(
        source.fetch(*WEIGHTS),
        config=config,
        dtype=torch.float32,
        use_safetensors=True,
        trust_remote_code=False,
        attn_implementation=attention,  # The encoder's own config could name a kernel to download and run.
    )


class TextEncoder(nn.Module):
    """A BERT, a RoBERTa or an XLNet: (tokens, mask) to batch x length x `width`.

    `mask` numbers each token's sentence from 1, and is 0 for padding. Each sentence is read as if alone.
    """

    def __init__(self, source: Pretrained) -> None:
        super().__init__()
        config = config_of(source)
        self.is_xlnet = config.model_type == "xlnet"
        self.model = load(transformers.AutoModel, source, config, "eager" if self.is_xlnet else "sdpa")
        self.model.pooler = None
        self.width: int = config.hidden_size

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        if self.is_xlnet:  # Its positions are relative.
            apart = 1 - _together(mask).to(self.model.dtype)
            return cast(Tensor, self.model(input_ids=tokens, perm_mask=apart, use_mems=False)[0])
        positions, hidden = self.layout(mask)
        return cast(Tensor, self.model(input_ids=tokens, attention_mask=hidden, position_ids=positions)[0])

    def layout(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Each token's position in its sentence, and what to add to the attention scores."""
        together, index = _together(mask), torch.arange(mask.shape[1], device=mask.device)
        first = getattr(self.model.embeddings, "padding_idx", -1) + 1  # RoBERTa counts from there.
        positions = first + (together.long() * (index < index[:, None]).long()).sum(2)
        # Given a flat mask, transformers branches on its values, which no compiled graph can follow.
        return positions, (1 - together.to(self.model.dtype))[:, None] * MASKED


def _together(mask: Tensor) -> Tensor:
    return mask[:, :, None] == mask[:, None, :]  # B, L, L


class ImageEncoder(nn.Module):
    """A convolutional network from timm: normalised images to batch x regions x `width`.

    With `pooled`, to batch x `width`: a VGG's first fully connected layer, or any other's mean region.
    """

    def __init__(self, source: Pretrained, *, pooled: bool = False) -> None:
        super().__init__()
        model: Any = timm.create_model(f"local-dir:{source.fetch(*WEIGHTS)}", pretrained=True)
        self.recipe = timm.data.resolve_model_data_config(model)  # type: ignore[attr-defined,no-untyped-call]
        self.pooled = pooled
        is_vgg = isinstance(model, VGG)
        self.width: int = model.num_features
        model.reset_classifier(0, global_pool="")
        if is_vgg and pooled:
            self.width = model.pre_logits.fc1.out_channels
            model.pre_logits.fc2 = nn.Identity()
            model = nn.Sequential(model.features, model.pre_logits)
        elif is_vgg:
            model = model.features
        elif hasattr(model, "patch_embed"):
            raise HoaxwatchError(f"the image encoder {source.name} is not a convolutional network")
        self.model: nn.Module = model

    def train(self, mode: bool = True) -> Self:
        return super().train(False)  # Batches are too small to renew the batch statistics from.

    def forward(self, images: Tensor) -> Tensor:
        feature_map: Tensor = self.model(images)
        return feature_map.mean((2, 3)) if self.pooled else feature_map.permute(0, 2, 3, 1).flatten(1, 2)


class Normalise(nn.Module):
    """Bytes as decoded (batch x height x width x 3) to what an encoder was trained on."""

    shift: Tensor
    scale: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float], size: int) -> None:
        super().__init__()
        self.size = size
        centre, spread = (torch.tensor(each)[:, None, None] for each in (mean, std))
        self.register_buffer("shift", -centre / spread, persistent=False)
        self.register_buffer("scale", 1 / (255 * spread), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        picture = pixels.permute(0, 3, 1, 2).to(self.scale.dtype) * self.scale + self.shift
        if pixels.shape[1] == self.size:
            return picture
        return functional.interpolate(picture, (self.size, self.size), mode="bilinear", antialias=True)
