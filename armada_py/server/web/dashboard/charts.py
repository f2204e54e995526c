"""The geometry of charts, in a box of 100 by 100 that the page stretches."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from armada_py.state.states import JobState

K = TypeVar("K")


class Piece(NamedTuple):
    kind: object
    value: float
    start: float
    length: float


class Area(NamedTuple):
    top: int
    line: str
    """An SVG path."""


class Bars(NamedTuple):
    top: int
    stacks: list[list[Piece]]


def stacked(values: Iterable[tuple[K, float]], whole: float | None = None) -> list[Piece]:
    """One after another, as parts of `whole` or else of their sum."""
    present = [(kind, value) for kind, value in values if value > 0]
    whole = max(whole or 0, sum(value for _, value in present))
    starts = itertools.accumulate((value for _, value in present), initial=0.0)
    return [
        Piece(kind, value, round(100 * start / whole, 2), round(100 * value / whole, 2))
        for (kind, value), start in zip(present, starts, strict=False)
    ]


def by_state(counts: Mapping[JobState, int], whole: int = 0) -> list[Piece]:
    """What has ended comes first, as in a progress bar."""
    order = [*(state for state in JobState if state.ended), *(state for state in reversed(JobState) if not state.ended)]
    return stacked(((state, counts[state]) for state in order), whole)


def area(values: Sequence[int]) -> Area:
    top = _round_top(max(values))
    heights = [f"{100 - 100 * value / top:.1f}" for value in values]
    points = (f"L{100 * (at + 1) / len(values):.2f} {height}" for at, height in enumerate(heights))
    return Area(top, f"M0 {heights[0]}{''.join(points)}")


def bars(columns: Sequence[Mapping[K, int]]) -> Bars:
    top = _round_top(max(sum(column.values()) for column in columns))
    return Bars(top, [stacked(column.items(), top) for column in columns])


def _round_top(most: int) -> int:
    """The least round number that is as large, and has a whole half."""
    unit = int(10 ** math.floor(math.log10(max(most, 1))))
    tops = (unit * tenths // 10 for tenths in (10, 12, 16, 20, 30, 40, 60, 80, 100))
    return next(top for top in tops if top >= most and top % 2 == 0)
