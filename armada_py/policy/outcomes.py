"""What follows from a run's end, a request, a lifetime that is over, or an executor that is lost."""

from collections.abc import Iterator

from armada_py.events import Event, build, pb
from armada_py.policy.config import SchedulerConfig
from armada_py.policy.index import Index
from armada_py.policy.retries import MAX_TEXT, Growths, after_run, end_for
from armada_py.policy.steps import Step, next_version, runs_to_preempt, unstopped_runs
from armada_py.state.failures import error_for
from armada_py.state.lifecycle import may_run_again
from armada_py.state.model import Executor, Job, Run
from armada_py.state.states import Cause, JobState


def take_step(index: Index, job: Job, step: Step, now_ns: int, growths: Growths) -> Iterator[Event]:
    if step is Step.SUCCEED:
        yield build.succeeded(job.id)
    elif step is Step.CANCEL:
        assert job.cancel
        if job.cancelled_with_set:
            yield build.cancel(job.id, job.cancel.message[:MAX_TEXT])
        yield from end_for(job, job.cancel)
    elif step is Step.END_WITH_GANG:
        assert job.doom
        run = job.runs[-1] if job.state is not JobState.QUEUED else None
        yield from end_for(job, run.ending if run and run.ending and not run.stop else job.doom)
    elif step is Step.CONFIRM_PRIORITY:
        yield build.reprioritised(job.id, job.priority, (job.reprioritised_by or "")[:MAX_TEXT])
    elif step is Step.PREEMPT:
        for run in runs_to_preempt(job, index.config):
            assert run.preemption
            words = run.preemption.message[:MAX_TEXT], run.preemption.by[:MAX_TEXT]
            yield build.stop_requested(job.id, run.id, pb.JobRunStopRequested.PREEMPTED, *words)
    elif step is Step.STOP_OTHER_RUNS:
        for run in unstopped_runs(job):
            yield build.stop_requested(job.id, run.id, pb.JobRunStopRequested.SUPERSEDED, "another run succeeded")
    else:
        yield from after_run(index, job, now_ns, growths)


def end_lifetime(job: Job) -> Iterator[Event]:
    message = f"its lifetime of {job.shape.terms.lifetime_s} s is over"
    if not job.live_runs:
        yield build.failed(job.id, error_for(Cause.LIFETIME, message))
    for run in unstopped_runs(job):
        yield build.stop_requested(job.id, run.id, pb.JobRunStopRequested.LIFETIME, message)


def give_up(job: Job, run: Run, config: SchedulerConfig, executor: Executor) -> Iterator[Event]:
    """For a live run of a lost executor. Its watchdog has killed it by now, unless it may outlive its lease.

    Such a run is waited for, unless its executor has been removed. So is a pod, which no watchdog kills, if another run
    could follow it.
    """
    for_good = executor.removed
    is_last = run.stop and run.stop.cause in (Cause.CANCELLED, Cause.LIFETIME)
    if executor.kubernetes and not (for_good or is_last or job.shape.outlives_lease):
        return
    replaced_in_vain = job.state is not JobState.QUEUED and not job.runs[-1].live
    is_relied_on = job.state is not JobState.QUEUED and run is job.runs[-1]
    if for_good or run.stop or not job.shape.outlives_lease or replaced_in_vain:
        yield build.run_failed(job.id, run.id, error_for(Cause.LEASE_EXPIRED))
    elif is_relied_on and may_run_again(job) and len(job.live_runs) <= config.max_lost_runs:
        yield build.requeued(job.id, next_version(job))
