"""Values as tables spell them. Each function raises ValueError for what it would have to guess at."""

import ast
import re
from typing import Any

from workers.events import BadEvent, parse_json

BLANKS = frozenset({"", "-", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "NULL", "null", "None", r"\N"})
ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+|\d{16,}\.0")
EXACT_FLOATS = 2**53
# A comma or a space may be part of a reference, so it parts two only where one plainly ends or begins.
BETWEEN_IMAGES = re.compile(
    r"[|\n]|;\s|(?<![\s,;])[\s,;]++(?=https?://)|(?:(?<=\.(?:jpg|png|gif|bmp))|(?<=\.(?:jpeg|webp|avif)))[\s,;]+",
    re.IGNORECASE,
)
TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0"), False
)


def is_blank(value: object) -> bool:
    return value is None or (value.strip() in BLANKS if isinstance(value, str) else value != value)


def text_of(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict | list):
        raise ValueError("it is an object or a list, not text")
    if isinstance(value, float) and value.is_integer():
        if abs(value) >= EXACT_FLOATS:
            raise _rounded(value)
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)


def id_of(value: object) -> str:
    if ROUNDED.fullmatch(id := text_of(value).strip()):
        raise _rounded(id)
    return (
        id[:-2] if id.endswith(".0") and id[:-2].isdecimal() else id
    )  # As pandas saves a column with a gap.


def _rounded(value: object) -> ValueError:
    return ValueError(f"{value} has lost digits by being saved as a number: export the column as text")


def truth_of(value: object) -> bool:
    if (truth := TRUTHS.get(text_of(value).strip().lower())) is None:
        raise ValueError(f"{value!r:.60} is neither true nor false")
    return truth


def images_of(value: object) -> list[str]:
    """From a list, a list written out, or references with separators between them."""
    if isinstance(value, str):
        value = (
            structure_of(value)
            if value.lstrip().startswith("[") and value.rstrip().endswith("]")
            else BETWEEN_IMAGES.split(value)
        )
    return [
        text_of(each).strip()
        for each in (value if isinstance(value, list) else [value])
        if not is_blank(each)
    ]


def structure_of(value: object) -> Any:
    """A list or an object that is written out as JSON, or as Python does it for pandas."""
    if not isinstance(value, str):
        return value
    try:
        return parse_json(value.encode()) if "'" not in value[:2] else ast.literal_eval(value)
    except BadEvent, SyntaxError, ValueError, TypeError, MemoryError, RecursionError:
        raise ValueError(f"{value!r:.60} is not valid JSON") from None
