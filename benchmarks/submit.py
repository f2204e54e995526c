"""Submitting 100,000 jobs in batches of 1,000 to a new `armada up` with no worker, against HyperQueue.

Both clients describe each job by itself, in Python, and the clock covers that. Ours returns once a batch is synced to
the log, while `armada up` also folds the jobs, rules on them and writes their rows. `armada server` alone shows what
the API takes where the scheduler and the ingesters have other cores. The jobs are also sent as one array. HyperQueue's
Python client has no arrays, so that row is not like with like and has no target. There are three rounds.
"""

import contextlib
import functools
import time
from collections.abc import Iterator

from armada_py import Client, JobSpec
from benchmarks.commands import daemon, scratch_folder
from benchmarks.peers.calling import HYPERQUEUE
from benchmarks.peers.work import TRUE, commands_of
from benchmarks.profiling import timed
from benchmarks.report import Result, main, scaled
from benchmarks.turns import Series, in_turns, of_peers


def measure(scale: float) -> Iterator[Result]:
    batches, size = batches_of(100_000, scale)
    jobs = batches * size
    equal, differing = (batches, size, False), (batches, size, True)
    up, server = (Series(role, functools.partial(_rate, role, *equal)) for role in ("up", "server"))
    array = Series("array", lambda: _rate_of_array(jobs))
    theirs = _in_turns_with_peer(scale, equal, up, server, array)
    target = 1 if theirs else None
    yield up.result(f"{jobs:,} equal commands", "jobs/s", theirs, at_least=target, bar="armada up, equal commands")
    yield server.result("the same to `armada server` alone", "jobs/s", theirs, bar="armada server, equal commands")
    yield array.result("the same as one array", "jobs/s", theirs)
    up = Series("up", lambda: _rate("up", *differing))
    theirs = _in_turns_with_peer(scale, differing, up)
    bar = "armada up, differing commands"
    yield up.result(f"{jobs:,} differing commands", "jobs/s", theirs, at_least=target, bar=bar)


def _in_turns_with_peer(scale: float, work: tuple[int, int, bool], *ours: Series) -> Series | None:
    peers = of_peers([HYPERQUEUE], lambda peer: float(peer.call("queue", *work)[0]))
    in_turns(3, scale, *ours, *peers.values())
    if theirs := peers.get(HYPERQUEUE):
        theirs.name += f", {'differing' if work[2] else 'equal'} commands"
    return theirs


def batches_of(jobs: int, scale: float) -> tuple[int, int]:
    """How many, and their size."""
    size = min(1000, scaled(jobs, scale))
    return scaled(jobs, scale) // size, size


def submit(client: Client, batch: int, size: int, differ: bool) -> None:
    client.submit_many([JobSpec(command) for command in commands_of(batch, size, differ)])


def await_queued(client: Client, jobs: int) -> None:
    if (queued := client.queues()[0].queued) != jobs:
        raise RuntimeError(f"{queued:,} jobs are queued, of {jobs:,}")


def _rate(role: str, batches: int, size: int, differ: bool) -> float:
    with _new_server(role) as client:
        submit(client, batches, size, differ)
        with timed():
            began = time.perf_counter()
            for batch in range(batches):
                submit(client, batch, size, differ)
            elapsed = time.perf_counter() - began
        if role == "up":  # A server alone has no views to ask.
            await_queued(client, (batches + 1) * size)
    return batches * size / elapsed


def _rate_of_array(jobs: int) -> float:
    with _new_server("up") as client:
        client.submit([TRUE])
        began = time.perf_counter()
        client.submit_many([JobSpec([TRUE], array=jobs)], progress=False)
        elapsed = time.perf_counter() - began
        await_queued(client, jobs + 1)
    return jobs / elapsed


@contextlib.contextmanager
def _new_server(role: str) -> Iterator[Client]:
    flags = ("--cpus", "0") if role == "up" else ()
    with scratch_folder() as data, daemon(role, data, "--port", "0", *flags), Client(data=data) as client:
        yield client


if __name__ == "__main__":
    main(measure)
