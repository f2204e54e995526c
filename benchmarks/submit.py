"""Submitting in batches of 1,000 to a server with no worker, against HyperQueue, and 500,000 jobs in one call.

Both clients describe each job by itself, in Python, and the clock covers that. Ours returns once a batch is synced to
the log, while the same process folds it, rules on it and writes the views. HyperQueue keeps its queue in memory.
`armada server` alone shows what the API takes where the scheduler and the ingesters have other cores.
"""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from armada_py import Client, JobSpec
from benchmarks import hyperqueue_peer as peer
from benchmarks.commands import daemon
from benchmarks.report import Result, main, scaled


def measure(scale: float) -> Iterator[Result]:
    batches, size = scaled(100, scale), scaled(1000, min(scale * 100, 1))
    with tempfile.TemporaryDirectory(prefix="armada-benchmark-") as folder:
        peer.install(Path(folder))
        for role, differ in (("up", False), ("up", True), ("server", False)):
            pairs = [
                (_rate(role, batches, size, differ), peer.rate(Path(folder), batches, size, differ=differ))
                for _ in range(scaled(3, scale))
            ]
            ours, theirs = sorted(pairs, key=lambda pair: pair[0] / pair[1])[len(pairs) // 2]
            what = f"batch submits to `armada {role}`, {'differing' if differ else 'equal'} commands"
            yield Result(what, ours, "jobs/s", baseline=(peer.NAME, theirs), at_least=0.5 if role == "up" else None)
    jobs = scaled(500_000, scale)
    with _new_server("up", jobs) as client:
        began = time.perf_counter()
        client.submit_many((JobSpec(peer.command_of(number, True)) for number in range(jobs)), progress=False)
        elapsed = time.perf_counter() - began
    yield Result(f"{jobs:,} commands that all differ, in one call", elapsed, "s")


def _rate(role: str, batches: int, size: int, differ: bool) -> float:
    with _new_server(role, (batches + 1) * size) as client:

        def submit(batch: int) -> None:
            numbers = range(batch * size, (batch + 1) * size)
            client.submit_many([JobSpec(peer.command_of(number, differ)) for number in numbers])

        submit(batches)
        began = time.perf_counter()
        for batch in range(batches):
            submit(batch)
        return batches * size / (time.perf_counter() - began)


@contextlib.contextmanager
def _new_server(role: str, expected_jobs: int) -> Iterator[Client]:
    with tempfile.TemporaryDirectory(prefix="armada-benchmark-") as scratch:
        data = Path(scratch, "data")
        with daemon(role, data, "--port", "0", *(("--cpus", "0") if role == "up" else ())), Client(data=data) as client:
            yield client
            # A server alone has no views to ask.
            if role == "up" and (queued := client.queues()[0].queued) != expected_jobs:
                raise RuntimeError(f"{queued:,} jobs are queued, of {expected_jobs:,}")


if __name__ == "__main__":
    main(measure)
