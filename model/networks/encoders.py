"""Pretrained encoders, behind the shapes that the networks expect."""

import timm
import torch
import transformers
from torch import Tensor, nn

from model.hub import WEIGHTS, Pretrained


class TextEncoder(nn.Module):
    """A BERT: (tokens, mask) to batch x length x `width`."""

    def __init__(self, source: Pretrained) -> None:
        super().__init__()
        # Otherwise each load reports the pretraining heads, which we leave out on purpose.
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        folder = source.fetch(*WEIGHTS)
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        config.transformers_weights = None  # It could name a pickle.
        self.model = transformers.AutoModel.from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            attn_implementation="sdpa",  # The encoder's own config could name a kernel to download and run.
        )
        self.model.pooler = None
        self.width: int = self.model.config.hidden_size

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        # Given a flat mask, transformers branches on its values, which no compiled graph can follow.
        padding = (1 - mask[:, None, None, :]).to(self.model.dtype) * -1e4
        words: Tensor = self.model(input_ids=tokens, attention_mask=padding).last_hidden_state
        return words


class ImageEncoder(nn.Module):
    """A convolutional network from timm: normalised images to batch x regions x `width`."""

    def __init__(self, source: Pretrained) -> None:
        super().__init__()
        model = timm.create_model(f"local-dir:{source.fetch(*WEIGHTS)}", pretrained=True)
        model.reset_classifier(0, global_pool="")  # type: ignore[operator]
        self.model = model
        self.width: int = model.num_features  # type: ignore[assignment]
        self.recipe = timm.data.resolve_model_data_config(model)  # type: ignore[attr-defined,no-untyped-call]

    def forward(self, images: Tensor) -> Tensor:
        feature_map: Tensor = self.model(images)
        return feature_map.flatten(2).transpose(1, 2)


class Normalise(nn.Module):
    """Bytes as decoded (batch x height x width x 3) to what `encoder` was trained on."""

    mean: Tensor
    scale: Tensor

    def __init__(self, encoder: ImageEncoder) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(encoder.recipe["mean"]), persistent=False)
        self.register_buffer("scale", 1 / (255 * torch.tensor(encoder.recipe["std"])), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        return ((pixels.to(self.mean.dtype) - self.mean) * self.scale).permute(0, 3, 1, 2)
