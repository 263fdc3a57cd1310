import copy

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from model.networks.encoders import TextEncoder
from model.runtimes.unpadded import unpad
from tests import random_encoders


def run(encoder, tokens, mask):
    with FlopCounterMode(display=False) as counter:
        words = encoder(tokens, mask)
    return words[mask > 0], counter.get_flop_counts()["Global"][torch.ops.aten.addmm]


@torch.no_grad()
@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_the_words_are_the_same_and_padding_costs_nothing(kind, tmp_path):
    torch.manual_seed(0)
    padded = TextEncoder(getattr(random_encoders, kind)(tmp_path)).eval()
    unpad(holder := torch.nn.Sequential(copy.deepcopy(padded)))
    for posts in (1, 2, 3, 7, 16):
        sentences = 1 + (torch.rand(posts, 24) < 0.2).cumsum(1)
        mask = sentences * (torch.arange(24) < torch.randint(2, 25, (posts, 1)))
        tokens = torch.randint(0, 50, mask.shape) * (mask > 0)
        (expected, whole), (found, spent) = (run(each, tokens, mask) for each in (padded, holder[0]))
        torch.testing.assert_close(found, expected)
        assert spent / whole == pytest.approx((mask > 0).double().mean().item())
