"""Finds the copies of a picture among millions: Faiss proposes by their keys, and alignment decides."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from model.matching.alignment import Detail, likeness
from model.matching.fingerprint import Floats, spectra, with_mirror_image
from model.matching.keys import WIDTH, keys

LISTS = 256
EXACT_UP_TO = 40 * LISTS
"""Beyond so many pictures there are enough to learn a compression from."""
SCANNED = 128_000
"""The most keys that a search reads, for a picture and again for its mirror image."""
LEAST_SIMILARITY = 0.4
MISSES = 3
CHUNK = 128


class PictureIndex:
    """Pictures by number. It holds 56 bytes for each, and its owner holds their fingerprints."""

    def __init__(self, fingerprint_of: Callable[[int], bytes | None], misses: int = MISSES) -> None:
        """`fingerprint_of` gives None for a picture that has gone.

        A search gives up after `misses` wrong proposals: sooner once it has a copy, and later with many.
        """
        threadpool_limits(
            1, "blas"
        )  # The matrices are small, and its threads would spin on the model's cores.
        self._fingerprint_of, self._misses = fingerprint_of, misses
        self._index: Any = faiss.IndexIDMap(faiss.IndexFlatIP(WIDTH))
        self._is_exact = True
        self._gone: set[int] = set()

    def add(self, numbers: Sequence[int], fingerprints: Sequence[bytes]) -> None:
        """A number is never used twice."""
        if not numbers:
            return
        faiss.omp_set_num_threads(1)  # It holds for the calling thread alone.
        chunks = (fingerprints[start : start + CHUNK] for start in range(0, len(numbers), CHUNK))
        self._index.add_with_ids(np.vstack([keys(spectra(each)) for each in chunks]), np.array(numbers))
        if self._is_exact and self._index.ntotal > EXACT_UP_TO:
            self._compress()
        if not self._is_exact:
            self._index.nprobe = min(max(LISTS * SCANNED // self._index.ntotal, 8), LISTS)

    def _compress(self) -> None:
        known = self._index.index.reconstruct_n(0, self._index.ntotal)
        smaller = faiss.index_factory(WIDTH, f"IVF{LISTS},PQ{WIDTH}x4fs", faiss.METRIC_INNER_PRODUCT)
        smaller.train(known)
        smaller.add_with_ids(known, faiss.vector_to_array(self._index.id_map))
        self._index, self._is_exact = smaller, False

    def discard(self, number: int) -> None:
        self._gone.add(number)
        if len(self._gone) > self._index.ntotal // 8:  # Removing any takes a pass over all.
            self._index.remove_ids(np.array(list(self._gone)))
            self._gone.clear()

    def copies(self, fingerprint: bytes) -> dict[int, float]:
        """The numbers of the same picture, mirrored or not, with their likeness."""
        found: dict[int, float] = {}
        if not self._index.ntotal:
            return found
        views, misses = with_mirror_image(fingerprint), 0
        detail_of = cache(lambda view: Detail(views[view]))
        for view, number in self._proposals(keys(views)):
            if number not in found and (stored := self._fingerprint_of(number)):
                if alike := likeness(Detail(spectra([stored])[0]), detail_of(view)):
                    found[number] = alike
                elif (misses := misses + 1) >= self._misses - bool(found) + len(found) // 2:
                    break
        return found

    def _proposals(self, wanted: Floats) -> Iterator[tuple[int, int]]:
        """Which of the keys, and a number near it. The nearest come first."""
        faiss.omp_set_num_threads(1)
        given, count = set[tuple[int, int]](), 8  # Not their number: ties may swap places in a wider search.
        while True:
            similarities, numbers = self._index.search(wanted, count)
            for place in np.argsort(-similarities, axis=None, kind="stable")[:count].tolist():
                if similarities.flat[place] < LEAST_SIMILARITY:
                    return
                if (proposal := (place // count, int(numbers.flat[place]))) not in given:
                    given.add(proposal)
                    yield proposal
            count *= 16
