"""Writes metrics.json and report.html."""

from pathlib import Path

from workers.report.evidence import Evidence
from workers.report.measure import Study, measure
from workers.report.metrics import Metrics
from workers.report.page import page


def write_report(evidence: Evidence, out: Path, unmatched_labels: int | None) -> Metrics:
    study = Study(evidence)
    metrics = measure(study, unmatched_labels)
    _write(out / "metrics.json", metrics.model_dump_json(indent=2) + "\n")
    _write(out / "report.html", page(study, metrics))
    return metrics


def _write(path: Path, text: str) -> None:
    """Whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)
