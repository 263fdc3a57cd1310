"""The main figures for parts of the posts: by time, language, image status and event."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from model.resampling import Codes, Flags
from workers.report.figures import Labelled, value
from workers.report.metrics import THRESHOLD, Slice, SliceFigures
from workers.report.table import VERDICTS, Rows, Table

MOST_SLICES = 12
UNKNOWN, OTHERS = "(unknown)", "(others)"
PERIODS = ("m", "10m", "h", "6h", "D", "7D", "M", "3M", "Y")
STRAYS = 0.005
"""The share of posts at either end that has no say in the period: one dated 1970 must not make it years."""

Parts = Iterator[tuple[str, Flags]]


def slices(table: Table, groups: Codes, models: Sequence[str]) -> dict[str, list[Slice]]:
    parts = {"time": _by_time(table)} | {
        column: _by_name(table, column) for column in ("language", "image_status", "event")
    }
    return {
        kind: [_slice(name, table.rows[kept], groups[kept], models) for name, kept in each if kept.any()]
        for kind, each in parts.items()
    }


def _by_name(table: Table, column: str) -> Parts:
    codes = table.rows[column]
    commonest = np.argsort(-np.bincount(codes), kind="stable")[:MOST_SLICES]
    for code in commonest:
        yield table.names[column][code] or UNKNOWN, codes == code
    yield OTHERS, ~np.isin(codes, commonest)


def _by_time(table: Table) -> Parts:
    """By the shortest calendar period, in UTC, that gives few enough slices. Each is named by its start."""
    known = ~np.isnan(table.rows["time"])
    if known.any():
        times = np.floor(np.nan_to_num(table.rows["time"])).astype("int64").astype("datetime64[s]")
        ends = np.quantile(times[known], [STRAYS, 1 - STRAYS], method="nearest")
        spans = {period: np.ptp(ends.astype(f"datetime64[{period}]").astype("int64")) for period in PERIODS}
        period = next((each for each, span in spans.items() if span < MOST_SLICES), PERIODS[-1])
        starts, step = times.astype(f"datetime64[{period}]"), np.ones(1, f"timedelta64[{period}]")[0]
        first, last = starts[known].min(), starts[known].max()
        if (last - first).astype(int) >= MOST_SLICES:
            first, last = ends.astype(starts.dtype)
            first = max(first, last - (MOST_SLICES - 1) * step)
        yield f"before {_named(first)}", known & (starts < first)
        for start in np.arange(first, last + step, step):
            yield _named(start), known & (starts == start)
        yield f"from {_named(last + step)}", known & (starts > last)
    yield UNKNOWN, ~known


def _named(start: np.datetime64) -> str:
    return str(start.astype("datetime64[m]") if "h" in start.dtype.name else start).replace("T", " ")


def _slice(name: str, rows: Rows, groups: Codes, models: Sequence[str]) -> Slice:
    labelled = Labelled(rows, groups)
    fakes, figures = int(labelled.fake.sum()), []
    for number, model in enumerate(models):
        accuracy, both = labelled.accuracy(number), 0 < fakes < len(labelled.rows)
        figures.append(
            SliceFigures(
                model=model,
                flagged_share=(rows["p_fake"][:, number] > THRESHOLD).mean(),
                uncertain=(rows["verdict"][:, number] == VERDICTS.index("uncertain")).mean(),
                accuracy=value(accuracy),
                accuracy_interval=labelled.interval(accuracy),
                auc=roc_auc_score(labelled.fake, labelled.scores(number)) if both else None,
            )
        )
    return Slice(
        name=name,
        posts=len(rows),
        labelled=len(labelled.rows),
        fake=fakes,
        groups=labelled.resampler.subjects,
        models=figures,
    )
