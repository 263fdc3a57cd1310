"""The charts of the page, from the numbers in metrics.json."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from workers.report.evidence import Moment, Run
from workers.report.metrics import Metrics, Model
from workers.report.svg import Axis, Chart, Point, Series

MODEL_COLOURS = 6
MOST_MOMENTS = 150
PERCENT = "{:.0%}".format
DIAGONAL = ((0, 0), (1, 1))


def colour(model: int) -> str:
    return f"model-{model % MODEL_COLOURS}" + (" dashed" if model >= MODEL_COLOURS else "")


def score_charts(metrics: Metrics) -> Iterator[Chart]:
    def lines(points: Callable[[Model], Sequence[Point]]) -> list[Series]:
        return [Series(each.model, colour(n), points(each)) for n, each in enumerate(metrics.models)]

    posts, recall = metrics.posts, Axis("recall: fakes flagged", written=PERCENT)
    if posts.fake and posts.real:
        rate = posts.fake / posts.labelled
        yield Chart(
            "Precision and recall",
            "Higher and further right is better.",
            recall,
            Axis("precision: flagged that are fake", written=PERCENT),
            [*lines(lambda each: each.pr_curve), Series("chance", "grey", ((0, rate), (1, rate)), "guide")],
        )
        yield Chart(
            "ROC curve",
            "What recall costs in false alarms.",
            Axis("false alarms: real posts flagged", written=PERCENT),
            recall,
            [*lines(lambda each: each.roc_curve), Series("chance", "grey", DIAGONAL, "guide")],
        )
    if posts.labelled:
        found = [
            Series(each.model, colour(n), [(b.p_fake, b.fake_share) for b in each.calibration.bins], "both")
            for n, each in enumerate(metrics.models)
            if each.calibration
        ]
        yield Chart(
            "Calibration",
            "Below the diagonal, p_fake overstates the chance.",
            Axis("p_fake, by tenths"),
            Axis("posts that are fake", written=PERCENT),
            [*found, Series("perfect", "grey", DIAGONAL, "guide")],
        )
    yield Chart(
        "Scores",
        "All posts, by fiftieths of p_fake.",
        Axis("p_fake"),
        Axis.up_to("posts", max(max(each.histogram) for each in metrics.models), least_step=1),
        lines(lambda each: _steps(each.histogram)),
    )


def _steps(counts: Sequence[int]) -> list[Point]:
    return [((n + side) / len(counts), count) for n, count in enumerate(counts) for side in (0, 1)]


def run_charts(run: Run) -> Iterator[Chart]:
    """A long replay's moments are merged, keeping the mean of a rate and the worst of a wait."""
    if not run.timeline:
        return
    edges = np.linspace(0, len(run.timeline), min(len(run.timeline), MOST_MOMENTS) + 1).astype(int)
    spans = [run.timeline[start:end] for start, end in pairwise(edges)]
    ends = [span[-1].at_s for span in spans]
    # A last sliver of a second would show as a spike.
    lengths = np.diff([0, *ends]).clip(min=min(1, ends[-1]) or 1)
    time = Axis.up_to("seconds of replay", ends[-1])

    def rate(count: Callable[[Moment], int]) -> list[Point]:
        return [(end, sum(map(count, s)) / n) for end, s, n in zip(ends, spans, lengths, strict=True)]

    def worst(wait: Callable[[Moment], float | None]) -> list[Point]:
        known = ([each for each in map(wait, span) if each is not None] for span in spans)
        return [(end, max(waits)) for end, waits in zip(ends, known, strict=True) if waits]

    def chart(title: str, caption: str, unit: str, lines: dict[str, list[Point]]) -> Iterator[Chart]:
        series = [
            Series(name, shade, points, "line" if len(points) > 1 else "dots")
            for shade, (name, points) in zip(("ink", "grey"), lines.items(), strict=False)
            if points
        ]
        if series:
            most = max(y for each in series for _, y in each.points)
            yield Chart(title, caption, time, Axis.up_to(unit, most), series[::-1])

    paced = run.pace is not None
    rates = {"answered": rate(lambda each: each.answered)}
    rates |= {"fell due": rate(lambda each: each.arrived)} if paced else {}
    yield from chart("Throughput", "Each post is scored by every model.", "posts a second", rates)
    yield from chart(
        "Latency",
        f"From {'falling due' if paced else 'being read by a detector'} to the verdict.",
        "seconds",
        {"median": worst(lambda m: m.latency_p50_s), "99th percentile": worst(lambda m: m.latency_p99_s)},
    )
    lag = {"oldest unanswered post": worst(lambda each: each.lag_s)}
    yield from chart("Lag", "While it climbs, the detectors are not keeping up.", "seconds overdue", lag)
    backlog = {"due and unanswered": worst(lambda each: each.waiting)}
    yield from chart("Backlog", "The posts behind that lag.", "posts", backlog)
