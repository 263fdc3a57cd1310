"""The live detectors: as many as are wanted, each of which finishes its work before it goes."""

import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import structlog

from model.errors import HoaxwatchError
from model.runtimes.choose import ModelSettings
from topology.cluster.actors import DetectorActor
from topology.cluster.placement import Placement
from topology.cluster.slot import Slot, remote
from topology.service.status import DetectorReport, Rates
from topology.settings import Settings
from workers import metrics
from workers.metrics import Meter, Readings

log = structlog.get_logger()

CALLS_AT_ONCE = 3
"""An actor's `run`, `report` and `stop`."""
REST_S = 30
FIRST_TO_GO = ("pending", "starting", "running")


@dataclass(eq=False)
class Member:
    number: int
    model: ModelSettings
    slot: Slot
    rates: Rates = field(default_factory=Rates)
    counted: Readings = field(default_factory=dict)
    """What the totals have of this life."""
    restarts_counted: int = 0

    @property
    def report(self) -> DetectorReport:
        report: DetectorReport = self.slot.report or DetectorReport(slot=self.number)
        return report


class Fleet:
    """Needs a Ray session."""

    def __init__(self, settings: Settings, placement: Placement, bury: Callable[[int], None]) -> None:
        """`bury` is given the number of a detector that went without leaving its group."""
        self.model = settings.model
        """What a new detector runs."""
        self.members: list[Member] = []
        self.totals = Meter()
        self._resting_until = 0.0
        self._settings, self._threads, self._bury = settings, placement.threads, bury
        self._spawn = remote(DetectorActor, CALLS_AT_ONCE, num_cpus=placement.cpus, num_gpus=placement.gpus)

    @property
    def staying(self) -> list[Member]:
        return [each for each in self.members if not each.slot.is_leaving]

    @property
    def running(self) -> list[Member]:
        return [each for each in self.staying if each.report.state == "running"]

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._resting_until

    def rest(self) -> None:
        """After a detector has failed to start, add none for a while."""
        self._resting_until = time.monotonic() + REST_S
        self.totals.add(metrics.RESTARTS, "detector")

    def tend(self, draining: Collection[str], blame: Callable[[Member, HoaxwatchError], None]) -> None:
        """`draining` are the nodes that are about to go. `blame` gets a detector that cannot be kept up."""
        for member in list(self.members):
            if member.report.node in draining and not member.slot.is_leaving:
                log.info("a node is draining; moving its detector", detector=member.number)
                self.retire(member)
            try:
                member.slot.tend()
            except HoaxwatchError as error:
                self.retire(member)
                blame(member, error)
            self._count(member)
            if member.slot.has_left:
                self.members.remove(member)

    def resize(self, wanted: int) -> None:
        """A successor waits for the one that is leaving, whose number and GPU it takes."""
        staying = sorted(self.staying, key=lambda each: (FIRST_TO_GO.index(each.report.state), -each.number))
        for member in staying[: max(len(staying) - wanted, 0)]:
            self.retire(member)
        free = self._free_numbers()
        while len(self.members) < wanted and not self.is_resting:
            number, settings = next(free), self._settings.model_copy(update={"model": self.model})
            spawn = partial(self._spawn, settings, number, self._threads)
            slot = Slot(f"detector {number}", spawn, settings.detectors.hang_s, partial(self._bury, number))
            self.members.append(Member(number, self.model, slot))

    def retire(self, member: Member) -> None:
        member.slot.retire(self._settings.detectors.grace_s)

    def reports(self) -> list[DetectorReport]:
        def shown(member: Member) -> DetectorReport:
            state = "leaving" if member.slot.is_leaving else member.report.state
            changes = {"restarts": member.slot.restarts, "state": state}
            return member.rates.fill(member.report.model_copy(update=changes))

        return [shown(each) for each in sorted(self.members, key=lambda each: each.number)]

    def _free_numbers(self) -> Iterator[int]:
        taken = {each.number for each in self.members}
        return (number for number in count() if number not in taken)

    def _count(self, member: Member) -> None:
        if deaths := member.slot.restarts - member.restarts_counted:
            self.totals.add(metrics.RESTARTS, "detector", deaths)
            member.counted, member.restarts_counted = {}, member.slot.restarts
        for key, amount in member.report.counts.items():
            self.totals[key] = self.totals.get(key, 0) + amount - member.counted.get(key, 0)
        member.counted = member.report.counts
