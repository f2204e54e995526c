"""A whole tape, redacted: its messages, and the snapshot that it begins with if it is trimmed."""

import msgspec
from msgspec.structs import replace

from armada_py.events import pb
from armada_py.log.protocol import Base
from armada_py.replay.aliases import Aliases
from armada_py.replay.redaction import Redactor
from armada_py.replay.tape import Tape
from armada_py.spec.constraints import Taint
from armada_py.state import snapshot
from armada_py.state.model import Control, Job, Node, Partition, Queue, Reason, Run, State
from armada_py.state.shapes import Shape
from armada_py.state.standing import Deployment, Role, Service, Store


def redacted(tape: Tape) -> Tape:
    redactor = Redactor(Aliases(tape.partitions))
    # The first time only gathers the names, since aliases must be in their order.
    _state(redactor, tape.first_state())
    for message in tape.messages():
        redactor.message(message)
    redactor.settle()
    base = tape.base and Base(tape.base.positions, snapshot.encode(_state(redactor, tape.first_state()), ""))
    copy = Tape(tape.partitions, base, tape.origin)
    for message in tape.messages():
        copy.append(message.partition, redactor.message(message).payload)
    return copy


def _state(redactor: Redactor, state: State) -> State:
    state.control = _control(redactor, state.control)
    for partition in state.partitions:
        _partition(redactor, partition)
    return state


def _control(redactor: Redactor, control: Control) -> Control:
    names = redactor.aliases

    def queue(old: Queue) -> Queue:
        details, limits = redactor.details(old.details), redactor.limits(old.limits)
        place = names.queue(old.parent), names.pool(old.pool)
        return Queue(names.queue(old.name), old.priority_factor, old.cordoned, {}, details, *place, limits)

    def node(old: Node) -> Node:
        capacity = {names.resource(name): milli for name, milli in old.capacity_milli.items()}
        taints = tuple(
            Taint(names.label(key), names.value(value), redactor.word(effect)) for key, value, effect in old.taints
        )
        others = {names.resource(name): milli for name, milli in old.others_milli.items()}
        described = capacity, redactor.labels(old.labels), taints, names.node(old.address)
        return Node(names.node(old.name), *described, old.cordoned, old.not_ready, others)

    executors = [
        replace(
            each,
            id=names.node(each.id),
            pool=names.pool(each.pool),
            nodes=tuple(map(node, each.nodes)),
            instance=names.opaque(each.instance),
        )
        for each in control.executors.values()
    ]
    return Control(
        {each.name: each for each in map(queue, control.queues.values())},
        {each.id: each for each in executors},
        dict.fromkeys(map(names.node, control.cordons), ""),
        redactor.config(control.config_json),
        {names.pool(pool): {names.queue(name): each[name] for name in each} for pool, each in control.usage.items()},
        control.usage_ns,
        redactor.rates(control.rates_full_at_ns),
        services={each.name: each for each in (_service(redactor, each) for each in control.services.values())},
        deployments={key: _deployment(redactor, each) for key, each in control.deployments.items()},
        stores={each.name: each for each in (_store(redactor, each) for each in control.stores.values())},
        quotas={names.queue(name): redactor.limits(quota) for name, quota in control.quotas.items()},
        spot_rate=control.spot_rate,
    )


def _service(redactor: Redactor, service: Service) -> Service:
    names = redactor.aliases

    def role(old: Role) -> Role:
        return Role(names.opaque(old.name), names.opaque(old.revision), redactor.shape(old.template), old.count)

    return replace(
        service,
        name=names.job_set(service.name),
        queue=names.queue(service.queue),
        owner=names.opaque(service.owner),
        versions=tuple(replace(each, roles=tuple(map(role, each.roles))) for each in service.versions),
        proven=tuple(replace(each, roles=tuple(map(role, each.roles))) for each in service.proven),
        records={
            names.opaque(name): replace(each, stable=each.stable and role(each.stable))
            for name, each in service.records.items()
        },
    )


def _deployment(redactor: Redactor, old: Deployment) -> Deployment:
    names = redactor.aliases
    own = {"name": names.job_set(old.name), "queue": names.queue(old.queue), "owner": names.opaque(old.owner)}
    template, nodes = old.template and redactor.shape(old.template), tuple(map(names.node, old.nodes))
    return replace(old, template=template, nodes=nodes, strategy=redactor.word(old.strategy), refusal="", **own)


def _store(redactor: Redactor, old: Store) -> Store:
    names = redactor.aliases
    place = names.node(old.executor), names.node(old.node), names.identifier(old.job_id)
    return Store(names.store(old.name), names.queue(old.queue), redactor.word(old.type), old.size_bytes, *place)


def _partition(redactor: Redactor, partition: Partition) -> None:
    names = redactor.aliases

    def claim(old: tuple[str, str]) -> tuple[str, str]:
        return names.queue(old[0]), names.opaque(old[1])

    for job_set in partition.job_sets.values():
        job_set.queue, job_set.name = names.queue(job_set.queue), names.job_set(job_set.name)
    for job in partition.jobs.values():
        _job(redactor, job)
    partition.epoch = partition.epoch[0], names.identifier(partition.epoch[1])
    partition.claims = {claim(key): names.identifier(holder) for key, holder in partition.claims.items()}
    partition.tombstones = {
        names.identifier(key): replace(
            each, claim=each.claim and claim(each.claim), duplicate_of=names.identifier(each.duplicate_of)
        )
        for key, each in partition.tombstones.items()
    }
    # A digest would let a guess at a message be checked.
    partition.requests = {number.to_bytes(12): at_ns for number, at_ns in enumerate(partition.requests.values())}


def _job(redactor: Redactor, job: Job) -> None:
    names, shape = redactor.aliases, job.shape
    job.shape = Shape(redactor.shape(shape.data), shape.at_most_once, shape.concurrency_safe)
    job.id, job.owner, job.client_id = names.identifier(job.id), names.opaque(job.owner), names.opaque(job.client_id)
    job.cancel, job.doom = _reason(redactor, job.cancel), _reason(redactor, job.doom)
    job.reprioritised_by = job.reprioritised_by and names.opaque(job.reprioritised_by)
    job.seat = job.seat and replace(job.seat, gang=names.identifier(job.seat.gang))
    job.originals = tuple((names.identifier(copy), names.identifier(original)) for copy, original in job.originals)
    if job.reservation:
        places = tuple((names.node(executor), names.node(node)) for executor, node in job.reservation.places)
        job.reservation = replace(job.reservation, places=places)
    job.runs = tuple(_run(redactor, run) for run in job.runs)


def _run(redactor: Redactor, run: Run) -> Run:
    names = redactor.aliases
    place = {"executor": names.node(run.executor), "node": names.node(run.node), "pool": names.pool(run.pool)}
    reasons = {field: _reason(redactor, getattr(run, field)) for field in ("preemption", "stop", "ending")}
    progress = run.progress and replace(
        run.progress, workflow_state=redactor.word(run.progress.workflow_state), ports=(), message=""
    )
    return msgspec.structs.replace(
        run,
        progress=progress,
        shape=run.shape and redactor.shape(run.shape),
        id=names.identifier(run.id),
        rendezvous=b"",
        held_up=None,
        **place,
        **reasons,
    )


def _reason(redactor: Redactor, reason: Reason | None) -> Reason | None:
    if reason is None:
        return None
    error = pb.Error.FromString(reason.error)
    error.DiscardUnknownFields()
    redactor.walk(error)
    return replace(
        reason, message="", by=redactor.aliases.opaque(reason.by), error=error.SerializeToString(deterministic=True)
    )
