"""Why a model scored a post as it did: where it looked, which words mattered, and what each modality added.

Effects are in the log-odds behind `p_fake`, so a positive one is towards `fake`.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from model.bundle import Bundle
from model.calibration import Curve, Label
from model.matching.wording import HAN
from model.networks.encoders import ImageEncoder
from model.networks.joint import Tower
from model.preprocess import blank_image, clean_text, decode_image
from model.runtimes.base import Modality, Row
from model.runtimes.reference import ReferenceRuntime
from model.tokens import tokeniser

PIECE = re.compile(rf"[{HAN}]{{1,2}} ?|[^ {HAN}]+ ?")
MOST_PIECES, MOST_TRIALS = 96, 32
"""Each trial is a pass of the text encoders, so a long text is tried in phrases."""
MAPS = {
    "spatial": "Image",
    "frequency": "Frequency branch",
    "seen": "Image, in SigLIP",
    "patches": "Image, in BLIP",
    "visual": "Image, in the CNN",
}


@dataclass(frozen=True)
class Heatmap:
    title: str
    effects: NDArray[np.float32]
    """Grad-CAM, with its sign kept, for each region of the image."""
    under: NDArray[np.uint8]
    """What that branch was shown."""


@dataclass(frozen=True)
class Explanation:
    model: str
    p_fake: float
    verdict: Label
    is_calibrated: bool
    """False where p_fake is just the base rate. The effects are then on the network's raw output."""
    modalities: dict[Modality, float]
    words: list[tuple[str, float | None]]
    """The cleaned text in pieces, each with what is lost without it. None where that was not tried."""
    maps: list[Heatmap]


class Explainer:
    """Eager fp32, on the CPU. It blocks for seconds, and runs on one thread at a time."""

    def __init__(self, bundle: Bundle) -> None:
        self._id, self._manifest = bundle.id, bundle.manifest
        self._network = bundle.network().requires_grad_(False)
        for module in self._network.modules():
            if isinstance(module, nn.ReLU):
                module.inplace = False  # A VGG's two in a row would overwrite what the gradient needs.
        self._runtime, self._tokenise = ReferenceRuntime(self._network), tokeniser(bundle.manifest.network)

    def explain(self, text: str, image: bytes | None) -> Explanation:
        """Raises UnusableImage."""
        config, calibration = self._manifest.network, self._manifest.calibration
        text = clean_text(text) if "text" in config.modalities else ""
        image = image if "image" in config.modalities else None
        blank = blank_image(config.image_size)
        pixels = decode_image(image, config.image_size) if image else blank
        present = [each for each in config.modalities if {"image": image, "text": text}[each]]
        calibrated = calibration.curve(present)
        curve = calibrated if calibrated.weights else Curve(weights={"logit": 1})

        phrases, rest = _phrases(text)
        cut = ["".join([*phrases[:n], *phrases[n + 1 :], rest]).strip() for n in range(len(phrases))]
        seen, unseen = self._encoded("image", [(pixels,), (blank,)])
        said, unsaid, *others = self._encoded("text", [self._tokenise(each)[0] for each in (text, "", *cut)])
        rows = [seen + said, seen + unsaid, unseen + said, unseen + unsaid, *(seen + each for each in others)]
        answers = [
            dict(zip(self._manifest.signals, each, strict=True))
            for each in self._runtime.fuse(rows).signals.tolist()
        ]
        both, image_alone, text_alone, neither, *without = map(curve.log_odds, answers)

        # Shapley's shares: the mean of what a modality adds to nothing, and to the other.
        of_image = (both - text_alone + image_alone - neither) / 2
        shares: dict[Modality, float] = {"image": of_image, "text": both - neither - of_image}
        words: list[tuple[str, float | None]] = [
            (phrase, both - odds) for phrase, odds in zip(phrases, without, strict=True)
        ]
        p_fake, verdict, _ = calibration.judge(answers[0], present)
        return Explanation(
            self._id,
            p_fake,
            verdict,
            bool(calibrated.weights),
            {each: shares[each] for each in present},
            words + [(rest, None)] * bool(rest),
            self._maps(pixels, said, curve) if image else [],
        )

    def _encoded(self, modality: Modality, rows: Sequence[Row]) -> list[Row]:
        is_read = modality in self._manifest.network.modalities
        return self._runtime.encode(modality, rows) if is_read else [()] * len(rows)

    @torch.enable_grad()
    def _maps(self, pixels: NDArray[np.uint8], said: Row, curve: Curve) -> list[Heatmap]:
        network, activations = self._network, dict[str, Tensor]()
        arrays = dict(zip(network.handover("text"), said, strict=True)) | {"pixels": pixels}
        known = {name: torch.as_tensor(array)[None] for name, array in arrays.items()}
        for name in filter(network.stages.__contains__, MAPS):
            known[name], activations[name] = self._watched(name, known)
        signals = dict(zip(self._manifest.signals, network.compute(known, ["answer"])[0][0], strict=True))
        odds = torch.stack([weight * signals[name] for name, weight in curve.weights.items()]).sum()
        if not odds.requires_grad:
            return []
        gradients = torch.autograd.grad(odds, list(activations.values()), allow_unused=True)
        return [
            Heatmap(MAPS[name], _grad_cam(each.detach(), gradient), self._shown_to(name, known))
            for (name, each), gradient in zip(activations.items(), gradients, strict=True)
            if gradient is not None and gradient.any()
        ]

    def _watched(self, stage: str, known: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """A stage's output, and the last activations before it that still have a place in the image."""
        found: list[Tensor] = []

        def keep(_: nn.Module, __: Any, output: Tensor) -> Tensor:
            if not found:  # BLIP passes its pooled token through the same layer afterwards.
                found.append(output.detach().requires_grad_())
                return found[0].clone()
            return output

        with _last_with_regions(self._network.stages[stage].module).register_forward_hook(keep):
            return self._network.compute(known, [stage])[0], found[0]

    def _shown_to(self, stage: str, known: Mapping[str, Tensor]) -> NDArray[np.uint8]:
        if stage != "frequency":
            return known["pixels"][0].numpy()
        bands = self._network.compute(known, ["bands"])[0][0].permute(1, 2, 0)
        return (128 + 50 * (bands - bands.mean()) / (bands.std() + 1e-6)).clamp(0, 255).byte().numpy()


def _phrases(text: str) -> tuple[list[str], str]:
    """Those to try, and the rest of the text."""
    pieces = PIECE.findall(text)[:MOST_PIECES]
    size = max(math.ceil(len(pieces) / MOST_TRIALS), 1)
    phrases = ["".join(pieces[start : start + size]) for start in range(0, len(pieces), size)]
    return phrases, text[sum(map(len, phrases)) :]


def _last_with_regions(encoder: nn.Module) -> nn.Module:
    if isinstance(encoder, Tower):
        return encoder.model.get_submodule("post_layernorm")
    assert isinstance(encoder, ImageEncoder)
    is_whole_vgg = encoder.pooled and isinstance(encoder.model, nn.Sequential)
    return encoder.model.get_submodule("0") if is_whole_vgg else encoder.model


def _grad_cam(activations: Tensor, gradients: Tensor) -> NDArray[np.float32]:
    """Each region's activations, weighted by their channels' gradients."""
    if activations.ndim == 4:
        activations, gradients = (each.flatten(2).transpose(1, 2) for each in (activations, gradients))
    side = math.isqrt(activations.shape[1])
    regions, weights = activations[0, -side * side :], gradients[0, -side * side :].mean(0)  # No class token.
    return (regions @ weights).reshape(side, side).numpy()
