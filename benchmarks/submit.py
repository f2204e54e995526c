"""Submitting 100,000 jobs in batches of 1,000 to a new server with no worker, against HyperQueue.

Both clients describe each job by itself, in Python, and the clock covers that. Ours returns once a batch is synced to
the log, while `armada up` also folds the jobs, rules on them and writes their rows. `armada server` alone shows what
the API takes where the scheduler and the ingesters have other cores. There are three rounds.
"""

import contextlib
import functools
import time
from collections.abc import Iterator

from armada_py import Client, JobSpec
from benchmarks.commands import daemon, scratch_folder
from benchmarks.peers.calling import HYPERQUEUE, Peer
from benchmarks.peers.work import commands_of
from benchmarks.profiling import timed
from benchmarks.report import Result, main, scaled
from benchmarks.turns import Series, in_turns, of_peers


def measure(scale: float) -> Iterator[Result]:
    batches, size = batches_of(100_000, scale)
    for kind, roles in (("equal", ["up", "server"]), ("differing", ["up"])):
        work = (batches, size, kind == "differing")
        ours = [Series(role, functools.partial(_rate, role, *work)) for role in roles]
        peers = of_peers([HYPERQUEUE], functools.partial(_rate_of_peer, work))
        in_turns(3, scale, *ours, *peers.values())
        if theirs := peers.get(HYPERQUEUE):
            theirs.name += f", {kind} commands"
        for each in ours:
            what = f"{batches * size:,} {kind} commands to `armada {each.name}`"
            bar = f"armada {each.name}, {kind} commands"
            yield each.result(what, "jobs/s", theirs, at_least=1 if theirs and each.name == "up" else None, bar=bar)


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


def _rate_of_peer(work: tuple[int, int, bool], peer: Peer) -> float:
    return float(peer.call("queue", *work)[0])


@contextlib.contextmanager
def _new_server(role: str) -> Iterator[Client]:
    flags = ("--cpus", "0") if role == "up" else ()
    with scratch_folder() as data, daemon(role, data, "--port", "0", *flags), Client(data=data) as client:
        yield client


if __name__ == "__main__":
    main(measure)
