import numpy as np
import pytest
import scipy.fft
import torch

from model.networks import mfcan
from model.presets import PRESETS
from tests.made_up import picture
from tests.tiny_models import quick


@pytest.fixture
def network(tiny_config):
    torch.manual_seed(0)
    return mfcan.build(tiny_config).eval()


@pytest.fixture
def inputs():
    pixels = np.stack([np.array(picture(seed, size=(64, 64))) for seed in range(2)])
    tokens = torch.tensor([[2, 5, 6, 7, 3], [2, 11, 12, 13, 3]])
    return {"pixels": torch.from_numpy(pixels), "tokens": tokens, "mask": torch.ones_like(tokens)}


@torch.no_grad()
def test_band_filters_follow_the_equations():
    torch.manual_seed(0)
    filters, image = mfcan.BandFilters(32), torch.randn(1, 3, 32, 32)
    filters.learnt.normal_()
    filters.mix.normal_()

    learnt = filters.learnt.numpy()
    sigma = (1 - np.exp(-learnt)) / (1 + np.exp(-learnt))
    spectrum = scipy.fft.dctn(image[0].numpy(), axes=(1, 2), norm="ortho")
    nine = scipy.fft.idctn(spectrum * (filters.base.numpy() + sigma)[:, None], axes=(2, 3), norm="ortho")
    expected = np.einsum("boi,bihw->ohw", filters.mix.numpy(), nine)

    np.testing.assert_allclose(filters(image)[0], expected, atol=1e-4)


def test_the_bands_divide_the_spectrum_at_a_sixteenth_and_an_eighth():
    base = mfcan.BandFilters(224).base
    assert (base.sum(0) == 1).all()
    assert base[:, 0].argmax(0)[[27, 28, 55, 56]].tolist() == [0, 1, 1, 2]


def test_the_frequency_branch_is_not_a_copy_of_the_spatial_one(network, inputs):
    spatial, frequency = network.compute(inputs, ["spatial", "frequency"])
    assert (spatial - frequency).norm() > 0.05 * spatial.norm()


def test_the_filters_learn_through_a_resnet_that_stays_frozen(network, inputs):
    resnet = network.stages["frequency"].module
    before = {name: value.clone() for name, value in resnet.state_dict().items()}
    network.train().compute(inputs, ["logit"])[0].sum().backward()

    assert all(band.abs().sum() > 0 for band in network.stages["bands"].module.learnt.grad)
    assert all(weight.grad is None for weight in resnet.parameters())
    assert all(torch.equal(value, before[name]) for name, value in resnet.state_dict().items())


@torch.no_grad()
def test_padding_changes_nothing(network, inputs):
    padded = inputs | {
        "tokens": torch.nn.functional.pad(inputs["tokens"], (0, 9), value=8),
        "mask": torch.nn.functional.pad(inputs["mask"], (0, 9)),
    }
    torch.testing.assert_close(network.compute(padded, ["logit"]), network.compute(inputs, ["logit"]))


def test_more_can_be_cached_once_the_filters_are_frozen(network):
    assert network.fixed == {"spatial", "bert"}
    network.freeze("in warm-up")
    assert network.fixed == {"spatial", "frequency", "bert"}
    assert set(network.handover("image")) == {"regions", "image_novelty"}


@torch.no_grad()
def test_the_single_bands_add_up_to_the_picture():
    image = torch.randn(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    low, mid, high = (mfcan.BandFilters(32, band)(image) for band in ("low", "mid", "high"))
    torch.testing.assert_close(low + mid + high, image, atol=1e-4, rtol=0)
    assert low.diff().std() < mid.diff().std() < high.diff().std()


@pytest.mark.parametrize(
    ("variant", "encoders"),
    [
        ("t", "bert"),
        ("s", "spatial"),
        ("f", "frequency"),
        ("t+s", "bert spatial"),
        *((variant, "bert frequency") for variant in ("t+f", "low", "mid", "high")),
        *((variant, "bert spatial frequency") for variant in ("concat", "")),
    ],
)
def test_an_ablation_reads_its_branches_and_all_of_it_learns(tiny_config, inputs, variant, encoders):
    network = mfcan.build(quick(tiny_config, variant).network)
    assert set(network.needs(["logit"], {"bert", "spatial", "frequency"})) - {"mask"} == set(encoders.split())
    assert ("fused" in network.stages) == (variant == "")
    network.compute(inputs, ["logit"])[0].sum().backward()
    assert all(weight.grad is not None for weight in network.parameters() if weight.requires_grad)


@torch.no_grad()
@pytest.mark.usefixtures("shipped")
def test_the_papers_sizes(inputs):
    network = mfcan.build(PRESETS["mfcan"].network).eval()
    inputs["pixels"] = torch.zeros(2, 224, 224, 3, dtype=torch.uint8)
    shapes = [tuple(x.shape) for x in network.compute(inputs, ["frequency", "regions", "words", "logit"])]
    assert shapes == [(2, 49, 2048), (2, 49, 768), (2, 5, 768), (2,)]
    assert network.stages["logit"].module.decide[0][0].weight.shape == (512, 1536)
