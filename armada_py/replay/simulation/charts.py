"""Charts as inline SVG. Every text is escaped here."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from html import escape
from typing import NamedTuple

from armada_py.text import printable

COLOURS = 9
"""The page defines the classes c0 to c8. The last is grey, for the rest."""
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 560, 56, 16, 10, 26
_TIME_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, *(3600 * hours for hours in (1, 2, 3, 6, 12)))


class Axis(NamedTuple):
    most: float
    ticks: Sequence[float]
    label: Callable[[float], str]


class Bar(NamedTuple):
    row: int
    start: float
    end: float
    style: str
    title: str


def text(words: str) -> str:
    return escape(printable(words))


def time_axis(most_s: float, label: Callable[[float], str]) -> Axis:
    most_s = most_s or 1
    day_steps = (86400 * digit * 10**power for power in range(6) for digit in (1, 2, 5))
    small_steps = (digit * 10.0**power for power in range(-3, 0) for digit in (1, 2, 5))
    step = next((each for each in (*small_steps, *_TIME_STEPS_S, *day_steps) if most_s / each <= 7), most_s)
    return Axis(most_s, [step * count for count in range(math.floor(most_s / step) + 1)], label)


def fraction_axis(most: float = 1) -> Axis:
    most = next((each for each in (0.01, 0.02, 0.04, 0.1, 0.2, 0.4, 1) if most <= each * 1.001), math.ceil(most))
    return Axis(most, [most * quarter / 4 for quarter in range(5)], lambda value: f"{100 * value:g}%")


def lines(title: str, x: Axis, y: Axis, series: Mapping[str, Sequence[tuple[float, float]]]) -> str:
    frame = _Frame(x, y, 220)
    shapes = (
        f'<polyline class="line c{number % COLOURS}" points="{frame.points(points)}"/>'
        for number, points in enumerate(series.values())
    )
    return frame.figure(title, "".join(shapes), dict(enumerate(series)))


def stacked(
    title: str, x: Axis, y: Axis, xs: Sequence[float], series: Mapping[int, tuple[str, Sequence[float]]]
) -> str:
    """`series` is by colour."""
    frame, below, shapes = _Frame(x, y, 220), [0.0] * len(xs), []
    for colour, (name, values) in series.items():
        above = [base + value for base, value in zip(below, values, strict=True)]
        outline = [*zip(xs, above, strict=True), *reversed(list(zip(xs, below, strict=True)))]
        title_tag = f"<title>{text(name)}</title>"
        shapes.append(f'<polygon class="c{colour}" points="{frame.points(outline)}">{title_tag}</polygon>')
        below = above
    return frame.figure(title, "".join(shapes), {colour: name for colour, (name, _) in series.items()})


def bars(title: str, x: Axis, rows: int, found: Sequence[Bar], legend: Mapping[int | str, str]) -> str:
    frame = _Frame(x, Axis(rows or 1, [], str), 340)
    height = min((frame.y(0) - frame.y(1)) * 0.85, 14)
    shapes = (
        f'<rect class="{bar.style}" x="{frame.x(bar.start):.1f}" y="{frame.y(rows - bar.row):.1f}"'
        f' height="{height:.2f}" width="{max(frame.x(bar.end) - frame.x(bar.start), 0.8):.1f}">'
        f"<title>{text(bar.title)}</title></rect>"
        for bar in found
    )
    return frame.figure(title, "".join(shapes), legend)


class _Frame:
    def __init__(self, x: Axis, y: Axis, height: int) -> None:
        self._x, self._y, self._height = x, y, height

    def x(self, value: float) -> float:
        return _LEFT + (_WIDTH - _LEFT - _RIGHT) * min(max(value / self._x.most, 0), 1)

    def y(self, value: float) -> float:
        return self._height - _BOTTOM - (self._height - _TOP - _BOTTOM) * min(max(value / self._y.most, 0), 1)

    def points(self, points: Sequence[tuple[float, float]]) -> str:
        return " ".join(f"{self.x(x):.1f},{self.y(y):.1f}" for x, y in points)

    def figure(self, title: str, shapes: str, legend: Mapping[int, str] | Mapping[int | str, str]) -> str:
        keys = "".join(
            f'<li><i class="{style if isinstance(style, str) else f"c{style % COLOURS}"}"></i>{text(name[:40])}</li>'
            for style, name in legend.items()
        )
        return (
            f'<figure><figcaption>{text(title)}</figcaption><svg viewBox="0 0 {_WIDTH} {self._height}" role="img"'
            f' aria-label="{text(title)}">{"".join(self._grid())}{shapes}</svg><ul class="legend">{keys}</ul></figure>'
        )

    def _grid(self) -> Iterator[str]:
        for tick in self._y.ticks:
            y = self.y(tick)
            yield f'<path class="grid" d="M{_LEFT} {y:.1f}H{_WIDTH - _RIGHT}"/>'
            yield f'<text x="{_LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{text(self._y.label(tick))}</text>'
        for tick in self._x.ticks:
            x = self.x(tick)
            yield f'<path class="grid" d="M{x:.1f} {_TOP}V{self.y(0) + 4:.1f}"/>'
            yield f'<text x="{x:.1f}" y="{self._height - 6}" text-anchor="middle">{text(self._x.label(tick))}</text>'
