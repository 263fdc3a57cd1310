import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from PIL import ImageOps

from model.errors import HoaxwatchError
from model.matching import pdq
from model.preprocess import blank_image, decode_image
from model.training.examples import Example, Picture, flat, grouped, weights
from model.training.splits import Seen, folds
from tests.made_up import encoded, picture


def print_of(image):
    """Images 2n and 2n + 1 are near-duplicates."""
    bits = np.random.default_rng(image // 2).integers(0, 256, 64, np.uint8)
    bits[0] ^= 255 * (image % 2)
    return bits.tobytes()


def example(text, image, fake, event=""):
    return Example(
        text, None if image is None else Picture(str(image), np.zeros(0), print_of(image)), fake, event
    )


def traces(posts):
    subjects = {int(post.picture.sha256) // 2 if post.picture else post.text for post in posts}
    return subjects | {("event", post.event) for post in posts if post.event}


examples = st.lists(
    st.builds(
        example,
        st.sampled_from("abcdefgh"),
        st.none() | st.integers(0, 100),
        st.booleans(),
        st.sampled_from(["", "", "", *"ABCDEFGH"]),
    ),
    min_size=10,
    max_size=16,
)


@given(examples, st.integers(2, 5), st.integers(0, 100))
def test_each_post_is_held_out_once_and_nothing_is_on_both_sides(posts, count, seed):
    try:
        splits = folds(posts, count, seed)
    except HoaxwatchError:
        reject()
    assert sorted(map(id, flat(group for fold in splits for group in fold.held_out))) == sorted(
        map(id, posts)
    )
    for fold in splits:
        training, held_out = flat(fold.training), flat(fold.held_out)
        assert 0 < len(held_out) == len(posts) - len(training)
        assert {post.fake for post in training} == {True, False}
        assert traces(training).isdisjoint(traces(held_out))


@given(examples, examples)
def test_the_overlap_with_given_posts_is_found_and_counted(training, others):
    unseen, overlap = Seen.from_bytes(Seen.of(training).to_bytes()).unseen(others)
    assert unseen == [post for post in others if traces([post]).isdisjoint(traces(training))]
    assert sum(overlap.values()) == len(others) - len(unseen)


@pytest.mark.parametrize(
    ("posts", "message"),
    [
        ([], "both `fake` and `real`"),
        ([example("a", 2 * n, True) for n in range(9)], "both `fake` and `real`"),
        ([example("a", 2 * n, n % 2 == 0, "the only event") for n in range(9)], "at least two events"),
    ],
)
def test_data_that_cannot_be_validated_is_refused(posts, message):
    with pytest.raises(HoaxwatchError, match=message):
        folds(posts, 4, 0)


def test_a_viral_image_counts_once_and_the_classes_equally():
    posts = [example("a", 1, True)] * 4 + [example("a", 2, True), example("a", 3, False)]
    assert weights(grouped(posts)) == pytest.approx([0.1875] * 4 + [0.75, 1.5])


def test_the_fingerprint_is_pdq():
    """The expected value is from Meta's implementation, in pdqhash 0.2.8."""
    expected = "2aa5700d54fb4ab435ca3d4a2ba407fad15adcf2d16908db9393c06d79df032e"
    assert pdq.fingerprint(np.array(picture(0, size=(300, 200))))[:32].hex() == expected
    assert pdq.fingerprint(blank_image(224)) == b""


@pytest.mark.parametrize(
    "repost", [lambda image: image.resize((150, 120)), ImageOps.mirror, ImageOps.grayscale]
)
def test_a_repost_is_near_its_original_and_no_other(repost, monkeypatch):
    monkeypatch.setattr(pdq, "BLOCK", 3)
    originals = [picture(seed, size=(400, 300)) for seed in range(8)]
    these, those = (
        b"".join(pdq.fingerprint(decode_image(encoded(image, quality=50), 224)) for image in images)
        for images in (originals, map(repost, originals))
    )
    assert sorted(pdq.near_pairs(these, those)) == [(n, n) for n in range(8)]
