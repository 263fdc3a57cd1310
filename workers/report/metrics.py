"""The format of metrics.json. A figure that the posts do not allow is None."""

from typing import Literal

from pydantic import ConfigDict, Field

from model.schema import Section
from workers.report.evidence import Reviewing, Run

THRESHOLD = 0.5
"""The papers' table calls a post fake where its p_fake is above this."""

Interval = tuple[float, float]


class Images(Section):
    missing_share: float | None
    """`missing` over `wanted`."""
    wanted: int
    """Posts that have an image for a model to look at."""
    missing: int
    """Those of them that were scored without one."""
    reasons: dict[str, int]
    """The missing, by the status of their first image."""
    distinct: int
    """Different files that were scored."""
    distinct_missing: int
    """Different references that were missing."""
    fingerprinted: int
    """How many of `distinct`, the most posted, were searched for near-copies."""


class Posts(Section):
    total: int
    """Each id once, with its first verdict."""
    labelled: int
    fake: int
    real: int
    other_labels: int
    """Posts with a label that is neither `fake` nor `real`. They count as unlabelled."""
    unmatched_labels: int | None
    """Ids in the file of labels that no post had."""
    repeats: int
    """Edits and repeats, whose verdicts are not counted."""
    deletes: int
    deleted: int
    """Posts that count here, and were deleted later."""
    incomplete: int
    """Posts that are left out because a model has no verdict for them."""
    groups: int
    """What is resampled: the labelled posts' images, near-copies as one, and each such post without one."""
    effective_groups: float
    """How many groups of equal size would be worth as much."""
    majority_accuracy: float | None
    """The accuracy of always answering with the commoner label."""


class ClassFigures(Section):
    precision: float | None
    recall: float | None
    f1: float | None


class Figures(Section):
    """How a model did on some labelled posts."""

    accuracy: float | None
    fake: ClassFigures
    real: ClassFigures
    auc: float | None
    average_precision: float | None
    recall_at_1: float | None
    """The share of fakes above the lowest threshold that flags at most 1% of these real posts."""
    recall_at_5: float | None
    recall_at_10: float | None
    caught: float | None
    """The share of fakes whose verdict was `fake`."""
    false_alarms: float | None
    """The share of real posts whose verdict was `fake`."""
    intervals: dict[str, Interval]
    """95%, by names such as `auc` and `fake_recall`. A figure that rests on too few groups has none."""

    def figure(self, name: str) -> float | None:
        side, _, part = name.partition("_")
        value: float | None = (
            getattr(getattr(self, side), part) if side in ("fake", "real") else getattr(self, name)
        )
        return value


class Threshold(Section):
    above: float
    flagged: int
    """Posts whose p_fake is above it, labelled or not."""
    flagged_share: float
    wrongly: int | None
    """Those that are labelled `real`."""
    wrong_share: float | None
    """Of the flagged posts that have a label."""
    recall: float | None
    false_alarms: float | None


class CalibrationBin(Section):
    posts: int
    p_fake: float
    """Their mean."""
    fake_share: float


class Calibration(Section):
    brier: float
    error: float
    """The gap between `p_fake` and `fake_share`, averaged over the posts."""
    bins: list[CalibrationBin]
    """Tenths of p_fake, but for the empty."""


class Overlap(Section):
    trained_on: str
    posts: int
    """Those that share something with the training posts."""
    by: dict[str, int]
    without: Figures | None
    """On the other posts. None where no labelled post overlaps."""


class Model(Figures):
    model: str
    """As verdicts name it."""
    runtime: str
    uncached_ms: float | None
    base_rate: float
    """The share of fakes that its p_fake assumes."""
    verdicts: dict[str, int]
    uncertain: float | None
    """The share of all posts."""
    confusion: dict[str, dict[str, int]]
    """By label, then by the side of 0.5."""
    served: dict[str, dict[str, int]]
    """By label, then by verdict."""
    thresholds: list[Threshold]
    calibration: Calibration | None
    pr_curve: list[tuple[float, float]]
    """Recall and precision."""
    roc_curve: list[tuple[float, float]]
    """False alarms and recall."""
    histogram: list[int]
    """Posts by fiftieths of p_fake."""
    overlap: Overlap | None
    """None where the bundle has no readable record of its training posts."""
    reviewing: Reviewing | None = None
    """With `--review-budget`. Every figure then takes a reviewed post's p_fake as 0 or 1."""


class Difference(Section):
    """The second model's figure less the first's."""

    value: float
    interval: Interval | None
    p_value: float | None
    better: str | None
    """The model that is ahead, where `p_value` is under 0.05."""


class Comparison(Section):
    first: str
    second: str
    disagreements: int
    """Posts that they put on different sides of 0.5."""
    different_verdicts: int
    differences: dict[str, Difference]


class SliceFigures(Section):
    model: str
    flagged_share: float
    """Above 0.5."""
    uncertain: float
    accuracy: float | None
    accuracy_interval: Interval | None
    auc: float | None


class Slice(Section):
    name: str
    posts: int
    labelled: int
    fake: int
    groups: int
    models: list[SliceFigures]


class Note(Section):
    kind: Literal["finding", "caution"]
    topic: str
    text: str


class Metrics(Section):
    model_config = ConfigDict(serialize_by_alias=True)

    schema_version: Literal[1] = Field(1, alias="schema")
    images: Images
    posts: Posts
    notes: list[Note] = Field([])
    """What may be concluded, in words."""
    models: list[Model]
    comparisons: list[Comparison]
    slices: dict[str, list[Slice]]
    """By `time`, `language`, `image_status` and `event`."""
    run: Run
