"""What every runtime offers. Free of PyTorch: a warm start on a CPU never loads it."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Modality = Literal["image", "text"]
Branch = Literal["image", "text", "joint"]

type Row = tuple[Any, ...]
"""One post's tensors, without a batch axis: NumPy arrays, or whatever the runtime's last branch gave."""


class Fused(NamedTuple):
    """Each has a row for each post."""

    signals: NDArray[np.float32]
    embeddings: NDArray[np.float32]


class Runtime(Protocol):
    """Runs the branches of one network. Calls block, and come from one thread at a time."""

    name: str

    def encode(self, modality: Modality, rows: Sequence[Row]) -> list[Row]:
        """The features of each image or text, given its inputs. Each row owns its memory."""

    def fuse(self, rows: Sequence[Row]) -> Fused:
        """A row holds the features of a post's image, followed by those of its text."""


def collate(rows: Sequence[Row]) -> list[NDArray[Any]]:
    """Stack rows into batches, padding shorter texts with zeros."""
    return [stack(column) for column in zip(*rows, strict=True)]


def stack(arrays: Sequence[NDArray[Any]], step: int = 1) -> NDArray[Any]:
    """Padded to the longest, rounded up to a multiple of `step`."""
    shapes = {array.shape for array in arrays}
    if len(shapes) == 1 and step == 1:
        return np.array(arrays)
    longest, *rest = max(shapes)
    batch = np.zeros((len(arrays), longest + -longest % step, *rest), arrays[0].dtype)
    for slot, array in zip(batch, arrays, strict=True):
        slot[: len(array)] = array
    return batch


def scatter(batches: Sequence[NDArray[Any]]) -> list[Row]:
    """Cut batches into rows. They are copies, since a cached view would keep its whole batch alive."""
    return [tuple(array.copy() for array in row) for row in zip(*batches, strict=True)]
