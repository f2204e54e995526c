"""How much a real `armada scheduler` grows for each job that is queued.

Jobs go to its log in job sets of 10,000, and it accepts them; no executor has joined, so they stay queued. The figure
is the growth of its resident memory, which counts the state, the policy's index and all that the allocator keeps.
"""

import asyncio
import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from armada_py import JobSpec, Submitter
from armada_py.api.folder import DataFolder
from armada_py.events import EventSequence
from armada_py.events.message import Position
from armada_py.log.protocol import start_of
from armada_py.log.sqlite import SqliteLog
from benchmarks.commands import daemon
from benchmarks.report import Result, main, scaled

_JOBS_PER_SET = 10_000
_PATIENCE_S = 300

Specs = Callable[[range], list[JobSpec]]


def measure(scale: float) -> Iterator[Result]:
    # Writing different specs is slow. Tables double as they grow, so at a quarter of the size they are just as full.
    for kind, specs, size in (("in arrays", _an_array, 1_000_000), ("every spec different", _all_different, 250_000)):
        jobs = scaled(size, scale)
        yield Result(f"scheduler memory, {jobs:,} queued, {kind}", _growth(jobs, specs) / jobs, "B/job", at_most=600)


def _an_array(numbers: range) -> list[JobSpec]:
    return [_spec(numbers.start, array=len(numbers))]


def _all_different(numbers: range) -> list[JobSpec]:
    return list(map(_spec, numbers))


def _spec(seed: int, array: int | None = None) -> JobSpec:
    return JobSpec(["python", "train.py", f"--seed={seed}"], cpu=2, memory="4Gi", array=array)


def _growth(jobs: int, specs: Specs) -> int:
    with tempfile.TemporaryDirectory(prefix="armada-benchmark-") as scratch:
        data = Path(scratch)
        with daemon("scheduler", data) as process, Submitter(data) as submitter:
            positions: dict[int, Position] = {}

            def queue(numbers: range) -> None:
                submitter.submit_many(specs(numbers), job_set=f"set-{numbers.start}")
                asyncio.run(_until_accepted(DataFolder(data).log, positions, len(numbers)))

            queue(range(1))  # The first job makes it import what checks a pod spec.
            before = psutil.Process(process.pid).memory_info().rss
            for start in range(1, jobs + 1, _JOBS_PER_SET):
                queue(range(start, min(start + _JOBS_PER_SET, jobs + 1)))
            return psutil.Process(process.pid).memory_info().rss - before


async def _until_accepted(path: Path, positions: dict[int, Position], jobs: int) -> None:
    """Follows the log from `positions`, which it moves on."""
    log = SqliteLog(path)
    try:
        async with asyncio.timeout(_PATIENCE_S), contextlib.aclosing(log.follow(start_of(log) | positions)) as batches:
            while jobs:
                for message in await anext(batches):
                    positions[message.partition] = Position(message.ordinal + 1, message.cursor)
                    events = EventSequence.FromString(message.payload).events
                    jobs -= sum(event.HasField("jobValidated") for event in events)
    finally:
        await log.close()


if __name__ == "__main__":
    main(measure)
