"""One contract for every runtime, on MFCAN and on a network with a frozen joint stage, as BLIP has."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from model.networks import mfcan
from model.networks.stages import Network, Stage
from model.runtimes import cpu
from model.runtimes.cuda import CudaRuntime
from model.runtimes.export import export
from model.runtimes.reference import ReferenceRuntime
from tests.made_up import picture

SIZE, MAX_TOKENS = 64, 24


class Patches(nn.Module):
    def __init__(self):
        super().__init__()
        self.cut = nn.Conv2d(3, 8, 16, stride=16)

    def forward(self, pixels):
        return self.cut(pixels.permute(0, 3, 1, 2).to(self.cut.weight.dtype) / 255).flatten(2).transpose(1, 2)


class Grounded(nn.Module):
    """Reads raw tokens together with an image stage's output."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(100, 8)

    def forward(self, tokens, mask, patches):
        seen = nn.functional.scaled_dot_product_attention(self.embed(tokens), patches, patches)
        weights = mask.to(seen.dtype)[..., None]
        return ((seen + self.embed(tokens)) * weights).sum(1) / weights.sum(1)


class Decide(nn.Module):
    def forward(self, grounded, patches):
        return grounded.sum(1) + patches.mean(1).sum(1)


def with_joint_stage():
    return Network(
        patches=Stage(Patches(), "pixels", learns="never"),
        grounded=Stage(Grounded(), "tokens", "mask", "patches", learns="never"),
        logit=Stage(Decide(), "grounded", "patches"),
    )


@pytest.fixture(scope="module", params=["mfcan", "joint"])
def network(request, tiny_config):
    torch.manual_seed(0)
    return (mfcan.build(tiny_config) if request.param == "mfcan" else with_joint_stage()).eval()


@pytest.fixture(scope="module")
def graphs(network, tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    export(network, SIZE, folder)
    return folder


@pytest.fixture(scope="module", params=["reference", "f32", "bf16", "cuda"])
def runtime(request, network):
    if request.param == "reference":
        return ReferenceRuntime(network)
    if request.param == "cuda":
        if not torch.cuda.is_available():
            pytest.skip("there is no GPU")
        return CudaRuntime(copy.deepcopy(network), SIZE, MAX_TOKENS)
    if request.param not in cpu.precisions():
        pytest.skip("this processor has no bf16")
    return cpu.CpuRuntime(request.getfixturevalue("graphs"), request.param, threads=2)


def posts(count):
    rng = np.random.default_rng(0)
    images = [(np.array(picture(seed, ("fake", "real")[seed % 2], (SIZE, SIZE))),) for seed in range(count)]
    tokens = [rng.integers(1, 100, rng.integers(2, MAX_TOKENS + 1)) for _ in range(count)]
    return images, [(each, np.ones_like(each)) for each in tokens]


def logits(runtime, images, texts):
    pairs = zip(runtime.encode("image", images), runtime.encode("text", texts), strict=True)
    return np.array(runtime.fuse([image + text for image, text in pairs]))


@torch.no_grad()
@pytest.mark.parametrize("count", [1, 5, 150])
def test_it_computes_what_the_network_does(runtime, network, count):
    images, texts = posts(count)
    names = ("pixels", "tokens", "mask")
    whole = [
        {name: torch.from_numpy(array)[None] for name, array in zip(names, image + text, strict=True)}
        for image, text in zip(images, texts, strict=True)
    ]
    expected = [network.compute(inputs, ["logit"])[0].item() for inputs in whole]
    tolerance = 0.04 if "16" in runtime.name else 1e-4
    np.testing.assert_allclose(logits(runtime, images, texts), expected, atol=tolerance)


def test_a_post_does_not_depend_on_its_batch(runtime):
    images, texts = posts(21)
    singly = [logits(runtime, [image], [text])[0] for image, text in zip(images, texts, strict=True)]
    np.testing.assert_allclose(logits(runtime, images, texts), singly, atol=0.005)


def test_features_outlive_later_calls(runtime):
    images, texts = posts(4)
    (image,), (text,) = runtime.encode("image", images[:1]), runtime.encode("text", texts[:1])
    before = runtime.fuse([image + text])
    for other in range(1, 4):
        assert list(logits(runtime, [images[other]], [texts[other]])) != before
    assert runtime.fuse([image + text]) == before


def test_a_joint_stage_is_never_cached():
    network = with_joint_stage()
    assert network.handover("text") == network.frontier("text") == ("tokens", "mask")
    assert network.handover("image") == network.frontier("image") == ("patches",)
