"""A BERT that spends nothing on padding, so that texts of all lengths share one pass over its weights.

The T real tokens of a batch go through it as one row. They stand in their B texts of L only for attention.
"""

from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from model.networks.encoders import TextEncoder


def unpad(network: nn.Module) -> None:
    """In place. An XLNet has an attention of its own, and keeps its padding."""
    for name, module in list(network.named_modules()):
        if isinstance(module, TextEncoder) and module.model.config.model_type in ("bert", "roberta"):
            network.set_submodule(name, Unpadded(module))


class Unpadded(nn.Module):
    def __init__(self, encoder: TextEncoder) -> None:
        super().__init__()
        self.encoder = encoder
        transformers.AttentionInterface.register("unpadded", _attend)
        encoder.model.set_attn_implementation("unpadded")

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        positions, hidden = self.encoder.layout(mask)
        is_real = (mask > 0).flatten()
        real = is_real.nonzero()[:, 0]  # T
        torch._check(real.shape[0] > 1)  # Every text has its control tokens.
        places = (is_real.long().cumsum(0) - 1).view_as(mask)  # B, L. Padding repeats the token before it.
        row, positions = (each.flatten()[real][None] for each in (tokens, positions))
        model = self.encoder.model
        words = model.embeddings(input_ids=row, position_ids=positions, token_type_ids=row * 0)
        words = model.encoder(words, hidden, real=real, places=places)[0]
        return functional.embedding(places, words[0])


def _attend(
    _: nn.Module, query: Tensor, key: Tensor, value: Tensor, hidden: Tensor, **known: Any
) -> tuple[Tensor, None]:
    """From 1 x heads x T x head size, to 1 x T x width."""
    heads = query.shape[1]
    query, key, value = (
        functional.embedding(known["places"], each[0].transpose(0, 1).flatten(1))
        .unflatten(2, (heads, -1))
        .transpose(1, 2)
        for each in (query, key, value)
    )
    attended = functional.scaled_dot_product_attention(query, key, value, hidden)
    return functional.embedding(known["real"], attended.transpose(1, 2).flatten(2).flatten(0, 1))[None], None
