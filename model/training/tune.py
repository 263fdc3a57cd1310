"""Tries a bundle's fast runtimes against fp32 on real posts, and gives it the int8 ranges that pass."""

import hashlib
import random
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import structlog
import torch
from safetensors.torch import save

from model.bundle import RANGES, SEEN, WEIGHTS, Bundle
from model.calibration import Evidence
from model.errors import HoaxwatchError
from model.networks.stages import Network
from model.runtimes import int8
from model.runtimes.base import Modality, Runtime
from model.runtimes.choose import Device, compiled_graphs, fast_runtimes
from model.runtimes.parity import probes
from model.runtimes.reference import ReferenceRuntime
from model.scorer import Input, Scorer
from model.tokens import tokeniser
from model.training.card import save_bundle
from model.training.examples import Example, Progress, flat, grouped, thinned
from model.tuning import Parity, Tuning

log = structlog.get_logger()

MEASURED, TRIED, LEAST_TRIED = 256, 600, 200
"""Images: for the ranges, and other ones for the trials. With fewer, one post in a hundred is too few."""
REPOSTS = 3
BATCH = 64
CACHE_BYTES = 1 << 30
EXACT = "openvino-f32"
"""It is fp32 too, and what is left when all else fails."""
ALL_INT8 = "openvino-int8-f32"
"""It uses all of a bundle's ranges, so it decides whether they are kept."""

Trials = dict[Evidence, list[Example]]


def tune(
    bundle: Bundle, name: str, posts: Sequence[Example], out: Path, device: Device, progress: Progress
) -> Bundle:
    """The same weights and calibration, and so the same answers in fp32."""
    measured, trials = _split(name, posts, bundle.manifest.network.modalities)
    network, threads = bundle.network(), torch.get_num_threads()
    ranges = {
        each: _ranges(bundle, network, each, measured, progress)
        for each in bundle.manifest.network.modalities
    }
    exact = _scores(bundle, ReferenceRuntime(network, device), trials, progress)
    del network

    def tried(candidate: Bundle, *, in_int8: bool) -> dict[str, dict[Evidence, Parity]]:
        found, even = {}, bundle.manifest.calibration.aims.base_rate
        for each in fast_runtimes(candidate, threads, {"cpu", device}):
            if bool(each.int8) == in_int8 and each.name != EXACT:
                scores = _scores(bundle, each.load(), trials, progress)
                found[each.name] = {
                    evidence: Parity.of(scores[evidence], exact[evidence], [post.fake for post in some], even)
                    for evidence, some in trials.items()
                }
        return found

    tuning = Tuning(data=name, parity=tried(bundle, in_int8=False))
    for modalities in _plans([each for each, layers in ranges.items() if layers]):
        content = save({layer: values for each in modalities for layer, values in ranges[each].items()})
        plan = tuning.model_copy(
            update={"int8": modalities, "ranges_sha256": hashlib.sha256(content).hexdigest()}
        )
        with tempfile.TemporaryDirectory() as folder:
            candidate = _saved(bundle, Path(folder, out.resolve().name), plan, {RANGES: content})
            if not (parity := tried(candidate, in_int8=True)):
                log.info("this processor has no fast int8, so the bundle gets no ranges")
                break
            plan = plan.model_copy(update={"parity": parity | tuning.parity})
            if plan.holds(ALL_INT8):
                return _saved(bundle, out, plan, {RANGES: content})
            log.info(
                "int8 moves the answers too far", encoders=modalities, **plan.model_dump(include={"parity"})
            )
            shutil.rmtree(compiled_graphs(candidate, modalities))
    return _saved(bundle, out, tuning, {})


def _split(
    name: str, posts: Sequence[Example], modalities: Sequence[Modality]
) -> tuple[list[Example], Trials]:
    """The posts to measure, and those to try: as they are, and with the image or the text alone."""
    groups = thinned(grouped(post for post in posts if post.evidence(modalities)), REPOSTS)
    random.Random(0).shuffle(groups)
    measured = [group[0] for group in groups[: min(MEASURED, len(groups) // 3)]]
    subjects = {post.subject for post in measured}
    others = flat([group for group in groups if group[0].subject not in subjects][:TRIED])
    kinds: dict[Evidence, tuple[Modality, ...]] = {
        "image+text": ("image", "text"),
        "image": ("image",),
        "text": ("text",),
    }
    trials = {
        evidence: list(
            dict.fromkeys(
                replace(post.reduced_to(kind), stands_for=1)
                for post in others
                if set(kind) <= set(post.evidence(modalities))
            )
        )
        for evidence, kind in kinds.items()
    }
    if not (trials := {evidence: some for evidence, some in trials.items() if len(some) >= LEAST_TRIED}):
        raise HoaxwatchError(
            f"{name} has too few posts: {LEAST_TRIED} are needed for the trials, with at most {REPOSTS} of "
            "each image, and a third of the images is set aside for the ranges"
        )
    return measured, trials


def _ranges(
    bundle: Bundle, network: Network, modality: Modality, posts: Sequence[Example], progress: Progress
) -> int8.Ranges:
    tokenise, names = tokeniser(bundle.manifest.network), network.needs_of(modality)
    rows = [
        (post.picture.pixels,) if post.picture and modality == "image" else tokenise(post.text)[0]
        for post in posts
        if post.evidence([modality])
    ]
    if not rows:
        return {}
    rows += probes(tokenise, bundle.manifest.network.image_size)[
        modality
    ]  # With what stands for an absent one.

    def inputs() -> Iterator[dict[str, torch.Tensor]]:
        for done, row in enumerate(rows, 1):
            yield {name: torch.from_numpy(array)[None] for name, array in zip(names, row, strict=True)}
            progress(f"measuring ranges ({modality})", done, len(rows))

    return {name: values.half() for name, values in int8.measure(network, modality, inputs()).items()}


def _plans(modalities: list[Modality]) -> list[list[Modality]]:
    """The fastest first."""
    singly = [[each] for each in modalities]
    return [modalities, *singly] if len(modalities) > 1 else singly


def _scores(
    bundle: Bundle, runtime: Runtime, trials: Trials, progress: Progress
) -> dict[Evidence, list[float]]:
    scorer = Scorer(bundle, runtime, tokeniser(bundle.manifest.network), CACHE_BYTES)
    scores: dict[Evidence, list[float]] = {evidence: [] for evidence in trials}
    for evidence, posts in trials.items():
        for start in range(0, len(posts), BATCH):
            batch = [
                replace(
                    scorer.prepare(post.text),
                    image=Input(post.picture.sha256, (post.picture.pixels,), encoded=False)
                    if post.picture
                    else None,
                )
                for post in posts[start : start + BATCH]
            ]
            scores[evidence] += [score.p_fake for score in scorer.score(batch)]
            progress(f"trying {runtime.name} ({evidence})", len(scores[evidence]), len(posts))
    return scores


def _saved(bundle: Bundle, out: Path, tuning: Tuning, files: dict[str, bytes]) -> Bundle:
    manifest = bundle.manifest.model_copy(update={"name": out.resolve().name, "tuning": tuning})
    return save_bundle(out, manifest, {name: bundle.read(name) for name in (WEIGHTS, SEEN)} | files)
