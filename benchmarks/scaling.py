"""Ten times the jobs, the nodes or the queues, against the time and memory of the smaller size.

Each turn is a new process that runs the fold and the policy on the workload of `scheduling`: jobs are queued and
accepted, and then nodes join and are filled. Time is CPU time, and memory is the growth of what is resident. There are
three rounds.

| what grows | from | beside | what is counted |
| --- | --- | --- | --- |
| jobs | 10,000 | 100 nodes, 100 queues | all |
| nodes | 1,000, each with 10 jobs to choose from | 100 queues | from when the nodes join |
| queues | 100, each with 50 jobs | 500 nodes | all, and the rounds after each of 50 jobs then ends |
"""

import functools
import time
from collections.abc import Iterator
from typing import NamedTuple

import psutil

from benchmarks.profiling import timed
from benchmarks.report import Result, main, scaled
from benchmarks.turns import Series, in_turns
from benchmarks.virtual import MixedCluster, in_new_process

_ENDINGS = 50
_TARGET = 12


class _Size(NamedTuple):
    jobs: int
    nodes: int
    queues: int


def measure(scale: float) -> Iterator[Result]:
    for what, whole, growing in (
        ("jobs", _Size(10_000, 100, 100), ["jobs"]),
        ("nodes", _Size(10_000, 1000, 100), ["nodes", "jobs"]),
        ("queues", _Size(5000, 500, 100), ["queues", "jobs"]),
    ):
        small = _Size(*(scaled(each, scale, least=5) for each in whole))
        large = small._replace(**{name: 10 * getattr(small, name) for name in growing})
        (small_s, small_mib), (large_s, large_mib) = (_series(what, size) for size in (small, large))
        in_turns(3, scale, small_s, large_s)
        memory = large_mib.result(f"memory for {large_s.name}", "MiB", small_mib, at_most=_TARGET, explain=None)
        yield large_s.result(f"time for {large_s.name}", "s", small_s, at_most=_TARGET)
        yield memory


def _series(what: str, size: _Size) -> tuple[Series, Series]:
    """Of time and of memory. A turn of the first gives a figure to both."""
    name = f"{getattr(size, what):,} {what}"
    memory = Series(name, list)
    return Series(name, functools.partial(_turn, what, size, memory)), memory


def _turn(what: str, size: _Size, memory: Series) -> float:
    with timed():
        seconds, growth = in_new_process(_work, what, *size)
    memory.figures.append(growth / 2**20)
    return seconds


def _work(what: str, jobs: int, nodes: int, queues: int) -> tuple[float, int]:
    warm_up = MixedCluster(5, 1)  # So that no import is counted.
    warm_up.queue(100)
    warm_up.fill()
    before = _spent()
    cluster = MixedCluster(nodes, queues)
    cluster.queue(jobs)
    before = _spent() if what == "nodes" else before
    cluster.fill()
    cluster.endings_ms(_ENDINGS if what == "queues" else 0)
    after = _spent()
    return after[0] - before[0], after[1] - before[1]


def _spent() -> tuple[float, int]:
    return time.process_time(), psutil.Process().memory_info().rss


if __name__ == "__main__":
    main(measure)
