"""An executor's offer of its nodes, and the registration that puts them on the log."""

from armada_py.api.executor_calls import Join, Lease, NodeOffer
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
    leases = leases_of(core.index.runs.get(who.name, {}).items())
    # While another machine under this name may still be running jobs, we could not tell its runs from lost ones.
    is_vacant = known is None or known.status == pb.EXECUTOR_LOST or (known.status != pb.EXECUTOR_READY and not leases)
    if is_vacant or (known and known.instance == who.instance):
        await core.publish_control(_registration(request), user)
    if who.name not in core.state.control.executors:
        raise UnavailableError("the log has passed over the registration for its date. Check this server's clock")
    if core.state.control.executors[who.name].instance != who.instance:
        raise InvalidInputError(f"another executor is named {quoted(who.name)}. Stop it, or choose another --name")
    return leases


def _registration(request: Join) -> Event:
    name, pool = request.who.name, request.pool or DEFAULT_POOL
    itself = NodeOffer(name, request.capacity_milli, request.labels, request.taints, request.address)
    offered = [itself] if request.nodes is None else request.nodes
    for offer in (itself, *offered):
        check_place(pool, offer.address)
    offers = {offer.name: offer for offer in offered if offer.capacity_milli}
    capacities = {offer.name: offer.capacity_milli for offer in offers.values()}
    event = build.executor_registered(name, pool, capacities, request.who.instance)
    for node in event.executorRegistered.nodes:
        offer = offers[node.name]
        node.address = offer.address
        node.labels.update(offer.labels)
        for taint in offer.taints:
            node.taints.add(**parse_taint(taint, ("taints",))._asdict())
    return event
