"""Deals a replay's posts out to the detectors, and writes their answers in the order of the input."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

import ray
import structlog

from topology.cluster.placement import place
from topology.cluster.slot import Slot, machines, remote, require_our_node
from topology.replay.actor import CALLS_AT_ONCE, ReplayActor
from topology.replay.entries import Entry, Work
from topology.replay.hand import Hand
from topology.replay.journal import Ending, Journal
from topology.replay.request import Request
from topology.replay.witness import Findings
from topology.settings import Settings

log = structlog.get_logger()

READ_AHEAD = 1024
MOST_UNWRITTEN_BYTES = 256 << 20
WORK_BYTES = 2048
"""Answers wait for those of earlier posts. Each counts as its post twice, and this much."""
TEND_EVERY_S = 0.2
CHECKPOINT_EVERY_S = 1
SHORTEST_WAIT_S = 0.002

Show = Callable[[float | None, float], None]
"""Given the share of the input that is done, if known, and how late the oldest unanswered post is."""


class Driver:
    """Needs a Ray session."""

    def __init__(self, settings: Settings, request: Request, journal: Journal, show: Show) -> None:
        self._journal, self._show = journal, show
        self._read = queue.Queue[Entry | BaseException | None](READ_AHEAD)
        self._reading = True
        self._unsent, self._unwritten = deque[Work](), deque[Entry]()
        self._unwritten_bytes = 0
        self._share_done: float | None = None
        self._zero: float | None = None
        plan = place(machines(), settings.detectors)
        log.info("starting detectors", count=plan.detectors, gpus_each=plan.gpus, cpus_each=plan.cpus)
        spawn = partial(remote(ReplayActor, CALLS_AT_ONCE, num_cpus=plan.cpus, num_gpus=plan.gpus), settings)
        self._hands = [
            Hand(
                slot, partial(spawn, slot, plan.threads, request), settings.detectors.hang_s, self._take_back
            )
            for slot in range(plan.detectors)
        ]

    @property
    def _now_s(self) -> float:
        """The replay's clock, which stands still until the detectors are ready."""
        return self._journal.progress.timeline.end_s if self._zero is None else time.monotonic() - self._zero

    def replay(self, entries: Iterator[Entry]) -> Ending:
        threading.Thread(target=self._read_all, args=(entries,), daemon=True).start()  # A pipe may be silent.
        self._wait_for_detectors()
        self._zero = time.monotonic() - self._now_s
        tended = saved = time.monotonic()
        while self._reading or self._unwritten:
            self._deal()
            self._collect()
            self._write()
            if (now := time.monotonic()) > tended + TEND_EVERY_S:
                tended = now
                self._tend()
                due_s = next((work.due_s for entry in self._unwritten for work in entry.works), None)
                self._show(self._share_done, 0 if due_s is None else self._now_s - due_s)
            if now > saved + CHECKPOINT_EVERY_S:
                saved = now
                self._journal.checkpoint()
                require_our_node()
        self._journal.checkpoint()
        return self._ending()

    def stop(self) -> None:
        for hand in self._hands:
            hand.slot.kill()

    def _read_all(self, entries: Iterator[Entry]) -> None:
        try:
            for entry in entries:
                self._read.put(entry)
            self._read.put(None)
        except Exception as error:
            self._read.put(error)

    def _wait_for_detectors(self) -> None:
        """Not for one that the cluster has no room for, which joins in if it ever gets some."""
        while {hand.state for hand in self._hands} - {"pending"} != {"running"}:
            require_our_node()
            self._tend()
            time.sleep(TEND_EVERY_S / 2)

    def _tend(self) -> None:
        for hand in self._hands:
            hand.slot.tend()

    def _deal(self) -> None:
        hands = sorted((hand for hand in self._hands if hand.room), key=lambda hand: len(hand.works))
        room, now_s, due = sum(hand.room for hand in hands), self._now_s, deque[Work]()
        while len(due) < room and self._has_work() and (self._unsent[0].due_s or 0) <= now_s:
            due.append(self._unsent.popleft())
        for hand in hands:
            share = -(-len(due) * hand.room // room)
            room -= hand.room
            if share:
                hand.give([due.popleft() for _ in range(share)])

    def _has_work(self) -> bool:
        while not self._unsent and self._unwritten_bytes < MOST_UNWRITTEN_BYTES and not self._read.empty():
            entry = self._read.get()
            if isinstance(entry, BaseException):
                raise entry
            if entry is None:
                self._reading = False
            else:
                self._unwritten.append(entry)
                self._unwritten_bytes += _weight(entry)
                self._unsent += entry.works
        return bool(self._unsent)

    def _take_back(self, works: list[Work]) -> None:
        self._unsent.extendleft(reversed(works))

    def _collect(self) -> None:
        for hand in self._hands:
            hand.ask()
        calls = {hand.collecting: hand for hand in self._hands if hand.collecting}
        if not calls:
            time.sleep(TEND_EVERY_S / 2)
        elif ray.wait(list(calls), timeout=self._patience_s())[0]:
            for call in ray.wait(list(calls), num_returns=len(calls), timeout=0)[0]:
                calls[call].receive(self._now_s, partial(self._keep, calls[call]))

    def _patience_s(self) -> float:
        """How long there will be nothing to deal."""
        if not any(hand.room for hand in self._hands) or not (self._reading or self._unsent):
            return TEND_EVERY_S
        until_due_s = (self._unsent[0].due_s or 0) - self._now_s if self._unsent else 0
        return min(max(until_due_s, SHORTEST_WAIT_S), TEND_EVERY_S)

    def _keep(self, hand: Hand, findings: Findings) -> None:
        self._journal.keep_likenesses(findings.likenesses)
        for number, vectors in findings.features.items():
            self._journal.keep_features(hand.works[number].post_id, vectors)

    def _write(self) -> None:
        while self._unwritten and all(work.answer for work in self._unwritten[0].works):
            self._journal.write(entry := self._unwritten.popleft())
            self._unwritten_bytes -= _weight(entry)
            self._share_done = entry.share_read or self._share_done

    def _ending(self) -> Ending:
        self._wait_for_detectors()
        ready = [hand for hand in self._hands if hand.state == "running"]
        busiest: Slot = max(ready, key=lambda hand: hand.answered).slot
        log.info("timing the models without their caches")
        runtimes, costs = ray.get(busiest.actor.costs.remote())
        device = busiest.report.device.partition(":")[0]
        return Ending(detectors=len(ready), device=device, runtimes=runtimes, uncached_ms=costs)


def _weight(entry: Entry) -> int:
    return sum(2 * len(work.parcel.value) + WORK_BYTES for work in entry.works)
