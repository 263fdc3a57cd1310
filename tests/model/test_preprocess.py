import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from model.preprocess import UnusableImage, clean_text, decode_image, shape_of
from tests.made_up import encoded, picture

PICTURE = picture(0, size=(128, 128))
OTHER = picture(1, "fake", size=(128, 128))


def distance(data, expected=PICTURE):
    return np.abs(decode_image(data, 128).astype(int) - np.array(expected.convert("RGB"))).mean()


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        *((mode, "JPEG", {}) for mode in ("RGB", "CMYK", "L")),
        ("RGB", "JPEG", {"progressive": True}),
        ("RGB", "JPEG", {"exif": b"Exif\0\0damaged", "icc_profile": b"damaged"}),
        *((mode, "PNG", {}) for mode in ("RGBA", "P", "LA", "1")),
        *(("RGB", kind, {}) for kind in ("WEBP", "GIF", "AVIF", "BMP")),
        *(
            ("RGB", kind, {"append_images": [OTHER], "save_all": True})
            for kind in ("GIF", "WEBP", "PNG", "MPO")
        ),
    ],
)
def test_every_format_gives_the_picture(mode, kind, options):
    assert distance(encoded(PICTURE.convert(mode), kind, **options), PICTURE.convert(mode)) < 8


def test_an_animated_png_cannot_show_us_another_picture_than_it_shows_people():
    assert (
        distance(encoded(OTHER, "PNG", save_all=True, default_image=True, append_images=[PICTURE] * 2)) == 0
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_taken_any_way_up_is_turned_upright(kind, orientation):
    tagged = PICTURE.copy()
    tagged.getexif()[0x0112] = orientation
    assert (
        distance(encoded(PICTURE, kind, exif=tagged.getexif().tobytes()), ImageOps.exif_transpose(tagged)) < 8
    )


@pytest.mark.parametrize(("orientation", "shape"), [(1, (60, 40)), (3, (60, 40)), (6, (40, 60))])
def test_the_shape_is_that_of_the_upright_photo(orientation, shape):
    photo = picture(0, size=(60, 40))
    photo.getexif()[0x0112] = orientation
    assert shape_of(encoded(photo, "JPEG", exif=photo.getexif().tobytes())) == shape


def test_a_colour_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "BGR!".encode("utf-16-be"))
    assert distance(encoded(Image.merge("RGB", PICTURE.split()[::-1]), "PNG", icc_profile=swapped)) < 1


def png(row, depth, colour, *more):
    """Two pixels, side by side, in ways that Pillow does not write."""
    header = struct.pack(">IIBBBBB", 2, 1, depth, colour, 0, 0, 0)
    chunks = [b"IHDR" + header, *more, b"IDAT" + zlib.compress(b"\0" + bytes(row)), b"IEND"]
    framed = (
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(
    ("data", "pixels"),
    [
        (png([10, 0, 20, 0, 30, 0] * 2, 16, 2), [[10, 20, 30]] * 2),
        (png([10, 0, 255, 255, 10, 0, 0, 0], 16, 4), [[10] * 3, [255] * 3]),
        (png([10, 0, 20, 0], 16, 0, b"tRNS\x14\0"), [[10] * 3, [255] * 3]),
        (png([0, 1], 8, 3, b"PLTE\1\2\3\0\0\0", b"tRNS\xff\x80"), [[1, 2, 3], [127] * 3]),
    ],
    ids=["16-bit colour", "16-bit grey with alpha", "16-bit grey with a clear shade", "palette with alpha"],
)
def test_the_rarer_kinds_of_png(data, pixels):
    assert decode_image(data, 2)[0].tolist() == pixels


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
        (encoded(PICTURE, progressive=True)[:-2] + b"\xff\xda" * 999, "too_many_pixels"),
    ],
    ids=["empty", "tiff", "cut", "bomb", "endless scans"],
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


def test_an_endless_character_reference_is_just_text():
    assert clean_text(text := f"&#{'9' * 5000};") == text


def test_a_phones_punctuation_reads_as_a_keyboards():
    assert clean_text("\u201cIt\u2019s real\u201d \u2014 wait\u2026") == '"It\'s real" - wait...'
