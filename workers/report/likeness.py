"""Which posts show the same picture as one another, or as a model's training posts."""

from collections.abc import Callable

import numpy as np
from safetensors import SafetensorError
from scipy.cluster.hierarchy import DisjointSet

from model.bundle import SEEN, Bundle
from model.matching.index import PictureIndex
from model.matching.pdq import near_pairs
from model.resampling import Codes, Flags
from model.training.splits import Seen, mark_of
from workers.report.evidence import Likeness
from workers.report.table import NO_IMAGE, Table

MOST_FINGERPRINTS = 10_000
"""Each takes a millisecond to place. The most posted images are those that could sway a figure."""


class Pictures:
    def __init__(self, table: Table, likeness: Callable[[str], Likeness | None]) -> None:
        self._table, self._scored = table, table.having("image_status", "ok")
        self._images, posts = np.unique(table.rows["image"][self._scored], return_counts=True)
        commonest = self._images[np.argsort(-posts, kind="stable")[:MOST_FINGERPRINTS]].tolist()
        self._prints, self._hashes = dict[int, bytes](), dict[int, bytes]()
        for image in commonest:
            if (found := likeness(table.names["image"][image])) and found.fingerprint:
                self._prints[image] = found.fingerprint
            if found and found.pdq:
                self._hashes[image] = found.pdq
        self.distinct, self.fingerprinted = len(self._images), len(commonest)

    def groups(self) -> Codes:
        """A number for each post, shared by those with one image, scored or missing, or its near-copies."""
        rows, images, prints = self._table.rows, list(self._prints), self._prints
        links, originals = DisjointSet(images), PictureIndex(prints.get)
        for image in images:
            for original in (copies := originals.copies(prints[image])):
                links.merge(image, original)
            if (
                not copies
            ):  # Only one of a set is kept to compare with, or thousands would pair off for hours.
                originals.add([image], [prints[image]])
        groups = np.arange(len(self._table.names["image"]))
        groups[images] = [links[image] for image in images]
        alone = self._table.having("image_status", NO_IMAGE)
        return np.where(alone, len(groups) + np.arange(len(rows)), groups[rows["image"]])

    def overlap(self, bundle: Bundle) -> dict[str, Flags] | None:
        """The posts that share something with its training posts, each under the first thing it shares."""
        try:
            seen = Seen.from_bytes(bundle.read(SEEN))
        except OSError, KeyError, SafetensorError:
            return None
        rows, names, images = self._table.rows, self._table.names, list(self._hashes)
        same = [n for n in self._images.tolist() if mark_of("image", names["image"][n]) in seen.marks]
        events = [n for n, event in enumerate(names["event"]) if mark_of("event", event) in seen.marks]
        alike = {images[place] for place, _ in near_pairs(b"".join(self._hashes.values()), seen.fingerprints)}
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
