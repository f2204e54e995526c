"""The work that every system is given, ours included, and how it is timed."""

import shutil
import time
from collections.abc import Callable

TRUE = shutil.which("true") or "/bin/true"
SLOTS = 2
WARM_UP_JOBS = 20

_PAUSE_S = 0.06
"""Any sooner, and HyperQueue takes 40 ms longer."""


def commands_of(batch: int, size: int, differ: bool) -> list[list[str]]:
    return [[TRUE, str(number)] if differ else [TRUE] for number in range(batch * size, (batch + 1) * size)]


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def warm_rate(run: Callable[[int], object], jobs: int) -> float:
    run(WARM_UP_JOBS)
    return jobs / seconds_of(lambda: run(jobs))


def latencies_ms(run_one: Callable[[], object], times: int) -> list[float]:
    """Each job finds the system idle. The first is not counted."""
    found = []
    for _ in range(times + 1):
        found.append(1000 * seconds_of(run_one))
        time.sleep(_PAUSE_S)
    return found[1:]
