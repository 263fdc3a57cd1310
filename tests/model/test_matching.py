"""Which pictures are the same, and which captions make the same claim."""

import base64
import json
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from model.matching import claims, index
from model.matching.fingerprint import packed
from model.matching.index import PictureIndex
from model.matching.wording import Wording
from tests import reposts
from tests.made_up import encoded, picture
from tests.reviewed import CLAIM, NAMES, photo, taken


def index_of(fingerprints, **options):
    found = PictureIndex(fingerprints.__getitem__, **options)
    found.add(range(len(fingerprints)), fingerprints)
    return found


@pytest.fixture(scope="module")
def photos():
    return index_of([taken(photo(number)) for number in range(len(NAMES))])


@pytest.mark.parametrize("changes", [[], *([each] for each in reposts.CHANGES), None])
def test_a_repost_is_its_own_photo_and_no_other(photos, changes):
    chance = random.Random(0)
    for number in range(len(NAMES)):
        assert list(photos.copies(taken(reposts.repost(photo(number), chance, changes)))) == [number]


def test_real_reposts_are_found_and_other_pictures_are_not(mediaeval):
    posts = map(json.loads, (mediaeval / "test.jsonl").open())
    images = [(mediaeval / ref).read_bytes() for ref in sorted({post["images"][0] for post in posts})]
    known, chance = index_of([*map(taken, images)]), random.Random(0)
    found = [
        number in known.copies(taken(reposts.repost(each, chance))) for number, each in enumerate(images)
    ]
    assert np.mean(found) >= 0.95
    others = sorted((mediaeval.parent / "weibo-mfan/images").iterdir())[:200]
    assert not any(known.copies(taken(each.read_bytes())) for each in others)


def test_a_doctored_photo_is_not_its_original(photos):
    chance = random.Random(0)
    for number in range(len(NAMES)):
        assert not photos.copies(taken(reposts.doctored(photo(number), photo(number - 1), chance)))


def test_screenshots_of_one_layout_differ_by_their_words():
    texts = [
        CLAIM,
        "Schools across the county will stay closed until further notice",
        "I resign, effective today",
    ]
    shots = [taken(reposts.screenshot(text)) for text in texts]
    assert [list(index_of(shots).copies(each)) for each in shots] == [[0], [1], [2]]


@pytest.mark.parametrize("kind", ["white", "black", "noisy", "gradient", "halves", "speck", "tiny"])
def test_what_is_nearly_blank_has_no_fingerprint(kind):
    pixels = np.full((300, 400), 0 if kind == "black" else 250.0)
    if kind == "noisy":
        pixels += np.random.default_rng(0).normal(-100, 6, pixels.shape)
    elif kind == "gradient":
        pixels = np.add.outer(np.linspace(0, 100, 300), np.linspace(0, 150, 400))
    elif kind == "halves":
        pixels[150:] = 0
    elif kind == "speck":
        pixels[140:150, 190:200] = 0
    assert taken(encoded(Image.fromarray(pixels[: 1 if kind == "tiny" else None].astype(np.uint8)))) is None


def test_a_stored_fingerprint_keeps_its_meaning():
    stored = base64.urlsafe_b64decode(Path(__file__).with_name("stored-fingerprint.txt").read_text())
    assert index_of([stored]).copies(taken(photo(0)))[0] > 0.98


def test_the_index_finds_as_much_once_compressed_and_forgets_what_has_gone(monkeypatch):
    monkeypatch.setattr(index, "LISTS", 16)
    monkeypatch.setattr(index, "EXACT_UP_TO", 700)
    copies = [taken(photo(0, copy)) for copy in range(20)]
    stored = copies + [taken(encoded(picture(seed))) for seed in range(50)]
    stored += packed(
        np.random.default_rng(0).normal(size=(800, 32, 32)).astype(np.float32).cumsum(1).cumsum(2)
    )
    known = index_of(stored, misses=8)
    assert set(known.copies(copies[0])) == set(range(20))
    for number in range(10, 400):
        stored[number] = None
        known.discard(number)
    assert set(known.copies(copies[0])) == set(range(10))
    assert known._index.ntotal < 600


def same_claim(claim, caption, meanings):
    claim, caption = Wording.of(claim), Wording.of(caption)
    return not claims.is_ruled_out(claim, caption) and (
        claims.quotes(claim, caption) or claims.rewords(claim, caption, meanings)
    )


@pytest.mark.parametrize(
    "caption",
    [
        f"RT @someone: {CLAIM} https://t.example/a #HoustonFlood",
        "RT @someone: A shark is swimming down the flooded highway in Hous\u2026",
        f"OMG I can't believe this! {CLAIM.upper()}",
        "There's a shark swimming on a flooded Houston freeway",
        "Un tiburón nada ahora mismo por la autopista inundada de Houston",
    ],
)
def test_a_retweet_or_a_rewording_makes_the_claim(caption, meanings):
    assert same_claim(CLAIM, caption, meanings)


@pytest.mark.parametrize(
    "caption",
    [
        "",
        "Houston",
        "A great white follows a kayak off South Africa, 2005",
        CLAIM.replace("Houston", "Miami"),
        CLAIM.replace(" is ", " is not "),
        f"FAKE: {CLAIM}",
        f"{CLAIM}. Fake...",
        f"{CLAIM}. Taken in Puerto Rico in 2011",
        "The Houston highway shark is photoshopped",
        "Is a shark really swimming down a flooded highway in Houston?",
    ],
)
def test_another_claim_or_a_debunking_does_not(caption, meanings):
    assert not same_claim(CLAIM, caption, meanings)


@pytest.mark.parametrize("debunking", [f"Hoax: {CLAIM}", CLAIM.replace(" is ", " isn't ")])
def test_a_hoax_does_not_pass_for_its_reviewed_debunking(debunking, meanings):
    assert not same_claim(debunking, CLAIM, meanings)


@given(st.text(), st.text())
def test_any_two_texts_can_be_compared_and_a_retweet_has_the_same_words(one, other):
    claim = Wording.of(f"Look {one}")
    assert claims.is_ruled_out(claim, Wording.of(other)) in (True, False)
    assert Wording.of(f"RT @someone: Look {one}").words == claim.words


def test_every_real_picture_is_like_itself(mediaeval):
    for file in sorted((mediaeval / "images").iterdir())[::3]:
        assert index_of([picture := taken(file.read_bytes())]).copies(picture) == {0: pytest.approx(1)}
