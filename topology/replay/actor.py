"""The actor that hosts a replay's detector. It knows nothing of Kafka or Redis."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from model.runtimes.choose import ModelSettings
from topology.cluster.actors import DetectorHost
from topology.replay.request import Request
from topology.replay.witness import Findings, ReplayWitness
from topology.settings import Settings
from workers.detector.loop import Detector
from workers.images.archive import Archive, Folder, Shelf
from workers.images.base import ImageLoader
from workers.images.keeping import Archiving, ShelvesFirst
from workers.streams.relay import Delivery, Parcel, RelayStream

CALLS_AT_ONCE = 5
"""`run`, `report`, `give`, `collect`, and one of the others."""


class ReplayActor(DetectorHost):
    """Call `give` and `collect` only once it reports that it is running."""

    def __init__(self, settings: Settings, slot: int, threads: int, request: Request) -> None:
        super().__init__(settings, slot, threads)
        self._request, self._witness = request, ReplayWitness()

    def _models(self) -> Sequence[ModelSettings]:
        return [self._settings.model.model_copy(update={"bundle": name}) for name in self._request.models]

    @asynccontextmanager
    async def _equipped(self, images: ImageLoader) -> AsyncIterator[Detector]:
        settings, request = self._settings, self._request
        shelves: list[Shelf] = [kind(where) for where in request.images for kind in (Archive, Folder)]
        if settings.images.archive:
            shelves.append(archive := Archive(settings.images.archive))
            if request.keeps_downloads:
                images = Archiving(images, archive, urls_only=True)
        images = ShelvesFirst(images, shelves, settings.images.max_bytes, offline=request.offline)
        self._stream = RelayStream()
        yield Detector(
            self._stream,
            images,
            self._scorers,
            settings.batching,
            self._threads,
            witness=self._witness,
            fingerprints=None if request.review_budget is None else self._witness.fingerprints,
        )

    def give(self, parcels: list[Parcel]) -> None:
        self._stream.give(parcels)

    def collect(self) -> tuple[Delivery, Findings]:
        return (
            self._stream.collect(),
            self._witness.take(),
        )  # In this order, so no answer outruns its findings.

    def costs(self) -> tuple[list[str], list[float | None]]:
        """Each model's runtime, and the milliseconds that it takes for a post."""
        runtimes = [scorer.runtime.name for scorer in self._scorers]
        return runtimes, [self._witness.uncached_ms(scorer) for scorer in self._scorers]
