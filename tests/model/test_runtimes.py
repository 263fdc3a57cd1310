"""One contract for every runtime, on each kind of network."""

import copy
import random

import numpy as np
import pytest
import torch

from model.networks.build import build
from model.presets import preset
from model.runtimes.cuda import CudaRuntime
from model.runtimes.parity import probe_signals
from model.runtimes.reference import ReferenceRuntime
from model.tokens import tokeniser
from tests import random_encoders
from tests.made_up import WORDS, picture
from tests.tiny_models import SIZE


@pytest.fixture(scope="module", params=["mfcan", "fndb", "fndb-siglip"])
def config(request, configs, tmp_path_factory):
    """Its texts are long enough to be padded to more than one length."""
    changes = {"max_tokens": 72}
    if request.param == "mfcan":
        changes["image_encoder"] = random_encoders.bottlenecks(tmp_path_factory.mktemp("encoders"))
    return configs[request.param].model_copy(update=changes)


@pytest.fixture(scope="module")
def network(config):
    torch.manual_seed(0)
    return build(config).eval()


@pytest.fixture(scope="module")
def graphs(network, config, tmp_path_factory):
    from model.runtimes.export import export

    folder = tmp_path_factory.mktemp("graphs")
    export(copy.deepcopy(network), config.example(), folder)
    return folder


@pytest.fixture(scope="module", params=["reference", "f32", "bf16", "cuda"])
def runtime(request, network, config):
    if request.param == "reference":
        return ReferenceRuntime(network)
    if request.param == "cuda":
        if not torch.cuda.is_available():
            pytest.skip("there is no GPU")
        return CudaRuntime(copy.deepcopy(network), config.example())
    from model.runtimes import cpu  # A GPU's machine need not have OpenVINO.

    if request.param not in cpu.precisions():
        pytest.skip("this processor has no bf16")
    return cpu.CpuRuntime(request.param, request.getfixturevalue("graphs"), request.param, threads=2)


@pytest.fixture(scope="module")
def posts(config):
    rng, tokenise = random.Random(0), tokeniser(config)
    images = [(np.array(picture(seed, ("fake", "real")[seed % 2], (SIZE, SIZE))),) for seed in range(150)]
    words = [*WORDS["fake"], *WORDS["real"], ". A", "! B"]
    texts = [tokenise(" ".join(rng.choices(words, k=rng.randrange(rng.choice([25, 90])))))[0] for _ in images]
    return lambda count: (images[:count], texts[:count])


def fused(runtime, images, texts):
    pairs = zip(runtime.encode("image", images), runtime.encode("text", texts), strict=True)
    return runtime.fuse([image + text for image, text in pairs])


def signals(runtime, images, texts):
    return fused(runtime, images, texts).signals


@torch.no_grad()
@pytest.mark.parametrize("count", [1, 5, 150])
def test_it_computes_what_the_network_does(runtime, network, posts, count):
    images, texts = posts(count)
    names = ("pixels", *network.needs_of("text"))
    whole = [
        {name: torch.from_numpy(array)[None] for name, array in zip(names, image + text, strict=True)}
        for image, text in zip(images, texts, strict=True)
    ]
    expected = zip(*(network.compute(inputs, ["answer", "embedding"]) for inputs in whole), strict=True)
    tolerance = 0.04 if "16" in runtime.name else 1e-4
    answers, embeddings = map(torch.cat, expected)
    found = fused(runtime, images, texts)
    np.testing.assert_allclose(found.signals, answers, atol=tolerance)
    np.testing.assert_allclose(found.embeddings, embeddings, atol=5 * tolerance)


def test_a_post_does_not_depend_on_its_batch(runtime, posts):
    images, texts = posts(21)
    singly = [signals(runtime, [image], [text])[0] for image, text in zip(images, texts, strict=True)]
    np.testing.assert_allclose(signals(runtime, images, texts), singly, atol=0.01)


def test_features_outlive_later_calls(runtime, posts):
    images, texts = posts(9)
    (image,), (text,) = runtime.encode("image", images[:1]), runtime.encode("text", texts[:1])
    before = runtime.fuse([image + text]).signals.tolist()
    later = [signals(runtime, [images[other]], [texts[other]]).tolist() for other in range(1, 9)]
    assert sum(each != before for each in later) > 4  # In half precision, two posts can round alike.
    assert runtime.fuse([image + text]).signals.tolist() == before


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("name", ["mfcan:t", "mfcan:f", "mfcan:concat", "fndb:ot", "fndb:oi", "fndb:om"])
def test_cuda_runs_a_network_that_lacks_parts(configs, name):
    whole = dict(configs[name.partition(":")[0]])
    kept = whole.keys() - {"branches", "bands", "features", "fusion"}
    config = preset(name, {field: whole[field] for field in kept}).network
    network, tokenise = build(config), tokeniser(config)
    expected = probe_signals(ReferenceRuntime(network), tokenise, config)
    found = probe_signals(CudaRuntime(network, config.example()), tokenise, config)
    np.testing.assert_allclose(found, expected, atol=0.04)
