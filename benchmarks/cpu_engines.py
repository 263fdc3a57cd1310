"""Times MFCAN's image and text branches on each CPU engine, which is how the default one is chosen.

Usage: python -m benchmarks.cpu_engines   (needs the `bench` extra, and a C++ compiler for Inductor)
"""

import copy
import os
import tempfile
import time
from functools import partial

import model  # noqa: F401  (turns the engines' telemetry off before they load)

# isort: split
import onnxruntime
import openvino
import torch
import torch._inductor.config

from model.networks import mfcan
from model.presets import PRESETS
from model.runtimes.cpu import precisions

THREADS = len(os.sched_getaffinity(0))


def eager(part, inputs):
    return partial(part, *inputs)


def inductor(part, inputs, dtype):
    torch._dynamo.reset()
    torch._inductor.config.freezing = True
    part = copy.deepcopy(part).to(dtype, memory_format=torch.channels_last)
    return partial(torch.compile(part, dynamic=False), *inputs)


def onnx_runtime(part, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(part, inputs, f"{folder}/part.onnx", verbose=False)
        session = onnxruntime.InferenceSession(f"{folder}/part.onnx", options)
    feed = {port.name: tensor.numpy() for port, tensor in zip(session.get_inputs(), inputs, strict=True)}
    return partial(session.run, None, feed)


def open_vino(part, inputs, precision):
    graph = openvino.convert_model(torch.export.export(part, inputs), input=[x.shape for x in inputs])
    compiled = openvino.compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": precision})
    return partial(compiled, [tensor.numpy() for tensor in inputs])


def best_seconds(call, repeats=7):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


@torch.no_grad()
def main():
    branches = mfcan.build(PRESETS["mfcan-compact"].network).eval().branches()
    inputs = {
        "image": (torch.randint(256, (4, 224, 224, 3), dtype=torch.uint8),),
        "text": (torch.randint(1000, 20_000, (8, 30)), torch.ones(8, 30, dtype=torch.int64)),
    }
    engines = {
        "eager fp32": eager,
        "OpenVINO fp32": partial(open_vino, precision="f32"),
        "ONNX Runtime fp32": onnx_runtime,
        "Inductor fp32": partial(inductor, dtype=torch.float32),
    }
    if "bf16" in precisions():
        engines["OpenVINO bf16"] = partial(open_vino, precision="bf16")
        engines["Inductor bf16"] = partial(inductor, dtype=torch.bfloat16)
    print("| engine | ms an image | ms a text |\n|---|---|---|")
    for name, engine in engines.items():
        costs = [
            best_seconds(engine(branches[kind], batch)) / len(batch[0]) for kind, batch in inputs.items()
        ]
        print(f"| {name} | {costs[0] * 1000:.1f} | {costs[1] * 1000:.1f} |", flush=True)


if __name__ == "__main__":
    main()
