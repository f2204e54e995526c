"""What a benchmark returns, and the one way in which it is printed.

A benchmark is a module of this package with a function `measure(scale)` that yields `Result`s, and that ends in
`if __name__ == "__main__": main(measure)`. `scale` multiplies its sizes: 1 is the size that the docs report, and the
tests run it at 0.001. One that wants services names them in `NEEDS = ("pulsar", "postgres")`.
"""

import argparse
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from types import ModuleType

MISSED = 3
"""The exit code when every figure was measured, and one misses its target."""

_COLUMNS = {"measure": 58, "result": 20, "baseline": 44, "ratio": 6, "target": 16, "verdict": 7}


@dataclass(frozen=True)
class Result:
    """A target bounds the ratio to the baseline where there is one, and otherwise the value itself."""

    measure: str
    value: float
    unit: str
    _: KW_ONLY
    baseline: tuple[str, float] | None = None
    """Its name, and its value in the same unit, from the same run."""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def judged(self) -> float:
        return self.value / self.baseline[1] if self.baseline else self.value

    @property
    def is_met(self) -> bool:
        is_too_low = self.at_least is not None and self.judged < self.at_least
        is_too_high = self.at_most is not None and self.judged > self.at_most
        return not (is_too_low or is_too_high)

    def cells(self) -> list[str]:
        suffix = "x" if self.baseline else f" {self.unit}"
        bounds = {">=": self.at_least, "<=": self.at_most}
        target = ", ".join(f"{sign} {bound:g}{suffix}" for sign, bound in bounds.items() if bound is not None)
        return [
            self.measure,
            f"{_figure(self.value)} {self.unit}",
            f"{self.baseline[0]}: {_figure(self.baseline[1])} {self.unit}" if self.baseline else "",
            f"{self.judged:.2f}x" if self.baseline else "",
            target,
            ("met" if self.is_met else "MISSED") if target else "",
        ]


def scaled(size: int, scale: float, *, least: int = 1) -> int:
    return max(least, round(size * scale))


def needs(benchmark: ModuleType) -> tuple[str, ...]:
    return getattr(benchmark, "NEEDS", ())


def main(measure: Callable[[float], Iterable[Result]]) -> None:
    """Prints a Markdown table, each row as soon as it is measured."""
    benchmark = sys.modules[measure.__module__]
    scale = begin(benchmark.__doc__)
    if missing := [name for name in needs(benchmark) if not os.environ.get(f"{name.upper()}_URL")]:
        # Started for this benchmark alone, a service slows no other.
        rig = [sys.executable, "-m", "tests.rigs", "--full-jit", *missing, "--"]
        os.execv(sys.executable, [*rig, sys.executable, *sys.orig_argv[1:], "--no-header"])
    is_met = True
    for result in measure(scale):
        _print_row(result.cells())
        is_met &= result.is_met
    sys.exit(0 if is_met else MISSED)


def begin(description: str | None) -> float:
    """Reads the command line and prints the table's head. Returns the scale."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size (default: 1)")
    parser.add_argument("--no-header", action="store_true", help="print only the rows")
    options = parser.parse_args()
    if not options.no_header:
        _print_row(_COLUMNS)
        _print_row("-" * width for width in _COLUMNS.values())
    return float(options.scale)


def _print_row(cells: Iterable[str]) -> None:
    padded = (cell.ljust(width) for cell, width in zip(cells, _COLUMNS.values(), strict=True))
    print("|", " | ".join(padded), "|", flush=True)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
