"""From a replay's evidence to everything in metrics.json."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from model.resampling import Codes, Samples
from workers.report import curves
from workers.report.compare import compare
from workers.report.evidence import Candidate, Evidence
from workers.report.figures import Labelled, share
from workers.report.likeness import Pictures
from workers.report.metrics import THRESHOLD, Images, Metrics, Model, Overlap, Posts
from workers.report.notes import notes
from workers.report.slices import slices
from workers.report.table import NO_IMAGE, OTHER_LABEL, VERDICTS, Table, read_table


class Study:
    """The posts of a replay, read and grouped."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.models = [each.bundle.id for each in evidence.candidates]
        sample = {id for each in evidence.candidates for id in each.features}
        self.table = read_table(evidence.verdicts, self.models, sample)
        self.pictures = Pictures(self.table, evidence.likeness)
        self.groups = self.pictures.groups()
        self.labelled = Labelled(self.table.rows, self.groups)


def measure(study: Study, unmatched_labels: int | None) -> Metrics:
    samples = [study.labelled.samples(number) for number in range(len(study.models))]
    metrics = Metrics(
        images=_images(study.table, study.pictures),
        posts=_posts(study.table, study.labelled, unmatched_labels),
        models=[_model(study, number, each) for number, each in enumerate(samples)],
        comparisons=compare(study.models, study.table.rows, study.labelled, samples),
        slices=slices(study.table, study.groups, study.models),
        run=study.evidence.run,
    )
    return metrics.model_copy(update={"notes": notes(metrics)})


def _images(table: Table, pictures: Pictures) -> Images:
    wanted = ~table.having("image_status", NO_IMAGE, "not_needed")
    missing = table.rows[wanted & ~table.having("image_status", "ok")]
    reasons = Counter(_counts(missing["image_status"], table.names["image_status"]))
    return Images(
        missing_share=share(len(missing), int(wanted.sum())),
        wanted=int(wanted.sum()),
        missing=len(missing),
        reasons=dict((+reasons).most_common()),
        distinct=pictures.distinct,
        distinct_missing=len(np.unique(missing["image"])),
        fingerprinted=pictures.fingerprinted,
    )


def _posts(table: Table, labelled: Labelled, unmatched_labels: int | None) -> Posts:
    known, fakes = len(labelled.rows), int(labelled.fake.sum())
    return Posts(
        total=len(table.rows),
        labelled=known,
        fake=fakes,
        real=known - fakes,
        other_labels=int((table.rows["label"] == OTHER_LABEL).sum()),
        unmatched_labels=unmatched_labels,
        **{name: table.left_aside[name] for name in ("repeats", "deletes", "deleted", "incomplete")},
        groups=labelled.resampler.subjects,
        effective_groups=labelled.resampler.effective_subjects,
        majority_accuracy=share(max(fakes, known - fakes), known),
    )


def _model(study: Study, number: int, samples: dict[str, Samples]) -> Model:
    candidate, rows, labelled = study.evidence.candidates[number], study.table.rows, study.labelled
    every, scores, fake = rows["p_fake"][:, number], labelled.scores(number), labelled.fake
    verdicts, classes = _counts(rows["verdict"][:, number], VERDICTS), {"fake": fake, "real": ~fake}
    pr_curve, roc_curve = curves.curves(scores, fake)
    return Model(
        **dict(labelled.figures(samples)),
        model=study.models[number],
        runtime=candidate.runtime,
        uncached_ms=candidate.uncached_ms,
        base_rate=candidate.bundle.manifest.calibration.aims.base_rate,
        verdicts=verdicts,
        uncertain=share(verdicts["uncertain"], len(rows)),
        confusion={
            label: _counts((scores[posts] <= THRESHOLD).astype(int), list(classes))
            for label, posts in classes.items()
        },
        served={
            label: _counts(labelled.rows["verdict"][posts, number], VERDICTS)
            for label, posts in classes.items()
        },
        thresholds=curves.thresholds(every, scores, fake),
        calibration=curves.calibration(scores, fake),
        pr_curve=pr_curve,
        roc_curve=roc_curve,
        histogram=curves.histogram(every),
        reviewing=candidate.reviewing,
        overlap=_overlap(study, number, candidate),
    )


def _overlap(study: Study, number: int, candidate: Candidate) -> Overlap | None:
    if (shared := study.pictures.overlap(candidate.bundle)) is None:
        return None
    rows, seen, without = study.table.rows, np.any(list(shared.values()), 0), None
    if (rows["label"][seen] >= 0).any():
        unseen = Labelled(rows[~seen], study.groups[~seen])
        without = unseen.figures(unseen.samples(number))
    return Overlap(
        trained_on=candidate.bundle.manifest.training.data.name,
        posts=int(seen.sum()),
        by={kind: int(posts.sum()) for kind, posts in shared.items() if posts.any()},
        without=without,
    )


def _counts(codes: Codes, names: Sequence[str]) -> dict[str, int]:
    return dict(zip(names, np.bincount(codes, minlength=len(names)).tolist(), strict=True))
