"""Armada's Submit service. Unlike our own calls, these accept unknown ids, and take no ids to mean the whole set."""

import time

from armada_client.armada import submit_pb2 as api
from google.protobuf.empty_pb2 import Empty

from armada_py.errors import InvalidInputError
from armada_py.events import Event, build, pb
from armada_py.server.core import Core
from armada_py.server.steering import ask, checked_reason
from armada_py.server.submitting import publish_submits
from armada_py.spec.armada_rules import submits_of
from armada_py.spec.job import rounded_priority
from armada_py.spec.names import check_names
from armada_py.state.states import JobState

API_STATES = {state: api.JobState.Value(state.name) for state in JobState}


async def submit_jobs(core: Core, request: api.JobSubmitRequest, user: str) -> api.JobSubmitResponse:
    check_names(request.queue, request.job_set_id)
    strict = core.backends.settings.jobs.strict
    events = [Event(submitJob=submit) for submit in submits_of(request, strict=strict)]
    job_ids = [event.submitJob.job_id for event in events]
    originals = await publish_submits(
        core, [build.sequence(request.queue, request.job_set_id, events, time.time_ns(), user)]
    )
    items = [api.JobSubmitResponseItem(job_id=originals.get(job_id, job_id)) for job_id in job_ids]
    return api.JobSubmitResponse(job_response_items=items)


async def cancel_jobs(core: Core, request: api.JobCancelRequest, user: str) -> api.CancellationResult:
    reason = checked_reason(request.reason)
    job_ids = [job_id for job_id in dict.fromkeys([request.job_id, *request.job_ids]) if job_id]
    events = [build.cancel(job_id, reason) for job_id in job_ids] or [build.cancel_set(reason=reason)]
    await _ask(core, request.queue, request.job_set_id, events, user)
    return api.CancellationResult(cancelled_ids=job_ids or [""])


async def cancel_job_set(core: Core, request: api.JobSetCancelRequest, user: str) -> Empty:
    named = request.filter.states
    if (api.PENDING in named) != (api.RUNNING in named):
        raise InvalidInputError("filter: PENDING and RUNNING can only be cancelled together")
    # Armada takes every other state for QUEUED.
    states = {{api.PENDING: pb.PENDING, api.RUNNING: pb.RUNNING}.get(state, pb.QUEUED) for state in named}
    event = build.cancel_set(sorted(states), checked_reason(request.reason))
    await _ask(core, request.queue, request.job_set_id, [event], user)
    return Empty()


async def reprioritize_jobs(core: Core, request: api.JobReprioritizeRequest, user: str) -> api.JobReprioritizeResponse:
    priority = rounded_priority(request.new_priority)
    events = [build.reprioritise(job_id, priority) for job_id in request.job_ids] or [build.reprioritise_set(priority)]
    await _ask(core, request.queue, request.job_set_id, events, user)
    keys = request.job_ids or [f"all jobs in job set {request.job_set_id}"]
    return api.JobReprioritizeResponse(reprioritization_results=dict.fromkeys(keys, ""))


async def preempt_jobs(core: Core, request: api.JobPreemptRequest, user: str) -> api.PreemptionResult:
    reason = checked_reason(request.reason)
    await _ask(core, request.queue, request.job_set_id, [build.preempt(each, reason) for each in request.job_ids], user)
    return api.PreemptionResult(preemption_results=dict.fromkeys(request.job_ids, ""))


async def _ask(core: Core, queue: str, job_set: str, events: list[Event], user: str) -> None:
    check_names(queue, job_set)
    await core.fresh_state()
    if not core.live_job_set(queue, job_set):  # The jobs of a deleted queue can still be steered.
        core.queue(queue)
    await ask(core, queue, job_set, events, user)
