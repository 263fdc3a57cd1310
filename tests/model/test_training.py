import numpy as np
import pytest
import torch
from hypothesis import given, reject
from hypothesis import strategies as st

from model.bundle import tokeniser
from model.errors import HoaxwatchError
from model.networks import mfcan
from model.training.examples import Example, Picture, grouped, split, weights
from model.training.features import CachedForward
from model.training.validation import ERROR_RATE, Predictions
from tests.made_up import picture


def example(text, image, fake, event=""):
    return Example(text, None if image is None else Picture(str(image), np.zeros(0)), fake, event)


examples = st.lists(
    st.builds(
        example,
        st.sampled_from("abcdefgh"),
        st.none() | st.integers(0, 60),
        st.booleans(),
        st.sampled_from(["", "", "", *"ABCDEFGH"]),
    ),
    min_size=10,
    max_size=30,
)


@given(examples, st.integers(0, 100))
def test_no_event_or_image_is_on_both_sides(posts, seed):
    try:
        sides = [[post for group in side for post in group] for side in split(posts, seed)]
    except HoaxwatchError:
        reject()
    assert sum(map(len, sides)) == len(posts)
    assert all({post.fake for post in side} == {True, False} for side in sides)
    first, second = (
        {post.subject for post in side} | {(post.event,) for post in side if post.event} for side in sides
    )
    assert first.isdisjoint(second)


@pytest.mark.parametrize(
    ("posts", "message"),
    [
        ([example("a", n, True) for n in range(9)], "both `fake` and `real`"),
        ([example("a", n, n % 2 == 0, "the only event") for n in range(9)], "at least two events"),
    ],
)
def test_data_that_cannot_be_validated_is_refused(posts, message):
    with pytest.raises(HoaxwatchError, match=message):
        split(posts, 0)


def test_a_viral_image_counts_once_and_the_classes_equally():
    posts = [example("a", 1, True)] * 4 + [example("a", 2, True), example("a", 3, False)]
    assert weights(grouped(posts)) == pytest.approx([0.1875] * 4 + [0.75, 1.5])


@torch.no_grad()
def test_frozen_stages_run_once_for_each_image_and_change_no_result(tiny_config):
    network, tokenise = mfcan.build(tiny_config).eval(), tokeniser(tiny_config)
    network.stages["bands"].freeze()
    pictures = [Picture(str(n), np.array(picture(n, size=(64, 64)))) for n in range(3)]
    posts = [Example("alien " * (7 - n), pictures[n % 3], True, "") for n in range(7)]
    expected = [CachedForward(network, tokenise, 64, "cpu")([post]) for post in posts]

    seen = []
    network.stages["spatial"].module.register_forward_hook(lambda _, inputs, __: seen.append(len(inputs[0])))
    forward = CachedForward(network, tokenise, 64, "cpu")
    for _ in range(2):
        torch.testing.assert_close(forward(posts), torch.cat(expected))
    assert seen == [3, 3]  # The spatial branch, then the frequency branch.


def test_training_learns_from_either_modality_and_moves_the_filters(tiny):
    assert {evidence: metrics.auc > 0.9 for evidence, metrics in tiny.manifest.training.results.items()} == {
        "image+text": True,
        "image": True,
        "text": True,
    }
    assert tiny.network().stages["bands"].module.learnt.abs().max() > 0.01


def predictions(separation):
    fake = np.arange(4000) % 2 == 0
    logits = 3 + np.random.default_rng(0).normal(np.where(fake, separation, -separation) / 2)
    return Predictions(fake.tolist(), logits.tolist(), [1.0] * len(fake))


def test_calibration_finds_the_true_curve_and_keeps_the_error_rate():
    held_out = predictions(separation=1.5)
    calibration = held_out.calibrate()
    assert (calibration.slope, calibration.p_fake(3)) == pytest.approx((1.5, 0.5), rel=0.06)
    labels = np.array([calibration.label(calibration.p_fake(logit)) for logit in held_out.logits])
    assert (labels[1::2] == "fake").mean() == pytest.approx(ERROR_RATE, abs=0.002)
    assert (labels[::2] == "real").mean() == pytest.approx(ERROR_RATE, abs=0.002)


def test_a_network_worse_than_chance_abstains():
    calibration = predictions(separation=-0.5).calibrate()
    assert {calibration.label(calibration.p_fake(logit)) for logit in (-99, 0, 99)} == {"uncertain"}
