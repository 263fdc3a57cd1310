"""Where downloads and compiled artefacts live, and how a folder is made whole or not at all."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock


def cache_home() -> Path:
    """The user's cache folder, which hoaxwatch shares with the Hugging Face client."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def cached_folder(name: str, fill: Callable[[Path], None]) -> Path:
    """The cache's folder `name`. The first process to want it calls `fill`; the others wait."""
    folder = cache_home() / "hoaxwatch" / name
    done = folder / ".complete"
    if not done.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not done.exists():
                # Filled in place, because installed programs remember their path.
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                done.touch()
    return folder
