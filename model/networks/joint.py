"""FNDB's multimodal extractor (its section 3.1.3): a BLIP, as in the paper, or a SigLIP.

Each gives the stage `multimodal`, a vector for the image and the text together.
"""

import json

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from model.errors import HoaxwatchError
from model.networks.config import Cues, FndbConfig
from model.networks.encoders import MASKED, Normalise, config_of, load
from model.networks.novelty import novelty_of
from model.networks.stages import Stage
from model.tokens import Captions


def multimodal(config: FndbConfig) -> tuple[dict[str, Stage], int]:
    """The stages, and the width of the vector."""
    source, settings = config.joint_encoder, config_of(config.joint_encoder)
    if settings.model_type not in ("blip", "siglip"):
        raise HoaxwatchError(f"the joint encoder {source.name} is neither a BLIP nor a SigLIP")
    recipe = json.loads((source.fetch("preprocessor_config.json") / "preprocessor_config.json").read_bytes())
    normalise = Normalise(recipe["image_mean"], recipe["image_std"], settings.vision_config.image_size)
    stages = {"view": Stage(normalise, "pixels", learns="never", cheap=True)}
    width = settings.text_config.hidden_size

    if settings.model_type == "blip":
        blip = load(transformers.BlipForImageTextRetrieval, source, settings, "eager")
        return stages | {
            "patches": Stage(Tower(blip.vision_model, "last_hidden_state"), "view", learns="never"),
            "multimodal": Stage(GroundedText(blip.text_encoder), "caption", "patches", learns="never"),
            **novelty_of("image", settings.vision_config.hidden_size, "patches"),
        }, config.caption_tokens * width

    siglip = load(transformers.SiglipModel, source, settings)
    text, scale = SiglipText(siglip.text_model), siglip.logit_scale.exp().item()
    stages |= {
        "seen": Stage(Tower(siglip.vision_model, "pooler_output"), "view", learns="never"),
        "said": Stage(text, "caption", learns="never"),
        "mismatch": Stage(Mismatch(scale), "seen", "said", signal=True),
        "multimodal": Stage(Pair(), "seen", "said", "mismatch"),
        **novelty_of("image", width, "seen"),
        **novelty_of("text", width, "said"),
    }
    if config.cues:
        cues = CueOdds(config.cues, Captions(config), text, scale)
        stages |= {
            "looks_fake": Stage(cues, "seen", signal=True),
            "reads_fake": Stage(cues, "said", signal=True),
        }
    return stages, 2 * width + 1


class Tower(nn.Module):
    """One output of the vision half of a model."""

    def __init__(self, model: nn.Module, output: str) -> None:
        super().__init__()
        self.model, self.output = model, output

    def forward(self, inputs: Tensor) -> Tensor:
        features: Tensor = self.model(inputs)[self.output]
        return features


class SiglipText(nn.Module):
    """It was trained to read its padding too, so nothing is masked."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, caption: Tensor) -> Tensor:
        # Given no mask, transformers traces one of its own, whose shape OpenVINO gets wrong.
        nothing = torch.zeros_like(caption[:, None, None, :], dtype=next(self.parameters()).dtype)
        features: Tensor = self.model(caption, attention_mask=nothing).pooler_output
        return features


class GroundedText(nn.Module):
    """BLIP's words, having attended to the image. They are flattened, with zeros for the padding."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, caption: Tensor, patches: Tensor) -> Tensor:
        present = (caption != 0).to(patches.dtype)
        words: Tensor = self.model(
            input_ids=caption,
            attention_mask=(1 - present[:, None, None, :]) * MASKED,
            encoder_hidden_states=patches,
        ).last_hidden_state
        return (words * present[..., None]).flatten(1)


class Mismatch(nn.Module):
    """How badly the text describes the image, on the scale of SigLIP's own log-odds."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale

    def forward(self, seen: Tensor, said: Tensor) -> Tensor:
        return -self.scale * (functional.normalize(seen) * functional.normalize(said)).sum(1)


class Pair(nn.Module):
    def forward(self, seen: Tensor, said: Tensor, mismatch: Tensor) -> Tensor:
        return torch.cat([seen, said, mismatch[:, None]], dim=1)


class CueOdds(nn.Module):
    """SigLIP's log-odds that a fake cue, rather than a real one, describes an image or a text.

    It learns nothing, so unlike the network it cannot learn the events of the training set by heart.
    """

    cues: Tensor

    @torch.no_grad()
    def __init__(self, cues: Cues, captions: Captions, text: SiglipText, scale: float) -> None:
        super().__init__()
        tokens = np.stack([captions(cue)[0][0] for cue in cues.fake + cues.real])
        embedded = functional.normalize(text.eval()(torch.from_numpy(tokens)))
        # The odds are the same without the cues' mean, and half precision then has digits to spare.
        self.register_buffer("cues", scale * (embedded - embedded.mean(0)), persistent=False)
        self.fakes = len(cues.fake)

    def forward(self, embedding: Tensor) -> Tensor:
        fits = functional.normalize(embedding) @ self.cues.T
        return fits[:, : self.fakes].logsumexp(1) - fits[:, self.fakes :].logsumexp(1)
