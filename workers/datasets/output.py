"""Writing a data set as posts, with an account of every row."""

import json
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from model.errors import HoaxwatchError
from workers.datasets.rows import Dataset, LeftOut, Row, reference
from workers.events import Post

ACCOUNT = "account.txt"
LEFT_OUT = "left-out.ndjson"
"""Not `.jsonl`, so that `*.jsonl` means the posts."""


def left_out(dataset: Dataset) -> Iterator[tuple[Row, LeftOut]]:
    for rows in dataset.splits.values():
        for row in sorted(rows, key=lambda row: (row.file, row.line)):
            if isinstance(row.outcome, LeftOut):
                yield row, row.outcome


def account(dataset: Dataset) -> str:
    """A table with a column for each split, then the notes."""
    reasons = sorted({why.reason for _, why in left_out(dataset)})
    columns = {f"{split}.jsonl": _counts(rows, reasons) for split, rows in dataset.splits.items()}
    table = [["", *columns]]
    for title in next(iter(columns.values())):
        table.append([title, *(f"{counts[title]:,}" for counts in columns.values())])
    width = max(len(title) for title, *_ in table)
    lines = [title.ljust(width) + "".join(cell.rjust(18) for cell in cells) for title, *cells in table]
    return "\n".join([*lines, "", *dataset.notes])


def _counts(rows: Sequence[Row], reasons: Iterable[str]) -> dict[str, int]:
    posts = [row.outcome for row in rows if isinstance(row.outcome, Post)]
    left = Counter[str](row.outcome.reason for row in rows if isinstance(row.outcome, LeftOut))
    images = {name: file for row in rows for name, file in row.album.items()}
    return {
        "rows read": len(rows),
        "  written": len(posts),
        "    fake": sum(post.is_fake is True for post in posts),
        "    real": sum(post.is_fake is False for post in posts),
        **{f"  left out: {reason}": left[reason] for reason in reasons},
        "posts without an image": sum(not post.images for post in posts),
        "image files found": sum(file is not None for file in images.values()),
        "image files missing": sum(file is None for file in images.values()),
    }


def write(dataset: Dataset, out: Path) -> None:
    """Nothing appears in `out` until all of it is written."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        if any(out.iterdir()):
            raise HoaxwatchError(f"{out} is not empty: choose another --out")
        with TemporaryDirectory(prefix=".importing-", dir=out) as draft:
            _fill(Path(draft), dataset)
            for path in list(Path(draft).iterdir()):
                path.rename(out / path.name)
    except OSError as error:
        raise HoaxwatchError(f"cannot write {out}: {error}") from error


def _fill(folder: Path, dataset: Dataset) -> None:
    images = set[Path]()
    for split, rows in dataset.splits.items():
        lines = []
        for row in rows:
            if isinstance(row.outcome, Post):
                lines.append(row.outcome.model_dump_json(exclude_defaults=True))
                images.update(filter(None, row.album.values()))
        _write_lines(folder / f"{split}.jsonl", lines)
    for image in images:
        copy = folder / reference(image)
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(image, copy)  # The image loader follows no link out of the folder.
    entries = (
        {"file": str(row.file), "line": row.line, "reason": why.reason, "detail": why.detail}
        for row, why in left_out(dataset)
    )
    _write_lines(folder / LEFT_OUT, map(json.dumps, entries))
    _write_lines(folder / ACCOUNT, [account(dataset)])


def _write_lines(file: Path, lines: Iterable[str]) -> None:
    file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
