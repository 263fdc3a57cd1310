"""From examples to a bundle on disk."""

import hashlib
import random
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import torch
from safetensors.torch import save

from model.bundle import MANIFEST, WEIGHTS, Bundle, Manifest, TrainingRecord, tokeniser
from model.calibration import Evidence
from model.networks import mfcan
from model.networks.config import MfcanConfig
from model.runtimes.parity import probe_logits
from model.runtimes.reference import ReferenceRuntime
from model.training.examples import Example, split, summarise
from model.training.features import CachedForward
from model.training.fit import Progress, Recipe, fit
from model.training.validation import all_reduced_to, predict

HELD_OUT_POSTS_PER_GROUP = 16
"""More reposts of one image would cost time and tell nothing new."""


def train(
    examples: Sequence[Example],
    config: MfcanConfig,
    recipe: Recipe,
    out: Path,
    *,
    data: str,
    device: str,
    progress: Progress,
) -> Bundle:
    """Split, fit, calibrate and save. The bundle is named after its folder; `data` names its source."""
    training, held_out = split(examples, recipe.seed)
    rng = random.Random(recipe.seed)
    sample = [rng.sample(group, min(len(group), HELD_OUT_POSTS_PER_GROUP)) for group in held_out]

    torch.manual_seed(recipe.seed)
    network, tokenise = mfcan.build(config).to(device), tokeniser(config)
    forward = CachedForward(network, tokenise, config.image_size, device)
    epochs = fit(network, forward, training, sample, recipe, progress)

    calibration, results = {}, {}
    for evidence in get_args(Evidence):
        if groups := all_reduced_to(evidence, sample):
            predictions = predict(forward, groups)
            calibration[evidence] = predictions.calibrate()
            results[evidence] = predictions.metrics(calibration[evidence])

    reference = ReferenceRuntime(network)
    weights = save(network.trained_state())
    manifest = Manifest(
        name=out.resolve().name,
        network=config,
        calibration=calibration,
        training=TrainingRecord(
            data=data,
            seed=recipe.seed,
            epochs=epochs,
            trained_on=summarise(training),
            held_out=summarise(held_out),
            results=results,
        ),
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        self_test=[round(logit, 5) for logit in probe_logits(reference, tokenise, config.image_size)],
    )
    out.mkdir(parents=True, exist_ok=True)
    (out / WEIGHTS).write_bytes(weights)
    (out / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return Bundle.open(str(out.resolve()))
