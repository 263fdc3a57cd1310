"""A bundle's model card, which says in words what its manifest records, and the saving of both."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from model.bundle import CARD, MANIFEST, Bundle, Manifest, Side
from model.calibration import Calibration
from model.metrics import Metrics
from model.tuning import Tuning

COLUMNS = {
    "accuracy": "accuracy",
    "auc": "AUC",
    "caught": "fakes called `fake`",
    "false_alarms": "real posts called `fake`",
    "uncertain": "`uncertain`",
}
MOST_EVENTS = 20


def save_bundle(out: Path, manifest: Manifest, files: Mapping[str, bytes]) -> Bundle:
    out.mkdir(parents=True, exist_ok=True)
    texts = {CARD: card(manifest), MANIFEST: manifest.model_dump_json(indent=2) + "\n"}
    # The manifest goes last, since it is what makes a folder a bundle.
    for name, content in {**files, **{name: text.encode() for name, text in texts.items()}}.items():
        (out / name).write_bytes(content)
    return Bundle.open(str(out.resolve()))


def card(manifest: Manifest) -> str:
    training, validation, network = manifest.training, manifest.validation, manifest.network
    encoders = ", ".join(_plain(encoder.name) for encoder in network.encoders.values())
    folds = f"the training posts, each event held out in one of {validation.folds} folds"
    paragraphs = [
        f"# {_plain(manifest.name)}",
        f"An {network.architecture.upper()} for hoaxwatch, on the encoders {encoders}. "
        f"It reads a post's {' and '.join(network.modalities)}.",
        "It checks no facts: it tells how much a post looks and sounds like the fakes that it knows. "
        "Use it to order a reviewer's queue, never to act on a post or its author.",
        "## Training",
        f"It learnt from {_described(training.data)}.",
        f"Seed: {training.recipe.seed}. Epochs: {training.epochs}.",
        _plain(training.about),
        "## Verdicts",
        *_verdicts(manifest.calibration),
        "## Results",
        "Accuracy is at even odds. Brackets are 95% intervals from resampling images.",
        f"The calibration was fitted on {_described(validation.data) if validation.data else folds}. "
        "Here each image and each class counts equally, and no post overlaps with the network's training.",
        _table("evidence", validation.results.items()),
    ]
    if test := manifest.test:
        rows = [("all", test.results), *([("without the overlap", test.unseen)] if test.unseen else [])]
        paragraphs += [f"It was tested on {_described(test.data)}. Each post counts.", _table("test", rows)]
    if manifest.tuning:
        paragraphs += _runtimes(manifest.tuning)
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _verdicts(calibration: Calibration) -> Iterator[str]:
    aims = calibration.aims
    yield (
        f"`p_fake` assumes that {aims.base_rate * 100:g}% of posts are fake. On posts like the held-out "
        f"ones, at most {aims.false_alarms * 100:g}% of the real are called `fake`, and "
        f"{aims.misses * 100:g}% of the fakes `real`. An image or a text unlike those in training makes "
        "a post `uncertain`."
    )
    for evidence, curve in calibration.curves.items():
        thresholds = {"`fake`": curve.fake_above, "`real`": curve.real_below}
        if never := [label for label, threshold in thresholds.items() if threshold is None]:
            yield (
                f"On {evidence} it never says {' or '.join(never)}: the held-out posts were too few for "
                "that error rate, or it did no better than chance on them."
            )


def _runtimes(tuning: Tuning) -> list[str]:
    rows = [
        [
            f"`{_plain(runtime)}`",
            evidence,
            f"{each.posts:,}",
            f"{each.mean_change:.4f}",
            f"{each.same_side:.2%}",
            f"{each.accuracy_change:+.4f}",
            "yes" if tuning.holds(runtime) else "no",
        ]
        for runtime, trials in tuning.parity.items()
        for evidence, each in trials.items()
    ]
    titles = [
        "runtime",
        "evidence",
        "posts",
        "mean change of `p_fake`",
        "same side",
        "change of accuracy",
        "used",
    ]
    ranges = f" Its int8 ranges, for the {' and the '.join(tuning.int8)}, are from other posts." * bool(
        tuning.int8
    )
    return [
        "## Runtimes",
        f"Each was held against fp32 on {_plain(tuning.data)}.{ranges}",
        _markdown(titles, rows),
    ]


def _described(side: Side) -> str:
    more = ["..."] if len(side.events) > MOST_EVENTS else []
    events = ", ".join([*map(_plain, side.events[:MOST_EVENTS]), *more])
    overlap = ", ".join(f"{posts:,} by {kind}" for kind, posts in side.overlap.items())
    return (
        f"{_plain(side.name)} ({side.posts:,} posts, {side.fake:,} of them fake; {side.images:,} images; "
        + (f"events: {events}" if events else "no named events, so results may flatter it")
        + (f"; overlap with the training posts: {overlap})" if overlap else ")")
    )


def _table(title: str, rows: Iterable[tuple[str, Metrics]]) -> str:
    cells = [
        [name, f"{metrics.posts:,}", *(str(getattr(metrics, each) or "-") for each in COLUMNS)]
        for name, metrics in rows
    ]
    return _markdown([title, "posts", *COLUMNS.values()], cells)


def _markdown(titles: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [titles, ["---"] * len(titles), *rows])


def _plain(text: str) -> str:
    """Names come from the posts, and must not turn into markup or terminal codes."""
    return re.sub(r"([\\`*\[\]<>|&])", r"\\\1", "".join(each if each.isprintable() else " " for each in text))
