"""Text and image bytes to the network's inputs. Training and serving share this, so they cannot drift."""

import html
import io
import re
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError
from tokenizers import Tokenizer

from model.runtimes.base import Row

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "BMP")
"""What browsers show. Pillow's other decoders, one of which runs Ghostscript, never see a post's bytes."""
MAX_PIXELS = 64_000_000
CHARACTERS_PER_TOKEN = 50
"""Text beyond this allowance is cut before the tokenizer, whose time grows with all that it is given."""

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
    return " ".join(NOISE.sub(" ", html.unescape(text).translate(PLAIN)).split())


class Tokeniser:
    def __init__(self, file: Path, max_tokens: int) -> None:
        self._max_characters = max_tokens * CHARACTERS_PER_TOKEN
        self._tokenizer = Tokenizer.from_file(str(file))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(max_tokens)
        self._tokenizer.encode_special_tokens = True  # An author's "[SEP]" is text, not a control token.

    def __call__(self, cleaned: str) -> tuple[Row, bool]:
        """(tokens, mask), and whether the text had to be cut."""
        encoding = self._tokenizer.encode(cleaned[: self._max_characters])
        tokens = np.array(encoding.ids, np.int64)
        return (tokens, np.ones_like(tokens)), bool(encoding.overflowing) or len(
            cleaned
        ) > self._max_characters


def blank_image(size: int) -> NDArray[np.uint8]:
    """What the network is shown, in training too, when a post has no image."""
    return np.full((size, size, 3), 128, np.uint8)


def decode_image(data: bytes, size: int) -> NDArray[np.uint8]:
    """The picture, upright and on white, squeezed to size x size x 3."""
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        # A large JPEG decodes several times faster at a fraction of its size. Twice the target keeps the
        # frequencies that survive the resize.
        image.draft("RGB", (2 * size, 2 * size))
        ImageOps.exif_transpose(image, in_place=True)
        return np.array(_flatten(image).resize((size, size), Image.Resampling.BILINEAR))
    except Image.DecompressionBombError as error:
        raise UnusableImage("too_many_pixels") from error
    except UnidentifiedImageError as error:
        raise UnusableImage("not_an_image") from error
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders answer damaged files with many kinds of exception.
        raise UnusableImage("corrupt") from error


def _flatten(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
