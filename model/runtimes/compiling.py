"""Compiles in a process of its own, so that PyTorch and its copies of the weights stay out of a detector."""

import subprocess
import sys
from pathlib import Path

import structlog

from model.errors import HoaxwatchError

log = structlog.get_logger()


def compile_apart(title: str, program: str, source: str, folder: Path, *flags: str) -> None:
    log.info("compiling the model, once for this machine", model=title)
    # -P: a `model.py` in the user's current folder must not shadow this package.
    command = [sys.executable, "-P", "-m", program, source, str(folder), *flags]
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if result.returncode:
        cause = result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}"
        raise HoaxwatchError(f"cannot compile {title}: {cause}")
