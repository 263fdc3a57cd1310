"""What every runtime offers. Free of PyTorch: a warm start on a CPU never loads it."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Modality: TypeAlias = Literal["image", "text"]
Branch: TypeAlias = Literal["image", "text", "joint"]

Row: TypeAlias = tuple[Any, ...]
"""One post's tensors, without a batch axis: NumPy arrays, or whatever the runtime's last branch gave."""


class Runtime(Protocol):
    """Runs the three branches of one network. Calls block, and come from one thread at a time."""

    name: str

    def encode(self, modality: Modality, rows: Sequence[Row]) -> list[Row]:
        """The features of each image `(pixels,)` or text `(tokens, mask)`. Each row owns its memory."""

    def fuse(self, rows: Sequence[Row]) -> list[float]:
        """The logit of each post, given its image's features followed by its text's."""


def collate(rows: Sequence[Row]) -> list[NDArray[Any]]:
    """Stack rows into batches, padding shorter texts with zeros."""
    batches = []
    for column in zip(*rows, strict=True):
        batch = np.zeros((len(column), *max(array.shape for array in column)), column[0].dtype)
        for slot, array in zip(batch, column, strict=True):
            slot[: len(array)] = array
        batches.append(batch)
    return batches


def scatter(batches: Sequence[NDArray[Any]]) -> list[Row]:
    """Cut batches into rows. They are copies, since a cached view would keep its whole batch alive."""
    return [tuple(array.copy() for array in row) for row in zip(*batches, strict=True)]


def example(image_size: int, tokens: int) -> dict[str, NDArray[Any]]:
    """One post's inputs by name, of the right shapes and types to trace or record a branch with."""
    return {
        "pixels": np.zeros((image_size, image_size, 3), np.uint8),
        "tokens": np.ones(tokens, np.int64),
        "mask": np.ones(tokens, np.int64),
    }
