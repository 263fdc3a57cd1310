"""The geometry of a chart. templates/parts.html draws it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[float] = (0, 0.25, 0.5, 0.75, 1)
    """From zero to the axis's end."""
    written: Callable[[float], str] = "{:,g}".format

    @classmethod
    def up_to(cls, title: str, most: float, least_step: float = 0) -> Self:
        """With at most five round steps."""
        most = most or 1
        unit = 10.0 ** math.floor(math.log10(most / 5))
        step = max(least_step, next(unit * each for each in (1, 2, 5, 10) if unit * each * 5 >= most))
        return cls(title, [step * n for n in range(math.ceil(most / step) + 1)], _short)


def _short(value: float) -> str:
    return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k" if value >= 1e3 else f"{value:g}"


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    """A class in templates/report.css."""
    points: Sequence[Point]
    marks: Literal["line", "dots", "both", "guide"] = "line"


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x: Axis | None
    y: Axis | None
    """Without axes, points lie between 0 and 1."""
    series: Sequence[Series]

    width: ClassVar = 360
    height: ClassVar = 270
    right: ClassVar = 343
    top: ClassVar = 10

    @property
    def left(self) -> int:
        return 54 if self.y else self.width - self.right

    @property
    def bottom(self) -> int:
        return self.height - (42 if self.x else self.top)

    def x_ticks(self) -> Iterator[tuple[float, str]]:
        return _ticks(self.x, self.left, self.right)

    def y_ticks(self) -> Iterator[tuple[float, str]]:
        return _ticks(self.y, self.bottom, self.top)

    def line(self, series: Series) -> str:
        return "M" + " ".join(self._places(series))

    def dots(self, series: Series) -> str:
        """Strokes of no length, whose round ends are the dots: a tenth of the size of circles."""
        return "".join(f"M{place}h0" for place in dict.fromkeys(self._places(series)))

    def _places(self, series: Series) -> Iterator[str]:
        for x, y in series.points:
            yield f"{_at(x, self.x, self.left, self.right)},{_at(y, self.y, self.bottom, self.top)}"


def _at(value: float, axis: Axis | None, start: int, end: int) -> float:
    return round(start + (end - start) * value / (axis.ticks[-1] if axis else 1), 1)


def _ticks(axis: Axis | None, start: int, end: int) -> Iterator[tuple[float, str]]:
    if axis:
        yield from ((_at(tick, axis, start, end), axis.written(tick)) for tick in axis.ticks)
