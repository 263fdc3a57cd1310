"""verdicts.jsonl as columns of numbers, a row for each post. The texts stay in the file."""

import math
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from model.preprocess import clean_text
from model.training.splits import mark_of
from workers.events import Post
from workers.posts.labelled import event_name

VERDICTS = ("fake", "uncertain", "real")
NO_LABEL, OTHER_LABEL = -1, -2
NO_IMAGE = "no_image"
COLUMNS = {
    "offset": "q",  # Of its first line.
    "label": "b",  # 1 for a fake, 0 for a real post, NO_LABEL or OTHER_LABEL.
    "time": "d",  # NaN if unknown.
    "language": "i",  # This and the next three are places in `Table.names`.
    "event": "i",
    "image_status": "i",
    "image": "i",  # The SHA-256 that was scored, else the reference that was missing, else "".
    "text": "Q",  # Without a scored image, the mark by which a bundle would know its text.
}
NAMED = ("language", "event", "image_status", "image")

Rows = NDArray[np.void]


@dataclass(slots=True)
class Image:
    ref: str
    status: str
    sha256: str | None = None


@dataclass(slots=True)
class Line:
    """What is needed of a labelled `Verdict`, which would take twice as long to build."""

    post_id: str
    model: str
    verdict: str
    p_fake: float | None
    text: str
    images: list[Image]
    created_at: datetime | None = None
    lang: str | None = None
    label: Any = None
    event: Any = None
    basis: str = "model"

    def __post_init__(self) -> None:
        if self.basis == "review":
            self.p_fake = float(self.verdict == "fake")


parse_line: Callable[[bytes], Line] = TypeAdapter(Line).validator.validate_json


@dataclass(frozen=True)
class Table:
    file: Path
    rows: Rows
    """With the fields of COLUMNS, and for each model `p_fake` and `verdict` (a place in VERDICTS)."""
    names: dict[str, list[str]]
    sampled: dict[str, int]
    """The rows of the posts that were asked for by id."""
    left_aside: Counter[str]

    def having(self, column: str, *names: str) -> NDArray[np.bool_]:
        return np.isin(self.rows[column], [n for n, name in enumerate(self.names[column]) if name in names])

    def line(self, row: int) -> Line:
        with self.file.open("rb") as file:
            file.seek(self.rows["offset"][row])
            return parse_line(file.readline())


def read_table(file: Path, models: Sequence[str], sample: set[str]) -> Table:
    columns: dict[str, array[Any]] = {name: array(kind) for name, kind in COLUMNS.items()}
    codes: dict[str, dict[str, int]] = {name: {} for name in NAMED}
    answers = {model: (array("d"), array("b")) for model in models}
    places: dict[str, int] = {}
    deleted, left_aside = set[str](), Counter[str]()

    for offset, line in _lines(file):
        if line.p_fake is None:
            left_aside["deletes"] += line.model == models[0]
            if line.post_id in places:
                deleted.add(line.post_id)
            continue
        row = places.setdefault(line.post_id, len(places))
        if row == len(columns["offset"]):
            for column, value in zip(columns.values(), _describe(offset, line, codes), strict=True):
                column.append(value)
            for scores, verdicts in answers.values():
                scores.append(math.nan)
                verdicts.append(0)
        scores, verdicts = answers[line.model]
        if math.isnan(scores[row]):
            scores[row], verdicts[row] = line.p_fake, VERDICTS.index(line.verdict)
            # A model that reads only text says nothing of the image. The next one may.
            if columns["image_status"][row] == codes["image_status"].get("not_needed"):
                for column, value in zip(columns.values(), _describe(offset, line, codes), strict=True):
                    column[row] = value
        else:
            left_aside["repeats"] += line.model == models[0]

    width = (len(models),)
    rows = np.empty(len(places), [*COLUMNS.items(), ("p_fake", "d", width), ("verdict", "b", width)])
    for name, column in columns.items():
        rows[name] = column
    for number, model in enumerate(models):
        rows["p_fake"][:, number], rows["verdict"][:, number] = answers[model]
    whole = ~np.isnan(rows["p_fake"]).any(1)
    left_aside.update(incomplete=int((~whole).sum()), deleted=sum(int(whole[places[id]]) for id in deleted))
    moved = whole.cumsum() - 1
    sampled = {id: int(moved[places[id]]) for id in sorted(sample & places.keys()) if whole[places[id]]}
    return Table(file, rows[whole], {name: list(codes[name]) for name in NAMED}, sampled, left_aside)


def _lines(path: Path) -> Iterator[tuple[int, Line]]:
    offset = 0
    with path.open("rb") as file:
        for line in file:
            yield offset, parse_line(line)
            offset += len(line)


def _describe(offset: int, line: Line, codes: dict[str, dict[str, int]]) -> tuple[float, ...]:
    """A post's values, in the order of COLUMNS."""
    status, image = _image(line)
    event = event_name(line.event)
    names = zip(codes.values(), ((line.lang or "").lower(), event, status, image), strict=True)
    return (
        offset,
        NO_LABEL if line.label in (None, "") else _label(str(line.label)),
        line.created_at.timestamp() if line.created_at else math.nan,
        *[known.setdefault(name, len(known)) for known, name in names],
        0 if status == "ok" else mark_of("text", clean_text(line.text)),
    )


def _image(line: Line) -> tuple[str, str]:
    for image in line.images:
        if image.status == "ok":
            return "ok", image.sha256 or image.ref
    return (line.images[0].status, line.images[0].ref) if line.images else (NO_IMAGE, "")


@lru_cache(64)
def _label(label: str) -> int:
    fake = Post.model_construct(id="", label=label).is_fake
    return OTHER_LABEL if fake is None else int(fake)
