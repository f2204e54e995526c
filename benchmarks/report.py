"""Running one benchmark, and reporting what it finds.

A benchmark is a module of this package with a function `measure(scale)` that yields `Result`s, and that ends in
`if __name__ == "__main__": main(measure)`. Its docstring is its method, as the page shows it. `scale` multiplies its
sizes: 1 is the size that the docs report, and the tests run it at 0.001. One that wants services names them in
`NEEDS = ("pulsar", "postgres")`.
"""

import functools
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType

import psutil

from benchmarks import options, page, profiling, results
from benchmarks.results import Result

__all__ = ["MISSED", "NotMeasuredError", "Result", "main", "needs", "print_header", "scaled"]

MISSED = 3
"""The exit code when every figure was measured, and one misses its target."""

_WIDTHS = (58, 34, 50, 7, 12, 7)
_PROFILED_SCALE = 0.1

Measure = Callable[[float], Iterable[Result]]


class NotMeasuredError(Exception):
    """The benchmark needs something that only its user can give."""


def scaled(size: int, scale: float, *, least: int = 1) -> int:
    return max(least, round(size * scale))


def needs(benchmark: ModuleType) -> tuple[str, ...]:
    return getattr(benchmark, "NEEDS", ())


def main(measure: Measure) -> None:
    """Prints a Markdown table, each row as soon as it is measured."""
    benchmark = sys.modules[measure.__module__]
    chosen = options.read(options.parser_for(benchmark.__doc__))
    if not chosen.no_header:
        print_header()
    if (busy_percent := chosen.busy_percent) is None:
        busy_percent = psutil.cpu_percent(1) if chosen.write else 0
    if missing := [name for name in needs(benchmark) if not os.environ.get(f"{name.upper()}_URL")]:
        # Started for this benchmark alone, a service slows no other.
        rig = [sys.executable, "-m", "tests.rigs", "--full-jit", *missing, "--"]
        os.execv(
            sys.executable, [*rig, sys.executable, *sys.orig_argv[1:], "--no-header", f"--busy-percent={busy_percent}"]
        )
    name = Path(benchmark.__file__ or "").stem
    run = page.Run(name, benchmark.__doc__ or "", chosen.scale, busy_percent)
    try:
        _measure(measure, run, explaining=bool(chosen.profile))
    except NotMeasuredError as error:
        print(f"{name} is not measured: {error}", file=sys.stderr)
        return
    if chosen.write:
        page.write(chosen.page, run)
    verdicts = {each.verdict for each in run.results}
    sys.exit(1 if results.UNKNOWN in verdicts else MISSED if results.MISSED in verdicts else 0)


def print_header() -> None:
    _print_row(results.COLUMNS)
    _print_row("-" * width for width in _WIDTHS)


def _measure(measure: Measure, run: page.Run, *, explaining: bool) -> None:
    """A miss that can explain itself does so at once, while whatever it was measured on is still there."""
    began_s = time.monotonic()
    explained: dict[Callable[[], str], list[Result]] = {}
    texts: dict[Callable[[], str], str] = {}
    whole = functools.partial(profiling.of_all, lambda: list(measure(run.scale * _PROFILED_SCALE)))
    for result in measure(run.scale):
        _print_row(result.cells())
        run.results.append(result)
        if explaining and result.verdict == results.MISSED:
            explained.setdefault(result.explain or whole, []).append(result)
            if result.explain and result.explain not in texts:
                texts[result.explain] = _explanation(result.explain)
    if whole in explained:
        texts[whole] = f"This is of the whole benchmark, at {_PROFILED_SCALE:g} of its size. {_explanation(whole)}"
    for explain, misses in explained.items():
        measures = "; ".join(dict.fromkeys(each.measure for each in misses))
        run.explanations.append(f"**Missed: {measures}.** {texts[explain]}")
        print(f"\n{run.explanations[-1]}\n", file=sys.stderr)
    run.seconds = time.monotonic() - began_s


def _explanation(explain: Callable[[], str]) -> str:
    try:
        return explain()
    except Exception as error:  # The figures are still good.
        print(f"error: no profile: {error!r}", file=sys.stderr)
        return "Its profile could not be taken."


def _print_row(cells: Iterable[str]) -> None:
    print(results.row(cell.ljust(width) for cell, width in zip(cells, _WIDTHS, strict=True)), flush=True)
