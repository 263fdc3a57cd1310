"""A replay's folder: its verdicts, and the notes from which a killed replay resumes.

Lines are appended in the order of the input. A checkpoint first makes them durable, and then stores their
length together with the marks of the input. So a resumed replay cuts off just what it will read again.
"""

import os
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from pydantic_core import from_json, to_json

from model.errors import HoaxwatchError
from topology.replay.entries import MAPPED_POSTS, Entry, Work, rank
from topology.replay.timeline import Timeline
from workers.report.evidence import Likeness
from workers.streams.history import Period, Spans

VERDICTS, LETTERS, NOTES = "verdicts.jsonl", "dead-letters.jsonl", "replay.sqlite"
UNREVIEWED = "unreviewed.jsonl"
"""Where the verdicts go first, if a reviewer is to be simulated."""
TABLES = """
CREATE TABLE IF NOT EXISTS progress (one PRIMARY KEY, json);
CREATE TABLE IF NOT EXISTS images (sha256 PRIMARY KEY, thumbnail, pdq, fingerprint);
CREATE TABLE IF NOT EXISTS features (model, post_id, rank, vector, PRIMARY KEY (model, post_id));
"""


class Ending(BaseModel):
    detectors: int
    device: str
    runtimes: list[str]
    uncached_ms: list[float | None]


class Progress(BaseModel):
    format: Literal[2] = 2
    asked: dict[str, str]
    """Digests of all that decides the verdicts."""
    period: Period
    started_ms: int = Field(default_factory=lambda: time.time_ns() // 1_000_000)
    stamps: list[str | None] = []
    spans: Spans | None = None
    marks: dict[int, int] = {}
    counts: Counter[str] = Counter()
    lengths: dict[str, int] = {}
    origin: float | None = None
    due_s: float = 0
    timeline: Timeline = Field(default_factory=Timeline)
    ending: Ending | None = None


class Journal:
    def __init__(self, notes: sqlite3.Connection, progress: Progress, files: Mapping[str, BinaryIO]) -> None:
        self.progress = progress
        self._notes, self._files = notes, files

    def write(self, entry: Entry) -> None:
        """Call it for entries that are answered, in their order."""
        progress = self.progress
        for work in entry.works:
            self._write(work)
            progress.origin = entry.origin
        progress.marks |= entry.marks
        if entry.counts:
            progress.counts.update(entry.counts)

    def _write(self, work: Work) -> None:
        progress, answer = self.progress, work.answer
        assert answer
        progress.counts["failed" if answer.letter else "events"] += 1
        ending = b"}\n" if work.truth == b"{}" else b"," + work.truth[1:] + b"\n"
        self._files[VERDICTS].writelines(verdict[:-1] + ending for verdict in answer.verdicts)
        if answer.letter:
            source = dict(zip(("topic", "partition", "offset"), work.parcel.source, strict=True))
            failure = {"reason": answer.letter.reason, "detail": answer.letter.detail, "source": source}
            self._files[LETTERS].write(to_json(from_json(work.parcel.value) | {"failure": failure}) + b"\n")
        if work.due_s is None:
            progress.timeline.add(
                max(work.answered_s - answer.latency_s, 0), work.answered_s, answer.latency_s
            )
        else:
            progress.due_s = work.due_s
            progress.timeline.add(work.due_s, work.answered_s, work.answered_s - work.due_s)

    def keep_likenesses(self, likenesses: Mapping[str, Likeness]) -> None:
        rows = [(sha256, *likeness) for sha256, likeness in likenesses.items()]
        self._notes.executemany("INSERT OR IGNORE INTO images VALUES (?, ?, ?, ?)", rows)

    def keep_features(self, post_id: str, vectors: Sequence[NDArray[np.float32]]) -> None:
        rows = [(model, post_id, rank(post_id), vector.tobytes()) for model, vector in enumerate(vectors)]
        self._notes.executemany("INSERT OR IGNORE INTO features VALUES (?, ?, ?, ?)", rows)

    def checkpoint(self) -> None:
        for name, file in self._files.items():
            file.flush()
            os.fsync(file.fileno())
            self.progress.lengths[name] = file.tell()
        self._notes.execute("REPLACE INTO progress VALUES (1, ?)", [self.progress.model_dump_json()])
        self._notes.commit()

    def likeness(self, sha256: str) -> Likeness | None:
        row = self._notes.execute(
            "SELECT thumbnail, pdq, fingerprint FROM images WHERE sha256 = ?", [sha256]
        ).fetchone()
        return Likeness(*row) if row else None

    def features(self, model: int) -> dict[str, NDArray[np.float32]]:
        query = "SELECT post_id, vector FROM features WHERE model = ? ORDER BY rank LIMIT ?"
        rows = self._notes.execute(query, [model, MAPPED_POSTS])
        return {post_id: np.frombuffer(vector, np.float32) for post_id, vector in rows}


@contextmanager
def journal_in(out: Path, fresh: Progress, verdicts: str = VERDICTS) -> Iterator[Journal]:
    """Resumes the replay in `out` if it was asked the same as `fresh`, and never overwrites another."""
    out.mkdir(parents=True, exist_ok=True)
    if not (out / NOTES).exists() and (
        taken := [name for name in (VERDICTS, LETTERS) if (out / name).exists()]
    ):
        raise HoaxwatchError(f"{out} already holds a {taken[0]}: choose another --out")
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(out / ".lock", timeout=0))
        except Timeout:
            raise HoaxwatchError(f"another replay is at work in {out}") from None
        notes = stack.enter_context(closing(sqlite3.connect(out / NOTES)))
        progress = _earlier(notes, out, fresh) or fresh
        files: dict[str, BinaryIO] = {}
        for role, name in ((VERDICTS, verdicts), (LETTERS, LETTERS)):
            files[role] = file = stack.enter_context((out / name).open("ab"))
            if file.tell() < (length := progress.lengths.get(role, 0)):
                raise HoaxwatchError(
                    f"{out / name} has lost lines, so the replay cannot resume: choose another --out"
                )
            file.seek(file.truncate(length))
        yield Journal(notes, progress, files)


def _earlier(notes: sqlite3.Connection, out: Path, fresh: Progress) -> Progress | None:
    try:
        row = notes.executescript(TABLES).execute("SELECT json FROM progress").fetchone()
        earlier = Progress.model_validate_json(row[0]) if row else None
    except sqlite3.DatabaseError, ValueError:
        raise HoaxwatchError(
            f"{out / NOTES} is damaged, or from another release: choose another --out"
        ) from None
    if earlier is None:
        return None
    differences = [name for name, digest in fresh.asked.items() if earlier.asked.get(name) != digest]
    if not differences and earlier.stamps:
        begun = [(earlier.stamps[lane], fresh.stamps[lane]) for lane in earlier.marks]
        if not all(then for then, _ in begun):
            raise HoaxwatchError(f"{out} holds a replay of a pipe, which cannot resume: choose another --out")
        differences += ["input, which has changed"] * any(then != now for then, now in begun)
    if differences:
        raise HoaxwatchError(
            f"{out} holds a replay that differs in its {differences[0]}: choose another --out"
        )
    earlier.stamps = fresh.stamps
    return earlier
