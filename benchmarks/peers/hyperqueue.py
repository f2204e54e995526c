"""HyperQueue, through its Python client."""

import contextlib
import multiprocessing
import time
from collections.abc import Iterator
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any

import psutil
from hyperqueue import Client, Job, LocalCluster  # type: ignore[import-not-found]
from hyperqueue.cluster import WorkerConfig  # type: ignore[import-not-found]

from benchmarks.peers.work import SLOTS, TRUE, commands_of, latencies_ms, seconds_of, warm_rate

_START_S = 60


def run(jobs: int) -> float:
    with _cluster(SLOTS) as (client, _):
        return warm_rate(lambda count: _run(client, count, 0.02), jobs)


def one(times: int) -> list[float]:
    with _cluster(SLOTS) as (client, _):
        return latencies_ms(lambda: _run(client, 1, 0.0002), times)


def queue(batches: int, size: int, differ: bool) -> tuple[float, float]:
    with _cluster(0) as (client, server):
        _submit(client, commands_of(batches, size, differ))
        before = server.memory_info().rss
        seconds = seconds_of(lambda: [_submit(client, commands_of(each, size, differ)) for each in range(batches)])
        return batches * size / seconds, (server.memory_info().rss - before) / (batches * size)


def _submit(client: Any, commands: list[list[str]]) -> int:
    job = Job()
    for command in commands:
        job.program(command, stdout=None, stderr=None)
    return int(client.submit(job).id)


def _run(client: Any, jobs: int, poll_s: float) -> None:
    job_id = _submit(client, [[TRUE]] * jobs)
    while not (progress := _progress(client, job_id))["completed"]:
        time.sleep(poll_s)
    if progress["finished"] != jobs:
        raise RuntimeError(f"not every task succeeded: {progress}")


class _ReportedError(Exception):
    pass


def _progress(client: Any, job_id: int) -> dict[str, int]:
    """Its own wait looks once a second, so that is broken off after the first look."""
    progress: dict[str, int] = {}

    def note(jobs: dict[int, dict[str, int]]) -> None:
        progress.update(jobs[job_id])
        raise _ReportedError

    try:
        client.connection.wait_for_jobs([job_id], note)
    except Exception:
        if not progress:
            raise
    return progress


@contextlib.contextmanager
def _cluster(cores: int) -> Iterator[tuple[Any, psutil.Process]]:
    """In a process apart from the client, whose objects would make each fork slower and be counted as its memory."""
    forking = multiprocessing.get_context("fork")
    ready = forking.Event()
    server = forking.Process(target=_serve, args=(cores, ready))
    server.start()
    try:
        if not ready.wait(_START_S):
            raise RuntimeError("the server did not start")
        yield Client(Path.cwd()), psutil.Process(server.pid)
    finally:
        server.kill()


def _serve(cores: int, ready: Event) -> None:
    with LocalCluster(str(Path.cwd()), WorkerConfig(cores) if cores else None):
        ready.set()
        while True:
            time.sleep(_START_S)
