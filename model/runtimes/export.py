"""Turns a network's branches into OpenVINO graphs.

As a program (`python -m model.runtimes.export BUNDLE FOLDER`) it keeps PyTorch, and the several copies of
the weights that conversion makes, out of the detector's memory.
"""

import sys
from pathlib import Path

import openvino
import torch
from torch.export import Dim

from model.bundle import Bundle
from model.errors import HoaxwatchError
from model.networks.stages import Network
from model.runtimes.base import example


@torch.no_grad()
def export(network: Network, image_size: int, folder: Path) -> None:
    """Write a graph for each branch, for any batch size and text length."""
    # Two of each, since an axis of length one would be taken for a constant.
    values = {name: torch.stack([torch.from_numpy(x)] * 2) for name, x in example(image_size, 3).items()}
    for branch, part in network.eval().branches().items():
        tensors = tuple(values[name] for name in part.inputs)
        values.update(zip(part.outputs, part(*tensors), strict=True))
        free_axes = [2 if network.branch_of[name] == "text" else 1 for name in part.inputs]
        axes = tuple(dict.fromkeys(range(free), Dim.DYNAMIC) for free in free_axes)
        shapes = [
            [-1] * free + list(tensor.shape[free:]) for free, tensor in zip(free_axes, tensors, strict=True)
        ]
        graph = openvino.convert_model(torch.export.export(part, tensors, dynamic_shapes=(axes,)))
        graph.reshape(dict(enumerate(shapes)))
        openvino.save_model(graph, folder / f"{branch}.xml", compress_to_fp16=False)


if __name__ == "__main__":
    try:
        bundle = Bundle.open(sys.argv[1])
        export(bundle.network(), bundle.manifest.network.image_size, Path(sys.argv[2]))
    except HoaxwatchError as error:
        sys.exit(str(error))
