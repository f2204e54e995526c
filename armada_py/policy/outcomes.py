"""What follows from a run's end, a request, a lifetime that is over, or an executor that is lost."""

from collections.abc import Iterator

from armada_py.events import Event, build, pb
from armada_py.policy.config import SchedulerConfig
from armada_py.policy.steps import Step, runs_to_preempt, unstopped_runs
from armada_py.state.failures import error_for
from armada_py.state.lifecycle import may_run_again
from armada_py.state.model import Job, Reason, Run
from armada_py.state.states import Cause, JobState

_LOST = (Cause.LOST, Cause.LEASE_EXPIRED)
_NOT_THE_JOBS_FAULT = (*_LOST, Cause.RETURNED, Cause.SUPERSEDED)
_MAX_VERSION = (1 << 31) - 1
# Text from the log is cut before it is written again, so that no decision can outgrow a message.
_MAX_TEXT = 2048
_MAX_ERROR_BYTES = 64 << 10


def next_version(job: Job) -> int:
    """0 says "unnumbered", for a job that a foreign writer has taken to the end of the field's range."""
    return job.version + 1 if job.version < _MAX_VERSION else 0


def take_step(job: Job, step: Step, config: SchedulerConfig) -> Iterator[Event]:
    if step is Step.SUCCEED:
        yield build.succeeded(job.id)
    elif step is Step.CANCEL:
        assert job.cancel
        if job.cancelled_with_set:
            yield build.cancel(job.id, job.cancel.message[:_MAX_TEXT])
        yield build.cancelled(job.id, *_words(job.cancel))
    elif step is Step.CONFIRM_PRIORITY:
        yield build.reprioritised(job.id, job.priority, (job.reprioritised_by or "")[:_MAX_TEXT])
    elif step is Step.PREEMPT:
        for run in runs_to_preempt(job):
            assert run.preemption
            yield build.stop_requested(job.id, run.id, pb.JobRunStopRequested.PREEMPTED, *_words(run.preemption))
    elif step is Step.STOP_OTHER_RUNS:
        for run in unstopped_runs(job):
            yield build.stop_requested(job.id, run.id, pb.JobRunStopRequested.SUPERSEDED, "another run succeeded")
    else:
        yield from _retry_or_fail(job, config)


def end_lifetime(job: Job) -> Iterator[Event]:
    message = f"its lifetime of {job.shape.terms.lifetime_s} s is over"
    if not job.live_runs:
        yield build.failed(job.id, error_for(Cause.LIFETIME, message))
    for run in unstopped_runs(job):
        yield build.stop_requested(job.id, run.id, pb.JobRunStopRequested.LIFETIME, message)


def give_up(job: Job, run: Run, config: SchedulerConfig, *, for_good: bool) -> Iterator[Event]:
    """For a live run of a lost executor. Its watchdog has killed it by now, unless it may outlive its lease.

    Such a run is waited for, unless its executor is gone `for_good`.
    """
    replaced_in_vain = job.state is not JobState.QUEUED and not job.runs[-1].live
    is_relied_on = job.state is not JobState.QUEUED and run is job.runs[-1]
    if for_good or run.stop or not job.shape.outlives_lease or replaced_in_vain:
        yield build.run_failed(job.id, run.id, error_for(Cause.LEASE_EXPIRED))
    elif is_relied_on and may_run_again(job) and len(job.live_runs) <= config.max_lost_runs:
        yield build.requeued(job.id, next_version(job))


def _retry_or_fail(job: Job, config: SchedulerConfig) -> Iterator[Event]:
    run = job.runs[-1]
    assert run.ending
    # A run that was told to stop ends its job for that reason, even if it was lost before it could say so.
    ending = run.stop if run.stop and run.stop.cause not in _NOT_THE_JOBS_FAULT else run.ending
    if ending.cause is Cause.CANCELLED:
        yield build.cancelled(job.id, *_words(ending))
    elif ending.cause is Cause.PREEMPTED:
        error = error_for(Cause.PREEMPTED, ending.message[:_MAX_TEXT])
        yield build.run_failed(job.id, run.id, error)  # Armada's readers expect this between the other two.
        yield build.failed(job.id, error)
    elif ending.cause is Cause.LIFETIME or job.shape.terms.fail_fast or not may_run_again(job):
        yield build.failed(job.id, _error(ending))
    elif _has_attempts_left(job, ending.cause, config):
        yield build.requeued(job.id, next_version(job))
    elif ending.cause in _NOT_THE_JOBS_FAULT:
        message = f"gave up after {len(job.runs)} runs; the last: {ending.message[:_MAX_TEXT]}"
        yield build.failed(job.id, error_for(Cause.TOO_MANY_RUNS, message))
    else:
        yield build.failed(job.id, _error(ending))


def _has_attempts_left(job: Job, cause: Cause, config: SchedulerConfig) -> bool:
    """Failures, returned leases and lost runs each have an allowance of their own."""
    causes = [run.ending.cause for run in job.runs if run.ending]
    if cause in _LOST:
        return sum(each in _LOST for each in causes) <= config.max_lost_runs
    if cause in _NOT_THE_JOBS_FAULT:
        return causes.count(cause) <= config.max_returned_runs
    return sum(each not in _NOT_THE_JOBS_FAULT for each in causes) <= job.shape.terms.retries


def _error(ending: Reason) -> pb.Error:
    if 0 < len(ending.error) <= _MAX_ERROR_BYTES:
        return pb.Error.FromString(ending.error)
    return error_for(ending.cause, ending.message[:_MAX_TEXT])


def _words(reason: Reason) -> tuple[str, str]:
    return reason.message[:_MAX_TEXT], reason.by[:_MAX_TEXT]
