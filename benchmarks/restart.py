"""A scheduler's start from a snapshot, against its start from the first message.

The log holds the whole lives of 500,000 jobs that are still remembered, and 50,000 jobs that are queued. The clock runs
from the start of `armada scheduler` until it is ready, Python's imports included, with the files in the page cache.
There are three rounds. The more of a log's jobs are still queued, the less a snapshot saves, since each is indexed
again.
"""

import asyncio
import contextlib
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from armada_py import JobSpec, Submitter
from armada_py.api.folder import DataFolder
from armada_py.events import EventSequence
from armada_py.events.batching import MAX_EVENTS
from armada_py.events.message import Record
from armada_py.log.sqlite import SqliteLog
from benchmarks import fold
from benchmarks.commands import daemon, scratch_folder
from benchmarks.memory import until_accepted
from benchmarks.profiling import timed
from benchmarks.replay import repeated
from benchmarks.report import Result, main, scaled
from benchmarks.turns import Series, in_turns

_REPEATS = 10


def measure(scale: float) -> Iterator[Result]:
    jobs_per_set, queued = scaled(500, scale), scaled(50_000, scale)
    with scratch_folder() as data:
        with daemon("scheduler", data), Submitter(data) as submitter:
            submitter.submit_many([JobSpec(["python", "train.py"], array=queued)], job_set="backlog")
            asyncio.run(until_accepted(DataFolder(data).log, {}, queued))
        asyncio.run(_append_lives(DataFolder(data).log, jobs_per_set))
        whole = Series("from the first message", lambda: _start_s(data, from_snapshot=False))
        ours = Series("from a snapshot", lambda: _start_s(data, from_snapshot=True))
        in_turns(3, scale, whole, ours)
        ended = _REPEATS * fold.JOB_SETS * jobs_per_set
        yield ours.result(f"restart with {ended:,} jobs ended and {queued:,} queued", "s", whole, at_most=0.2)


async def _append_lives(path: Path, jobs_per_set: int) -> None:
    messages = repeated(list(fold.log_of_lives(jobs_per_set, MAX_EVENTS)), _REPEATS, expiring=False)
    log = SqliteLog(path)
    try:
        await log.append(
            [
                Record(each.partition, each.payload, EventSequence.FromString(each.payload).job_set_name)
                for each in messages
            ]
        )
    finally:
        await log.close()


def _start_s(data: Path, *, from_snapshot: bool) -> float:
    """It leaves a snapshot as it stops."""
    snapshots = DataFolder(data).snapshots
    if not from_snapshot:
        shutil.rmtree(snapshots)
    elif not any(snapshots.glob("*.snapshot")):
        raise RuntimeError("the scheduler left no snapshot")
    with contextlib.ExitStack() as running, timed():
        began = time.perf_counter()
        running.enter_context(daemon("scheduler", data))
        return time.perf_counter() - began


if __name__ == "__main__":
    main(measure)
