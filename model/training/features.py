"""The network's forward pass in training: frozen stages come from a cache, and each image runs once."""

from collections.abc import Hashable, Sequence
from functools import partial

import torch
from torch import Tensor

from model.cache import FeatureCache
from model.networks.stages import INPUTS, Network, Part
from model.preprocess import Tokeniser, blank_image
from model.runtimes.base import Modality, Row, collate
from model.runtimes.reference import run_eagerly
from model.training.examples import Example

CACHE_BYTES = 4 << 30


class CachedForward:
    def __init__(self, network: Network, tokenise: Tokeniser, image_size: int, device: str) -> None:
        self._network = network
        self._tokenise = tokenise
        self._blank = blank_image(image_size)
        self._device = device
        self._cache = FeatureCache(CACHE_BYTES)

    def __call__(self, posts: Sequence[Example]) -> Tensor:
        """The logit of each post."""
        images = [(post.picture, (post.picture.pixels if post.picture else self._blank,)) for post in posts]
        texts = [(post.text, self._tokenise(post.text)[0]) for post in posts]
        (logits,) = self._network.compute(
            self._encode("image", images) | self._encode("text", texts), ["logit"]
        )
        return logits

    def _encode(self, modality: Modality, inputs: Sequence[tuple[Hashable, Row]]) -> dict[str, Tensor]:
        frozen = Part(self._network, INPUTS[modality], self._network.frontier(modality))
        distinct = dict(sorted(inputs, key=lambda keyed: len(keyed[1][0])))  # Like lengths need less padding.
        # The frontier is in the key because it moves when a stage freezes.
        keyed = [((frozen.outputs, key), row) for key, row in distinct.items()]
        rows = self._cache.through(keyed, partial(run_eagerly, frozen, device=self._device))
        tensors = [torch.from_numpy(batch).to(self._device) for batch in collate(rows)]

        names = self._network.handover(modality)
        features = self._network.compute(dict(zip(frozen.outputs, tensors, strict=True)), names)
        place = {key: index for index, key in enumerate(distinct)}
        order = torch.tensor([place[key] for key, _ in inputs], device=self._device)
        return {name: tensor.index_select(0, order) for name, tensor in zip(names, features, strict=True)}
