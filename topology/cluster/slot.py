"""A place for one actor, which is filled again when the actor dies or hangs."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import ray
import structlog
from ray.exceptions import RayError, RayTaskError

from model.errors import HoaxwatchError

log = structlog.get_logger()

MAX_FRUITLESS_LIVES = 12
"""In a row. A post that kills its detector costs at most six, so two of them at once do not stop us."""
FRUITFUL_S = 60
FRUITFUL_POSTS = 20
PLACEMENT_PATIENCE_S = 30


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
        if _ready(self._run):
            self._replace(self._cause_of_death())
        elif _ready(self._asked):
            with suppress(RayError):  # It has just died, which the next call will see.
                self.report = ray.get(self._asked)
            self._asked, self._asked_at = self.actor.report.remote(), time.monotonic()
            if self.report and self.report.stuck_s > self._hang_s:
                self._replace(f"a batch or an image took over {self._hang_s:g} s (detectors.hang_s)")
        elif self.report and time.monotonic() - self._asked_at > self._hang_s:
            self._replace(f"it was silent for {self._hang_s:g} s (detectors.hang_s)")
        elif self.report is None and time.monotonic() > self._warn_at:
            log.warning(
                "the cluster has no room for an actor", actor=self.name, free=ray.available_resources()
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
        raise HoaxwatchError(refusal or f"the {self.name} stopped unasked")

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

    @staticmethod
    def stop_all(slots: Sequence["Slot"], grace_s: float) -> None:
        """Ask the actors to finish, wait for them together, and end them."""
        asked = {slot: slot.actor.stop.remote() for slot in slots}
        deadline = time.monotonic() + grace_s
        for slot, busy in asked.items():
            try:
                if ray.get(busy, timeout=5 if slot.report else 0.5):
                    ray.get(slot._run, timeout=max(deadline - time.monotonic(), 0.01))
                slot.kill()
            except RayError:
                slot.kill()
                if slot.report:
                    log.warning("an actor did not finish; the next start does what it left", actor=slot.name)
                    slot._after_death()


def remote(kind: type, calls_at_once: int, **resources: float) -> Callable[..., Any]:
    """What starts an actor of this class, given its arguments."""
    spawn: Callable[..., Any] = ray.remote(kind).options(max_concurrency=calls_at_once, **resources).remote
    return spawn


def require_our_node() -> None:
    """Without it no actor can be started, and Ray would leave them pending for ever."""
    ours = ray.get_runtime_context().get_node_id()
    if not any(node["Alive"] for node in ray.nodes() if node["NodeID"] == ours):
        raise HoaxwatchError("Ray's node on this machine has died: run the command again")


def machines() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _ready(call: "ray.ObjectRef[Any]") -> bool:
    return bool(ray.wait([call], timeout=0)[0])
