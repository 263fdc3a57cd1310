"""Which posts show the same picture as one another, or as a model's training posts."""

from collections.abc import Callable, Sequence

import numpy as np
from safetensors import SafetensorError
from scipy.cluster.hierarchy import DisjointSet

from model.bundle import SEEN, Bundle
from model.matching.pdq import near_pairs
from model.resampling import Codes, Flags
from model.training.splits import Seen, mark_of
from workers.report.evidence import Likeness
from workers.report.table import NO_IMAGE, Table

MOST_FINGERPRINTS = 10_000
"""Comparing them takes quadratic time. The most posted images are those that could sway a figure."""
CHUNK = 256


class Pictures:
    def __init__(self, table: Table, likeness: Callable[[str], Likeness | None]) -> None:
        self._table, self._scored = table, table.having("image_status", "ok")
        self._images, posts = np.unique(table.rows["image"][self._scored], return_counts=True)
        commonest = self._images[np.argsort(-posts, kind="stable")[:MOST_FINGERPRINTS]].tolist()
        found = ((image, likeness(table.names["image"][image])) for image in commonest)
        self._prints = {image: each.fingerprint for image, each in found if each and each.fingerprint}
        self.distinct, self.fingerprinted = len(self._images), len(commonest)

    def groups(self) -> Codes:
        """A number for each post, shared by those with one image, scored or missing, or its near-copies."""
        rows, images = self._table.rows, list(self._prints)
        links, originals = DisjointSet(images), list[int]()
        # Only one of a set of copies is kept to compare with, or thousands of them would pair off for hours.
        for start in range(0, len(images), CHUNK):
            chunk = images[start : start + CHUNK]
            originals += chunk
            for one, other in near_pairs(self._joined(chunk), self._joined(originals)):
                links.merge(chunk[one], originals[other])
            originals = [image for image in originals if links[image] == image]
        groups = np.arange(len(self._table.names["image"]))
        groups[images] = [links[image] for image in images]
        alone = self._table.having("image_status", NO_IMAGE)
        return np.where(alone, len(groups) + np.arange(len(rows)), groups[rows["image"]])

    def overlap(self, bundle: Bundle) -> dict[str, Flags] | None:
        """The posts that share something with its training posts, each under the first thing it shares."""
        try:
            seen = Seen.from_bytes(bundle.read(SEEN))
        except (OSError, KeyError, SafetensorError):
            return None
        rows, names, images = self._table.rows, self._table.names, list(self._prints)
        same = [n for n in self._images.tolist() if mark_of("image", names["image"][n]) in seen.marks]
        events = [n for n, event in enumerate(names["event"]) if mark_of("event", event) in seen.marks]
        alike = {images[place] for place, _ in near_pairs(self._joined(images), seen.fingerprints)}
        shared = {
            "image": np.isin(rows["image"], same),
            "text": ~self._scored & np.isin(rows["text"], np.array(list(seen.marks), np.uint64)),
            "event": np.isin(rows["event"], events),
            "near-duplicate image": np.isin(rows["image"], list(alike)),
        }
        counted = np.zeros(len(rows), bool)
        for posts in shared.values():
            posts &= ~counted
            counted |= posts
        return shared

    def _joined(self, images: Sequence[int]) -> bytes:
        return b"".join(self._prints[image] for image in images)
