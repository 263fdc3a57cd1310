"""Where a post's milliseconds go, beside what the machine could do at the rate of a large convolution."""

import hashlib
import math
import statistics
import time
from collections import defaultdict
from functools import partial
from urllib.request import ProxyHandler, build_opener

import openvino
import torch
from safetensors.torch import load
from torch.utils.flop_counter import FlopCounterMode

from model.bundle import RANGES, Bundle
from model.matching.fingerprint import PIXELS, fingerprint
from model.preprocess import decode_image
from model.runtimes.choose import ModelSettings, fast_runtimes, load_scorer
from model.runtimes.int8 import Int8Layer, quantise
from topology.processes import usable_cores

POSTS, ROUNDS = 16, 7
LARGE = (8, 256, 56, 56)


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

    rest = runtime.name.rpartition("-")[2]
    large = {precision: large_convolution(precision, usable_cores()) for precision in ("int8", rest)}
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
        for precision, request in large.items():
            timed(precision, partial(request.infer, share_outputs=True), share=POSTS)

    ms = {name: statistics.median(times) for name, times in took.items()}
    per_ms = {name: 2 * math.prod(LARGE) * LARGE[1] * 9 / ms.pop(name) for name in large}
    bundle = Bundle.open(model)
    int8 = next(each.int8 for each in fast_runtimes(bundle, 1, ["cpu"]) if each.name == runtime.name)
    counts = operations(bundle, rows, int8)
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
def large_convolution(precision, threads):
    """A request, with its input set."""
    layer, values, ones = (
        torch.nn.Conv2d(LARGE[1], LARGE[1], 3, padding=1),
        torch.rand(LARGE),
        torch.ones(LARGE[1]),
    )
    layer = Int8Layer(layer, 0 * ones, ones, ones / 2) if precision == "int8" else layer
    graph = openvino.convert_model(torch.export.export(layer, (values,)))
    options = {"INFERENCE_PRECISION_HINT": precision.replace("int8", "f32"), "INFERENCE_NUM_THREADS": threads}
    request = openvino.Core().compile_model(graph, "CPU", options).create_infer_request()
    request.infer([values.numpy()])
    return request


@torch.no_grad()
def operations(bundle, rows, int8):
    """For a post, in each modality's branch and without padding: all of them, and those in int8."""
    network, counts = bundle.network(), {modality: {"all": 0, "int8": 0} for modality in rows}
    if int8:
        quantise(network, load(bundle.read(RANGES)), int8)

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
