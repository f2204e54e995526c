"""For how long nothing is scheduled when the leader is killed, paused or stopped, on SQLite and on Pulsar.

Each role is a process, and a backlog of 100,000 jobs waits for a resource that no executor has. The clock runs from the
signal until a job that was submitted after it has run to its end, so it covers the standby's wait, its markers, its
first round and the executor. The worst of three counts.
"""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from armada_py import Client, JobSpec
from benchmarks.commands import ARMADA, daemon
from benchmarks.report import Result, main, scaled

NEEDS = ("pulsar",)
_TARGET_S = 5
_FAULTS = {"killed": signal.SIGKILL, "paused": signal.SIGSTOP, "stopped": signal.SIGTERM}


def measure(scale: float) -> Iterator[Result]:
    topic = f"{os.environ['PULSAR_URL']}/benchmark-{uuid.uuid4().hex[:12]}"
    logs = {"SQLite": [], "Pulsar": ["--log", topic, "--pulsar-admin", os.environ["PULSAR_ADMIN_URL"]]}
    for name, flags in logs.items():
        with tempfile.TemporaryDirectory(prefix="armada-benchmark-") as scratch, contextlib.ExitStack() as stack:
            cluster = _Cluster(Path(scratch, "data"), flags, stack)
            cluster.queue_up(scaled(100_000, scale))
            for fault, how in _FAULTS.items():
                worst_s = max(cluster.outage_s(how) for _ in range(scaled(3, scale)))
                yield Result(f"failover on {name}: the leader is {fault}", worst_s, "s", at_most=_TARGET_S)


class _Cluster:
    def __init__(self, data: Path, flags: list[str], stack: contextlib.ExitStack) -> None:
        self._data, self._stack = data, stack
        self._flags = [*flags, "--db", str(data / "views.db")]
        self._start("server", "--port", "0")
        self._leader = self._start("scheduler")
        self._start("ingester")
        self._start("executor", "--cpus", "2")
        self._client = stack.enter_context(Client(data=data))

    def queue_up(self, jobs: int) -> None:
        self._client.submit_many([JobSpec(["true"], resources={"absent": 1}, array=jobs)], job_set="backlog")
        self._client.jobs(limit=1)  # Waits for the views.
        self._run_a_job()

    def outage_s(self, how: signal.Signals) -> float:
        old, epoch = self._leader, self._epoch()
        self._leader = self._start("scheduler")
        self._run_a_job()
        if self._epoch() != epoch:
            raise RuntimeError("the standby took over from a leader that was well; is the machine overloaded?")
        try:
            began = time.perf_counter()
            old.send_signal(how)
            if how is signal.SIGTERM:
                old.wait()  # Or it might schedule the job itself.
            self._run_a_job()
            return time.perf_counter() - began
        finally:
            old.kill()
            old.wait()

    def _start(self, role: str, *flags: str) -> subprocess.Popen[str]:
        return self._stack.enter_context(daemon(role, self._data, *self._flags, *flags))

    def _run_a_job(self) -> None:
        if not (ended := self._client.submit(["true"]).wait(120)).succeeded:
            raise RuntimeError(f"a job did not succeed: {ended}")

    def _epoch(self) -> int:
        status = subprocess.run([ARMADA, "status", "--data", self._data, "-o", "json"], stdout=subprocess.PIPE)
        return int(json.loads(status.stdout)["epoch"])


if __name__ == "__main__":
    main(measure)
