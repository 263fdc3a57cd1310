"""Where a post's milliseconds go, beside what the machine could do at the rate of a large matrix product."""

import hashlib
import statistics
import time
from collections import defaultdict
from urllib.request import ProxyHandler, build_opener

import torch
from safetensors.torch import load
from torch.utils.flop_counter import FlopCounterMode

from model.bundle import RANGES, Bundle
from model.matching.fingerprint import PIXELS, fingerprint
from model.preprocess import decode_image
from model.runtimes.choose import ModelSettings, load_scorer
from model.runtimes.int8 import Int8Layer, quantise
from topology.processes import usable_cores

POSTS, ROUNDS, SIDE = 32, 7, 2048
TYPES = {"int8": torch.int8, "bf16": torch.bfloat16, "f32": torch.float32}


def steps(track, model):
    """Milliseconds of all cores together, so work for one core counts as its share of them."""
    scorer = load_scorer(ModelSettings(bundle=model, cache_mb=0), "cpu", usable_cores())
    texts, urls = zip(*track.workloads.take("distinct", POSTS), strict=True)
    photos = [build_opener(ProxyHandler({})).open(url).read() for url in urls]
    took, runtime = defaultdict(list), scorer.runtime

    def timed(name, call, *arguments, share=1):
        start = time.perf_counter()
        result = call(*arguments)
        took[name].append(1000 * share * (time.perf_counter() - start) / POSTS)
        return result

    def each(name, call, items):
        return timed(name, list, map(call, items), share=1 / usable_cores())

    matrices = {name: (torch.randn(SIDE, SIDE) * 30).to(kind) for name, kind in TYPES.items()}
    for _ in range(ROUNDS):
        each("hash", hashlib.sha256, photos)
        pixels = each("decode", lambda photo: decode_image(photo, PIXELS), photos)
        each("fingerprint", fingerprint, pixels)
        rows = {
            "image": [(one,) for one in pixels],
            "text": each("tokenise", lambda text: scorer.prepare(text).text.row, texts),
        }
        seen, said = (timed(modality, runtime.encode, modality, rows[modality]) for modality in rows)
        timed("joint", runtime.fuse, [image + text for image, text in zip(seen, said, strict=True)])
        for name, matrix in matrices.items():
            timed(name, torch._int_mm if name == "int8" else torch.mm, matrix, matrix, share=POSTS)

    ms = {name: statistics.median(times) for name, times in took.items()}
    per_ms = {name: 2 * SIDE**3 / ms.pop(name) for name in TYPES}
    counts, rest = (
        operations(Bundle.open(model), rows, "int8" in runtime.name),
        runtime.name.rpartition("-")[2],
    )
    return {
        "runtime": runtime.name,
        "ms": {name: round(each, 2) for name, each in ms.items()},
        "limit_ms": {
            branch: round(of["int8"] / per_ms["int8"] + (of["all"] - of["int8"]) / per_ms[rest], 2)
            for branch, of in counts.items()
        },
        "giga_operations": {branch: round(of["all"] / 1e9, 1) for branch, of in counts.items()},
        "giga_operations_per_s": {name: round(each / 1e6) for name, each in per_ms.items()},
    }


@torch.no_grad()
def operations(bundle, rows, in_int8):
    """For a post, in each modality's branch and without padding: all of them, and those in int8."""
    network, counts = bundle.network(), {modality: {"all": 0, "int8": 0} for modality in rows}
    if in_int8:
        quantise(network, load(bundle.read(RANGES)))

    def note(layer, _, output):
        counts[modality]["int8"] += 2 * output.numel() * layer.weight[0].numel() / len(some)

    for layer in network.modules():
        if isinstance(layer, Int8Layer):
            layer.register_forward_hook(note)
    for modality in rows:
        some = rows[modality][: 1 if modality == "image" else None]
        with FlopCounterMode(display=False) as counter:
            for row in some:
                network.branches()[modality](*(torch.from_numpy(array)[None] for array in row))
        counts[modality]["all"] = counter.get_total_flops() / len(some)
    return counts
