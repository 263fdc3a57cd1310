"""The CUDA runtime: half precision, channels-last, pinned transfers and CUDA graphs.

Features stay on the device between the branches, so the only wait for the GPU is the one for the signals.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from model.networks.stages import Network, Part
from model.runtimes.base import Branch, Fused, Modality, Row
from model.runtimes.cudnn import fuse_blocks

BATCH_SIZES = (1, 4, 8, 16, 32, 64, 128)


class Graph:
    """One branch at one batch size, recorded once. It reads `inputs` and overwrites `outputs`."""

    def __init__(self, part: Part, inputs: Sequence[Tensor], pool: Any) -> None:
        self.inputs = inputs
        # cuDNN picks its kernels on the first run, which it cannot do while being recorded.
        self.example = tuple(output[0].clone() for output in part(*inputs))
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, pool=pool):
            self.outputs: tuple[Tensor, ...] = part(*inputs)

    def __call__(self, rows: Sequence[Row]) -> list[Tensor]:
        """Rows beyond the batch keep what an earlier call left there; their outputs are not read."""
        for buffer, column in zip(self.inputs, zip(*rows, strict=True), strict=True):
            used = buffer[: len(rows)]
            if isinstance(column[0], Tensor):
                torch.stack(column, out=used)
            else:
                used.copy_(_pinned(column, like=used), non_blocking=True)
        self._graph.replay()
        return [output[: len(rows)] for output in self.outputs]


def _pinned(arrays: Sequence[np.ndarray], like: Tensor) -> Tensor:
    # PyTorch recycles pinned memory, and not before the copy from it has finished.
    batch = torch.empty(like.shape, dtype=like.dtype, pin_memory=True)
    for slot, array in zip(batch.numpy(), arrays, strict=True):
        slot[: len(array)] = array
        slot[len(array) :] = 0
    return batch


class CudaRuntime:
    name = "cuda-fp16"

    @torch.no_grad()
    def __init__(self, network: Network, example: Mapping[str, NDArray[Any]]) -> None:
        """Takes `network` over, converting it in place."""
        self._network = _converted(network)  # The graphs point into its weights.
        rows = {name: torch.from_numpy(x).cuda() for name, x in example.items()}

        # One pool serves every graph, as only one runs at a time and its outputs are copied out at once.
        pool = torch.cuda.graph_pool_handle()
        self._graphs: dict[tuple[Branch, int], Graph] = {}
        for branch, part in network.branches().items():
            for size in reversed(BATCH_SIZES):
                batch = [torch.stack([rows[name]] * size) for name in part.inputs]
                with torch.device("cuda"):  # XLNet makes a mask on the default device.
                    self._graphs[branch, size] = Graph(part, batch, pool)
            rows.update(zip(part.outputs, self._graphs[branch, 1].example, strict=True))

    @torch.no_grad()
    def encode(self, modality: Modality, rows: Sequence[Row]) -> list[Row]:
        features: list[Row] = []
        for graph, chunk in self._plan(modality, rows):
            features += zip(*map(torch.unbind_copy, graph(chunk)), strict=True)
        return features

    @torch.no_grad()
    def fuse(self, rows: Sequence[Row]) -> Fused:
        chunks = [
            [output.float().to("cpu", non_blocking=True) for output in graph(chunk)]
            for graph, chunk in self._plan("joint", rows)
        ]
        done = torch.cuda.Event(blocking=True)  # Any other wait spins, on a core that could be decoding.
        done.record()
        done.synchronize()
        return Fused(
            *(np.concatenate([each.numpy() for each in column]) for column in zip(*chunks, strict=True))
        )

    def _plan(self, branch: Branch, rows: Sequence[Row]) -> list[tuple[Graph, Sequence[Row]]]:
        chunks = [rows[start : start + BATCH_SIZES[-1]] for start in range(0, len(rows), BATCH_SIZES[-1])]
        return [
            (self._graphs[branch, next(size for size in BATCH_SIZES if size >= len(chunk))], chunk)
            for chunk in chunks
        ]


def _converted(network: Network) -> Network:
    fuse_blocks(network.eval())
    for module in network.cuda().modules():
        if not isinstance(module, nn.BatchNorm1d):  # A variance can pass 65,504, the most that fp16 holds.
            module._apply(lambda each: each.half() if each.is_floating_point() else each, recurse=False)
    return network.to(memory_format=torch.channels_last)
