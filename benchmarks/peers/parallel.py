"""GNU parallel."""

import os
import subprocess

from benchmarks.peers.work import SLOTS, TRUE, latencies_ms, warm_rate


def run(jobs: int) -> float:
    return warm_rate(_run, jobs)


def one(times: int) -> list[float]:
    return latencies_ms(lambda: _run(1), times)


def _run(jobs: int) -> None:
    command = ["parallel", "--plain", "--ungroup", f"--jobs={SLOTS}", TRUE]
    environment = os.environ | {"PARALLEL_SHELL": "/bin/sh"}
    subprocess.run(command, input=b"x\n" * jobs, env=environment, check=True)
