"""Jobs that do nothing, end to end on two slots, against `xargs -P2`.

A client submits an array to `armada up --cpus 2` over gRPC, and the clock stops when the views say that every job has
succeeded. The log is the default one, which syncs every commit. Runs of the two alternate, and the pair with the
median ratio is reported. The disk's own rate is given too, since a sync costs nothing where TMPDIR is in memory.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from armada_py import Client, JobSpec, JobState
from benchmarks.commands import daemon, seconds_of
from benchmarks.report import Result, main, scaled

TRUE = shutil.which("true") or "/bin/true"


def measure(scale: float) -> Iterator[Result]:
    jobs = scaled(2000, scale)
    with tempfile.TemporaryDirectory(prefix="armada-benchmark-") as scratch:
        data = Path(scratch, "data")
        with daemon("up", data, "--port", "0", "--cpus", "2"), Client(data=data) as client:
            rate_of_jobs(client, "warm-up", scaled(100, scale))
            pairs = [
                (rate_of_jobs(client, f"run-{run}", jobs), _rate_of_xargs(jobs)) for run in range(scaled(7, scale))
            ]
        ours, bare = sorted(pairs, key=lambda pair: pair[0] / pair[1])[len(pairs) // 2]
        yield Result("`true` jobs end to end on two slots", ours, "jobs/s", baseline=("xargs -P2", bare), at_least=0.25)
        yield Result("appends with fsync, on that log's disk", _rate_of_syncs(data / "probe", jobs), "syncs/s")


def rate_of_jobs(client: Client, job_set: str, jobs: int) -> float:
    began = time.perf_counter()
    client.submit_many([JobSpec([TRUE], array=jobs)], job_set=job_set)
    ended = client.wait_for_job_set("default", job_set, timeout=600)
    elapsed = time.perf_counter() - began
    if ended.counts[JobState.SUCCEEDED] != jobs:
        raise RuntimeError(f"not every job succeeded: {ended}")
    return jobs / elapsed


def _rate_of_xargs(jobs: int) -> float:
    return jobs / seconds_of("xargs", "-P2", "-n1", TRUE, stdin=b"x\n" * jobs)


def _rate_of_syncs(path: Path, count: int) -> float:
    with path.open("wb", buffering=0) as file:
        began = time.perf_counter()
        for _ in range(count):
            file.write(bytes(512))
            os.fsync(file.fileno())
        return count / (time.perf_counter() - began)


if __name__ == "__main__":
    main(measure)
