"""The controller of deployments, and how many of a shape there is room for.

A deployment takes three rounds, so that a crash between any two leaves it whole or not begun: the plan goes on the log,
then its jobs, each tied to its node, and then that it is finished.
"""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from armada_py.errors import InvalidInputError
from armada_py.events import Event, build, ids, pb
from armada_py.events.message import partition_of
from armada_py.policy.allowances import Allowances
from armada_py.policy.feasibility import Feasibility, limit_of
from armada_py.policy.index import Index
from armada_py.policy.shelves import added, nodes_in
from armada_py.policy.strategies import Site, plan_for
from armada_py.spec.names import MAX_COPIES, no_such_queue
from armada_py.spec.terms import Terms, charge_of, terms_of
from armada_py.state.standing import Deployment

MAX_CAPACITY = 1_000_000
"""Of one node, for a job that asks for next to nothing."""


def sites_for(index: Index, queue: str, terms: Terms, name: str = "") -> list[Site]:
    """The open nodes that such a job may use, with the instances of the deployment `name` on each."""
    nodes, ask = index.nodes, index.asks.for_requirements(terms.requirements)
    state, promised = index.state, dict[str, dict[str, int]]()
    job_set = state.partitions[partition_of(name, len(state.partitions))].job_sets.get((queue, name))
    present = Counter(job.shape.terms.node for job in (job_set.jobs.values() if job_set else ()) if not job.cancel)
    for job in index.pinned:
        added(promised.setdefault(job.shape.terms.node, {}), index.asks.of(job, job.memory_milli).total)
    mask = sum(nodes.pools.get(pool, 0) for pool in index.homes(queue, ask)) & nodes.open
    sites = {}
    for number in nodes_in(mask & nodes.eligible(ask.constraints)):
        room, node = nodes.rooms[number], nodes.rooms[number].node.name
        used = added(dict(room.used), promised.get(node, {}).items())
        sizes = [(nodes.empty().amount(number, name), used.get(name, 0), need) for name, need in nodes.needs(ask)]
        sites[node] = Site(
            node,
            present[node],
            min([MAX_CAPACITY, *(max(total - taken, 0) // need for total, taken, need in sizes)]),
            max((Fraction(taken, total) for total, taken, _ in sizes if total > 0), default=Fraction()),
            max((Fraction(need, total) for total, _, need in sizes if total > 0), default=Fraction()),
        )
    return [sites[node] for node in sorted(sites)]


def allowed(index: Index, queue: str, terms: Terms) -> tuple[int, str] | None:
    """How many more the tightest limit or quota lets the queue have, and which that is."""
    ask = index.asks.for_requirements(terms.requirements)
    allowances, quotas, charge = Allowances(index), index.quotas, dict(charge_of(terms.requirements))
    by_pool = [
        min(
            (
                (max(meter.most - meter.used, 0) // amount, limit_of(meter))
                for meter in allowances.meters(queue, ask.class_name, pool)
                if (amount := ask.amounts.get(meter.resource))
            ),
            default=None,
        )
        for pool in index.homes(queue, ask)
    ]
    found = [max(filter(None, by_pool))] if by_pool and all(by_pool) else []
    for name in quotas.above(queue):
        for resource, most in quotas.most[name].items():
            if amount := charge.get(resource):
                count = max(most - quotas.asked.get(name, {}).get(resource, 0), 0) // amount
                found.append((count, quotas.described(name, resource, quotas.asked)))
    return min(found, default=None)


def planned(index: Index, deployment: Deployment) -> list[str]:
    """The node of each new job. Raises InvalidInputError with the reason why there is no plan."""
    queue, terms = deployment.queue, terms_of(deployment.template)
    if queue not in index.queues.known:
        raise InvalidInputError(no_such_queue(queue, ()))
    requirements = terms.requirements
    problem = terms.problem or index.config.unknown(requirements.priority_class, requirements.pool)
    if problem := problem or (index.stores.refusal(queue, terms.staging) if terms.staging else ""):
        raise InvalidInputError(problem)
    feasibility, ask = Feasibility(index), index.asks.for_requirements(requirements)
    if not feasibility.pools(queue, ask):
        raise InvalidInputError(feasibility.obstacle(queue, ask))
    sites = sites_for(index, queue, terms, deployment.name)
    plan = plan_for(deployment.strategy, sites, min(deployment.count, MAX_COPIES), deployment.limit)
    if (total := sum(plan.values())) > MAX_COPIES:
        raise InvalidInputError(f"it would start {total:,} jobs; the limit for one deployment is {MAX_COPIES:,}")
    if (most := allowed(index, queue, terms)) and most[0] < total:
        raise InvalidInputError(f"it would start {total:,}, and may start {most[0]:,}: {most[1]}")
    return [node for node, count in plan.items() for _ in range(count)]


def job_ids_of(deployment: Deployment) -> list[str]:
    first = ids.ulid_number(deployment.first_job_id) if deployment.nodes else 0
    return [ids.ulid_text(first + offset) for offset in range(len(deployment.nodes))]


def next_move(index: Index, deployment: Deployment, job_ids: Iterator[str]) -> Event | list[Event]:
    """A control event, or the submits for its job set."""
    if not deployment.nodes:
        try:
            nodes = planned(index, deployment)
        except InvalidInputError as error:
            return Event(deploymentFinished=pb.DeploymentFinished(id=deployment.id, refusal=str(error)))
        first, *_ = [next(job_ids) for _ in nodes]
        return Event(deploymentPlanned=pb.DeploymentPlanned(id=deployment.id, nodes=nodes, first_job_id=first))
    submits, template = [], pb.SubmitJob.FromString(deployment.template)
    for job_id, template.options.node in zip(job_ids_of(deployment), deployment.nodes, strict=True):
        if not index.state.find(job_id):
            submits.append(build.submit(job_id, template))
    return submits or Event(deploymentFinished=pb.DeploymentFinished(id=deployment.id))
