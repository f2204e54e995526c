"""A new process from its start to its exit: the median of several, with the code compiled and in the page cache.

Each `run` has no server and a new data folder, so it creates the log and the views and starts every role.
"""

import statistics
import sys
import tempfile
from collections.abc import Iterator

from benchmarks.commands import ARMADA, seconds_of
from benchmarks.report import Result, main, scaled


def measure(scale: float) -> Iterator[Result]:
    times = range(scaled(11, scale))
    with tempfile.TemporaryDirectory(prefix="armada-benchmark-") as scratch:
        seconds_of(ARMADA, "run", "--data", f"{scratch}/warm-up", "--", "true")
        run_s = statistics.median(seconds_of(ARMADA, "run", "--data", f"{scratch}/{n}", "--", "true") for n in times)
    yield Result("cold `armada run -- true`", run_s, "s", at_most=1)
    help_s = statistics.median(seconds_of(ARMADA, "--help") for _ in times)
    python_s = statistics.median(seconds_of(sys.executable, "-c", "pass") for _ in times)
    yield Result("`armada --help`", help_s, "s", baseline=("python -c pass", python_s))


if __name__ == "__main__":
    main(measure)
