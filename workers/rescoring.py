"""Chooses the dead letters and the verdicts to send to the rescores topic.

Nothing is sent that a later version has replaced. It would lose only for as long as that one is remembered,
and it would bring a deleted post's text back into the topic.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from workers.detector.job import Job, recorded_at
from workers.events import BadEvent, Source, Verdict, parse_verdict
from workers.posts.decoder import Decoder
from workers.streams.base import Event
from workers.streams.history import History, Period
from workers.streams.letters import Letter
from workers.streams.settings import KafkaSettings, TopicSettings

Rank = tuple[str, int]
State = Literal["waiting", "retried", "superseded", "cut"]


@dataclass(frozen=True)
class Listed:
    letter: Letter
    record: Event
    """In the dead letters topic."""
    time: datetime
    state: State


def dead_letters(
    kafka: KafkaSettings, topics: TopicSettings, decoder: Decoder, period: Period, reasons: Collection[str]
) -> Iterator[Listed]:
    """The letters written in `period`, for any of `reasons` if there are some."""
    letters = History(kafka, topics, topics.dead_letters)

    def chosen() -> Iterator[tuple[Letter, Event, list[Job]]]:
        for record in letters.read(period.since):
            letter = Letter.read(record) if recorded_at(record) in period else None
            if letter and (not reasons or letter.notes.reason in reasons):
                yield letter, record, _jobs_on_retry(record, decoder)

    post_ids = {job.post.id for _, _, jobs in chosen() for job in jobs}
    winners = _winners(History(kafka, topics, topics.verdicts), post_ids) if post_ids else {}
    sent = map(Letter.read, History(kafka, topics, topics.rescores).read(period.since))
    retried = {_identity(letter) for letter in sent if letter}
    for letter, record, jobs in chosen():
        state: State = "waiting"
        if _identity(letter) in retried:
            state = "retried"
        elif letter.notes.cut_from_bytes:
            state = "cut"
        elif jobs and all(winners.get(job.post.id, ("", 0)) >= (job.version, job.revision) for job in jobs):
            state = "superseded"
        yield Listed(letter, record, recorded_at(record), state)


def _identity(letter: Letter) -> tuple[Source, int, int]:
    return letter.event.source, letter.notes.timestamp, letter.notes.retries


def _jobs_on_retry(record: Event, decoder: Decoder) -> list[Job]:
    with suppress(BadEvent):
        return Job.all_of(replace(record, is_rescore=True), decoder)
    return []


def standing_verdicts(
    kafka: KafkaSettings, topics: TopicSettings, period: Period, wanted: Callable[[Verdict], bool]
) -> Iterator[Event]:
    """The records of the winning verdicts that were scored in `period` and are `wanted`. No withdrawals."""
    history = History(kafka, topics, topics.verdicts)

    def chosen() -> Iterator[tuple[Verdict, Event]]:
        for verdict, record in _verdicts(history.read(period.since)):
            if verdict.scored_at in period and verdict.verdict != "withdrawn" and wanted(verdict):
                yield verdict, record

    # Three passes, so that memory holds ids and not verdicts.
    if not (post_ids := {verdict.post_id for verdict, _ in chosen()}):
        return
    winners = dict(_winners(history, post_ids))
    for verdict, record in chosen():
        if winners.get(verdict.post_id) == verdict.rank:
            del winners[verdict.post_id]  # Two rescores at once give two verdicts of one rank.
            yield record


def _winners(history: History, post_ids: Collection[str]) -> Mapping[str, Rank]:
    # From the very start: a later version may have been scored earlier.
    theirs = (each for each in history.read() if (each.key or b"").decode(errors="replace") in post_ids)
    ranks: dict[str, Rank] = {}
    for verdict, _ in _verdicts(theirs):
        ranks[verdict.post_id] = max(verdict.rank, ranks.get(verdict.post_id, verdict.rank))
    return ranks


def _verdicts(records: Iterator[Event]) -> Iterator[tuple[Verdict, Event]]:
    for record in records:
        try:
            verdict = parse_verdict(record.value)
        except BadEvent:
            continue  # The indexer reports it.
        yield verdict, record
