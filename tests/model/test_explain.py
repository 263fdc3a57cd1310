"""An explanation is of the score that is served, and points at what moves it."""

import numpy as np
import pytest
import torch
from torch.nn.functional import pad

from model.bundle import Bundle
from model.calibration import Calibration, Curve
from model.explain import Explainer, _grad_cam
from model.networks.build import build
from model.runtimes.choose import ModelSettings, load_scorer
from tests.made_up import encoded, picture

PHOTO = encoded(picture(1, "fake"))


def log_odds(scorer, text, image):
    p_fake = scorer.score([scorer.prepare(text, image)])[0].p_fake
    return np.log(p_fake / (1 - p_fake))


def test_it_explains_the_served_score_and_a_words_effect_is_what_goes_with_it(tiny):
    scorer = load_scorer(ModelSettings(bundle=tiny.locator, runtime="reference"), "cpu", 1)
    found = Explainer(tiny).explain("council shocking https://a.example", PHOTO)
    assert found.p_fake == pytest.approx(
        scorer.score([scorer.prepare("council shocking", PHOTO)])[0].p_fake, abs=0.01
    )
    (first, honest), (second, lurid) = found.words
    assert (first, second, honest < lurid) == ("council ", "shocking", True)
    without = [log_odds(scorer, text, PHOTO) for text in ("shocking", "council")]
    assert [honest, lurid] == pytest.approx(log_odds(scorer, "council shocking", PHOTO) - without, abs=0.02)
    image, frequency = found.maps
    assert (image.title, frequency.title) == ("Image", "Frequency branch")
    assert not np.allclose(image.effects, frequency.effects)


def test_a_post_is_explained_by_what_it_has_however_long(tiny):
    explainer = Explainer(tiny)
    long = explainer.explain("今天 word " * 500, None)
    assert (list(long.modalities), long.maps, len(long.words)) == (["text"], [], 33)
    assert "".join(text for text, _ in long.words) == ("今天 word " * 500).strip()
    mute = explainer.explain("", PHOTO)
    assert (list(mute.modalities), mute.words, len(mute.maps)) == (["image"], [], 2)


@pytest.mark.parametrize(
    ("kind", "titles"),
    [
        ("fndb", ["Image, in BLIP", "Image, in the CNN"]),
        ("fndb-siglip", ["Image, in SigLIP", "Image, in the CNN"]),
    ],
)
def test_each_image_encoder_gets_a_map_whose_sign_follows_the_score(kind, titles, configs, tiny, monkeypatch):
    torch.manual_seed(0)
    network = build(configs[kind])
    monkeypatch.setattr(Bundle, "network", lambda _: network)

    def explained(weight):
        calibration = Calibration(curves={"image+text": Curve(weights={"logit": weight})})
        changes = {"network": configs[kind], "signals": network.signals, "calibration": calibration}
        return Explainer(Bundle(tiny.folder, tiny.manifest.model_copy(update=changes), "0")).explain(
            "a", PHOTO
        )

    plain, reversed_ = explained(1), explained(-2)
    assert [each.title for each in plain.maps] == titles
    for one, other in zip(plain.maps, reversed_.maps, strict=True):
        assert np.ptp(one.effects) > 0 if one.effects.size > 1 else one.effects.any()  # A tiny VGG has one.
        assert other.effects == pytest.approx(-2 * one.effects, rel=1e-3)


@pytest.mark.parametrize("kind", ["convolutional", "tokens"])
def test_a_map_is_hot_where_the_channels_that_matter_are_active(kind):
    activations, gradients = torch.zeros(2, 1, 2, 3, 3)
    activations[0, 0, 0, 2] = activations[0, 1, 1, 0] = 1
    gradients[0, 0], gradients[0, 1] = 2, -1
    if kind == "tokens":  # With a class token in front.
        activations, gradients = (
            pad(each.flatten(2), (1, 0), value=9).transpose(1, 2) for each in (activations, gradients)
        )
    assert _grad_cam(activations, gradients).tolist() == [[0, 0, 2], [-1, 0, 0], [0, 0, 0]]
