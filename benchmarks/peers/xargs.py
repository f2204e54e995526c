"""xargs, which has no queue and so shows what starting the processes costs."""

import subprocess

from benchmarks.peers.work import SLOTS, TRUE, warm_rate


def run(jobs: int) -> float:
    command = ["xargs", f"-P{SLOTS}", "-n1", TRUE]
    return warm_rate(lambda count: subprocess.run(command, input=b"x\n" * count, check=True), jobs)
