"""`hoaxwatch replay`: check what can be checked, resume or start, and hand the evidence to the report."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

import structlog

from model.bundle import Bundle
from model.errors import HoaxwatchError
from topology.cluster.start import ray_session
from topology.logs import resolved
from topology.replay.entries import Entries, Entry
from topology.replay.journal import UNREVIEWED, VERDICTS, Ending, Journal, Progress, journal_in
from topology.replay.progress import shown
from topology.replay.request import Request
from topology.replay.sources import Files, Source, Topic
from topology.settings import Settings
from workers.images.archive import Archive, Place
from workers.posts.reader import PostFile, post_files
from workers.report.evidence import Candidate, Evidence, Run
from workers.reviews.simulation import review_replay

log = structlog.get_logger()


@contextmanager
def replayed(
    request: Request, labels: Mapping[str, bool], settings: Settings, out: Path
) -> Iterator[Evidence]:
    """Does whatever `out` still lacks. The evidence is good until the block ends."""
    bundles = [Bundle.open(name) for name in request.models]
    if len({bundle.id for bundle in bundles}) < len(bundles):
        raise HoaxwatchError("two of the models are the same")
    files = post_files(request.files, settings.posts)
    request, settings = _for_actors(request, settings, bundles)
    asked = _asked(request, labels, settings, bundles, files)
    fresh = Progress(asked=asked, period=request.selection.period, stamps=[file.stamp for file in files])
    with journal_in(out, fresh, VERDICTS if request.review_budget is None else UNREVIEWED) as journal:
        progress = journal.progress
        request = replace(request, selection=replace(request.selection, period=progress.period))
        if progress is not fresh:
            log.info("already replayed" if progress.ending else "resuming", posts=progress.counts["events"])
        if progress.ending is None:
            entries = Entries(labels, request.pace, progress.origin, progress.due_s)
            source = _source(request, settings, files, progress)
            progress.ending = _replay(entries.of(source, dict(progress.marks)), request, settings, journal)
            journal.checkpoint()
        _warn_of_times(request, progress)
        names = [request.topic] if request.topic else [file.name for file in files]
        yield _evidence(journal, progress.ending, request, names, bundles, out)


def _for_actors(request: Request, settings: Settings, bundles: Sequence[Bundle]) -> tuple[Request, Settings]:
    """They have another current folder, and no terminal."""
    archive = Archive(settings.images.archive) if settings.images.archive else None
    if archive and request.keeps_downloads:
        archive.check()
    places = [Place(where) for where in request.images]
    for place in [*places, *filter(None, [archive])]:
        if not place.exists():
            raise HoaxwatchError(f"there is no folder of images at {place.root}")
    return (
        replace(request, models=[each.locator for each in bundles], images=[each.locator for each in places]),
        settings.with_changes(
            images={"archive": archive and archive.locator}, log=resolved(settings.log).model_dump()
        ),
    )


def _asked(
    request: Request,
    labels: Mapping[str, bool],
    settings: Settings,
    bundles: Sequence[Bundle],
    files: Sequence[PostFile],
) -> dict[str, str]:
    selection, images = request.selection, settings.images
    asked = {
        "input": (request.topic, [file.name for file in files]),
        "models": ([bundle.id for bundle in bundles], settings.model.runtime),
        "selection": (request.times_as_typed, selection.from_offsets, selection.to_offsets),
        "sample": (selection.sample, selection.seed),
        "pace": request.pace,
        "use of --review-budget": request.review_budget is not None,
        "labels": labels,
        "format or mapping": settings.posts.model_dump(exclude_defaults=True),
        "images": (request.images, request.offline, images.archive, images.base),
    }
    return {name: hashlib.sha256(repr(value).encode()).hexdigest() for name, value in asked.items()}


def _source(request: Request, settings: Settings, files: Sequence[PostFile], progress: Progress) -> Source:
    if request.topic is None:
        return Files(files, request.selection, progress.started_ms, merged=request.pace is not None)
    topic = Topic(request.topic, settings, request.selection, progress.spans)
    progress.spans = topic.spans
    return topic


def _replay(entries: Iterator[Entry], request: Request, settings: Settings, journal: Journal) -> Ending:
    first, counts = next(entries), journal.progress.counts  # Input that cannot be read need not wait for Ray.
    if not first.works and not journal.progress.marks:
        found = [f"{count:,} {name.replace('_', ' ')}" for name, count in first.counts.items() if count]
        raise HoaxwatchError(
            f"there is no post to replay: {', '.join(found) or 'the input or the selection is empty'}"
        )
    with ray_session(settings.ray), shown(lambda: counts["events"] + counts["failed"]) as show:
        from topology.replay.driver import Driver

        driver = Driver(settings, request, journal, show)
        try:
            return driver.replay(chain([first], entries))
        finally:
            driver.stop()


def _warn_of_times(request: Request, progress: Progress) -> None:
    if undated := progress.counts["undated"]:
        log.warning("posts with no `created_at` were left out of the period", posts=undated)
    if request.pace and progress.origin is None:
        log.warning("no post has a time, so all were due at once")


def _evidence(
    journal: Journal, ending: Ending, request: Request, names: list[str], bundles: Sequence[Bundle], out: Path
) -> Evidence:
    counts, timeline = journal.progress.counts, journal.progress.timeline
    run = Run(
        sources=names,
        selection=str(request.selection),
        pace=request.pace,
        detectors=ending.detectors,
        device=ending.device,
        seconds=timeline.end_s,
        events=counts["events"],
        left_out=counts["left_out"],
        passed_over=counts["passed_over"],
        bad_lines=counts["bad_lines"],
        failed=counts["failed"],
        out_of_order=counts["out_of_order"],
        latency_p50_s=timeline.latency_s(0.5),
        latency_p99_s=timeline.latency_s(0.99),
        timeline=timeline.moments(paced=request.pace is not None),
    )
    candidates = [
        Candidate(bundle, ending.runtimes[number], ending.uncached_ms[number], journal.features(number))
        for number, bundle in enumerate(bundles)
    ]
    if request.review_budget is not None:
        log.info("simulating the reviewer", budget=request.review_budget)
        done = review_replay(
            out / UNREVIEWED, out / VERDICTS, [each.id for each in bundles], request.review_budget
        )
        candidates = [
            replace(each, reviewing=reviewing) for each, reviewing in zip(candidates, done, strict=True)
        ]
    return Evidence(out / VERDICTS, candidates, run, journal.likeness)
