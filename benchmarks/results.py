"""A measured figure, its verdict, and how both are spelled."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass

COLUMNS = ("measure", "result", "baseline", "ratio", "target", "verdict")
MET, MISSED, UNKNOWN = "met", "MISSED", "UNKNOWN"

Spread = tuple[float, float]


@dataclass(frozen=True)
class Result:
    """A target bounds the ratio to the baseline where there is one, and otherwise the value itself."""

    measure: str
    value: float
    unit: str
    _: KW_ONLY
    baseline: tuple[str, float] | None = None
    """Its name, and its value in the same unit, from the same run. That is NaN for a peer that failed."""
    at_least: float | None = None
    at_most: float | None = None
    spread: Spread | None = None
    baseline_spread: Spread | None = None
    bar: str = ""
    """With a name here, it and its baseline are bars in the benchmark's chart."""
    explain: Callable[[], str] | None = None
    """Finds out, as Markdown, why it missed. By default the whole benchmark is run again, smaller, and profiled."""

    @property
    def judged(self) -> float:
        return self.value / (self.baseline[1] or math.nan) if self.baseline else self.value

    @property
    def verdict(self) -> str:
        if self.baseline and math.isnan(self.baseline[1]):
            return UNKNOWN
        if self.at_least is None and self.at_most is None:
            return ""
        is_high_enough = self.at_least is None or self.judged >= self.at_least
        is_low_enough = self.at_most is None or self.judged <= self.at_most
        return MET if is_high_enough and is_low_enough else MISSED

    def cells(self) -> list[str]:
        suffix = "x" if self.baseline else f" {self.unit}"
        bounds = {">=": self.at_least, "<=": self.at_most}
        target = ", ".join(f"{sign} {bound:g}{suffix}" for sign, bound in bounds.items() if bound is not None)
        against = (
            f"{self.baseline[0]}: {self._spelled(self.baseline[1], self.baseline_spread)}" if self.baseline else ""
        )
        ratio = f"{self.judged:.{self._decimals()}f}x" if self.baseline and not math.isnan(self.judged) else ""
        return [self.measure, self._spelled(self.value, self.spread), against, ratio, target, self.verdict]

    def _decimals(self) -> int:
        """Enough that a miss does not read as its target."""
        is_close = self.verdict == MISSED and round(self.judged, 2) in (self.at_least, self.at_most)
        return 4 if is_close else 2

    def _spelled(self, value: float, spread: Spread | None) -> str:
        if math.isnan(value):
            return "did not run"
        between = f" ({figure(spread[0])} to {figure(spread[1])})" if spread else ""
        return f"{figure(value)} {self.unit}{between}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table(columns: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(map(row, [columns, ["---"] * len(columns), *rows]))
