"""The CPU runtime: OpenVINO, running the graphs that `export` wrote."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import openvino

from model.runtimes.base import Branch, Fused, Modality, Row, collate, scatter

Precision = Literal["bf16", "f32"]

BATCH: dict[Branch, int] = {"image": 8, "text": 16, "joint": 64}
"""Larger batches are no faster for each post, and their working memory is never given back."""
LENGTH_STEP: dict[Precision, int] = {"bf16": 16, "f32": 8}
"""A text is padded to a multiple of this, and runs with others of its length. In bf16, a length that leaves
part of a vector register empty is rounded differently, which could tip a verdict at its threshold."""


def precisions() -> list[Precision]:
    """What this processor does in hardware, fastest first."""
    preferred = openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT")
    return ["bf16", "f32"] if preferred == openvino.Type.bf16 else ["f32"]


def has_fast_int8() -> bool:
    """Without VNNI, an x86 processor adds up products of bytes in 16 bits, which overflow."""
    about = Path("/proc/cpuinfo")
    return about.exists() and "_vnni" in about.read_text()


def runtime_name(precision: Precision, *, in_int8: bool) -> str:
    return f"openvino-int8-{precision}" if in_int8 else f"openvino-{precision}"


class CpuRuntime:
    def __init__(self, graphs: Path, precision: Precision, threads: int, *, in_int8: bool = False) -> None:
        """With graphs `in_int8`, `precision` is that of all else."""
        self.name = runtime_name(precision, in_int8=in_int8)
        self._length_step = LENGTH_STEP[precision]
        core = openvino.Core()
        options = {
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # Every detector on a machine would pin itself to the same cores.
        }
        self._requests = {
            branch: core.compile_model(
                graphs / f"{branch}.xml", "CPU", options | {"INFERENCE_PRECISION_HINT": precision}
            ).create_infer_request()
            for branch in get_args(Branch)
            if (graphs / f"{branch}.xml").exists()
        }

    def encode(self, modality: Modality, rows: Sequence[Row]) -> list[Row]:
        if modality == "text":
            rows = [
                tuple(np.pad(array, (0, -len(array) % self._length_step)) for array in row) for row in rows
            ]
        by_length = defaultdict(list)
        for index, row in enumerate(rows):
            by_length[len(row[0])].append(index)
        features: dict[int, Row] = {}
        for indices in by_length.values():
            features.update(
                zip(indices, self._run(modality, [rows[index] for index in indices]), strict=True)
            )
        return [features[index] for index in range(len(rows))]

    def fuse(self, rows: Sequence[Row]) -> Fused:
        return Fused(*collate(self._run("joint", rows)))

    def _run(self, branch: Branch, rows: Sequence[Row]) -> list[Row]:
        results = []
        for start in range(0, len(rows), BATCH[branch]):
            inputs = collate(rows[start : start + BATCH[branch]])
            outputs = self._requests[branch].infer(inputs, share_inputs=True, share_outputs=True)
            results += scatter(outputs.to_tuple())
        return results
