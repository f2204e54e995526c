"""The states of a job and of a run, and the causes that end them."""

from enum import StrEnum


class JobState(StrEnum):
    QUEUED = "queued"
    LEASED = "leased"
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    PREEMPTED = "preempted"
    REJECTED = "rejected"

    @property
    def ended(self) -> bool:
        return self not in LIVE_JOB_STATES


class RunState(StrEnum):
    LEASED = "leased"
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    PREEMPTED = "preempted"
    RETURNED = "returned"
    EXPIRED = "expired"


LIVE_JOB_STATES = frozenset({JobState.QUEUED, JobState.LEASED, JobState.PENDING, JobState.RUNNING})


class Cause(StrEnum):
    """Why a run or a job ended other than by success."""

    ERROR = "error"
    START_FAILED = "start_failed"
    OUT_OF_MEMORY = "out_of_memory"
    TIMEOUT = "timeout"
    LIFETIME = "lifetime"
    EVICTED = "evicted"
    INFRASTRUCTURE = "infrastructure"
    UNSCHEDULABLE = "unschedulable"
    RETURNED = "returned"
    LOST = "lost"
    LEASE_EXPIRED = "lease_expired"
    TOO_MANY_RUNS = "too_many_runs"
    PREEMPTED = "preempted"
    CANCELLED = "cancelled"
    SUPERSEDED = "superseded"
    GANG = "gang"
    DEPENDENCY = "dependency"
    REJECTED = "rejected"
    DUPLICATE = "duplicate"
