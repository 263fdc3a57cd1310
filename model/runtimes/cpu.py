"""The CPU runtime: OpenVINO, running the graphs that `export` wrote."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import openvino
from numpy.typing import NDArray

from model.runtimes.base import Branch, Fused, Modality, Row, scatter, stack

Precision = Literal["bf16", "f32"]

BATCH: dict[Branch, int] = {"image": 4, "text": 16, "joint": 64}
"""Larger batches are no faster for each post, and their working memory is never given back."""
LENGTH_STEP = 16
"""Texts are padded to a multiple of this. A length that left part of a vector register empty would be rounded
differently, and a post's company could tip its verdict."""
IN_INT8: dict[Precision, tuple[Modality, ...]] = {"bf16": ("image",), "f32": ("image", "text")}
"""What gains by it. Beside bf16, a text encoder gains little, and the errors of the two add up."""
BLANK = "blank.npz"
"""The picture that stands for an absent image, then its features in fp32. In int8 all of its regions would be
rounded the same way, which would shift every post that has no image."""


def precisions() -> list[Precision]:
    """What this processor does in hardware, fastest first."""
    preferred = openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT")
    return ["bf16", "f32"] if preferred == openvino.Type.bf16 else ["f32"]


def has_fast_int8() -> bool:
    about = Path("/proc/cpuinfo")
    return about.exists() and "avx2" in about.read_text()


class CpuRuntime:
    def __init__(self, name: str, graphs: Path, precision: Precision, threads: int) -> None:
        """`precision` is that of all that the graphs do not have in int8."""
        self.name = name
        with np.load(graphs / BLANK) as saved:
            self._blank, *self._blank_features = saved.values()
        core = openvino.Core()
        options = {
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # Every detector on a machine would pin itself to the same cores.
            "TBB_PARTITIONER": "AUTO",  # Or every layer would wait for a thread that a decoder has displaced.
        }
        self._requests = {
            branch: core.compile_model(
                graphs / f"{branch}.xml", "CPU", options | {"INFERENCE_PRECISION_HINT": precision}
            ).create_infer_request()
            for branch in get_args(Branch)
            if (graphs / f"{branch}.xml").exists()
        }
        self._steps = {
            branch: [LENGTH_STEP if _has_length(each) else 1 for each in request.model_inputs]
            for branch, request in self._requests.items()
        }

    def encode(self, modality: Modality, rows: Sequence[Row]) -> list[Row]:
        by_length = sorted(range(len(rows)), key=lambda index: len(rows[index][0]))
        batches = self._run(modality, [rows[index] for index in by_length])
        features = dict(zip(by_length, chain.from_iterable(map(scatter, batches)), strict=True))
        return [
            tuple(self._blank_features) if np.array_equal(row[0], self._blank) else features[index]
            for index, row in enumerate(rows)
        ]

    def fuse(self, rows: Sequence[Row]) -> Fused:
        batches = [[output.copy() for output in outputs] for outputs in self._run("joint", rows)]
        return Fused(*map(np.concatenate, zip(*batches, strict=True)))

    def _run(self, branch: Branch, rows: Sequence[Row]) -> Iterator[Sequence[NDArray[Any]]]:
        """The outputs of each batch, which the next overwrites."""
        for start in range(0, len(rows), BATCH[branch]):
            columns = zip(*rows[start : start + BATCH[branch]], strict=True)
            inputs = [*map(stack, columns, self._steps[branch], strict=True)]
            yield self._requests[branch].infer(inputs, share_inputs=True, share_outputs=True).to_tuple()


def _has_length(port: Any) -> bool:
    return any(axis.is_dynamic for axis in list(port.partial_shape)[1:])
