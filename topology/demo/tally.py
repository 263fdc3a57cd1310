"""What the demo shows: a line for each verdict, and a summary."""

import time
from collections import Counter
from collections.abc import Sequence

import numpy as np
import typer

from model.metrics import Outcome, measure
from topology.terminal import printable
from workers.events import Verdict

COLOURS = {"fake": "red", "real": "green", "uncertain": "yellow"}


def line_for(verdict: Verdict) -> str:
    label = typer.style(f"{verdict.verdict:9}", fg=COLOURS.get(verdict.verdict))
    return _line(label, verdict.post_id, verdict)


def guess_for(verdict: Verdict) -> str:
    """For a stranger's post: it names no author, and does not pass for a finding."""
    label = (
        f"{verdict.verdict}?"
        if verdict.verdict in ("fake", "real") and not verdict.review
        else verdict.verdict
    )
    return _line(f"{label:9}", verdict.post_id.rpartition("/")[2], verdict)


def _line(label: str, name: str, verdict: Verdict) -> str:
    p_fake = "" if verdict.p_fake is None else f"{verdict.p_fake:.2f}"
    evidence = "+".join(verdict.modalities)
    if verdict.lacks_its_image:
        evidence += f" (image: {verdict.images[0].status})"
    if verdict.review:
        evidence = "reviewed"
    said = f"{name[:20]}  {verdict.text[:70]}"
    return f"{label} {p_fake:4}  {evidence:10}  {printable(said)}"


def table(rows: dict[str, str]) -> str:
    return "\n" + "\n".join(f"{name:11} {value}" for name, value in rows.items())


class Tally:
    def __init__(self) -> None:
        self.verdicts = 0
        self._winners: dict[str, Verdict] = {}
        self._labels: dict[str, bool | None] = {}
        self._sent_at: dict[str, float] = {}
        self._latencies: list[tuple[float, float]] = []
        self._first_sent = self._last_seen = 0.0

    def sent(self, post_id: str, is_fake: bool | None) -> None:
        self._labels[post_id], self._sent_at[post_id] = is_fake, time.monotonic()
        self._first_sent = self._first_sent or time.monotonic()

    def show(self, verdicts: Sequence[Verdict]) -> None:
        self._last_seen = time.monotonic()
        for verdict in verdicts:
            typer.echo(line_for(verdict))
            if verdict.post_id in self._sent_at and verdict.cause != "review":
                self.verdicts += 1
                self._latencies.append(
                    (self._last_seen - self._sent_at[verdict.post_id], verdict.latency_ms / 1000)
                )
                rivals = (self._winners.get(verdict.post_id, verdict), verdict)
                self._winners[verdict.post_id] = max(rivals, key=lambda each: each.rank)

    @property
    def standing(self) -> list[Verdict]:
        """Each post's winning verdict, unless that is a withdrawal."""
        return [verdict for verdict in self._winners.values() if verdict.verdict != "withdrawn"]

    def summary(self, *, delivered: str, runtime: str) -> str:
        standing, seconds = self.standing, self._last_seen - self._first_sent
        (whole_p50, own_p50), (whole_p99, own_p99) = np.percentile(self._latencies, (50, 99), axis=0)
        kinds = Counter[str](verdict.verdict for verdict in standing)
        with_images = [verdict for verdict in standing if verdict.images]
        used = sum("image" in verdict.modalities for verdict in with_images)
        rows = {
            "verdicts": delivered,
            "of which": ", ".join(f"{kinds[kind]:,} {kind}" for kind in COLOURS),
            "model": f"{next(iter(self._winners.values())).model} on {runtime}",
            "images": f"used for {used:,} of the {len(with_images):,} posts that have one",
            "throughput": f"{self.verdicts / seconds:,.1f} posts/s over {seconds:.1f} s",
            "latency": f"p50 {whole_p50:.2f} s, p99 {whole_p99:.2f} s from the feed; "
            f"p50 {own_p50:.2f} s, p99 {own_p99:.2f} s in the detector",
            "accuracy": self._accuracy(standing),
        }
        return table(rows)

    def _accuracy(self, standing: Sequence[Verdict]) -> str:
        labelled = [(fake, each) for each in standing if (fake := self._labels[each.post_id]) is not None]
        if not labelled:
            return "unknown, as these posts have no labels"
        metrics = measure(
            [Outcome(fake, (each.p_fake or 0) - 0.5, each.verdict, None) for fake, each in labelled]
        )
        decided = [fake == (each.verdict == "fake") for fake, each in labelled if each.verdict != "uncertain"]
        auc = "" if metrics.auc is None else f", AUC {metrics.auc.value:.3f}"
        return (
            f"{metrics.accuracy.value:.3f} at p_fake 0.5{auc}, on {metrics.posts:,} posts; "
            f"{sum(decided):,} of the {len(decided):,} fake or real verdicts are right"
        )
