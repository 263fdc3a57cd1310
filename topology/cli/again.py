"""`dead-letters` and `rescore`: the commands that have posts scored again."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from typing import get_args

import typer
from pydantic import TypeAdapter

from model.errors import HoaxwatchError
from topology.settings import Settings
from topology.terminal import printable
from workers.events import ImageStatus, Reason, Time, Verdict
from workers.posts.decoder import Decoder
from workers.rescoring import Listed, dead_letters, standing_verdicts
from workers.streams.feed import Record, send
from workers.streams.history import Period

UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def period_of(since: str | None, until: str | None) -> Period:
    period = Period(_time("--since", since), _time("--until", until))
    if period.since and period.until and period.since >= period.until:
        raise HoaxwatchError("--since must be before --until")
    return period


def _time(flag: str, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if ago := re.fullmatch(r"(\d+(?:\.\d+)?)([smhd])", text.lower()):
            return datetime.now(UTC) - timedelta(**{UNITS[ago[2]]: float(ago[1])})
        return TypeAdapter[datetime](Time).validate_python(datetime.fromisoformat(text))
    except ValueError, OverflowError:
        raise HoaxwatchError(
            f"{flag} must be a time such as 2027-01-02T15:00Z, or an age such as 90m"
        ) from None


def _choices(flag: str, given: Collection[str], known: Collection[str]) -> set[str]:
    chosen = {name.strip().lower() for each in given for name in each.split(",")}
    if unknown := chosen - set(known):
        raise HoaxwatchError(f"no {flag} '{min(unknown)}': choose from {', '.join(known)}")
    return chosen


def _letters(settings: Settings, period: Period, reasons: Collection[str]) -> Iterator[Listed]:
    chosen = _choices("--reason", reasons, get_args(Reason))
    return dead_letters(settings.kafka, settings.topics, Decoder(settings.posts), period, chosen)


def list_letters(
    settings: Settings, period: Period, reasons: Collection[str], *, retried_too: bool, as_json: bool
) -> None:
    shown = Counter[str]()
    for each in _letters(settings, period, reasons):
        if retried_too or each.state != "retried":
            shown[each.letter.notes.reason] += 1
            print(_as_json(each) if as_json else _as_line(each))
    typer.echo(f"{shown.total():,} dead letters{_in_brackets(shown)}", err=True)


def _as_json(listed: Listed) -> str:
    key, value = (each and each.decode(errors="replace") for each in (listed.record.key, listed.record.value))
    about = {"time": listed.time.isoformat(), "state": listed.state} | listed.letter.notes.model_dump()
    return json.dumps(about | {"key": key or None, "value": value or None})


def _as_line(listed: Listed) -> str:
    notes, start = listed.letter.notes, (listed.record.value or b"")[:80].decode(errors="replace")
    return printable(
        f"{listed.time:%Y-%m-%dT%H:%M:%SZ}  {notes.topic}/{notes.partition}/{notes.offset}  "
        f"{listed.state}  {notes.reason}: {notes.detail}  | {start}"
    )


def retry_letters(settings: Settings, period: Period, reasons: Collection[str]) -> None:
    left, letters = Counter[str](), _letters(settings, period, reasons)

    def waiting() -> Iterator[Record]:
        for each in letters:
            if each.state == "waiting":
                yield Record(each.record.value, each.record.key, each.record.headers)
            else:
                left[each.state] += 1

    sent = send(waiting(), settings.kafka, settings.topics, settings.topics.rescores)
    print(
        f"Sent {sent:,} dead letters again"
        + (f", and left {left.total():,}{_in_brackets(left)}" if left else "")
    )


def rescore(
    settings: Settings, period: Period, statuses: Collection[str], *, everything: bool, dry_run: bool
) -> None:
    chosen = _choices("--image-status", statuses, get_args(ImageStatus))
    if chosen and everything:
        raise HoaxwatchError("give --all or --image-status, not both")

    def wanted(verdict: Verdict) -> bool:
        if chosen:
            return any(image.status in chosen for image in verdict.images)
        return everything or verdict.lacks_its_image

    found = standing_verdicts(settings.kafka, settings.topics, period, wanted)
    if dry_run:
        print(f"Would send {sum(1 for _ in found):,} posts to be scored again")
    else:
        records = (Record(each.value, each.key) for each in found)
        sent = send(records, settings.kafka, settings.topics, settings.topics.rescores)
        print(f"Sent {sent:,} posts to be scored again")


def _in_brackets(counts: Counter[str]) -> str:
    return f" ({', '.join(f'{count:,} {name}' for name, count in counts.most_common())})" if counts else ""
