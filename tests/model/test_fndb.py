import numpy as np
import pytest
import torch
import transformers
from torch import nn

from model.errors import HoaxwatchError
from model.hub import Pretrained
from model.networks import fndb
from model.networks.build import build
from model.networks.encoders import ImageEncoder, TextEncoder
from model.presets import PRESETS
from model.runtimes.base import collate
from model.tokens import tokeniser
from tests import random_encoders
from tests.made_up import picture
from tests.tiny_models import quick


def inputs(config, network, texts=("alien leaked. Secret 1", "council budget")):
    arrays = collate([tokeniser(config)(text)[0] for text in texts])
    pixels = np.stack([np.array(picture(seed, size=(64, 64))) for seed in range(len(texts))])
    named = dict(zip(network.needs_of("text"), arrays, strict=True)) | {"pixels": pixels}
    return {name: torch.from_numpy(array) for name, array in named.items()}


@torch.no_grad()
@pytest.mark.parametrize("kind", ["xlnet", "bert", "roberta"])
def test_each_sentence_is_read_as_if_alone(kind, tmp_path):
    source = getattr(random_encoders, kind)(tmp_path)
    first, second = [2, 5, 6, 7, 3], [2, 11, 3]
    tokens, mask = torch.tensor([[*first, *second, 0, 0]]), torch.tensor([[1] * 5 + [2] * 3 + [0] * 2])
    plain = transformers.AutoModel.from_pretrained(source.name)
    alone = [plain(torch.tensor([sentence])).last_hidden_state for sentence in (first, second)]
    torch.testing.assert_close(
        TextEncoder(source)(tokens, mask)[:, :8], torch.cat(alone, 1), atol=1e-4, rtol=0
    )


@torch.no_grad()
def test_the_multimodal_feature_is_blips_own_and_is_never_cached_in_serving(configs):
    network = build(configs["fndb"]).eval()
    known = inputs(configs["fndb"], network)
    view, ours = network.compute(known, ["view", "multimodal"])
    blip = transformers.BlipForImageTextRetrieval.from_pretrained(configs["fndb"].joint_encoder.name)
    mask = (known["caption"] != 0).long()
    theirs = blip(known["caption"], view, use_itm_head=True, attention_mask=mask).question_embeds
    torch.testing.assert_close(ours, (theirs * mask[..., None]).flatten(1))
    assert "caption" in network.handover("text")
    assert "patches" in network.handover("image")


@torch.no_grad()
def test_the_agreement_is_siglips_own(configs):
    network = build(configs["fndb-siglip"]).eval()
    known = inputs(configs["fndb-siglip"], network)
    view, mismatch = network.compute(known, ["view", "mismatch"])
    siglip = transformers.SiglipModel.from_pretrained(configs["fndb-siglip"].joint_encoder.name)
    torch.testing.assert_close(
        siglip.logit_bias - mismatch, siglip(known["caption"], view).logits_per_text.diag()
    )


@torch.no_grad()
def test_the_visual_feature_is_vggs_first_fully_connected_layer(configs):
    encoder, seen = ImageEncoder(configs["fndb"].image_encoder, pooled=True).eval(), []
    encoder.model[1].fc1.register_forward_hook(lambda _, __, output: seen.append(output.relu().flatten(1)))
    torch.testing.assert_close(encoder(torch.randn(2, 3, 32, 32)), seen[0])


@torch.no_grad()
def test_what_is_attended_to_depends_on_the_query():
    torch.manual_seed(0)
    attention, (one, another, other) = fndb.Attention(PRESETS["fndb"].network), torch.randn(3, 1, 100)
    assert (attention(one, other) - attention(another, other)).abs().max() > 0.01


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"caption_tokens": 128}, "cannot load or run"),
        ({"joint_encoder": "text_encoder"}, "neither a BLIP nor"),
    ],
)
def test_an_encoder_that_does_not_fit_is_refused(configs, changes, message):
    config = configs["fndb-siglip"]
    changes = {field: dict(config).get(value, value) for field, value in changes.items()}
    with pytest.raises(HoaxwatchError, match=message):
        build(quick(config, cues=None, **changes).network)


def test_the_papers_sizes_and_encoders():
    config = PRESETS["fndb"].network
    module, detector = fndb.processing(4096, config), fndb.Detector(3, config)
    assert [layer.out_features for layer in module if isinstance(layer, nn.Linear)] == [1000, 500, 100]
    assert [layer.p for layer in module if isinstance(layer, nn.Dropout)] == [0.5, 0.3, 0.2]
    assert (detector.attentions[0].key.out_features, detector.decide[0].weight.shape) == (4 * 50, (50, 600))
    assert config.text_encoder == Pretrained(name="xlnet/xlnet-base-cased")


@pytest.mark.parametrize(
    ("variant", "features", "attentions"),
    [
        ("ot", "textual", 0),
        ("oi", "visual", 0),
        ("om", "multimodal", 0),
        ("ntna", "visual multimodal", 0),
        ("nina", "textual multimodal", 0),
        ("nmna", "textual visual", 0),
        ("nt", "visual multimodal", 2),
        ("ni", "textual multimodal", 2),
        ("nm", "textual visual", 2),
        ("natt", "textual visual multimodal", 0),
        ("", "textual visual multimodal", 6),
    ],
)
def test_an_ablation_reads_its_features_and_all_of_it_learns(configs, variant, features, attentions):
    config = quick(configs["fndb-siglip"], variant).network
    network = build(config)
    assert set(network.needs(["logit"], {"textual", "visual", "multimodal"})) == set(features.split())
    assert len(network.stages["logit"].module.attentions) == attentions
    network.compute(inputs(config, network), ["answer"])[0].sum().backward()
    assert all(weight.grad is not None for weight in network.parameters() if weight.requires_grad)
