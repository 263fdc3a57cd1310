"""Turns a network's branches into OpenVINO graphs.

Usage: python -m model.runtimes.export BUNDLE FOLDER [MODALITY IN INT8 ...]
"""

import sys
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import openvino
import torch
from numpy.typing import NDArray
from safetensors.torch import load
from torch.export import Dim

from model.bundle import RANGES, Bundle
from model.errors import HoaxwatchError
from model.networks.stages import Network
from model.preprocess import blank_image
from model.runtimes.cpu import BLANK
from model.runtimes.int8 import Ranges, quantise
from model.runtimes.unpadded import unpad


@torch.no_grad()
def export(
    network: Network,
    example: Mapping[str, NDArray[Any]],
    folder: Path,
    ranges: Ranges | None = None,
    int8: Container[str] = (),
) -> None:
    """Write a graph for each branch, for any batch size and text length. Takes `network` over."""
    blank = blank_image(len(example["pixels"]))
    features = network.eval().compute({"pixels": torch.from_numpy(blank)[None]}, network.handover("image"))
    np.savez(folder / BLANK, blank, *(each[0].contiguous().numpy() for each in features))
    if ranges:
        quantise(network, ranges, int8)
    unpad(network)
    # The axes that differ between these two are free. One of length one would be taken for a constant.
    values, smaller = (
        {name: torch.stack([torch.from_numpy(array)] * posts) for name, array in example.items()}
        for posts in (3, 2)
    )
    smaller |= {name: smaller[name][:, :2] for name in ("tokens", "mask")}
    for branch, part in network.eval().branches().items():
        for known in (values, smaller):
            known.update(zip(part.outputs, network.compute(known, part.outputs), strict=True))
        tensors = tuple(values[name].contiguous() for name in part.inputs)
        shapes = [
            [
                size if size == other else -1
                for size, other in zip(values[name].shape, smaller[name].shape, strict=True)
            ]
            for name in part.inputs
        ]
        axes = tuple({axis: Dim.DYNAMIC for axis, size in enumerate(shape) if size < 0} for shape in shapes)
        graph = openvino.convert_model(torch.export.export(part, tensors, dynamic_shapes=(axes,)))
        graph.reshape(dict(enumerate(shapes)))
        openvino.save_model(graph, folder / f"{branch}.xml", compress_to_fp16=False)


if __name__ == "__main__":
    try:
        bundle, int8 = Bundle.open(sys.argv[1]), sys.argv[3:]
        ranges = load(bundle.read(RANGES)) if int8 else None
        export(bundle.network(), bundle.manifest.network.example(), Path(sys.argv[2]), ranges, int8)
    except HoaxwatchError as error:
        sys.exit(str(error))
