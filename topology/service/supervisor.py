"""Keeps the detectors and the indexer running, and publishes their status."""

import itertools
import threading
import time
from contextlib import suppress
from functools import partial

import structlog
from kafka.errors import KafkaError
from redis import RedisError

from topology.cluster.actors import DetectorActor, IndexerActor
from topology.cluster.placement import place
from topology.cluster.slot import Slot, machines, remote, require_our_node
from topology.service.status import DetectorReport, IndexerReport, Rates, summarise
from topology.settings import Settings
from workers.streams.admin import Admin, fence
from workers.view.store import Store

log = structlog.get_logger()

TEND_EVERY_S = 0.25
PUBLISH_EVERY_S = 0.5
SHADOW_LOGS_EVERY_S = 30
STATUS_LIFETIME_S = 30
INDEXER_GRACE_S = 5
CALLS_AT_ONCE = 3
"""An actor's `run`, `report` and `stop`."""


class Supervisor:
    """Needs a Ray session."""

    def __init__(self, settings: Settings, admin: Admin) -> None:
        self._settings, self._admin, self._store = settings, admin, Store(settings.redis)
        self._stopped = threading.Event()
        plan = place(machines(), settings.detectors)
        log.info("starting detectors", count=plan.detectors, gpus_each=plan.gpus, cpus_each=plan.cpus)
        detector = remote(DetectorActor, CALLS_AT_ONCE, num_cpus=plan.cpus, num_gpus=plan.gpus)
        indexer = remote(IndexerActor, CALLS_AT_ONCE, num_cpus=0)
        self._detectors = [
            Slot(
                f"detector {slot}",
                partial(detector, settings, slot, plan.threads),
                settings.detectors.hang_s,
                partial(self._bury, slot),
            )
            for slot in range(plan.detectors)
        ]
        self._indexers = []
        if not settings.topics.shadow:
            self._indexers.append(Slot("indexer", partial(indexer, settings), settings.detectors.hang_s))

    def supervise(self) -> None:
        """Until an exception, which is how a signal arrives too."""
        # On a thread of its own, since it waits on Kafka and Redis, and must not delay a restart.
        threading.Thread(target=self._publish_status, daemon=True).start()
        for turn in itertools.count():
            if turn % 20 == 0:
                require_our_node()
            for slot in (*self._detectors, *self._indexers):
                slot.tend()
            time.sleep(TEND_EVERY_S)

    def stop(self) -> None:
        """The detectors first, so that the indexer sees their last verdicts."""
        self._stopped.set()
        log.info("finishing the work in hand")
        Slot.stop_all(self._detectors, self._settings.detectors.grace_s)
        Slot.stop_all(self._indexers, INDEXER_GRACE_S)
        if not self._settings.topics.shadow:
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
        shadow = self._settings.topics.shadow
        while not self._stopped.wait(SHADOW_LOGS_EVERY_S if shadow else PUBLISH_EVERY_S):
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
            if shadow:
                log.info("shadowing", lag=lag, posts=sum(each.done for each in reports))
                continue
            indexer = self._indexers[0].report or IndexerReport()
            status = summarise(self._settings.kafka.group, lag, sum(expired.values()), reports, indexer)
            with suppress(RedisError):  # The indexer is the one to complain of that.
                if not self._stopped.is_set():
                    self._store.set_status(status.model_dump_json(), STATUS_LIFETIME_S)
