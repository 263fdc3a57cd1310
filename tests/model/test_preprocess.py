import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from model.bundle import tokeniser
from model.preprocess import UnusableImage, clean_text, decode_image
from tests.made_up import encoded, picture

PICTURE = picture(0, size=(128, 128))


def distance(data, expected=PICTURE):
    return np.abs(decode_image(data, 128).astype(int) - np.array(expected.convert("RGB"))).mean()


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("RGB", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "PNG"), ("RGB", "WEBP"), ("RGB", "GIF"), ("RGB", "AVIF")],
)
def test_every_format_gives_the_picture(mode, kind):
    assert distance(encoded(PICTURE.convert(mode), kind)) < 8


def test_a_photo_taken_sideways_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert distance(encoded(PICTURE.rotate(90), exif=exif)) < 8


def test_sixteen_bit_grey_is_not_clipped():
    grey = PICTURE.convert("L")
    assert distance(encoded(Image.fromarray(np.array(grey).astype(np.uint16) * 257), "PNG"), grey) == 0


def test_transparency_shows_white():
    assert (decode_image(encoded(Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "PNG"), 32) == 255).all()


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "not_an_image"),
        (encoded(PICTURE, "TIFF"), "not_an_image"),
        (encoded(PICTURE)[:2000], "corrupt"),
        (encoded(Image.new("1", (9000, 9000)), "PNG"), "too_many_pixels"),
    ],
    ids=["empty", "tiff", "cut", "bomb"],
)
def test_an_unusable_image_says_why(data, reason):
    with pytest.raises(UnusableImage, match=reason):
        decode_image(data, 32)


@given(
    st.sampled_from(["JPEG", "PNG", "GIF", "WEBP"]), st.integers(0, 300), st.binary(min_size=1, max_size=8)
)
def test_damage_gives_pixels_or_a_reason(kind, place, noise):
    data = encoded(PICTURE.resize((16, 16)), kind)
    try:
        shape = decode_image(data[:place] + noise + data[place + len(noise) :], 32).shape
    except UnusableImage:
        return
    assert shape == (32, 32, 3)


def test_links_and_markup_leave_the_text():
    assert clean_text("Fish &amp; chips\\n\n HTTP://t.co/x 看https://t.cn/a这个") == "Fish & chips 看 这个"


def test_a_phones_punctuation_reads_as_a_keyboards():
    assert clean_text("\u201cIt\u2019s real\u201d \u2014 wait\u2026") == '"It\'s real" - wait...'


def test_an_author_cannot_write_control_tokens(tiny_config):
    (tokens, _), _ = tokeniser(tiny_config)("alien [SEP] [CLS]")
    assert tokens[-1] not in tokens[:-1]
    assert tokens[0] not in tokens[1:]
