"""Brings a new model in, one detector at a time, or else the old one back.

The model is first loaded in a process of its own beside a detector, on the same device. So a bad one costs no
detector even for a moment, and needs no spare GPU to be found out.
"""

import time
from typing import Any

import ray
import structlog
from ray.exceptions import RayError

from model.errors import CannotLoad, HoaxwatchError
from model.runtimes.choose import ModelSettings
from topology.cluster.actors import Trial
from topology.cluster.slot import FRUITFUL_POSTS, is_ready, remote
from topology.service.fleet import Fleet, Member
from topology.service.status import RolloutStatus
from topology.settings import LogSettings

log = structlog.get_logger()

TRIAL_S = 1800
"""It may have encoders to download."""
PROBATION_S = 10
"""On a feed too quiet to prove a detector."""
DEATHS = 2
"""One could be its machine's fault."""


class Rollout:
    """Needs a Ray session."""

    def __init__(self, fleet: Fleet, logs: LogSettings) -> None:
        self.status = RolloutStatus()
        self._fleet, self._logs = fleet, logs
        self._proven = fleet.model
        self._untried: ModelSettings | None = None
        self._trial: tuple[Any, Any, float] | None = None
        self._running_before = 0

    def begin(self, model: ModelSettings) -> None:
        self._end_trial()
        self._fleet.model, self._untried = self._proven, None if model == self._proven else model
        self.status = RolloutStatus(state="rolling", model=model.bundle)
        log.info("rolling a model in", model=model.bundle)

    def roll_back(self, model: str, why: str) -> None:
        self._end_trial()
        self._fleet.model, self._untried = self._proven, None
        self.status = RolloutStatus(state="rolled back", model=model, why=why)
        log.error("the new model has failed; keeping the old one", model=model, why=why)

    def blame(self, member: Member, error: HoaxwatchError) -> None:
        """Raises if the fault is neither a new model's, nor one machine's."""
        if member.model != self._proven:
            if member.model == self._fleet.model:
                self.roll_back(member.model.bundle, str(error))
        elif isinstance(error, CannotLoad) and self._fleet.running:
            log.error(
                "a detector cannot load the model that others run", detector=member.number, why=str(error)
            )
            self._fleet.rest()
        else:
            raise error

    def tend(self) -> None:
        fleet = self._fleet
        if self._untried:
            self._try(self._untried)
        for member in fleet.staying:
            if member.model == fleet.model != self._proven and member.slot.restarts >= DEATHS:
                self.roll_back(member.model.bundle, f"detector {member.number} died {DEATHS} times with it")
        old = [each for each in fleet.staying if each.model != fleet.model]
        if idle := [each for each in old if each.report.state != "running"]:
            for member in idle:
                fleet.retire(member)
        elif self._has_settled():
            self._step(old)

    def _has_settled(self) -> bool:
        fleet = self._fleet
        if self._untried or fleet.is_resting or fleet.staying != fleet.members:
            return False
        new = [each.report for each in fleet.running if each.model == fleet.model]
        return len(fleet.running) >= min(max(self._running_before, 1), len(fleet.members)) and all(
            each.done >= FRUITFUL_POSTS or each.up_s - each.stuck_s >= PROBATION_S for each in new
        )

    def _step(self, old: list[Member]) -> None:
        if old:
            self._running_before = len(self._fleet.running)
            self._fleet.retire(old[0])
        elif self.status.state == "rolling":
            self._proven, self._running_before = self._fleet.model, 0
            self.status = RolloutStatus(model=self._proven.bundle)
            log.info("every detector runs the new model", model=self._proven.bundle)

    def _try(self, model: ModelSettings) -> None:
        if self._trial is None:
            if self._fleet.running:
                host = self._fleet.running[0].report
                actor = remote(Trial, 1, node=host.node, num_cpus=0)(self._logs)
                self._trial = actor, actor.load.remote(model, host.device), time.monotonic() + TRIAL_S
            return
        _, call, deadline = self._trial
        if is_ready(call):
            try:
                problem = ray.get(call)
            except RayError as error:
                problem = repr(getattr(error, "cause", None) or str(error).partition("\n")[0])
        elif time.monotonic() > deadline:
            problem = f"it did not load in {TRIAL_S} s"
        else:
            return
        if problem:
            self.roll_back(model.bundle, problem)
        else:
            self._end_trial()
            self._fleet.model, self._untried = model, None

    def _end_trial(self) -> None:
        if self._trial:
            ray.kill(self._trial[0])
        self._trial = None
