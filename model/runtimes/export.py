"""Turns a network's branches into OpenVINO graphs.

Usage: python -m model.runtimes.export BUNDLE FOLDER [MODALITY IN INT8 ...]
"""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import openvino
import torch
from numpy.typing import NDArray
from safetensors.torch import load
from torch.export import Dim

from model.bundle import RANGES, Bundle
from model.errors import HoaxwatchError
from model.networks.stages import Network
from model.runtimes.int8 import quantise
from model.runtimes.unpadded import unpad


@torch.no_grad()
def export(network: Network, example: Mapping[str, NDArray[Any]], folder: Path) -> None:
    """Write a graph for each branch, for any batch size and text length. Takes `network` over."""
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
        bundle = Bundle.open(sys.argv[1])
        network = bundle.network()
        if modalities := sys.argv[3:]:
            quantise(network, load(bundle.read(RANGES)), modalities)
        export(network, bundle.manifest.network.example(), Path(sys.argv[2]))
    except HoaxwatchError as error:
        sys.exit(str(error))
