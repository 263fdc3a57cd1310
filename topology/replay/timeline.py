"""Throughput, backlog and latency over a replay, in memory that does not grow with it."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate

from pydantic import BaseModel

from workers.report.evidence import Moment

MOST_SPELLS = 512
STEP = 1.05
"""Latencies are counted in bins that are this much wider each."""
LEAST_LATENCY_S = 1e-4


class Spell(BaseModel):
    arrived: int = 0
    latencies: dict[int, int] = {}
    """The posts answered in it, by bin."""
    lag_s: float = 0
    """At its end."""


class Timeline(BaseModel):
    """Times are seconds of replaying."""

    spell_s: float = 1
    spells: list[Spell] = []
    end_s: float = 0

    def add(self, due_s: float, answered_s: float, latency_s: float) -> None:
        """Call it in the order in which the posts fell due."""
        while answered_s >= MOST_SPELLS * self.spell_s:
            self._coarsen()
        spells, width = self.spells, self.spell_s
        last = int(answered_s / width)
        while len(spells) <= last:
            if spells:  # All earlier posts were answered by the end of that spell, so this is the oldest.
                spells[-1].lag_s = max(len(spells) * width - due_s, 0)
            spells.append(Spell())
        spells[min(int(due_s / width), last)].arrived += 1
        latencies, size = spells[last].latencies, round(math.log(max(latency_s, LEAST_LATENCY_S), STEP))
        latencies[size] = latencies.get(size, 0) + 1
        self.end_s = max(self.end_s, answered_s)

    def _coarsen(self) -> None:
        pairs = [self.spells[start : start + 2] for start in range(0, len(self.spells), 2)]
        self.spell_s *= 2
        self.spells = [
            Spell(arrived=sum(each.arrived for each in pair), latencies=_pooled(pair), lag_s=pair[-1].lag_s)
            for pair in pairs
        ]

    def latency_s(self, share: float) -> float | None:
        return _quantile(_pooled(self.spells), share)

    def moments(self, *, paced: bool) -> list[Moment]:
        answered = [sum(spell.latencies.values()) for spell in self.spells]
        waiting = accumulate(
            spell.arrived - count for spell, count in zip(self.spells, answered, strict=True)
        )
        return [
            Moment(
                at_s=min(number * self.spell_s, self.end_s),
                arrived=spell.arrived,
                answered=count,
                waiting=backlog if paced else None,
                lag_s=spell.lag_s if paced else None,
                latency_p50_s=_quantile(spell.latencies, 0.5),
                latency_p99_s=_quantile(spell.latencies, 0.99),
            )
            for number, (spell, count, backlog) in enumerate(
                zip(self.spells, answered, waiting, strict=True), 1
            )
        ]


def _pooled(spells: Iterable[Spell]) -> dict[int, int]:
    pooled = Counter[int]()
    for spell in spells:
        pooled.update(spell.latencies)
    return dict(pooled)


def _quantile(latencies: dict[int, int], share: float) -> float | None:
    left = share * sum(latencies.values())
    for size in sorted(latencies):
        if (left := left - latencies[size]) <= 0:
            return float(f"{STEP**size:.3g}")
    return None
