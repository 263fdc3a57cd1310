"""A place for one actor, which is filled again when the actor dies or hangs."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import ray
import structlog
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from model.errors import HoaxwatchError

log = structlog.get_logger()

MAX_FRUITLESS_LIVES = 12
"""In a row. A post that kills its detector costs at most six, so two of them at once do not stop us."""
FRUITFUL_S = 60
FRUITFUL_POSTS = 20
PLACEMENT_PATIENCE_S = 30
LAST_WORD_S = 2
TOO_NEW_S = 0.5
"""An actor that has not reported is most likely not placed, and would never answer."""


class Slot:
    """Ray's own restarts are off: they revive an actor, but not the call that it was running."""

    def __init__(
        self,
        name: str,
        spawn: Callable[[], Any],
        hang_s: float,
        after_death: Callable[[], None] = lambda: None,
    ) -> None:
        self.name = name
        self.restarts = 0
        self._spawn, self._hang_s, self._after_death = spawn, hang_s, after_death
        self._fruitless_lives = 0
        self.is_leaving = self.has_left = False
        self._start()

    def _start(self) -> None:
        self.report: Any = None
        """The actor's latest report. None until it has been placed."""
        self.actor = self._spawn()
        self._run = self.actor.run.remote()
        self._asked = self.actor.report.remote()
        self._asked_at = time.monotonic()
        self._warn_at = self._asked_at + PLACEMENT_PATIENCE_S

    def tend(self) -> None:
        """Collect a report, or replace an actor that has died or hangs. Raises when that would not help."""
        if self.is_leaving:
            self._see_off()
        elif is_ready(self._run):
            self._replace(self._cause_of_death())
        elif is_ready(self._asked):
            with suppress(RayError):  # It has just died, which the next call will see.
                self.report = ray.get(self._asked)
            self._asked, self._asked_at = self.actor.report.remote(), time.monotonic()
            if self.report and self.report.stuck_s > self._hang_s:
                self._replace(f"a batch or an image took over {self._hang_s:g} s (detectors.hang_s)")
        elif self.report and time.monotonic() - self._asked_at > self._hang_s:
            self._replace(f"it was silent for {self._hang_s:g} s (detectors.hang_s)")
        elif self.report is None and time.monotonic() > self._warn_at:
            log.warning(
                "the cluster has no room for an actor yet", actor=self.name, free=ray.available_resources()
            )
            self._warn_at += 10 * PLACEMENT_PATIENCE_S

    def _cause_of_death(self) -> str:
        try:
            refusal = ray.get(self._run)
        except RayTaskError as error:
            log.error("an actor raised", actor=self.name, traceback=str(error))
            return repr(error.cause)
        except RayError as error:
            return str(error).partition("\n")[0]
        raise refusal or HoaxwatchError(f"the {self.name} stopped unasked")

    def _replace(self, cause: str) -> None:
        self.kill()
        self._after_death()
        self._fruitless_lives = 0 if self._was_fruitful() else self._fruitless_lives + 1
        if self._fruitless_lives >= MAX_FRUITLESS_LIVES:
            raise HoaxwatchError(
                f"the {self.name} died {self._fruitless_lives} times in a row with next to nothing done, "
                f"so no single post is to blame. The last time: {cause}"
            )
        log.error("an actor died; starting another", actor=self.name, cause=cause)
        self.restarts += 1
        self._start()

    def _was_fruitful(self) -> bool:
        report = self.report
        return bool(report and (report.done >= FRUITFUL_POSTS or report.up_s - report.stuck_s >= FRUITFUL_S))

    def kill(self) -> None:
        ray.kill(self.actor)

    def retire(self, grace_s: float) -> None:
        """Ask the actor to finish. Go on tending it until it `has_left`."""
        if not self.is_leaving:
            self.is_leaving, self._has_work = True, self.actor.stop.remote()
            self._leave_by = time.monotonic() + (grace_s if self.report else min(grace_s, TOO_NEW_S))

    def _see_off(self) -> None:
        if self.has_left:
            return
        try:
            is_done = is_ready(self._run) or (is_ready(self._has_work) and not ray.get(self._has_work))
            if not is_done and time.monotonic() < self._leave_by:
                return
            if is_ready(self._run):
                is_done = ray.get(self._run) is None
                self.report = ray.get(self.actor.report.remote(), timeout=LAST_WORD_S)
        except RayError:
            is_done = False
        self.kill()
        self.has_left = True
        if self.report and not is_done:
            log.warning("an actor did not finish; what it left is done again", actor=self.name)
            self._after_death()

    @staticmethod
    def stop_all(slots: Sequence[Slot], grace_s: float) -> None:
        for slot in slots:
            slot.retire(grace_s)
        while slots := [slot for slot in slots if not slot.has_left]:
            time.sleep(0.02)
            for slot in slots:
                slot.tend()


def remote(kind: type, calls_at_once: int, node: str | None = None, **resources: float) -> Callable[..., Any]:
    """What starts an actor of this class, given its arguments."""
    where = NodeAffinitySchedulingStrategy(node, soft=False) if node else "DEFAULT"
    actor: Any = ray.remote(kind)
    spawn: Callable[..., Any] = actor.options(
        max_concurrency=calls_at_once, scheduling_strategy=where, **resources
    ).remote
    return spawn


def our_node() -> str:
    return str(ray.get_runtime_context().get_node_id())


def draining_nodes() -> set[str]:
    """Those that were sent SIGTERM, as by an eviction. Ray does not tell their actors."""
    return set(ray._private.state.state.get_draining_nodes())


def require_our_node() -> None:
    """Without it no actor can be started, and Ray would leave them pending for ever."""
    ours = our_node()
    if not any(node["Alive"] for node in ray.nodes() if node["NodeID"] == ours):
        raise HoaxwatchError("Ray's node on this machine has died: run the command again")


def machines() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def is_ready(call: ray.ObjectRef[Any]) -> bool:
    return bool(ray.wait([call], timeout=0)[0])
