"""The Weibo set of Jin et al. A post is three lines: its details, its images' URLs, and its text."""

import re
import zlib
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path, PurePosixPath

from model.errors import HoaxwatchError
from workers.datasets.rows import Dataset, LeftOut, Row, once_each, post_of, reference
from workers.datasets.sources import find, images_by_stem, read_lines, walk
from workers.events import Post

LABELS = {"rumor": "fake", "nonrumor": "real"}
DETAILS = re.compile(r"(\d+)(\|[^|]*){14,}")
URLS = re.compile(r"(https?://[^|]+\|)*null")
NOTES = [
    "Only rumours lack text, which gives their label away, so posts without text are left out.",
    "The form and range of the times give it away too, so posts have no created_at, and are shuffled.",
    "A post's id and its number of images still hint at its label. The network sees neither.",
]


def read(folder: Path, *, remote_images: bool = False) -> Dataset:
    paths = list(walk(folder))
    images = images_by_stem(paths)
    dataset = Dataset({}, NOTES)
    for split in ("train", "test"):
        rows: list[Row] = []
        for kind, label in LABELS.items():
            if not (file := find(paths, name := f"{split}_{kind}.txt")):
                raise HoaxwatchError(f"Weibo is not in {folder}: looked for tweets/{name}")
            rows += (_row(file, *record, label, images, remote_images) for record in _records(file))
        dataset.splits[split] = sorted(once_each(rows), key=_shuffled)
    return dataset


def _records(file: Path) -> Iterator[tuple[int, list[str]]]:
    """Posts are told by their shape. Counting in threes, one stray line would spoil all that follow."""
    numbered = [(number, line) for number, line in enumerate(map(str.strip, read_lines(file)), 1) if line]
    lines = [line for _, line in numbered]
    starts = [
        at
        for at, (line, following) in enumerate(pairwise([*lines, ""]))
        if at == 0 or DETAILS.fullmatch(line) or URLS.fullmatch(following)
    ]
    for start, end in pairwise([*starts, len(lines)]):
        yield numbered[start][0], lines[start:end]


def _row(
    file: Path, line: int, record: list[str], label: str, images: Mapping[str, Path], remote_images: bool
) -> Row:
    if not (details := DETAILS.fullmatch(record[0])):
        return Row(file, line, LeftOut("malformed", "a post begins with an id and 14 more fields"))
    if len(record) not in (2, 3) or not URLS.fullmatch(record[1]):
        return Row(file, line, LeftOut("malformed", "expected a line of URLs ending in null, then the text"))
    album = {url: images.get(PurePosixPath(url).stem) for url in record[1].split("|")[:-1]}
    if len(record) == 2:
        return Row(file, line, LeftOut("no_text", details[1]), album)
    refs = [reference(image) if image else url for url, image in album.items() if image or remote_images]
    return Row(file, line, post_of(id=details[1], text=record[2], images=refs, label=label), album)


def _shuffled(row: Row) -> int:
    return zlib.crc32(row.outcome.id.encode()) if isinstance(row.outcome, Post) else 0
