"""Keeps the indexer, the reviser and the right number of detectors running, on the right model."""

import threading
import time
from datetime import UTC, datetime
from functools import partial

import structlog
from kafka.errors import KafkaError

from topology.cluster.actors import IndexerActor, ReviserActor
from topology.cluster.placement import place
from topology.cluster.slot import Slot, draining_nodes, machines, our_node, remote, require_our_node
from topology.monitoring.service import Vitals
from topology.scaling.flow import Crew
from topology.scaling.policy import Plan, Seen, decide
from topology.service.changes import Changes
from topology.service.fleet import CALLS_AT_ONCE, Fleet
from topology.service.lookout import Lookout, Sight
from topology.service.rollout import Rollout
from topology.service.status import DetectorReport, IndexerReport, ScalingStatus, Status, bottleneck
from topology.settings import Settings
from workers import metrics
from workers.metrics import Meter
from workers.streams.admin import Admin, fence
from workers.threads import in_background

log = structlog.get_logger()

TURN_S = 0.25
DETECTORS_PER_S = 200
"""A large fleet is tended less often."""
NODES_EVERY_S = 1
INDEXER_GRACE_S = 5


class Supervisor:
    """Needs a Ray session."""

    def __init__(self, settings: Settings, admin: Admin, changes: Changes, vitals: Vitals) -> None:
        self._settings, self._admin, self._changes, self._vitals = settings, admin, changes, vitals
        self._stopped, self._lookout = threading.Event(), Lookout(settings, admin)
        bounds, self._partitions = settings.detectors, len(admin.partitions(settings.topics.posts))
        placement = place(machines(), bounds, grows=True)
        self._most = bounds.max or placement.detectors
        self._least = bounds.min if bounds.max or not bounds.min else placement.detectors
        self._plan = Plan(min(placement.detectors, self._partitions))
        log.info(
            "starting detectors", count=self._plan.wanted, gpus_each=placement.gpus, cpus_each=placement.cpus
        )
        self._crew = Crew()
        self._fleet = Fleet(settings, placement, self._bury)
        self._rollout = Rollout(self._fleet, settings.log)
        self._indexers = [] if settings.topics.shadow else [self._beside_us("indexer", IndexerActor)]
        self._revisers = [self._beside_us("reviser", ReviserActor)] if settings.reviews.enabled else []

    def _beside_us(self, name: str, kind: type) -> Slot:
        """Elsewhere it would keep a GPU's node from being given back."""
        spawn = remote(kind, CALLS_AT_ONCE, node=our_node(), num_cpus=0)
        return Slot(name, partial(spawn, self._settings), self._settings.detectors.hang_s)

    def supervise(self) -> None:
        """Until an exception, which is how a signal arrives too."""
        helpers = [
            in_background(partial(each.watch, self._stopped)) for each in (self._lookout, self._changes)
        ]
        draining, nodes_due = set[str](), 0.0
        while True:
            for helper in helpers:
                if helper.done():
                    helper.result()
            if time.monotonic() > nodes_due:
                require_our_node()
                draining, nodes_due = draining_nodes(), time.monotonic() + NODES_EVERY_S
            for slot in self._indexers + self._revisers:
                slot.tend()
            self._fleet.tend(draining, self._rollout.blame)
            self._fleet.resize(self._plan.wanted)
            self._roll()
            reports, sight = self._fleet.reports(), self._lookout.sight
            self._scale(reports, sight)
            self._tell(reports, sight)
            time.sleep(max(TURN_S, len(reports) / DETECTORS_PER_S))

    def stop(self) -> None:
        """The detectors first, so that the indexer sees their last verdicts."""
        self._stopped.set()
        log.info("finishing the work in hand")
        Slot.stop_all([each.slot for each in self._fleet.members], self._settings.detectors.grace_s)
        Slot.stop_all(self._indexers + self._revisers, INDEXER_GRACE_S)
        self._lookout.clear()

    def _scale(self, reports: list[DetectorReport], sight: Sight | None) -> None:
        if sight is None or sight.at_s == self._plan.at_s:
            return
        running, self._partitions = [each for each in reports if each.state == "running"], sight.partitions
        seen = Seen(
            sight.at_s,
            *sight.flow,
            running=len(running),
            busy=sum(each.busy for each in running),
            partitions=sight.partitions,
            held_back=bottleneck(sight.flow.lag, reports) in ("fetch", "commit", "stalled"),
            steady=self._crew.is_steady(sight.at_s, [(each.host, each.pid) for each in running]),
        )
        least = max(
            self._least, self._rollout.status.state == "rolling"
        )  # A model is tried beside a detector.
        before, self._plan = (
            self._plan,
            decide(self._plan, seen, least, self._most, self._changes.latest.scaling),
        )
        if self._plan.wanted != before.wanted:
            log.info("scaling", lag_s=round(seen.age_s, 1), **self._scaling().model_dump())

    def _roll(self) -> None:
        while not self._changes.models.empty():
            model, problem = self._changes.models.get()
            if problem:
                self._rollout.roll_back(model.bundle, problem)
            else:
                self._rollout.begin(model)
        self._rollout.tend()

    def _scaling(self) -> ScalingStatus:
        return ScalingStatus(
            wanted=self._plan.wanted,
            why=self._plan.why,
            most=min(self._most, self._partitions),
            goal_s=self._changes.latest.scaling.latency_s,
            arriving_per_s=round(self._plan.rate, 1),
            capacity_per_s=round(self._plan.capacity, 1),
        )

    def _tell(self, reports: list[DetectorReport], sight: Sight | None) -> None:
        counts = Meter(self._fleet.totals)
        for slot in self._indexers + self._revisers:
            counts.add(metrics.RESTARTS, slot.name, slot.restarts)
        status = Status(
            time=datetime.now(UTC),
            group=self._settings.kafka.group,
            lag=sight.lag if sight else None,
            lag_s=round(sight.flow.age_s, 1) if sight else None,
            retention_used=self._lookout.retention_used,
            expired=int(counts.get((metrics.EXPIRED.name, ""), 0)),
            posts_per_s=round(sum(each.posts_per_s for each in reports), 1),
            bottleneck=bottleneck(sight.lag if sight else None, reports),
            scaling=self._scaling(),
            rollout=self._rollout.status,
            detectors=reports,
            indexer=next((each.report for each in self._indexers), None) or IndexerReport(),
            has_redis=self._lookout.has_redis,
        )
        self._lookout.status = status
        self._vitals.note(status, counts, time.monotonic())

    def _bury(self, number: int) -> None:
        try:
            fence(self._settings.kafka, number)
            self._admin.evict(number)
        except KafkaError as error:
            log.warning("cannot fence a detector; its successor will", detector=number, error=repr(error))
