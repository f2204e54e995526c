"""10,000 `true` jobs end to end on two slots, against every peer.

An array goes to a new `armada up --cpus 2`, in two ways. From Python, the clock runs from the submit over gRPC until
the views say that every job has succeeded. With `armada run --array`, it covers that whole command, its start included.
Every system first runs 20 jobs unmeasured, and there are three rounds. To save minutes, the three slowest peers get
fewer jobs, as the table says, unless `--thorough` is given. The disk's own rate of syncs is shown too: where `TMPDIR`
is in memory a sync is free, and our figure flatters.
"""

import itertools
import os
import time
from collections.abc import Iterator

from armada_py import Client, JobSpec, JobState
from benchmarks import options
from benchmarks.commands import ARMADA, new_cluster, scratch_folder, seconds_of
from benchmarks.peers.calling import DASK, PARALLEL, PEERS, SLURM, XARGS
from benchmarks.peers.work import SLOTS, TRUE, WARM_UP_JOBS
from benchmarks.profiling import timed
from benchmarks.report import Result, main, scaled
from benchmarks.turns import Series, in_turns, of_peers

_SHARES = {DASK: 0.2, PARALLEL: 0.1, SLURM: 0.03}


def measure(scale: float) -> Iterator[Result]:
    jobs = scaled(10_000, scale)
    sizes = {peer: scaled(jobs, 1 if options.chosen.thorough else _SHARES.get(peer, 1)) for peer in PEERS.values()}
    ours = [
        Series("from Python", lambda: _rate_from_python(jobs)),
        Series("by `armada run --array`", lambda: _rate_of_command(jobs)),
    ]
    peers = of_peers(sizes, lambda peer: float(peer.call("run", sizes[peer])))
    for slow in (each for each in peers if sizes[each] != jobs):
        peers[slow].name += f", {sizes[slow]:,} jobs"
    syncs = Series("syncs", lambda: _rate_of_syncs(scaled(1000, scale)))
    in_turns(3, scale, *ours, *peers.values(), syncs)
    for way, (peer, theirs) in itertools.product(ours, peers.items() or [(None, None)]):
        target = 0.6 if peer is XARGS else 1 if peer else None
        bar = f"armada-py, {way.name.replace('`', '')}"
        yield way.result(f"{jobs:,} jobs {way.name}", "jobs/s", theirs, at_least=target, bar=bar)
    yield syncs.result("appends with fsync, on the log's disk", "syncs/s")


def rate_of_jobs(client: Client, job_set: str, jobs: int) -> float:
    began = time.perf_counter()
    client.submit_many([JobSpec([TRUE], array=jobs)], job_set=job_set)
    _await_success(client, job_set, jobs)
    return jobs / (time.perf_counter() - began)


def _rate_from_python(jobs: int) -> float:
    with new_cluster(SLOTS) as (client, _):
        rate_of_jobs(client, "warm-up", WARM_UP_JOBS)
        with timed():
            return rate_of_jobs(client, "measured", jobs)


def _rate_of_command(jobs: int) -> float:
    with new_cluster(SLOTS) as (client, data):
        rate_of_jobs(client, "warm-up", WARM_UP_JOBS)
        with timed():
            seconds = seconds_of(ARMADA, "run", "--data", data, "--job-set=measured", f"--array={jobs}", "--", TRUE)
        _await_success(client, "measured", jobs)
    return jobs / seconds


def _await_success(client: Client, job_set: str, jobs: int) -> None:
    ended = client.wait_for_job_set("default", job_set, timeout=600)
    if ended.counts[JobState.SUCCEEDED] != jobs:
        raise RuntimeError(f"not every job succeeded: {ended}")


def _rate_of_syncs(count: int) -> float:
    with scratch_folder() as folder, (folder / "probe").open("wb", buffering=0) as file:
        began = time.perf_counter()
        for _ in range(count):
            file.write(bytes(512))
            os.fsync(file.fileno())
        return count / (time.perf_counter() - began)


if __name__ == "__main__":
    main(measure)
