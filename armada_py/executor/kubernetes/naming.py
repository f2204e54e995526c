"""The names, labels and annotations of what we create. They are Armada's, wherever it has one."""

import functools
import hashlib
import re

from armada_py.api.executor_calls import Lease

JOB_LABEL = "armada_job_id"
RUN_LABEL = "armada_job_run_id"
EXECUTOR_LABEL = "armada_executor"
LOG_LABEL = "armada_log_id"
OBJECTS_ANNOTATION = "armada_objects"
"""What was made for the pod, as `Kind/name` with commas between, so that any executor can remove it."""

_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)


def pod_name(lease: Lease) -> str:
    """One name for all of a job's runs, so that the API server refuses a second pod. Unless two may run at once."""
    may_overlap = lease.outlives_lease and not lease.at_most_once and lease.attempt > 1
    return f"armada-{lease.job_id}-0" + f"-{lease.attempt}" * may_overlap


def is_pod_of(name: str, job_id: str) -> bool:
    return name == f"armada-{job_id}-0" or name.removeprefix(f"armada-{job_id}-0-").isdecimal()


def member_name(gang: str, rank: int) -> str:
    """Of the headless service by which the others find a member of a gang."""
    return f"armada-{gang}-rank-{rank}"


@functools.lru_cache(maxsize=1024)
def label_value(text: str) -> str:
    """The text itself if a label can hold it, and otherwise what is left of it, with a digest."""
    if _LABEL_VALUE.fullmatch(text):
        return text
    kept = re.sub("[^A-Za-z0-9]+", "-", text)[:50].strip("-")
    return f"{kept}-{hashlib.sha256(text.encode()).hexdigest()[:12]}".lstrip("-")
