"""Estimates pi with several jobs, on a cluster that lives only as long as this script: `python examples/sweep.py`."""

import sys

from armada_py import JobSpec, LocalCluster

ESTIMATE = """
import os, random
random.seed(os.environ["ARMADA_ARRAY_INDEX"])
print(sum(random.random() ** 2 + random.random() ** 2 < 1 for _ in range(100_000)) / 25_000)
"""

with LocalCluster() as client:
    jobs = client.submit_many([JobSpec([sys.executable, "-c", ESTIMATE], array=4, timeout="1m")])
    estimates = []
    for job in client.as_completed(jobs):
        if not job.succeeded:
            sys.exit(f"job {job.job_id} {job.state}: {job.message}")
        estimates.append(float(client.handle(job).output(stream="stdout")))
        print(f"job {job.array_index} says {estimates[-1]:.4f}")

print(f"pi is about {sum(estimates) / len(estimates):.2f}")
