"""Memory for each queued job against HyperQueue's, and over a soak of a million jobs.

The figure is the growth of a server's resident memory, and so counts caches and all that the allocator keeps. `armada
up --cpus 0` and HyperQueue are given the batches of `submit`: equal commands in three rounds, and differing ones in
one. `armada scheduler` alone is given 250,000 jobs, once, in arrays of 10,000.

In the soak, 1,000 waves of 1,000 jobs run to their ends, each wave with a job set and a command of its own. It is the
real fold, index and policy, in a process with no log, views or executors, on a virtual clock that covers ten times the
default retention. The most that it has grown in the last fifth is set against the most in the second fifth, by when
tombstones are expiring.
"""

import asyncio
import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

import psutil

from armada_py import Client, JobSpec, Submitter
from armada_py.api.folder import DataFolder
from armada_py.events import EventSequence
from armada_py.events.build import NS_PER_S
from armada_py.events.message import Position
from armada_py.log.protocol import start_of
from armada_py.log.sqlite import SqliteLog
from armada_py.policy.config import SchedulerConfig
from armada_py.spec.quantities import CPU
from armada_py.spec.submit import templates
from armada_py.state.model import DEFAULT_QUEUE
from armada_py.state.states import JobState
from benchmarks import profiling
from benchmarks.commands import daemon, scratch_folder
from benchmarks.peers.calling import HYPERQUEUE, Peer
from benchmarks.peers.work import commands_of
from benchmarks.report import Result, main, scaled
from benchmarks.submit import await_queued, batches_of, submit
from benchmarks.turns import Series, in_turns, of_peers
from benchmarks.virtual import Cluster, in_new_process

_JOBS_PER_SET = 10_000
_PATIENCE_S = 300
_TARGET = 0.6
_RETENTIONS = 10


def measure(scale: float) -> Iterator[Result]:
    batches, size = batches_of(100_000, scale)
    in_arrays, traced = scaled(250_000, scale), scaled(batches, 0.1)
    for kind, rounds in (("equal", 3), ("differing", 1)):
        work = (batches, size, kind == "differing")
        ours = Series(f"armada up, {kind} commands", functools.partial(_growth_of_up, *work))
        peers = of_peers([HYPERQUEUE], functools.partial(_growth_of_peer, work))
        in_turns(rounds, scale, ours, *peers.values())
        if theirs := peers.get(HYPERQUEUE):
            theirs.name += f", {kind} commands"
        explain = functools.partial(profiling.of_heap, functools.partial(_queued, traced, *work[1:]), traced * size)
        rest = {"at_most": _TARGET if theirs else None, "explain": explain}
        yield ours.result(f"`armada up`, {batches * size:,} {kind} commands", "B/job", theirs, bar=ours.name, **rest)
        if kind == "equal":
            alone = Series("armada scheduler, arrays", lambda: _growth_of_scheduler(in_arrays))
            alone.take_turn()
            yield alone.result(f"`armada scheduler`, {in_arrays:,} in arrays", "B/job", theirs, bar=alone.name, **rest)
    waves, size = scaled(1000, scale**0.5), scaled(1000, scale**0.5)
    growths = in_new_process(_soak, waves, size)
    early, late = (max(growths[fifth * waves // 5 : (fifth + 1) * waves // 5]) / 2**20 for fifth in (1, 4))
    yield Result(
        f"growth at the end of a soak of {waves * size:,} jobs",
        late,
        "MiB",
        baseline=("in its second fifth", early),
        at_most=1.1,
        explain=lambda: profiling.of_heap(lambda: list(_waves(waves // 5, size))[-1], waves // 5 * size),
    )


def _growth_of_up(batches: int, size: int, differ: bool) -> float:
    with scratch_folder() as data, daemon("up", data, "--port", "0", "--cpus", "0") as up, Client(data=data) as client:
        submit(client, batches, size, differ)
        await_queued(client, size)
        before = _resident(up.pid)
        for batch in range(batches):
            submit(client, batch, size, differ)
        asyncio.run(until_accepted(DataFolder(data).log, {}, (batches + 1) * size))
        await_queued(client, (batches + 1) * size)
        return (_resident(up.pid) - before) / (batches * size)


def _growth_of_peer(work: tuple[int, int, bool], peer: Peer) -> float:
    return float(peer.call("queue", *work)[1])


def _growth_of_scheduler(jobs: int) -> float:
    with scratch_folder() as data, daemon("scheduler", data) as process, Submitter(data) as submitter:
        positions: dict[int, Position] = {}

        def queue(first: int, count: int) -> None:
            spec = JobSpec(["python", "train.py", f"--seed={first}"], cpu=2, memory="4Gi", array=count)
            submitter.submit_many([spec], job_set=f"set-{first}")
            asyncio.run(until_accepted(DataFolder(data).log, positions, count))

        queue(jobs, 1)  # The first job makes it import what checks a pod spec.
        before = _resident(process.pid)
        for first in range(0, jobs, _JOBS_PER_SET):
            queue(first, min(_JOBS_PER_SET, jobs - first))
        return (_resident(process.pid) - before) / jobs


def _queued(batches: int, size: int, differ: bool) -> Cluster:
    cluster = Cluster()
    for batch in range(batches):
        shapes = [next(templates(JobSpec(command))) for command in commands_of(batch, size, differ)]
        cluster.submit(DEFAULT_QUEUE, "default", shapes)
        cluster.settle()
    return cluster


def _soak(waves: int, size: int) -> list[int]:
    before = _resident()
    return [_resident() - before for _ in _waves(waves, size)]


def _waves(waves: int, size: int) -> Iterator[Cluster]:
    cluster = Cluster()
    cluster.join([{CPU: 10_000}] * -(-size // 10))
    for wave in range(waves):
        cluster.now_ns += int(SchedulerConfig().retention_s * _RETENTIONS / waves * NS_PER_S)
        shape = next(templates(JobSpec(["python", "train.py", f"--seed={wave}"])))
        job_ids = cluster.submit(DEFAULT_QUEUE, f"set-{wave}", [shape] * size)
        cluster.settle()
        cluster.end_all()
        cluster.settle()
        partitions = cluster.state.partitions
        outcomes = [each.tombstones[id_].outcome for each in partitions for id_ in job_ids if id_ in each.tombstones]
        if outcomes != [JobState.SUCCEEDED] * size:
            raise RuntimeError(f"not every job of wave {wave} succeeded")
        yield cluster


def _resident(pid: int | None = None) -> int:
    return psutil.Process(pid).memory_info().rss


async def until_accepted(path: Path, positions: dict[int, Position], jobs: int) -> None:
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
