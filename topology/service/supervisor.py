"""Keeps the detectors and the indexer running, and publishes their status."""

import itertools
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any

import ray
import structlog
from kafka.errors import KafkaError
from redis import RedisError

from model.errors import HoaxwatchError
from topology.cluster.actors import DetectorActor, IndexerActor
from topology.cluster.placement import place
from topology.cluster.slot import Slot
from topology.service.status import DetectorReport, IndexerReport, Rates, summarise
from topology.settings import Settings
from workers.streams.admin import Admin, fence
from workers.view.store import Store

log = structlog.get_logger()

TEND_EVERY_S = 0.25
PUBLISH_EVERY_S = 0.5
STATUS_LIFETIME_S = 30
INDEXER_GRACE_S = 5
CALLS_AT_ONCE = 3
"""An actor's `run`, `report` and `stop`."""


class Supervisor:
    """Needs a Ray session."""

    def __init__(self, settings: Settings, admin: Admin) -> None:
        self._settings, self._admin, self._store = settings, admin, Store(settings.redis)
        self._stopped = threading.Event()
        plan = place([node["Resources"] for node in ray.nodes() if node["Alive"]], settings.detectors)
        log.info("starting detectors", count=plan.detectors, gpus_each=plan.gpus, cpus_each=plan.cpus)
        detector = _actor(DetectorActor, num_cpus=plan.cpus, num_gpus=plan.gpus)
        indexer = _actor(IndexerActor, num_cpus=0)
        self._detectors = [
            Slot(
                f"detector {slot}",
                partial(detector.remote, settings, slot, plan.threads),
                settings.detectors.hang_s,
                partial(self._bury, slot),
            )
            for slot in range(plan.detectors)
        ]
        self._indexer = Slot("indexer", partial(indexer.remote, settings), settings.detectors.hang_s)

    def supervise(self) -> None:
        """Until an exception, which is how a signal arrives too."""
        # On a thread of its own, since it waits on Kafka and Redis, and must not delay a restart.
        threading.Thread(target=self._publish_status, daemon=True).start()
        our_node = ray.get_runtime_context().get_node_id()
        for turn in itertools.count():
            # Without it no actor can be started, and Ray would leave them pending for ever.
            if turn % 20 == 0 and not any(
                node["Alive"] for node in ray.nodes() if node["NodeID"] == our_node
            ):
                raise HoaxwatchError("Ray's node on this machine has died: start the service again")
            for slot in (*self._detectors, self._indexer):
                slot.tend()
            time.sleep(TEND_EVERY_S)

    def stop(self) -> None:
        """The detectors first, so that the indexer sees their last verdicts."""
        self._stopped.set()
        log.info("finishing the work in hand")
        Slot.stop_all(self._detectors, self._settings.detectors.grace_s)
        Slot.stop_all([self._indexer], INDEXER_GRACE_S)
        with suppress(RedisError):
            self._store.clear_status()

    def _bury(self, slot: int) -> None:
        try:
            fence(self._settings.kafka, slot)
            self._admin.evict(slot)
        except KafkaError as error:
            log.warning("cannot fence a detector; its successor will", detector=slot, error=repr(error))

    def _publish_status(self) -> None:
        rates = [Rates() for _ in self._detectors]
        expired: dict[tuple[int, int], int] = {}  # By slot and life, so that a death does not hide it.
        while not self._stopped.wait(PUBLISH_EVERY_S):
            try:
                lag = self._admin.lag()
            except KafkaError:
                lag = None
            reports = [
                rate.fill(
                    (slot.report or DetectorReport(slot=number)).model_copy(
                        update={"restarts": slot.restarts}
                    )
                )
                for number, (slot, rate) in enumerate(zip(self._detectors, rates, strict=True))
            ]
            expired |= {(each.slot, each.restarts): each.expired for each in reports if each.expired}
            indexer = self._indexer.report or IndexerReport()
            status = summarise(self._settings.kafka.group, lag, sum(expired.values()), reports, indexer)
            with suppress(RedisError):  # The indexer is the one to complain of that.
                if not self._stopped.is_set():
                    self._store.set_status(status.model_dump_json(), STATUS_LIFETIME_S)


def _actor(kind: type, **resources: float) -> Any:
    return ray.remote(kind).options(max_concurrency=CALLS_AT_ONCE, **resources)
