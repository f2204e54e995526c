"""Creating, changing, deleting and listing queues."""

import time

from armada_client.armada.submit_pb2 import Queue as Definition

from armada_py.api import calls
from armada_py.api.armada_queues import with_owners
from armada_py.api.operator_calls import CheckPuts
from armada_py.errors import InvalidInputError
from armada_py.events import Event, build, pb
from armada_py.policy import census
from armada_py.policy.queues import MAX_DEPTH, Queues
from armada_py.server.core import Core
from armada_py.server.submitting import check_class_and_pool
from armada_py.spec import queues as rules
from armada_py.spec.limits import parse_limits
from armada_py.state.model import DEFAULT_QUEUE, Queue
from armada_py.text import listed, quoted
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
        details=_details(request, old, user, is_new=request.name not in queues),
        parent=old.parent if request.parent is None else request.parent,
        pool=old.pool if request.pool is None else request.pool,
        limits=old.limits if request.limits is None else request.limits,
    )
    if request.parent:
        _check_parent(core, request.name, request.parent)
    check_class_and_pool(core, "", request.pool or "")
    parse_limits(request.limits or {}, ("limits",))
    rules.check_queue(Definition(name=request.name, priority_factor=upserted.priority_factor, labels=upserted.labels))
    await core.publish([build.control([Event(queueUpserted=upserted)], time.time_ns(), user)])


def _details(request: calls.PutQueue, old: Queue, user: str, *, is_new: bool) -> bytes:
    details = old.details if request.details is None else request.details
    if request.owners is None and request.owned_by_default and (is_new or request.details is not None):
        details = with_owners(details, "User", [user], alone=False)
    for kind, names in (("User", request.owners), ("Group", request.group_owners)):
        if names is not None:
            details = with_owners(details, kind, names, alone=True)
    return details


async def delete_queue(core: Core, request: calls.DeleteQueue, user: str) -> bool:
    if request.name == DEFAULT_QUEUE:
        raise InvalidInputError(f'queue "{DEFAULT_QUEUE}" always exists. To keep it from starting jobs, cordon it')
    await core.fresh_state()
    if request.name not in core.state.control.queues:
        return False
    if children := sorted(each.name for each in core.state.control.queues.values() if each.parent == request.name):
        raise InvalidInputError(
            f"queue {quoted(request.name)} is the parent of {listed(children, 'queue')}; move or delete those first"
        )
    control = core.state.control
    for noun, verb, known in (("service", "delete", control.services), ("store", "destroy", control.stores)):
        if names := sorted(name for name, each in known.items() if each.queue == request.name):
            raise InvalidInputError(f"queue {quoted(request.name)} has {listed(names, noun)}; {verb} those first")
    await core.publish([build.control([Event(queueDeleted=pb.QueueDeleted(name=request.name))], time.time_ns(), user)])
    return True


async def check_queue(core: Core, request: calls.CheckQueue, _user: str) -> None:
    await core.fresh_state()
    core.queue(request.name)
    check_class_and_pool(core, request.priority_class, request.pool)


async def check_puts(core: Core, request: CheckPuts, _user: str) -> None:
    await core.fresh_state()
    earlier = set()
    for put in request.requests:
        if put.parent and put.parent not in earlier:
            core.queue(put.parent)
        check_class_and_pool(core, "", put.pool or "")
        earlier.add(put.name)


async def list_queues(core: Core, _request: calls.ListQueues, _user: str) -> list[QueueInfo]:
    await core.fresh_views()
    load = await core.queries.load_by_queue()
    return census.queues(core.index, time.time_ns(), load)


def _check_parent(core: Core, name: str, parent: str) -> None:
    core.queue(parent)
    queues = core.state.control.queues
    above = Queues(queues).standing(parent).path
    if name in above:
        raise InvalidInputError(
            f"parent: queue {quoted(name)} cannot be under itself, as it would be under {quoted(parent)}"
        )
    depth, level = len(above), {name}
    while level and depth <= MAX_DEPTH:
        depth, level = depth + 1, {each.name for each in queues.values() if each.parent in level}
    if depth > MAX_DEPTH:
        raise InvalidInputError(f"parent: queues can be nested {MAX_DEPTH} deep, and no deeper")
