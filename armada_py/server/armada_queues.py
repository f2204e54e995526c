"""Armada's QueueService. Its Submit service offers most of these calls too."""

from collections.abc import AsyncGenerator, Awaitable, Callable

from armada_client.armada import submit_pb2 as api
from google.protobuf.empty_pb2 import Empty

from armada_py.api import calls
from armada_py.api.armada_queues import api_queue, put_request
from armada_py.api.operator_calls import CancelWhere, PreemptWhere, Selection
from armada_py.errors import InvalidInputError
from armada_py.server import queues, sweeping
from armada_py.server.armada_submit import API_STATES
from armada_py.server.core import Core
from armada_py.state.states import JobState


async def create_queue(core: Core, request: api.Queue, user: str) -> Empty:
    owned = api.Queue(user_owners=[] if request.user_owners else [user])
    owned.MergeFrom(request)
    return await update_queue(core, owned, user)


async def update_queue(core: Core, request: api.Queue, user: str) -> Empty:
    """As in Armada, the queue need not exist."""
    await queues.put_queue(core, put_request(request), user)
    return Empty()


async def create_queues(core: Core, request: api.QueueList, user: str) -> api.BatchQueueCreateResponse:
    failures = await _put_each(create_queue, core, request, user)
    return api.BatchQueueCreateResponse(failed_queues=[api.QueueCreateResponse(queue=q, error=e) for q, e in failures])


async def update_queues(core: Core, request: api.QueueList, user: str) -> api.BatchQueueUpdateResponse:
    failures = await _put_each(update_queue, core, request, user)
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
    live = {number: state for state, number in API_STATES.items() if not state.ended}
    if any(number not in live for number in request.jobStates):
        raise InvalidInputError("jobStates: only QUEUED, LEASED, PENDING and RUNNING jobs can be cancelled")
    states = tuple(live[number] for number in request.jobStates)
    await sweeping.cancel_where(core, CancelWhere(_selection(request, states)), user, checks_names=False)
    return Empty()


async def preempt_on_queue(core: Core, request: api.QueuePreemptRequest, user: str) -> Empty:
    await sweeping.preempt_where(core, PreemptWhere(_selection(request, ())), user, checks_names=False)
    return Empty()


def _selection(request: api.QueueCancelRequest | api.QueuePreemptRequest, states: tuple[JobState, ...]) -> Selection:
    classes, pools = tuple(request.priorityClasses), tuple(request.pools)
    return Selection((request.name,), priority_classes=classes, pools=pools, states=states)


async def _put_each(
    put: Callable[[Core, api.Queue, str], Awaitable[Empty]], core: Core, request: api.QueueList, user: str
) -> list[tuple[api.Queue, str]]:
    failures = []
    for queue in request.queues:
        try:
            await put(core, queue, user)
        except InvalidInputError as error:
            failures.append((queue, str(error)))
    return failures
