"""Armada's Jobs and Event services."""

from collections.abc import AsyncGenerator, Sequence

from armada_client.armada import event_pb2, job_pb2, submit_pb2
from google.protobuf.timestamp_pb2 import Timestamp

from armada_py.api import calls
from armada_py.errors import InvalidInputError, NotFoundError
from armada_py.events import pb
from armada_py.events.build import NS_PER_S
from armada_py.server.api_events import api_job
from armada_py.server.armada_submit import API_STATES
from armada_py.server.core import Core
from armada_py.server.event_streams import stream_events
from armada_py.server.reading import known_job_set
from armada_py.state.states import JobState, RunState
from armada_py.views.queries import ShapedJob
from armada_py.views.tables import JobRow, RunRow

MAX_IDS = 500
_RUN_STATES = {
    RunState.LEASED: job_pb2.RUN_STATE_LEASED,
    RunState.PENDING: job_pb2.RUN_STATE_PENDING,
    RunState.RUNNING: job_pb2.RUN_STATE_RUNNING,
    RunState.SUCCEEDED: job_pb2.RUN_STATE_SUCCEEDED,
    RunState.FAILED: job_pb2.RUN_STATE_FAILED,
    RunState.CANCELLED: job_pb2.RUN_STATE_CANCELLED,
    RunState.PREEMPTED: job_pb2.RUN_STATE_PREEMPTED,
    RunState.RETURNED: job_pb2.RUNS_STATE_LEASE_RETURNED,
    RunState.EXPIRED: job_pb2.RUN_STATE_LEASE_EXPIRED,
}


async def get_job_status(core: Core, request: job_pb2.JobStatusRequest, _user: str) -> job_pb2.JobStatusResponse:
    """An id that was left out would read as QUEUED, so unknown ones are named."""
    jobs = await _jobs(core, request.job_ids)
    known = {job_id: API_STATES[JobState(row.state)] for job_id, (row, _) in jobs.items()}
    return job_pb2.JobStatusResponse(job_states=dict.fromkeys(request.job_ids, submit_pb2.UNKNOWN) | known)


async def get_job_status_by_uri(
    core: Core, request: job_pb2.JobStatusUsingExternalJobUriRequest, _user: str
) -> job_pb2.JobStatusResponse:
    if not request.external_job_uri:
        raise InvalidInputError("external_job_uri: must not be empty")
    await core.fresh_views()
    rows = await core.queries.jobs_by_external_uri(request.queue, request.jobset, request.external_job_uri)
    return job_pb2.JobStatusResponse(job_states={row.job_id: API_STATES[JobState(row.state)] for row in rows})


async def get_job_details(core: Core, request: job_pb2.JobDetailsRequest, _user: str) -> job_pb2.JobDetailsResponse:
    jobs = await _jobs(core, request.job_ids)
    details = {job_id: _job_details(row, shape, request.expand_job_spec) for job_id, (row, shape) in jobs.items()}
    for run in await core.queries.runs_of(list(jobs)):
        details[run.job_id].latest_run_id = run.run_id
        if request.expand_job_run:
            details[run.job_id].job_runs.append(_run_details(run))
    return job_pb2.JobDetailsResponse(job_details=details)


async def get_job_errors(core: Core, request: job_pb2.JobErrorsRequest, _user: str) -> job_pb2.JobErrorsResponse:
    jobs = await _jobs(core, request.job_ids)
    of_last_run = {run.job_id: run.message for run in await core.queries.runs_of(list(jobs))}
    errors = {job_id: row.message or of_last_run.get(job_id) or _bare_cause(row) for job_id, (row, _) in jobs.items()}
    return job_pb2.JobErrorsResponse(job_errors=errors)


async def get_run_details(
    core: Core, request: job_pb2.JobRunDetailsRequest, _user: str
) -> job_pb2.JobRunDetailsResponse:
    await core.fresh_views()
    runs = await core.queries.runs(_few(request.run_ids))
    return job_pb2.JobRunDetailsResponse(job_run_details={run.run_id: _run_details(run) for run in runs})


async def get_active_queues(
    core: Core, _request: job_pb2.GetActiveQueuesRequest, _user: str
) -> job_pb2.GetActiveQueuesResponse:
    """The queues that hold room, by pool."""
    await core.fresh_state()
    active = {(run.pool, job.job_set.queue) for runs in core.index.runs.values() for run, job in runs.items()}
    response = job_pb2.GetActiveQueuesResponse()
    for pool, queue in sorted(active):
        response.active_queues_by_pool[pool].queues.append(queue)
    return response


async def get_job_set_events(
    core: Core, request: event_pb2.JobSetRequest, _user: str
) -> AsyncGenerator[event_pb2.EventStreamMessage]:
    if request.errorIfMissing:
        await known_job_set(core, request.queue, request.id)
    elif not request.id:
        raise NotFoundError("name a job set")
    wanted = calls.ReadEvents(request.queue, request.id, request.from_message_id, follow=request.watch)
    async for messages in stream_events(core, wanted):
        for message in messages:
            yield message


def watch(core: Core, request: event_pb2.WatchRequest, user: str) -> AsyncGenerator[event_pb2.EventStreamMessage]:
    same = event_pb2.JobSetRequest(
        queue=request.queue, id=request.job_set_id, from_message_id=request.from_id, watch=True
    )
    return get_job_set_events(core, same, user)


async def _jobs(core: Core, job_ids: Sequence[str]) -> dict[str, ShapedJob]:
    await core.fresh_views()
    return await core.queries.jobs(_few(job_ids))


def _bare_cause(row: JobRow) -> str:
    """Whoever preempts a job need not give a reason."""
    return f"preempted by {row.ended_by or 'the scheduler'}" if row.state == JobState.PREEMPTED else ""


def _few(some_ids: Sequence[str]) -> list[str]:
    if len(some_ids) > MAX_IDS:
        raise InvalidInputError(f"the request names {len(some_ids):,} ids; the limit is {MAX_IDS}")
    return list(some_ids)


def _job_details(row: JobRow, shape: bytes, with_spec: bool) -> job_pb2.JobDetails:
    submit = pb.SubmitJob.FromString(shape)
    details = job_pb2.JobDetails(
        job_id=row.job_id,
        queue=row.queue,
        jobset=row.job_set,
        namespace=submit.objectMeta.namespace,
        state=API_STATES[JobState(row.state)],
        submitted_ts=_timestamp(row.submitted_ns),
        last_transition_ts=_timestamp(row.changed_ns),
    )
    if row.state == JobState.CANCELLED:
        details.cancel_ts.CopyFrom(details.last_transition_ts)
        details.cancel_reason, details.cancel_user = row.message, row.ended_by
    if with_spec:
        spec = details.job_spec
        spec.CopyFrom(api_job(submit, row.owner))
        spec.id, spec.queue, spec.job_set_id, spec.client_id = row.job_id, row.queue, row.job_set, row.client_id
        spec.priority = row.priority
        spec.created.CopyFrom(details.submitted_ts)
    return details


def _run_details(run: RunRow) -> job_pb2.JobRunDetails:
    return job_pb2.JobRunDetails(
        run_id=run.run_id,
        job_id=run.job_id,
        state=_RUN_STATES[RunState(run.state)],
        cluster=run.executor,
        node=run.node,
        leased_ts=_timestamp(run.leased_ns),
        pending_ts=_timestamp(run.pending_ns),
        started_ts=_timestamp(run.started_ns),
        finished_ts=_timestamp(run.ended_ns),
    )


def _timestamp(at_ns: int) -> Timestamp | None:
    return Timestamp(seconds=at_ns // NS_PER_S, nanos=at_ns % NS_PER_S) if at_ns else None
