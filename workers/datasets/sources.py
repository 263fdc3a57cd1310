"""Finding a data set's files, and reading them as text and tables."""

import csv
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from model.errors import HoaxwatchError
from workers.datasets.rows import LeftOut

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".gif", ".webp", ".bmp"}
LONGEST_FIELD = 2**31 - 1


def walk(folder: Path) -> Iterator[Path]:
    """Everything under a folder, in a fixed order. Links are followed, to each folder once."""
    if not folder.is_dir():
        raise HoaxwatchError(f"{folder} is not a folder: name the one that the data set was unpacked into")
    seen = set[str]()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield from (Path(parent, name) for name in folders + sorted(files))


def find(paths: Iterable[Path], ending: str) -> Path | None:
    found = [path for path in paths if path.match(ending)]
    if len(found) > 1:
        raise HoaxwatchError(f"found both {found[0]} and {found[1]}: name a folder that holds just one")
    return found[0] if found else None


def images_by_stem(paths: Sequence[Path]) -> dict[str, Path]:
    """Of several with one stem, the first."""
    return {
        path.stem.strip(): path
        for path in reversed(paths)
        if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file()
    }


def read_lines(file: Path) -> list[str]:
    try:
        # Not `splitlines`, which also breaks at characters that posts contain, such as U+2028.
        return file.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise HoaxwatchError(f"cannot read {file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise HoaxwatchError(f"{file} is not UTF-8 at line {line}: save it as UTF-8") from error


class UnquotedTabs(csv.excel_tab):
    quoting = csv.QUOTE_NONE


def read_table(
    file: Path, dialect: type[csv.Dialect], columns: Mapping[str, str]
) -> Iterator[tuple[int, dict[str, str] | LeftOut]]:
    """Each row with its line number. `columns` maps the headings that are needed to the keys of a row."""
    records = _records(read_lines(file), dialect)
    _, header = next(records, (0, []))
    headings = [] if isinstance(header, LeftOut) else [heading.lower() for heading in header]
    if lacking := [heading for heading in columns if heading.lower() not in headings]:
        raise HoaxwatchError(
            f"{file} lacks the columns {', '.join(lacking)}: "
            f"its first line must name them, with {dialect.delimiter!r} between"
        )
    places = {key: headings.index(heading.lower()) for heading, key in columns.items()}
    for line, cells in records:
        yield line, cells if isinstance(cells, LeftOut) else {key: cells[at] for key, at in places.items()}


def _records(lines: list[str], dialect: type[csv.Dialect]) -> Iterator[tuple[int, list[str] | LeftOut]]:
    """A bad record costs one line. A single reader would let an unclosed quote swallow the rows after it."""
    csv.field_size_limit(LONGEST_FIELD)
    start = width = 0
    while start < len(lines):
        reader = csv.reader((lines[at] + "\n" for at in range(start, len(lines))), dialect, strict=True)
        try:
            cells = [cell.strip(" \t") for cell in next(reader)]
            if any(cells):
                width = width or len(cells)
                if len(cells) != width:
                    raise csv.Error(f"{len(cells)} columns, where the header has {width}")
                yield start + 1, cells
            start += reader.line_num
        except csv.Error as error:
            start += 1
            yield start, LeftOut("malformed", str(error))
