"""Dask's distributed scheduler."""

import contextlib
import logging
import os
from collections.abc import Iterator
from typing import Any

import dask  # type: ignore[import-not-found]
from distributed import Client, LocalCluster  # type: ignore[import-not-found]

from benchmarks.peers.work import SLOTS, TRUE, latencies_ms, warm_rate

_SETTINGS = {
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.worker-saturation": float("inf"),
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}


def run(jobs: int) -> float:
    with _cluster() as client:
        return warm_rate(lambda count: client.gather(client.map(_spawn, range(count), pure=False)), jobs)


def one(times: int) -> list[float]:
    with _cluster() as client:
        return latencies_ms(lambda: client.submit(_spawn, 0, pure=False).result(), times)


def _spawn(_: int) -> None:
    if status := os.waitpid(os.posix_spawn(TRUE, [TRUE], {}), 0)[1]:
        raise RuntimeError(f"a job ended with status {status}")


@contextlib.contextmanager
def _cluster() -> Iterator[Any]:
    shape = {"n_workers": 1, "threads_per_worker": SLOTS, "host": "127.0.0.1"}
    with (
        dask.config.set(_SETTINGS),
        LocalCluster(**shape, dashboard_address=None, silence_logs=logging.ERROR) as cluster,
        Client(cluster) as client,
    ):
        yield client
