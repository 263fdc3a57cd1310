"""Encoders in eight bits, and ResNet blocks on fused kernels."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from model.networks.build import build
from model.runtimes import int8
from model.runtimes.cudnn import FusedBlock, fuse_blocks
from tests import random_encoders
from tests.made_up import picture
from tests.tiny_models import SIZE


def error(found, expected):
    return ((found - expected).norm() / (expected - expected.mean(0)).norm()).item()


@torch.no_grad()
@given(st.integers(0, 1000), st.booleans())
def test_a_layer_keeps_its_answer_and_its_mean_though_its_channels_differ_a_hundredfold(seed, convolution):
    torch.manual_seed(seed)
    sizes = 10 ** (2 * torch.rand(24))
    values = torch.randn(400, 25, 24) * sizes + sizes * torch.randn(24) / 2
    layer, channels = nn.Linear(24, 32), values.flatten(0, 1)
    if convolution:
        layer, channels, values = nn.Conv2d(24, 32, 1), channels.relu(), values.relu().mT[..., None]
    layer.weight /= sizes.view(-1, *[1] * (layer.weight.ndim - 2))  # So that every channel counts.
    found = int8.Int8Layer(layer, channels.amin(0), channels.amax(0), channels.mean(0))(values)
    assert 0 < error(found, layer(values)) < 0.06  # With one range for all it is 0.07 to 0.45.
    assert (found - layer(values)).movedim(1 if convolution else 2, 0).flatten(1).mean(1).abs().max() < 1e-3


@torch.no_grad()
@given(st.integers(0, 1000))
def test_two_neighbouring_products_of_a_linear_layer_fit_in_16_bits(seed):
    torch.manual_seed(seed)
    weight = int8.Int8Layer(nn.Linear(24, 32), -torch.ones(24), torch.ones(24), torch.zeros(24)).weight
    assert 2**14 < 255 * weight.long().view(32, 12, 2).sum(2).abs().max() < 2**15


@pytest.fixture(scope="module")
def network(tiny_config, tmp_path_factory):
    encoder = random_encoders.bottlenecks(tmp_path_factory.mktemp("encoders"))
    torch.manual_seed(0)
    return build(tiny_config.model_copy(update={"image_encoder": encoder})).requires_grad_(False)


@pytest.fixture(scope="module")
def pixels():
    pictures = [picture(seed, ("fake", "real")[seed % 2], (SIZE, SIZE)) for seed in range(40)]
    return torch.from_numpy(np.stack(pictures))


def test_each_view_of_an_image_has_its_own_ranges_and_keeps_its_features(network, pixels):
    ranges = int8.measure(network, "image", ({"pixels": each[None]} for each in pixels[:32]))
    spatial, frequency = (ranges[f"{view}.module.model.layer1.0.conv2"] for view in ("spatial", "frequency"))
    assert not torch.allclose(spatial, frequency, rtol=0.1)
    assert "spatial.module.model.conv1" not in ranges  # Its inputs are signed.
    assert not [name for name in ranges if "layer1.0.conv1" in name or "layer1.0.downsample" in name]

    int8.quantise(quantised := copy.deepcopy(network), ranges, ["image"])
    assert sum(isinstance(each, int8.Int8Layer) for each in quantised.modules()) == len(ranges)
    found, expected = (
        each.compute({"pixels": pixels[32:]}, ["spatial", "frequency"]) for each in (quantised, network)
    )
    for pair in zip(found, expected, strict=True):
        assert 0 < error(*pair) < 0.25


def test_fused_blocks_are_the_same_sums(network, pixels, monkeypatch):
    """The kernels themselves need a GPU, and are in the runtimes' tests."""

    def with_shortcut(inputs, weight, shortcut, alpha, *rest):
        return (functional.conv2d(inputs, weight, *rest) + alpha * shortcut).relu()

    monkeypatch.setattr(torch, "cudnn_convolution_relu", lambda *each: functional.conv2d(*each).relu())
    monkeypatch.setattr(torch, "cudnn_convolution_add_relu", with_shortcut)
    fuse_blocks(fused := copy.deepcopy(network))
    assert sum(isinstance(each, FusedBlock) for each in fused.modules()) == 5
    found, expected = (
        each.compute({"pixels": pixels}, ["spatial", "frequency"]) for each in (fused, network)
    )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)
