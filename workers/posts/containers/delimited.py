"""CSV and TSV, as programs and spreadsheets save them."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from workers.events import MAX_EVENT_BYTES, MAX_PAGE_BYTES, BadEvent, not_a_post
from workers.posts.containers.base import Chunks, Items, Unreadable, as_file
from workers.posts.paths import column_name

SEPARATORS = ",\t;|"
NOT_UTF_8 = re.compile("[\udc80-\udcff]")


def separator_of(line: str, ids: Collection[str]) -> str | None:
    """If this line is the header, which is known by having a column of ids."""
    for separator in SEPARATORS:
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if any(column_name(cell) in ids for cell in cells):
                return separator
    return None


def rows(chunks: Chunks, header_line: int, separator: str) -> Items:
    """Each row that is not empty, with the number of the line on which it starts."""
    csv.field_size_limit(MAX_EVENT_BYTES)
    text = io.TextIOWrapper(as_file(chunks), "utf-8", errors="surrogateescape")
    lines = islice(iter(partial(text.readline, MAX_PAGE_BYTES), ""), header_line - 1, None)
    records = _records(lines, header_line, separator)
    if isinstance(header := next(records)[1], BadEvent):
        raise Unreadable(f"the header is bad: {header}")
    names = [column_name(cell) for cell in header]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise Unreadable(f"more than one column is called `{twice[0]}`")
    for number, cells in records:
        if isinstance(cells, BadEvent):
            yield number, cells
        elif "".join(cells[len(names) :]).strip():
            problem = f"{len(cells)} cells under {len(names)} columns: quote a cell that holds {separator!r}"
            yield number, not_a_post(problem)
        elif not (joined := "".join(cells)).isascii() and NOT_UTF_8.search(joined):
            problem = "not UTF-8: save the file as that, or set posts.encoding (to cp1252, perhaps)"
            yield number, not_a_post(problem)
        elif joined.strip() and cells != header:  # Files that were joined repeat their header.
            yield number, {name: cell for name, cell in zip(names, cells, strict=False) if cell}


def _records(lines: Iterator[str], number: int, separator: str) -> Iterator[tuple[int, list[str] | BadEvent]]:
    """A stray quote swallows the lines after it, so after an error they are read again."""
    taken: list[str] = []
    again = deque[str]()

    def take() -> str:
        taken.append(again.popleft() if again else next(lines))
        return taken[-1]

    while True:
        try:
            for cells in csv.reader(iter(take, ""), delimiter=separator, skipinitialspace=True, strict=True):
                yield number, cells
                number += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            # Most programs that write TSV give quotes no meaning.
            literal = taken[0].rstrip("\n").split("\t") if separator == "\t" else None
            yield number, literal or not_a_post(f"a cell is too long, or its quotes do not pair up: {error}")
            number += 1
            again.extendleft(reversed(taken[1:]))
            taken.clear()
