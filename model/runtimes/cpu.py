"""The CPU runtime: OpenVINO, running the graphs that `export` wrote."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import openvino

from model.runtimes.base import Branch, Modality, Row, collate, scatter

Precision = Literal["bf16", "f32"]

BATCH: dict[Branch, int] = {"image": 8, "text": 16, "joint": 64}
"""Larger batches are no faster for each post, and their working memory is never given back."""


def precisions() -> list[Precision]:
    """What this processor does in hardware, fastest first."""
    native = openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return ["bf16", "f32"] if "BF16" in native else ["f32"]


class CpuRuntime:
    def __init__(self, graphs: Path, precision: Precision, threads: int) -> None:
        self.name = f"openvino-{precision}"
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
        }

    def encode(self, modality: Modality, rows: Sequence[Row]) -> list[Row]:
        return self._run(modality, rows)

    def fuse(self, rows: Sequence[Row]) -> list[float]:
        return [float(logit) for (logit,) in self._run("joint", rows)]

    def _run(self, branch: Branch, rows: Sequence[Row]) -> list[Row]:
        by_length = sorted(range(len(rows)), key=lambda index: len(rows[index][-1]))  # Less padding.
        results: dict[int, Row] = {}
        for start in range(0, len(rows), BATCH[branch]):
            chunk = by_length[start : start + BATCH[branch]]
            inputs = collate([rows[index] for index in chunk])
            outputs = self._requests[branch].infer(inputs, share_inputs=True, share_outputs=True)
            results.update(zip(chunk, scatter(outputs.to_tuple()), strict=True))
        return [results[index] for index in range(len(rows))]
