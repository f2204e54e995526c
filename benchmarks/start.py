"""A cold `armada run`, from the start of its process to its exit.

Each has no server and a new data folder, so it creates the log and the views and starts every role. The code is
compiled and in the page cache. There are seven rounds.
"""

import sys
from collections.abc import Iterator

from benchmarks.commands import ARMADA, scratch_folder, seconds_of
from benchmarks.profiling import timed
from benchmarks.report import Result, main
from benchmarks.turns import Series, in_turns


def measure(scale: float) -> Iterator[Result]:
    _run_s()
    run, help_ = Series("run", _run_s), Series("help", lambda: seconds_of(ARMADA, "--help"))
    python = Series("python -c pass", lambda: seconds_of(sys.executable, "-c", "pass"))
    in_turns(7, scale, run, help_, python)
    yield run.result("cold `armada run -- true`", "s", at_most=1)
    yield help_.result("`armada --help`", "s", python)


def _run_s() -> float:
    with scratch_folder() as data, timed():
        return seconds_of(ARMADA, "run", "--data", data, "--", "true")


if __name__ == "__main__":
    main(measure)
