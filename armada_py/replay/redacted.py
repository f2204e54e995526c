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
    )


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
    return msgspec.structs.replace(run, id=names.identifier(run.id), rendezvous=b"", held_up=None, **place, **reasons)


def _reason(redactor: Redactor, reason: Reason | None) -> Reason | None:
    if reason is None:
        return None
    error = pb.Error.FromString(reason.error)
    error.DiscardUnknownFields()
    redactor.walk(error)
    return Reason(reason.cause, "", redactor.aliases.opaque(reason.by), error.SerializeToString(deterministic=True))
