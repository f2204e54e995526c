"""An executor's offer of its nodes, and the registration that puts them on the log."""

from armada_py.api.calls import HasKubernetes
from armada_py.api.executor_calls import ChangeNodes, GetLogId, Join, Lease, NodeOffer
from armada_py.errors import InvalidInputError, UnavailableError
from armada_py.events import Event, build, pb
from armada_py.policy.config import DEFAULT_POOL
from armada_py.server.core import Core
from armada_py.server.executors import leases_of
from armada_py.spec.constraints import parse_taint
from armada_py.spec.names import check_executor_name, check_place
from armada_py.text import quoted


async def join(core: Core, request: Join, user: str) -> list[Lease] | None:
    who = request.who
    check_executor_name(who.name)
    await core.fresh_state()
    known = core.state.control.executors.get(who.name)
    if not known and not request.capacity_milli and request.nodes is None:
        return None
    leases = leases_of(core, who.name, core.index.runs.get(who.name, {}).items())
    # While another machine under this name may still be running jobs, we could not tell its runs from lost ones.
    is_vacant = known is None or known.status == pb.EXECUTOR_LOST or (known.status != pb.EXECUTOR_READY and not leases)
    if known and known.kubernetes and leases:  # Its pods go on however long it is silent.
        is_vacant = False
    if is_vacant or (known and known.instance == who.instance):
        await core.publish_control(_registration(request), user)
    if who.name not in core.state.control.executors:
        raise UnavailableError("the log has passed over the registration for its date. Check this server's clock")
    if core.state.control.executors[who.name].instance != who.instance:
        raise InvalidInputError(f"another executor is named {quoted(who.name)}. Stop it, or choose another --name")
    return leases


async def change_nodes(core: Core, request: ChangeNodes, user: str) -> None:
    """The fold passes over those of an executor that has not joined."""
    who, nodes = request.who, map(_node, request.nodes)
    check_executor_name(who.name)
    changed = pb.NodesChanged(executor_id=who.name, instance=who.instance, nodes=nodes, gone=request.gone)
    await core.publish_control(Event(nodesChanged=changed), user)


async def has_kubernetes(core: Core, _request: HasKubernetes, _user: str) -> bool:
    await core.fresh_state()
    return core.state.control.has_kubernetes


async def log_id(core: Core, _request: GetLogId, _user: str) -> str:
    return core.follower.log.id


def _registration(request: Join) -> Event:
    name, pool = request.who.name, request.pool or DEFAULT_POOL
    itself = NodeOffer(name, request.capacity_milli, request.labels, request.taints, request.address)
    offered = [itself] if request.nodes is None else request.nodes
    check_place(pool, itself.address)
    nodes = {node.name: node for node in map(_node, offered) if node.capacity_milli}
    event = build.executor_registered(name, pool, {}, request.who.instance)
    event.executorRegistered.nodes.extend(nodes[each] for each in sorted(nodes))
    event.executorRegistered.kubernetes = request.kubernetes
    event.executorRegistered.takes_leases_ahead = request.takes_leases_ahead and not request.kubernetes
    return event


def _node(offer: NodeOffer) -> pb.ExecutorRegistered.Node:
    check_place("", offer.address)
    return pb.ExecutorRegistered.Node(
        name=offer.name,
        capacity_milli=offer.capacity_milli,
        labels=offer.labels,
        taints=[parse_taint(taint, ("taints",))._asdict() for taint in offer.taints],
        address=offer.address,
        cordoned=offer.cordoned,
        not_ready=offer.not_ready,
        others_milli=offer.others_milli,
    )
