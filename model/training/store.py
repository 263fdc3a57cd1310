"""The features of frozen stages, kept in memory and on disk, where later runs find them."""

import hashlib
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import diskcache
from numpy.typing import NDArray
from safetensors.numpy import load, save
from torch import nn

from model.cache import FeatureCache

MEMORY_BYTES = 2 << 30
DISK_BYTES = 20 << 30


class FeatureStore:
    def __init__(self, folder: Path) -> None:
        self._memory = FeatureCache(MEMORY_BYTES)
        self._disk = diskcache.Cache(folder, size_limit=DISK_BYTES)
        self._digests: WeakKeyDictionary[nn.Module, str] = WeakKeyDictionary()

    def digest(self, module: nn.Module) -> str:
        """Names a frozen module by its layers, settings and weights, wherever those came from."""
        if module not in self._digests:
            settings = [(name, value) for name, value in vars(module).items() if isinstance(value, int | str)]
            digest = hashlib.sha256(f"{module}{settings}".encode())
            for tensor in (*module.parameters(), *module.buffers()):
                digest.update(tensor.detach().cpu().contiguous().numpy().data)
            self._digests[module] = digest.hexdigest()
        return self._digests[module]

    def __contains__(self, key: str) -> bool:
        return self._memory.get(key) is not None or key in self._disk

    def get(self, key: str) -> NDArray[Any] | None:
        if (row := self._memory.get(key)) is None:
            if (data := self._disk.get(key)) is None:
                return None
            self._memory.put(key, row := (load(data)[""],))
        features: NDArray[Any] = row[0]
        return features

    def put(self, key: str, features: NDArray[Any]) -> None:
        self._memory.put(key, (features,))
        self._disk[key] = save({"": features})
