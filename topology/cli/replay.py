"""`replay`: history into a report, and the report into an exit status."""

import re
from collections.abc import Sequence
from pathlib import Path

import typer

from model.errors import HoaxwatchError
from topology.replay.journal import LETTERS
from topology.replay.request import EVERY_PARTITION, Request
from topology.replay.run import replayed
from topology.settings import Settings
from topology.terminal import printable
from workers.posts.labels import Labels
from workers.report.gate import Gate
from workers.report.summary import summary
from workers.report.write import write_report

GATE_FAILED = 3


def offsets_of(flag: str, values: Sequence[str]) -> dict[int, int]:
    offsets = {}
    for value in values:
        if not (found := re.fullmatch(r"(?:(\d{1,9}):)?(\d{1,18})", value.strip())):
            raise HoaxwatchError(f"{flag} must be an offset such as 500, or a partition's such as 3:500")
        offsets[int(found[1] or EVERY_PARTITION)] = int(found[2])
    return offsets


def replay_and_report(
    request: Request, labels_file: str | None, fail_under: Sequence[str], settings: Settings, out: Path
) -> None:
    gate, labels = Gate.parse(fail_under), Labels(labels_file) if labels_file else None
    try:
        with replayed(request, labels.is_fake if labels else {}, settings, out.absolute()) as evidence:
            metrics = write_report(evidence, out, labels.unmatched(evidence.verdicts) if labels else None)
    except KeyboardInterrupt:
        typer.echo("Stopped. Repeat the command to resume.", err=True)
        raise
    typer.echo(f"{summary(metrics)}\nThe report is {out / 'report.html'}")

    problems, failures = [], gate.failures(metrics)
    if bad := evidence.run.bad_lines:
        problems.append(
            f"{bad:,} of the {'records' if request.topic else 'lines'} could not be used (see the log)"
        )
    if labels and labels.bad_lines:
        problems.append(f"{labels.bad_lines:,} of the labels could not be used (see the log)")
    if failed := evidence.run.failed:
        problems.append(f"{failed:,} of the posts could not be scored (see {out / LETTERS})")
    for problem in problems + failures:
        typer.echo(f"hoaxwatch: {printable(problem)}", err=True)
    if problems or failures:
        raise typer.Exit(GATE_FAILED if failures else 1)
