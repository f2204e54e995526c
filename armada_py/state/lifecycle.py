"""The one lifecycle: how each event changes the live job that it is about.

    queued -> leased -> pending -> running -> succeeded | failed | cancelled | preempted
       ^---------------- requeued -----'      (rejected, straight from queued)

A rule takes the job, the event's body, its time and its sender, and says whether it changed anything. Executors end
runs; the scheduler ends or requeues the job in a later event, and until then the job keeps its last state.
"""

import math
from collections.abc import Callable, Collection
from typing import Any

from msgspec.structs import replace

from armada_py.events import pb
from armada_py.events.ids import job_id_from, run_id_from
from armada_py.state.failures import exit_code_of, first_terminal, reason_of
from armada_py.state.model import MAX_INT, NO_PROGRESS, NO_RESULT, Job, Progress, Reason, Reservation, Result, Run, Seat
from armada_py.state.shapes import Shape
from armada_py.state.states import Cause, JobState, RunState

Rule = Callable[[Job, Any, int, str], bool]

_MAX_RUN_ID_LENGTH = 128
_RUN_STATE_BY_CAUSE = {
    Cause.RETURNED: RunState.RETURNED,
    Cause.LOST: RunState.RETURNED,
    Cause.LEASE_EXPIRED: RunState.EXPIRED,
    Cause.PREEMPTED: RunState.PREEMPTED,
    Cause.CANCELLED: RunState.CANCELLED,
    Cause.SUPERSEDED: RunState.CANCELLED,
    Cause.GANG: RunState.CANCELLED,
}
_JOB_STATE_BY_CAUSE = {Cause.REJECTED: JobState.REJECTED, Cause.PREEMPTED: JobState.PREEMPTED}
_STOP_CAUSES = {
    pb.JobRunStopRequested.CANCELLED: Cause.CANCELLED,
    pb.JobRunStopRequested.PREEMPTED: Cause.PREEMPTED,
    pb.JobRunStopRequested.LIFETIME: Cause.LIFETIME,
    pb.JobRunStopRequested.SUPERSEDED: Cause.SUPERSEDED,
    pb.JobRunStopRequested.DRAINED: Cause.LOST,
}
# Armada's filter has no name for "leased", which counts as pending.
FILTER_STATES = {
    JobState.QUEUED: pb.QUEUED,
    JobState.LEASED: pb.PENDING,
    JobState.PENDING: pb.PENDING,
    JobState.RUNNING: pb.RUNNING,
}

# Looking a member up on its enum costs as much as the rest of a short rule.
_QUEUED, _LEASED, _PENDING, _RUNNING = JobState.QUEUED, JobState.LEASED, JobState.PENDING, JobState.RUNNING
_RUN_LEASED, _RUN_PENDING, _RUN_RUNNING = RunState.LEASED, RunState.PENDING, RunState.RUNNING
_SUCCEEDED, _RUN_SUCCEEDED = JobState.SUCCEEDED, RunState.SUCCEEDED


def may_run_again(job: Job) -> bool:
    """Whether the job's runs so far allow another. This holds whatever a scheduler, ours or not, has written."""
    shape = job.shape
    return not any(
        run.state is _RUN_SUCCEEDED
        or (shape.at_most_once and run.may_have_started)
        or (run.live and not shape.concurrency_safe)
        for run in job.runs
    )


def _validated(job: Job, body: pb.JobValidated, at_ns: int, _user: str) -> bool:
    if job.validated:
        return False
    job.validated = True
    job.submitted_ns = job.submitted_ns or at_ns
    job.not_before_ns = body.not_before_ns
    if body.HasField("seat"):
        job.seat = Seat(body.seat.gang, body.seat.rank, body.seat.size)
    if originals := body.originals:
        job.originals = tuple(sorted(originals.items()))
    return True


def accept_like(first: Job, jobs: Collection[Job]) -> bool:
    """Gives the jobs the verdict that `first`, which is in no gang, has just had; unless one needs more thought."""
    if any([job.validated or job.client_id or not job.submitted_ns for job in jobs]):  # noqa: C419 - twice as quick
        return False
    not_before_ns, originals = first.not_before_ns, first.originals
    for job in jobs:
        job.validated, job.not_before_ns, job.originals = True, not_before_ns, originals
    return True


def _released(job: Job, body: pb.JobReleased, _at_ns: int, _user: str) -> bool:
    if not job.not_before_ns or job.not_before_ns != body.not_before_ns:
        return False
    job.not_before_ns = 0
    return True


def _reserved(job: Job, body: pb.JobReserved, _at_ns: int, _user: str) -> bool:
    is_news = body.number > (job.reservation.number if job.reservation else 0)
    if job.state is not _QUEUED or body.update_sequence_number != job.version or not is_news:
        return False
    places = tuple((place.executor_id, place.node_id) for place in body.places)
    job.reservation = Reservation(body.number, places, body.preempting, body.since_ns, body.review_ns)
    return True


def _leased(job: Job, body: pb.JobRunLeased, at_ns: int, _user: str) -> bool:
    run_id = body.run_id or run_id_from(body.run_uuid)
    version = body.update_sequence_number
    if not 0 < len(run_id) <= _MAX_RUN_ID_LENGTH or 0 < version <= job.version:
        return False
    if job.version and (job.run(run_id) or not may_run_again(job)):
        return False
    run = Run(run_id, body.executor_id, body.node_id, body.pool, at_ns)
    run.stop, run.borrowed, run.memory_milli = job.cancel or job.doom, body.borrowed, job.memory_milli
    run.follows = body.follows
    if (price := body.price) and 0 < price < math.inf:
        run.price = price
    if job.seat:
        run.rendezvous = body.rendezvous.SerializeToString(deterministic=True)
    job.runs += (run,)
    job.reservation, job.not_before_ns = None, 0
    job.version = version if version > 0 else job.version + 1
    job.state, job.changed_ns, job.validated = _LEASED, at_ns, True
    return True


def _assigned(job: Job, body: pb.JobRunAssigned, at_ns: int, _user: str) -> bool:
    run = job.run(body.run_id or run_id_from(body.run_uuid))
    if run is None or run.state is not _RUN_LEASED:
        return False
    run.state, run.pending_ns = _RUN_PENDING, at_ns
    if job.state is _LEASED:
        job.state, job.changed_ns = _PENDING, at_ns
    return True


def _running(job: Job, body: pb.JobRunRunning, at_ns: int, _user: str) -> bool:
    run = job.run(body.run_id or run_id_from(body.run_uuid))
    if run is None or not run.live or run.state is _RUN_RUNNING:
        return False
    run.state, run.started_ns = _RUN_RUNNING, at_ns
    if job.state is not _QUEUED:  # A job that was requeued beside this run still waits for its next.
        job.state, job.changed_ns = _RUNNING, at_ns
    return True


def _held_up(job: Job, body: pb.JobRunHeldUp, at_ns: int, _user: str) -> bool:
    run = job.run(body.run_id)
    if run is None or not run.live or (run.held_up and at_ns <= run.held_up[0]):
        return False
    run.held_up = at_ns, body.by
    return True


def _run_succeeded(job: Job, body: pb.JobRunSucceeded, at_ns: int, _user: str) -> bool:
    run = job.run(body.run_id or run_id_from(body.run_uuid))
    if run is None or not run.live:
        return False
    run.state, run.live, run.ended_ns, run.result = _RUN_SUCCEEDED, False, at_ns, _result(body, 0)
    return True


def _run_errors(job: Job, body: pb.JobRunErrors, at_ns: int, _user: str) -> bool:
    run = job.run(body.run_id or run_id_from(body.run_uuid))
    error = first_terminal(body.errors)
    if run is None or error is None or not run.live:
        return False
    if error.HasField("podLeaseReturned") and not error.podLeaseReturned.run_attempted:
        run.may_have_started = run.state is not _RUN_LEASED
    _end_run(run, reason_of(error), _result(body, exit_code_of(error)), at_ns)
    if run.follows and not run.may_have_started and len(job.runs) == 1 and not (job.withdrawn or job.seat):
        job.withdrawn, job.runs, job.state, job.changed_ns = run, (), _QUEUED, at_ns
    # The 2023 generation, which names a job by its `Uuid` alone, has no event that requeues.
    if not body.job_id and run.state in (RunState.RETURNED, RunState.EXPIRED) and may_run_again(job):
        job.state, job.changed_ns = _QUEUED, at_ns
    return True


def _run_cancelled(job: Job, body: pb.JobRunCancelled, at_ns: int, _user: str) -> bool:
    run = job.run(body.run_id)
    if run is None or not run.live:
        return False
    cause = run.stop.cause if run.stop and run.stop.cause in (Cause.SUPERSEDED, Cause.GANG) else Cause.CANCELLED
    _end_run(run, Reason(cause, body.reason, body.requestor), _result(body, None), at_ns)
    return True


def _run_preempted(job: Job, body: pb.JobRunPreempted, at_ns: int, _user: str) -> bool:
    run = job.run(body.preempted_run_id or run_id_from(body.preempted_run_uuid))
    if run is None or not run.live:
        return False
    _end_run(run, Reason(Cause.PREEMPTED, body.reason, body.requestor), _result(body, None), at_ns)
    return True


def _stop_requested(job: Job, body: pb.JobRunStopRequested, _at_ns: int, _user: str) -> bool:
    run = job.run(body.run_id)
    if run is None or not run.live or run.stop:
        return False
    cause = _STOP_CAUSES.get(body.cause, Cause.CANCELLED)
    run.stop = Reason(cause, body.reason, body.requestor, notice_ends_ns=max(body.notice_ends_ns, 0))
    return True


def _progressed(job: Job, body: pb.JobRunProgressed, at_ns: int, _user: str) -> bool:
    run = job.run(body.run_id)
    if run is None or not run.live or body.stamp <= (old := run.progress or NO_PROGRESS).stamp:
        return False
    healthy = body.healthy if body.HasField("healthy") else None
    run.progress = Progress(
        body.stamp,
        body.workflow_state,
        tuple(sorted(body.ports.items())),
        healthy,
        body.message,
        body.restarts,
        was_healthy=old.was_healthy or bool(healthy),
        changed_ns=old.changed_ns if healthy == old.healthy else at_ns,
    )
    return True


def _restart_requested(job: Job, body: pb.JobRunRestartRequested, _at_ns: int, _user: str) -> bool:
    run = job.run(body.run_id)
    if run is None or not run.live or run.stop or body.number <= run.restarts:
        return False
    run.restarts = body.number
    return True


def _resized(job: Job, body: pb.JobResized, _at_ns: int, _user: str) -> bool:
    if job.state is not _QUEUED or job.live_runs or job.seat or body.update_sequence_number != job.version + 1:
        return False
    shape, submit = job.shape, pb.SubmitJob.FromString(job.shape.data)
    for run in job.runs:
        run.shape = run.shape or shape.data
    submit.mainObject.pod_spec.pod_spec = body.resized.mainObject.pod_spec.pod_spec
    job.shape = Shape(submit.SerializeToString(deterministic=True), shape.at_most_once, shape.concurrency_safe)
    job.version, job.memory_milli, job.reservation = job.version + 1, 0, None
    return True


def _requeued(job: Job, body: pb.JobRequeued, at_ns: int, _user: str) -> bool:
    version = body.update_sequence_number
    if job.state is _QUEUED or 0 < version <= job.version or not may_run_again(job):
        return False
    job.version = version if version > 0 else job.version + 1
    job.state, job.changed_ns = _QUEUED, at_ns
    job.not_before_ns, job.memory_milli = body.not_before_ns, max(body.memory_milli, job.memory_milli)
    return True


def _succeeded(job: Job, _body: pb.JobSucceeded, at_ns: int, _user: str) -> bool:
    job.state, job.changed_ns = _SUCCEEDED, at_ns
    for run in job.runs:
        # A foreign scheduler may end a job with no word on its run. That was the last, unless another has succeeded.
        if run.live and run is job.runs[-1] and not any(each.state is _RUN_SUCCEEDED for each in job.runs):
            run.state, run.live, run.ended_ns = _RUN_SUCCEEDED, False, at_ns
        elif run.live:
            _end_run(run, Reason(Cause.SUPERSEDED), NO_RESULT, at_ns)
    return True


def _errors(job: Job, body: pb.JobErrors, at_ns: int, _user: str) -> bool:
    error = first_terminal(body.errors)
    if error is None:
        return False
    ending = reason_of(error)
    last = job.runs[-1].ending if job.runs else None
    if last and last.cause is Cause.PREEMPTED and ending.cause is Cause.PREEMPTED:
        ending = last  # It also says who asked.
    state = _JOB_STATE_BY_CAUSE.get(ending.cause, JobState.FAILED)
    return _end_job(job, state, ending, at_ns, Result(exit_code_of(error)))


def _cancelled(job: Job, body: pb.CancelledJob, at_ns: int, _user: str) -> bool:
    cause = Cause.DEPENDENCY if body.unmet_dependency else Cause.CANCELLED
    return _end_job(job, JobState.CANCELLED, job.cancel or Reason(cause, body.reason, body.requestor), at_ns)


def _duplicate(job: Job, body: pb.JobDuplicateDetected, at_ns: int, _user: str) -> bool:
    original = body.old_job_id or job_id_from(body.old_job_uuid)
    if job.validated or not original or original == job.id:
        return False
    return _end_job(job, JobState.REJECTED, Reason(Cause.DUPLICATE, original), at_ns)


def _cancel(job: Job, body: pb.CancelJob | pb.CancelJobSet, _at_ns: int, user: str) -> bool:
    if job.cancel and (job.cancel.hurry or not body.hurry):
        return False
    job.cancel = replace(job.cancel or Reason(Cause.CANCELLED, body.reason, user), hurry=body.hurry)
    for run in job.live_runs:
        run.stop = replace(run.stop or job.cancel, hurry=body.hurry, notice_ends_ns=0)
    return True


def _cancel_with_set(job: Job, body: pb.CancelJobSet, at_ns: int, user: str) -> bool:
    if (body.states and FILTER_STATES[job.state] not in body.states) or not _cancel(job, body, at_ns, user):
        return False
    job.cancelled_with_set = True
    return True


def _reprioritise(job: Job, body: pb.ReprioritiseJob | pb.ReprioritiseJobSet, _at_ns: int, user: str) -> bool:
    if body.priority == job.priority:
        return False
    job.priority, job.reprioritised_by = body.priority, user
    return True


def _reprioritised(job: Job, body: pb.ReprioritisedJob, _at_ns: int, _user: str) -> bool:
    awaited = job.reprioritised_by is not None
    # A confirmation of an older request must not undo a newer one.
    if awaited != (body.priority == job.priority):
        return False
    job.priority, job.reprioritised_by = body.priority, None
    return True


def _preempt(job: Job, body: pb.JobPreemptionRequested, _at_ns: int, user: str) -> bool:
    return _request_preemption(job.live_runs, Reason(Cause.PREEMPTED, body.reason, user))


def _preempt_run(job: Job, body: pb.JobRunPreemptionRequested, _at_ns: int, user: str) -> bool:
    run_id = body.run_id or run_id_from(body.run_uuid)
    return _request_preemption([run for run in job.live_runs if run.id == run_id], Reason(Cause.PREEMPTED, by=user))


def _request_preemption(runs: list[Run], request: Reason) -> bool:
    unasked = [run for run in runs if run.preemption is None]
    for run in unasked:
        run.preemption = request
    return bool(unasked)


def _end_run(run: Run, ending: Reason, result: Result, at_ns: int) -> None:
    run.state = _RUN_STATE_BY_CAUSE.get(ending.cause, RunState.FAILED)
    run.live, run.ended_ns, run.ending, run.result = False, at_ns, ending, result


def _end_job(job: Job, state: JobState, ending: Reason, at_ns: int, result: Result = NO_RESULT) -> bool:
    job.state, job.changed_ns, job.ending = state, at_ns, ending
    for run in job.live_runs:
        _end_run(run, ending, result, at_ns)
    return True


def _result(body: Any, exit_code: int | None) -> Result:
    """What the executor measured, or only `exit_code` if it was not one of ours."""
    if not body.HasField("result"):
        return Result(exit_code)
    result: pb.RunResult = body.result
    return Result(
        result.exit_code if result.HasField("exit_code") else None,
        result.signal,
        result.peak_memory_bytes & MAX_INT,
        result.cpu_ms & MAX_INT,
        result.output_bytes & MAX_INT,
    )


REPORTS: dict[str, Rule] = {
    "jobValidated": _validated,
    "jobReleased": _released,
    "jobReserved": _reserved,
    "jobRunLeased": _leased,
    "jobRunAssigned": _assigned,
    "jobRunRunning": _running,
    "jobRunHeldUp": _held_up,
    "jobRunSucceeded": _run_succeeded,
    "jobRunErrors": _run_errors,
    "jobRunCancelled": _run_cancelled,
    "jobRunPreempted": _run_preempted,
    "jobRunStopRequested": _stop_requested,
    "jobRunProgressed": _progressed,
    "jobRequeued": _requeued,
    "jobSucceeded": _succeeded,
    "jobErrors": _errors,
    "cancelledJob": _cancelled,
    "jobDuplicateDetected": _duplicate,
}
"""Each of these moves a job or a run forward, so it finds nothing left to do a second time."""

REQUESTS: dict[str, Rule] = {
    "cancelJob": _cancel,
    "reprioritiseJob": _reprioritise,
    "reprioritisedJob": _reprioritised,
    "jobPreemptionRequested": _preempt,
    "jobRunPreemptionRequested": _preempt_run,
    "jobRunRestartRequested": _restart_requested,
    "jobResized": _resized,
}
SET_REQUESTS: dict[str, Rule] = {"cancelJobSet": _cancel_with_set, "reprioritiseJobSet": _reprioritise}
"""A late repeat of a request could hit a later job, run or priority, so the fold remembers the ones it has seen."""

NOTES = frozenset({"resourceUtilisation", "standaloneIngressInfo", "jobRunTerminatedDebugInfo"})
"""These change no state, and only appear in event streams."""
