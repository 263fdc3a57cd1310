"""The network as written, eager and in fp32: the truth that the fast runtimes are checked against."""

from collections.abc import Sequence

import torch

from model.networks.stages import Network, Part
from model.runtimes.base import Fused, Modality, Row, collate, scatter

BATCH = 8
"""On a CPU, larger eager batches fall out of the processor's cache and are slower for each post."""


class ReferenceRuntime:
    name = "reference"

    def __init__(self, network: Network, device: str = "cpu") -> None:
        self._branches = network.eval().to(device).branches()
        self._device = device

    def encode(self, modality: Modality, rows: Sequence[Row]) -> list[Row]:
        return run_eagerly(self._branches[modality], rows, self._device)

    def fuse(self, rows: Sequence[Row]) -> Fused:
        return Fused(*collate(run_eagerly(self._branches["joint"], rows, self._device)))


@torch.no_grad()
def run_eagerly(part: Part, rows: Sequence[Row], device: str) -> list[Row]:
    results = []
    # cuDNN would otherwise round convolutions to TF32, which is no more exact than half precision.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        for start in range(0, len(rows), BATCH):
            inputs = [torch.from_numpy(batch).to(device) for batch in collate(rows[start : start + BATCH])]
            results += scatter([output.cpu().numpy() for output in part(*inputs)])
    return results
