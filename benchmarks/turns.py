"""Measuring things in turns, so that a change in the machine's load falls on all alike."""

import functools
import math
import statistics
import sys
from collections.abc import Callable, Iterable
from typing import Any

from benchmarks import options, profiling
from benchmarks.installing import ToolError
from benchmarks.peers.calling import Peer
from benchmarks.results import Result, Spread

_MANY = 20


class Series:
    """Something to measure, and its figures so far. A turn gives one figure or several."""

    def __init__(self, name: str, turn: Callable[[], float | list[float]]) -> None:
        self.name = name
        self.turn = turn
        self.figures: list[float] = []
        self.has_failed = False
        self.profile = functools.partial(profiling.of_timed, turn)

    def take_turn(self) -> None:
        """A peer that fails drops out, and the others go on."""
        try:
            found = [] if self.has_failed else self.turn()
        except ToolError as error:
            print(f"error: {self.name}: {error}", file=sys.stderr)
            self.has_failed = True
        else:
            self.figures += found if isinstance(found, list) else [found]

    @property
    def median(self) -> float:
        return math.nan if self.has_failed else statistics.median(self.figures)

    @property
    def spread(self) -> Spread | None:
        """The least and the most; of many figures, the quartiles."""
        if len(self.figures) >= _MANY:
            low, _, high = statistics.quantiles(self.figures)
            return low, high
        return (min(self.figures), max(self.figures)) if len(self.figures) > 1 else None

    def result(self, measure: str, unit: str, against: "Series | None" = None, **rest: Any) -> Result:
        if against:
            rest |= {"baseline": (against.name, against.median), "baseline_spread": against.spread}
        return Result(measure, self.median, unit, spread=self.spread, **{"explain": self.profile, **rest})


def in_turns(rounds: int, scale: float, *series: Series) -> None:
    """Every other round is backwards. At a size that only shows whether a benchmark works, there is one."""
    for number in range(rounds if scale >= 0.01 else 1):
        for each in series[:: -1 if number % 2 else 1]:
            each.take_turn()


def of_peers(peers: Iterable[Peer], turn: Callable[[Peer], float | list[float]]) -> dict[Peer, Series]:
    """Those that the user has not left out."""
    wanted = [peer for peer in peers if peer.module in options.chosen.peers]
    return {peer: Series(peer.name, functools.partial(turn, peer)) for peer in wanted}
