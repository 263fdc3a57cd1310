"""The peers' model: the same network in plain PyTorch, channels-last, compiled and batched as suits it best.

The peers borrow our decoding, tokenising and calibration, and skip the image's branch for a post without one.
"""

import json
import time
from pathlib import Path

import numpy as np
import torch
import torch._inductor.config
from filelock import FileLock

from model.bundle import Bundle
from model.runtimes.base import Fused
from model.runtimes.parity import TEXTS, probes
from model.scorer import Scorer
from model.tokens import tokeniser
from topology.processes import usable_cores

BATCHES = (4, 8, 16)


class PlainRuntime:
    name = "plain"

    def __init__(self, bundle, precision):
        torch.set_num_threads(usable_cores())
        torch._inductor.config.freezing = True
        dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[precision]
        self._eager = bundle.network().to(dtype, memory_format=torch.channels_last).branches()
        self._compiled = {branch: torch.compile(part) for branch, part in self._eager.items()}
        self.choices = {modality: {"batch": BATCHES[0], "compiled": True} for modality in ("image", "text")}

    @torch.no_grad()
    def encode(self, modality, rows):
        size, compiled = self.choices[modality]["batch"], self.choices[modality]["compiled"]
        part, features = (self._compiled if compiled else self._eager)[modality], []
        for start in range(0, len(rows), size):
            inputs = padded([map(torch.from_numpy, row) for row in rows[start : start + size]])
            for tensor in inputs:
                torch._dynamo.maybe_mark_dynamic(tensor, [0, 1] if modality == "text" else [0])
            features += zip(*part(*inputs), strict=True)
        return features

    @torch.no_grad()
    def fuse(self, rows):
        return Fused(*(each.float().numpy() for each in self._eager["joint"](*padded(rows))))


def padded(rows):
    return [
        torch.nn.utils.rnn.pad_sequence(column, batch_first=True) if column[0].ndim else torch.stack(column)
        for column in zip(*rows, strict=True)
    ]


def scorer(model, precision, choices):
    """Warm, for one post and for several. The first peer to get there writes the file `choices`."""
    bundle = Bundle.open(model)
    runtime, tokenise = PlainRuntime(bundle, precision), tokeniser(bundle.manifest.network)
    for modality, rows in probes(tokenise, bundle.manifest.network.image_size).items():
        runtime.encode(modality, rows[:1])
        runtime.encode(modality, rows)
    with FileLock(f"{choices}.lock"):
        if not Path(choices).exists():
            Path(choices).write_text(json.dumps(best_choices(runtime, tokenise, bundle.manifest.network)))
    runtime.choices = json.loads(Path(choices).read_text())
    return Scorer(bundle, runtime, tokenise, cache_bytes=0)


def verdict(post, score):
    images = [{"ref": ref, "status": "ok"} for ref in post["images"]]
    found = {"post_id": post["id"], "verdict": score.label, "p_fake": score.p_fake}
    return json.dumps(found | {"text": post["text"], "images": images})


def best_choices(runtime, tokenise, config):
    words, lengths = TEXTS[2].split() * 3, np.random.default_rng(0).integers(8, 30, max(BATCHES))
    rows = {
        "image": probes(tokenise, config.image_size)["image"][1:2] * max(BATCHES),
        "text": [tokenise(" ".join(words[:length]))[0] for length in lengths],
    }
    options = [{"batch": batch, "compiled": compiled} for compiled in (True, False) for batch in BATCHES]

    def seconds(modality, option):
        runtime.choices[modality], some = (
            option,
            rows[modality][: option["batch"] if modality == "image" else None],
        )
        start = time.perf_counter()
        runtime.encode(modality, some)
        return (time.perf_counter() - start) / len(some)

    return {
        modality: options[
            np.min([[seconds(modality, each) for each in options] for _ in range(2)], 0).argmin()
        ]
        for modality in config.modalities
    }
