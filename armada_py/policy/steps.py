"""What a job needs from the scheduler, judged from that job alone."""

from enum import Enum, auto

from armada_py.events.build import NS_PER_S
from armada_py.policy.config import SchedulerConfig
from armada_py.state.model import Job, Run
from armada_py.state.states import LIVE_JOB_STATES, JobState, RunState

MAX_INT32 = (1 << 31) - 1

_QUEUED, _RUN_SUCCEEDED = JobState.QUEUED, RunState.SUCCEEDED


class Step(Enum):
    ADMIT = auto()
    CONFIRM_PRIORITY = auto()
    PREEMPT = auto()
    STOP_OTHER_RUNS = auto()
    RETRY_OR_FAIL = auto()
    SUCCEED = auto()
    CANCEL = auto()
    END_WITH_GANG = auto()


def next_version(job: Job) -> int:
    """0 says "unnumbered", for a job that a foreign writer has taken to the end of the field's range."""
    return job.version + 1 if job.version < MAX_INT32 else 0


def next_step(job: Job, config: SchedulerConfig) -> Step | None:
    """A job is only ever ended once it has no live run, so by then its processes are gone and its room is free."""
    if job.state not in LIVE_JOB_STATES:
        return None
    live = job.live_runs if job.runs else ()
    if has_succeeded(job):
        if not live:
            return Step.SUCCEED
        return Step.STOP_OTHER_RUNS if unstopped_runs(job) else None
    # A member that is cancelled alone is given its seat first, or the rest of its gang would wait for it for ever.
    if job.cancel and (job.validated or job.cancelled_with_set or not job.shape.terms.gang):
        return None if live else Step.CANCEL
    if job.doom:
        return None if live else Step.END_WITH_GANG
    if not job.validated:
        return Step.ADMIT
    if job.reprioritised_by is not None:
        return Step.CONFIRM_PRIORITY
    if live:
        return Step.PREEMPT if runs_to_preempt(job, config) else None
    return None if job.state is _QUEUED else Step.RETRY_OR_FAIL


def awaits_lease(job: Job) -> bool:
    return job.state is _QUEUED and job.validated and not job.cancel and not job.doom and not has_succeeded(job)


def lifetime_deadline_ns(job: Job) -> int | None:
    """When the job's lifetime ends, if there will then be anything left to do about it."""
    lifetime_s = job.shape.terms.lifetime_s
    if not lifetime_s or job.state.ended or not job.validated or job.cancel or has_succeeded(job):
        return None
    if job.live_runs and not unstopped_runs(job):
        return None
    return job.submitted_ns + lifetime_s * NS_PER_S


def unstopped_runs(job: Job) -> list[Run]:
    return [run for run in job.runs if run.live and not run.stop]


def runs_to_preempt(job: Job, config: SchedulerConfig) -> list[Run]:
    """As in Armada, a request for a job of a class that is not preemptible changes nothing."""
    return [run for run in job.runs if run.preemption and run.live and not run.stop and is_preemptible(job, config)]


def is_preemptible(job: Job, config: SchedulerConfig) -> bool:
    requirements = job.shape.terms.requirements
    return requirements.preemptible or config.class_of(requirements.priority_class).preemptible


def has_succeeded(job: Job) -> bool:
    for run in job.runs:  # noqa: SIM110 - a generator costs three times as much, for every change of every job
        if run.state is _RUN_SUCCEEDED:
            return True
    return False
