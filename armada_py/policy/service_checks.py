"""Whether a service, as it is to be, could ever get there."""

from armada_py.errors import InvalidInputError, LimitError
from armada_py.policy.allowances import Allowances
from armada_py.policy.asks import Ask
from armada_py.policy.feasibility import Feasibility, amount_of, limit_of
from armada_py.policy.index import Index
from armada_py.policy.quotas import copy_of
from armada_py.policy.rollouts import bounds_of
from armada_py.policy.services import revision_of, role_of
from armada_py.policy.shelves import added, nodes_in
from armada_py.spec.quantities import PODS
from armada_py.spec.terms import charge_of, terms_of
from armada_py.state.standing import Role, Service
from armada_py.text import counted, quoted

_SURGE = " at once, as minHealthCapacity lets none stop before its successor is healthy"


def check_possible(index: Index, service: Service) -> None:
    """Other jobs are taken to end in time. A change that only takes replicas away is always possible."""
    replicas = index.services.replicas.get((service.queue, service.name), {})
    revisions = {role_of(job): revision_of(job) for job in replicas}
    known = index.state.control.services.get(service.name)
    before = {role.revision: role.count for role in known.roles} if known else {}
    if all(role.count <= before.get(role.revision, 0) for role in service.roles):
        return
    charge, total = dict[str, int](), dict[str, int]()
    for job in (job for job in replicas if any(role.name == role_of(job) for role in service.roles)):
        added(charge, charge_of(job.shape.terms.requirements), -1)
    for role in (role for role in service.roles if role.count):
        bounds, requirements = bounds_of(service, role.count, has_old=True), terms_of(role.template).requirements
        rolls = revisions.get(role.name, role.revision) != role.revision
        ask = index.asks.for_requirements(requirements)
        if problem := _obstacle(
            index, service.queue, role, ask, needs_surge=rolls and bounds.least_healthy == role.count
        ):
            raise InvalidInputError(f"role {quoted(role.name)}: {problem}")
        added(charge, charge_of(requirements), bounds.most if rolls else role.count)
        added(total, ask.needs, role.count)
    if not any(pool.autoscaling for pool in index.pools.values()):
        for resource, amount in total.items() if index.nodes.rooms else ():
            if amount > (has := sum(each.get(resource, 0) for each in index.nodes.totals.values())):
                needs, offer = amount_of(resource, amount), amount_of(resource, has)
                raise InvalidInputError(f"its roles need {needs} together, and all the nodes have {offer}")
    if excess := index.quotas.take(service.queue, charge.items(), copy_of(index.quotas.asked)):
        raise LimitError(excess)


def _obstacle(index: Index, queue: str, role: Role, ask: Ask, *, needs_surge: bool) -> str:
    feasibility, staging = Feasibility(index), terms_of(role.template).staging
    if staging and (problem := index.stores.refusal(queue, staging)):
        return problem
    pools = feasibility.pools(queue, ask)
    if feasibility.may_wait(queue, ask):
        return ""
    if not pools:
        return feasibility.obstacle(queue, ask)
    count, allowances = role.count + needs_surge, Allowances(index)
    wanted = f"it needs {counted(count, 'replica')}{_SURGE * needs_surge}"
    for meter in allowances.meters(queue, ask.class_name, pools[0]) if len(pools) == 1 else ():
        if count * ask.amounts.get(meter.resource, 0) > meter.most:
            return f"{wanted}, and {limit_of(meter)}"
    nodes, empty = index.nodes, index.nodes.empty()
    capable = nodes_in(nodes.capable(ask, sum(nodes.pools[pool] for pool in set(pools))))
    needs = nodes.needs(ask) or ((PODS, 0),)
    room = sum(min(empty.amount(node, name) // need if need else count for name, need in needs) for node in capable)
    return f"{wanted}, and even empty nodes would hold only {room:,}" * (room < count)
