"""From labelled posts to a bundle, and from a bundle and more posts to its new calibration."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import structlog
import torch
from safetensors.torch import save

from model.bundle import SEEN, WEIGHTS, Bundle, Manifest, Test, TrainingRecord, Validation
from model.calibration import Aims, Calibration
from model.errors import HoaxwatchError
from model.networks.build import build
from model.networks.stages import Network
from model.presets import Preset
from model.runtimes.base import Modality
from model.runtimes.parity import probe_signals
from model.runtimes.reference import ReferenceRuntime
from model.tokens import tokeniser
from model.training.calibrate import calibrate
from model.training.card import save_bundle
from model.training.checkpoint import Checkpoint
from model.training.examples import Example, Group, Progress, flat, grouped, summarise, thinned
from model.training.features import Features
from model.training.fit import Fitting
from model.training.predictions import as_served, by_evidence, judged, out_of_fold
from model.training.splits import Fold, Seen, folds
from model.training.store import FeatureStore

log = structlog.get_logger()


@dataclass(frozen=True)
class Posts:
    name: str
    examples: Sequence[Example]


@dataclass(frozen=True)
class Workshop:
    """Where the work is done, and who is told of it."""

    store: FeatureStore
    device: str
    progress: Progress


def train(
    posts: Posts,
    preset: Preset,
    out: Path,
    shop: Workshop,
    *,
    validation: Posts | None = None,
    test: Posts | None = None,
    about: str = "",
) -> Bundle:
    """Fit, calibrate and save, resuming what `out` holds. The bundle is named after that folder."""
    config, recipe = preset.network.pinned(), preset.recipe
    examples = _readable(posts, config.modalities)
    seen, groups = Seen.of(examples), thinned(grouped(examples))
    if validation:
        held_out, overlap = _held_out(validation, seen, config.modalities)
        _require_both_labels(posts.name, examples)
        splits, side = [Fold(groups, held_out)], summarise(validation.name, validation.examples, overlap)
    else:
        splits, side = folds(examples, recipe.folds, recipe.seed), None

    out.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(recipe.seed)
    untrained, features = build(config).to(shop.device), Features(config, shop.store, shop.device)
    fitting = Fitting(features, recipe, Checkpoint(out, _run_key(preset, splits)), shop.progress)

    # The filters learn only where no held-out post is among their teachers.
    start = fitting.warmed_up(untrained, groups if validation else [])
    features.prefetch(start, flat(splits[0].training + splits[0].held_out), shop.progress)
    networks, epochs = fitting.cross_validate(start, splits)
    if validation:
        network, predictions = networks[0], by_evidence(features, [(networks[0], splits[0].held_out)])
    else:
        start = fitting.warmed_up(untrained, groups)
        features.prefetch(start, flat(groups), shop.progress)
        network = fitting.refit(start, groups, epochs)
        predictions = out_of_fold(features, network, networks, splits)
    calibration = calibrate(predictions, Aims())

    tested = _test(test, seen, network, features, calibration, shop.progress) if test else None
    probes = probe_signals(ReferenceRuntime(network), tokeniser(config), config)
    weights = save(network.trained_state())
    manifest = Manifest(
        name=out.resolve().name,
        network=config,
        signals=network.signals,
        calibration=calibration,
        training=TrainingRecord(
            about=about, data=summarise(posts.name, examples), recipe=recipe, epochs=epochs
        ),
        validation=Validation(
            data=side,
            folds=len(splits),
            results={evidence: judged(each, calibration) for evidence, each in predictions.items()},
        ),
        test=tested,
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        self_test=dict(zip(network.signals, probes.astype(float).round(5).T.tolist(), strict=True)),
    )
    bundle = save_bundle(out, manifest, {WEIGHTS: weights, SEEN: seen.to_bytes()})
    fitting.checkpoint.remove()
    return bundle


def recalibrate(bundle: Bundle, posts: Posts, aims: Aims, out: Path, shop: Workshop) -> Bundle:
    """The same weights, with the probabilities, thresholds and limits of novelty that fit `posts`."""
    config, files = bundle.manifest.network, {name: bundle.read(name) for name in (WEIGHTS, SEEN)}
    groups, overlap = _held_out(posts, Seen.from_bytes(files[SEEN]), config.modalities)
    network, features = bundle.network().to(shop.device), Features(config, shop.store, shop.device)
    network.freeze("in warm-up", "slowly")
    features.prefetch(network, flat(groups), shop.progress)
    predictions = by_evidence(features, [(network, groups)])
    fitted, before = calibrate(predictions, aims), bundle.manifest.calibration
    # Evidence that these posts lack keeps its probabilities. Nothing vouches for its thresholds any more.
    kept = {
        evidence: curve.model_copy(update={"fake_above": None, "real_below": None})
        for evidence, curve in before.curves.items()
    }
    calibration = fitted.model_copy(update={"curves": kept | fitted.curves})
    validation = Validation(
        data=summarise(posts.name, posts.examples, overlap),
        folds=1,
        results={evidence: judged(each, calibration) for evidence, each in predictions.items()},
    )
    changes = {"name": out.resolve().name, "calibration": calibration, "validation": validation}
    changes |= {"test": None, "tuning": None}  # Both were of the old probabilities.
    return save_bundle(out, bundle.manifest.model_copy(update=changes), files)


def _test(
    posts: Posts,
    seen: Seen,
    network: Network,
    features: Features,
    calibration: Calibration,
    progress: Progress,
) -> Test:
    unseen, overlap = _unseen(posts, seen)
    features.prefetch(network, posts.examples, progress)
    return Test(
        data=summarise(posts.name, posts.examples, overlap),
        results=judged(as_served(features, network, posts.examples), calibration),
        unseen=judged(as_served(features, network, unseen), calibration) if overlap and unseen else None,
    )


def _held_out(posts: Posts, seen: Seen, modalities: Sequence[Modality]) -> tuple[list[Group], dict[str, int]]:
    unseen, overlap = _unseen(Posts(posts.name, _readable(posts, modalities)), seen)
    _require_both_labels(
        f"{posts.name}, less what the model was trained on," if overlap else posts.name, unseen
    )
    return thinned(grouped(unseen)), overlap


def _unseen(posts: Posts, seen: Seen) -> tuple[list[Example], dict[str, int]]:
    unseen, overlap = seen.unseen(posts.examples)
    if overlap:
        log.warning(
            "some posts overlap with the training posts", file=posts.name, posts_by_what_they_share=overlap
        )
    return unseen, overlap


def _readable(posts: Posts, modalities: Sequence[Modality]) -> list[Example]:
    readable = [example for example in posts.examples if example.evidence(modalities)]
    if left_out := len(posts.examples) - len(readable):
        log.warning(
            f"left out posts with no usable {' or '.join(modalities)}", file=posts.name, posts=left_out
        )
    return readable


def _require_both_labels(name: str, examples: Sequence[Example]) -> None:
    if len({example.fake for example in examples}) < 2:
        raise HoaxwatchError(f"{name} needs both `fake` and `real` posts")


def _run_key(preset: Preset, splits: Sequence[Fold]) -> str:
    posts = [
        [(post.text, post.picture and post.picture.sha256, post.fake) for post in flat(side)]
        for fold in splits
        for side in (fold.training, fold.held_out)
    ]
    return hashlib.sha256(repr((preset, posts)).encode()).hexdigest()
