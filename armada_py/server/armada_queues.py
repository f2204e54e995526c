"""Armada's QueueService. Its Submit service offers most of these calls too."""

from collections.abc import AsyncGenerator, Iterator

from armada_client.armada import submit_pb2 as api
from google.protobuf.empty_pb2 import Empty

from armada_py.api import calls
from armada_py.api.armada_queues import api_queue, put_request
from armada_py.errors import InvalidInputError
from armada_py.events import build
from armada_py.server import queues
from armada_py.server.armada_submit import API_STATES
from armada_py.server.core import Core
from armada_py.server.steering import ask_across_sets, preemption_of
from armada_py.state.model import Job


async def put_queue(core: Core, request: api.Queue, user: str) -> Empty:
    """As in Armada, creating and updating are the same."""
    await queues.put_queue(core, put_request(request), user)
    return Empty()


async def create_queues(core: Core, request: api.QueueList, user: str) -> api.BatchQueueCreateResponse:
    failures = await _put_each(core, request, user)
    return api.BatchQueueCreateResponse(failed_queues=[api.QueueCreateResponse(queue=q, error=e) for q, e in failures])


async def update_queues(core: Core, request: api.QueueList, user: str) -> api.BatchQueueUpdateResponse:
    failures = await _put_each(core, request, user)
    return api.BatchQueueUpdateResponse(failed_queues=[api.QueueUpdateResponse(queue=q, error=e) for q, e in failures])


async def delete_queue(core: Core, request: api.QueueDeleteRequest, user: str) -> Empty:
    await queues.delete_queue(core, calls.DeleteQueue(request.name), user)
    return Empty()


async def get_queue(core: Core, request: api.QueueGetRequest, _user: str) -> api.Queue:
    await core.fresh_state()
    return api_queue(core.queue(request.name))


async def get_queues(
    core: Core, request: api.StreamingQueueGetRequest, _user: str
) -> AsyncGenerator[api.StreamingQueueMessage]:
    await core.fresh_state()
    for _, queue in sorted(core.state.control.queues.items())[: request.num or None]:
        yield api.StreamingQueueMessage(queue=api_queue(queue))
    yield api.StreamingQueueMessage(end=api.EndMarker())


async def cordon_queue(core: Core, request: api.QueueCordonRequest, user: str) -> Empty:
    await queues.put_queue(core, calls.PutQueue(request.name, cordoned=True, must_exist=True), user)
    return Empty()


async def uncordon_queue(core: Core, request: api.QueueUncordonRequest, user: str) -> Empty:
    await queues.put_queue(core, calls.PutQueue(request.name, cordoned=False, must_exist=True), user)
    return Empty()


async def cancel_on_queue(core: Core, request: api.QueueCancelRequest, user: str) -> Empty:
    await core.fresh_state()
    jobs = [
        job for job in _jobs_on(core, request) if not request.jobStates or API_STATES[job.state] in request.jobStates
    ]
    await ask_across_sets(core, ((job.job_set, build.cancel(job.id, "its queue was cleared")) for job in jobs), user)
    return Empty()


async def preempt_on_queue(core: Core, request: api.QueuePreemptRequest, user: str) -> Empty:
    await core.fresh_state()
    answers = [(job.job_set, preemption_of(core, job, "its queue was preempted")) for job in _jobs_on(core, request)]
    await ask_across_sets(core, ((job_set, event) for job_set, event in answers if not isinstance(event, str)), user)
    return Empty()


def _jobs_on(core: Core, request: api.QueueCancelRequest | api.QueuePreemptRequest) -> Iterator[Job]:
    """An empty filter matches everything. A job that holds no room is in no pool."""
    core.queue(request.name)
    classes, pools = request.priorityClasses, request.pools
    job_sets = [each for partition in core.state.partitions for each in partition.job_sets.values()]
    for job in (job for job_set in job_sets if job_set.queue == request.name for job in job_set.jobs.values()):
        in_pool = not pools or any(run.pool in pools for run in job.live_runs)
        if in_pool and (not classes or job.shape.terms.requirements.priority_class in classes):
            yield job


async def _put_each(core: Core, request: api.QueueList, user: str) -> list[tuple[api.Queue, str]]:
    failures = []
    for queue in request.queues:
        try:
            await put_queue(core, queue, user)
        except InvalidInputError as error:
            failures.append((queue, str(error)))
    return failures
