"""Where an unfinished training keeps its place."""

import math
import time
from pathlib import Path
from typing import Any

import torch

from model.bundle import CHECKPOINT
from model.errors import HoaxwatchError

EVERY_S = 20.0


class Checkpoint:
    """`run` names the posts and the settings, so that no other training continues from this one."""

    def __init__(self, folder: Path, run: str) -> None:
        self._file, self._run, self._saved = folder / CHECKPOINT, run, -math.inf
        saved = {"run": run, "state": {}}
        if self._file.exists():
            saved = torch.load(self._file, map_location="cpu", weights_only=True)
        if saved["run"] != run:
            raise HoaxwatchError(
                f"{folder} holds an unfinished training with other posts or settings: "
                "repeat that command, or choose another --out"
            )
        self.state: dict[str, Any] = saved["state"]  # type: ignore[assignment]

    def update(self, phase: str, state: dict[str, Any]) -> None:
        self.state[phase] = state
        if time.monotonic() - self._saved >= EVERY_S:
            partial = self._file.with_suffix(".partial")
            torch.save({"run": self._run, "state": self.state}, partial)
            partial.replace(self._file)
            self._saved = time.monotonic()

    def remove(self) -> None:
        for file in (self._file, self._file.with_suffix(".partial")):
            file.unlink(missing_ok=True)
