"""The network's forward pass in training, in which the frozen stages run once for each image and text."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from model.networks.config import NetworkConfig
from model.networks.stages import Network
from model.preprocess import VERSION, blank_image
from model.runtimes.base import stack
from model.tokens import tokeniser
from model.training.examples import Example, Progress
from model.training.store import FeatureStore

ENCODING_BATCH = {"cpu": 8, "cuda": 64}


@cache
def has_bf16(device: str) -> bool:
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


class Features:
    """Runs any network of one configuration on posts."""

    def __init__(self, config: NetworkConfig, store: FeatureStore, device: str) -> None:
        self.modalities = config.modalities
        self._store, self.device = store, device
        self._blank = blank_image(config.image_size)
        self._recipe = (VERSION, config.image_size, device, has_bf16(device))
        self._tokenise = lru_cache(1 << 17)(tokeniser(config))

    def compute(self, network: Network, posts: Sequence[Example], name: str) -> Tensor:
        """One of the network's tensors."""
        known = {}
        shared = network.handover("image")
        # Reposts share their image's work, but not in training, which needs true batch statistics.
        if shared and not network.training and network.branch_of[name] == "joint":
            distinct = {post.picture: post for post in posts}
            place = {picture: index for index, picture in enumerate(distinct)}
            order = torch.tensor([place[post.picture] for post in posts], device=self.device)
            tensors = self._compute(network, [*distinct.values()], shared, {})
            known = {each: tensor[order] for each, tensor in zip(shared, tensors, strict=True)}
        return self._compute(network, posts, [name], known)[0]

    def half_precision(self, *, enabled: bool = True) -> torch.autocast:
        """Several times the speed where the hardware has it, and the precision that serving uses there."""
        return torch.autocast(self.device, torch.bfloat16, enabled=enabled and has_bf16(self.device))

    def prefetch(self, network: Network, posts: Sequence[Example], progress: Progress) -> None:
        """Encoding all at once is quicker than as needed, since texts of one length can go together."""
        for name in network.needs(["answer"], network.fixed):
            if name in network.fixed:
                keyed = dict(zip(self._keys(network, name, posts), posts, strict=True))
                missing = {key: post for key, post in keyed.items() if key not in self._store}
                for done, _ in enumerate(self._encode(network, name, missing), 1):
                    progress(f"encoding ({name})", done, len(missing))

    def _compute(
        self, network: Network, posts: Sequence[Example], wanted: Sequence[str], known: Mapping[str, Tensor]
    ) -> tuple[Tensor, ...]:
        values = dict(known)
        for name in network.needs(wanted, network.fixed | known.keys()):
            if name not in known:
                arrays = (self._cached if name in network.fixed else self._inputs)(network, name, posts)
                tensor = torch.from_numpy(stack(arrays)).to(self.device)
                values[name] = tensor.float() if tensor.is_floating_point() else tensor
        return network.compute(values, wanted)

    def _inputs(self, network: Network, name: str, posts: Sequence[Example]) -> list[NDArray[Any]]:
        if name == "pixels":
            return [post.picture.pixels if post.picture else self._blank for post in posts]
        place = network.needs_of("text").index(name)
        return [self._tokenise(post.text)[0][place] for post in posts]

    def _cached(self, network: Network, name: str, posts: Sequence[Example]) -> list[NDArray[Any]]:
        keys = self._keys(network, name, posts)
        found = {key: features for key in keys if (features := self._store.get(key)) is not None}
        missing = {key: post for key, post in zip(keys, posts, strict=True) if key not in found}
        found.update(self._encode(network, name, missing))
        return [found[key] for key in keys]

    def _keys(self, network: Network, name: str, posts: Sequence[Example]) -> list[str]:
        """They change with the stage, with every stage before it, and with the inputs that reach it."""
        stage = repr((self._recipe, self._lineage(network, name))).encode()
        columns: list[Sequence[Any]] = [
            [post.picture.sha256.encode() if post.picture else b"" for post in posts]
            if each == "pixels"
            else self._inputs(network, each, posts)
            for each in network.needs([name], ())
        ]
        return [hashlib.sha256(b"".join([stage, *row])).hexdigest() for row in zip(*columns, strict=True)]

    def _lineage(self, network: Network, name: str) -> object:
        if (stage := network.stages.get(name)) is None:
            return name
        return self._store.digest(stage.module), [self._lineage(network, read) for read in stage.reads]

    def _encode(
        self, network: Network, name: str, posts: Mapping[str, Example]
    ) -> Iterator[tuple[str, NDArray[np.float16]]]:
        stage, size = network.stages[name], ENCODING_BATCH[self.device]
        by_length = defaultdict(list)  # Without padding, a text's features are just as long as it is.
        for key, post in posts.items():
            by_length[len(self._tokenise(post.text)[0][0]) if "tokens" in stage.reads else 0].append(key)
        for keys in by_length.values():
            for batch in (keys[start : start + size] for start in range(0, len(keys), size)):
                with torch.no_grad(), self.half_precision(enabled=False):
                    inputs = self._compute(network, [posts[key] for key in batch], stage.reads, {})
                    with self.half_precision():
                        outputs = stage.module(*inputs).half().cpu().numpy()
                for key, output in zip(batch, outputs, strict=True):
                    self._store.put(key, features := output.copy())
                    yield key, features
