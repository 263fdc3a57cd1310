"""Text and image bytes, made fit for a network. Training and serving share this, so they cannot drift."""

import html
import io
import re
import threading
from contextlib import nullcontext, suppress
from functools import lru_cache
from typing import Final, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

VERSION: Final = 1
"""Of this recipe and of `model.tokens`. Bundles record it, and it is in the keys of cached features."""
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "BMP")
"""What browsers show. Pillow's other decoders, one of which runs Ghostscript, never see a post's bytes."""
MAX_PIXELS = 64_000_000
MAX_SCANS = 500
"""Each scan of a progressive JPEG is a pass over all its pixels. Real ones have about ten."""
HUGE_PIXELS = 12_000_000
ONE_HUGE_IMAGE = threading.Lock()
"""Decoding takes up to 12 bytes a pixel, which many threads at once would turn into gigabytes."""
UPRIGHT = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))
"""What undoes each EXIF orientation."""

# A link says nothing without its target, and gives the data set's year away. Exports escape line breaks.
NOISE = re.compile(r"https?://[!-~]+|\\n", re.IGNORECASE)
# Phones type these for the plain marks, and multilingual BERT has no tokens for them.
PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--") | {0x2026: "..."}


class UnusableImage(Exception):
    def __init__(self, reason: Literal["not_an_image", "corrupt", "too_many_pixels"]) -> None:
        super().__init__(reason)
        self.reason = reason


def clean_text(text: str) -> str:
    """The words of a post. An empty result means that it has no text to score."""
    with suppress(ValueError):  # A character reference of thousands of digits.
        text = html.unescape(text)
    return " ".join(NOISE.sub(" ", text.translate(PLAIN)).split())


def blank_image(size: int) -> NDArray[np.uint8]:
    """What the network is shown, in training too, when a post has no image."""
    return np.full((size, size, 3), 128, np.uint8)


def decode_image(data: bytes, size: int) -> NDArray[np.uint8]:
    """The picture as a browser first shows it (upright, on white, in sRGB), squeezed to size x size x 3."""
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if image.format in ("JPEG", "MPO") and data.count(b"\xff\xda") > MAX_SCANS:
            raise Image.DecompressionBombError
        if image.info.get("default_image"):  # An animated PNG's stand-in, which no browser shows.
            image.seek(1)
        # A large JPEG decodes several times faster at a fraction of its size. Twice the target keeps the
        # frequencies that survive the resize.
        image.draft("RGB", (2 * size, 2 * size))
        with ONE_HUGE_IMAGE if image.width * image.height > HUGE_PIXELS else nullcontext():
            image.load()
            profile = image.info.get("icc_profile")
            image = _upright(image)
            image = _opaque(image).resize((size, size), Image.Resampling.BILINEAR)
        to_srgb = _colour_transform(profile, image.mode) if profile else None
        return np.array(to_srgb.apply(image) if to_srgb else image.convert("RGB"))
    except Image.DecompressionBombError as error:
        raise UnusableImage("too_many_pixels") from error
    except UnidentifiedImageError as error:
        raise UnusableImage("not_an_image") from error
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders answer damaged files with many kinds of exception.
        raise UnusableImage("corrupt") from error


def shape_of(data: bytes) -> tuple[int, int]:
    """The width and height of a picture that `decode_image` has taken, when it is upright."""
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    # A PNG would be decoded in search of its metadata.
    sideways = "exif" in image.info and _turn(image) in [UPRIGHT[each] for each in range(5, 9)]
    return (image.height, image.width) if sideways else image.size


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return UPRIGHT[image.getexif()[ExifTags.Base.Orientation]]
    except Exception:  # Upright already, or with damaged metadata, which a browser passes over.
        return None


def _upright(image: Image.Image) -> Image.Image:
    turn = _turn(image)
    return image if turn is None else image.transpose(turn)


def _opaque(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white.
        shades = np.asarray(image)
        clear = shades == image.info.get("transparency", -1)
        image = Image.fromarray(np.where(clear, 255, shades >> 8).astype(np.uint8))
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode in ("RGB", "CMYK", "L") else image.convert("RGB")


@lru_cache(8)
def _colour_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB, and for a profile that is damaged or for other channels, which a browser passes over."""
    with suppress(ImageCms.PyCMSError, OSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if not (source.profile.profile_description or "").startswith("sRGB"):
            return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    return None
