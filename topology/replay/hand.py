"""The driver's end of one detector: what it has been given, and the calls that are under way."""

from collections.abc import Callable, Sequence
from typing import Any

import ray
import structlog
from ray.exceptions import RayError

from topology.cluster.slot import Slot
from topology.replay.entries import Work
from topology.replay.witness import Findings
from workers.streams.relay import Delivery

log = structlog.get_logger()


class Hand:
    """Needs a Ray session."""

    def __init__(
        self, slot: int, spawn: Callable[[], Any], hang_s: float, take_back: Callable[[list[Work]], None]
    ) -> None:
        """`take_back` gets the work of an actor that has died."""
        self._take_back = take_back
        self.works: dict[int, Work] = {}
        self.answered = 0
        self._forget()
        self.slot = Slot(f"detector {slot}", spawn, hang_s, self._after_death)

    def _forget(self) -> None:
        self.collecting: Any = None
        self._giving: list[Any] = []
        self._appetite, self._lost = 0, False

    def _after_death(self) -> None:
        works, self.works = list(self.works.values()), {}
        for work in works:
            work.parcel = work.parcel._replace(attempts=max(work.parcel.attempts, 1))
        self._forget()
        self._take_back(works)

    @property
    def state(self) -> str:
        return str(self.slot.report.state) if self.slot.report and not self._lost else "pending"

    @property
    def room(self) -> int:
        """As much again as the detector takes in hand, so that it never waits for us."""
        return 0 if self._lost else max(2 * self._appetite - len(self.works), 0)

    def give(self, works: Sequence[Work]) -> None:
        self.works |= {work.parcel.number: work for work in works}
        self._giving.append(self.slot.actor.give.remote([work.parcel for work in works]))

    def ask(self) -> None:
        if self.collecting is None and self.state == "running":
            self.collecting = self.slot.actor.collect.remote()

    def receive(self, now_s: float, keep: Callable[[Findings], None]) -> None:
        """Call it when `collecting` is ready."""
        delivery: Delivery
        try:
            given, self._giving = ray.wait(self._giving, num_returns=len(self._giving), timeout=0)
            (delivery, findings), *_ = ray.get([self.collecting, *given])
        except RayError as error:
            # Parcels or answers may have gone astray. With the actor dead, all of its work is dealt again.
            log.warning(
                "lost touch with a detector", actor=self.slot.name, error=str(error).partition("\n")[0]
            )
            self.collecting, self._lost = None, True
            self.slot.kill()
            return
        keep(findings)
        self.collecting, self._appetite = None, delivery.appetite
        for number, attempts in delivery.attempts.items():
            self.works[number].parcel = self.works[number].parcel._replace(attempts=attempts)
        for answer in delivery.answers:
            work = self.works.pop(answer.number)
            work.answer, work.answered_s = answer, now_s
        self.answered += len(delivery.answers)
