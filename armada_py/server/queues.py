"""Creating, changing, deleting and listing queues."""

import time

from armada_client.armada.submit_pb2 import Queue as Definition

from armada_py.api import calls
from armada_py.errors import InvalidInputError
from armada_py.events import Event, build, pb
from armada_py.server.core import Core
from armada_py.spec import queues as rules
from armada_py.state.model import DEFAULT_QUEUE, Queue
from armada_py.views.info import QueueInfo


async def put_queue(core: Core, request: calls.PutQueue, user: str) -> None:
    await core.fresh_state()
    queues = core.state.control.queues
    old = core.queue(request.name) if request.must_exist else queues.get(request.name, Queue(request.name))
    upserted = pb.QueueUpserted(
        name=request.name,
        priority_factor=old.priority_factor if request.priority_factor is None else request.priority_factor,
        cordoned=old.cordoned if request.cordoned is None else request.cordoned,
        labels=old.labels if request.labels is None else request.labels,
        details=old.details if request.details is None else request.details,
    )
    rules.check_queue(Definition(name=request.name, priority_factor=upserted.priority_factor, labels=upserted.labels))
    await core.publish([build.control([Event(queueUpserted=upserted)], time.time_ns(), user)])


async def delete_queue(core: Core, request: calls.DeleteQueue, user: str) -> bool:
    if request.name == DEFAULT_QUEUE:
        raise InvalidInputError(f'queue "{DEFAULT_QUEUE}" always exists. To keep it from starting jobs, cordon it')
    await core.fresh_state()
    if request.name not in core.state.control.queues:
        return False
    await core.publish([build.control([Event(queueDeleted=pb.QueueDeleted(name=request.name))], time.time_ns(), user)])
    return True


async def check_queue(core: Core, request: calls.CheckQueue, _user: str) -> None:
    await core.fresh_state()
    core.queue(request.name)


async def list_queues(core: Core, _request: calls.ListQueues, _user: str) -> list[QueueInfo]:
    await core.fresh_views()
    load = await core.queries.load_by_queue()
    return [
        QueueInfo(
            name=name,
            priority_factor=queue.priority_factor,
            cordoned=queue.cordoned,
            labels=dict(queue.labels),
            queued=load.get(name, (0, 0))[0],
            running=load.get(name, (0, 0))[1],
        )
        for name, queue in sorted(core.state.control.queues.items())
    ]
