"""A placement, as events."""

from collections.abc import Iterator

from armada_py.events import Event, EventSequence, build, ids, pb
from armada_py.policy.market import Market
from armada_py.policy.nodes import Room
from armada_py.policy.placement import Lease
from armada_py.policy.steps import MAX_INT32, next_version
from armada_py.state import gangs
from armada_py.state.model import Job, Reservation, Run

_MAX_LABEL_VALUE = 255
_MAX_UINT32 = (1 << 32) - 1


def add_leases(sequence: EventSequence, lease: Lease, rooms: list[Room], first_run: int, market: Market) -> None:
    """Run ids count up from `first_run`."""
    job, ask, chosen = lease.job, lease.ask, lease.chosen
    for rank, member in enumerate(gangs.members_of(job)):
        room, body = rooms[chosen[rank]], sequence.events.add().jobRunLeased
        build.write_lease(body, member.id, *room.place, room.pool, next_version(member))
        ids.set_run_number(body, first_run + rank)
        if lease.borrowed:
            body.borrowed = True
        if market.prices:
            body.price = market.price_of(member)
        if lease.follows:
            body.follows = lease.follows
        if job.seat:
            meeting = body.rendezvous
            meeting.host, meeting.port = _address(rooms[chosen[0]]), gangs.meeting_port(first_run)
            meeting.one_node = chosen.count(chosen[0]) == len(chosen)
            meeting.label_value = (room.label(ask.label) or "")[:_MAX_LABEL_VALUE] if ask.label else ""
            meeting.hosts.extend(() if rank else (_address(rooms[node]) for node in chosen))


def preempted(job: Job, run: Run, reason: str, notice_ends_ns: int, for_job_id: str = "") -> Event:
    """Only a spot run is given the notice."""
    event = build.stop_requested(job.id, run.id, pb.JobRunStopRequested.PREEMPTED, reason, build.SCHEDULER)
    event.jobRunStopRequested.for_job_id = for_job_id
    event.jobRunStopRequested.notice_ends_ns = notice_ends_ns if job.shape.terms.spot else 0
    return event


def reserved(job: Job, reservation: Reservation | None) -> Iterator[Event]:
    """Nothing, if that is what the job has."""
    old = job.reservation or Reservation(0)
    if reservation is old or not (reservation or old.places) or old.number == _MAX_UINT32:
        return
    if job.version > MAX_INT32:  # No event could name it.
        return
    new = reservation or Reservation(0, since_ns=old.since_ns)
    body = pb.JobReserved(job_id=job.id, update_sequence_number=job.version, number=old.number + 1)
    body.preempting, body.since_ns, body.review_ns = new.preempting, new.since_ns, new.review_ns
    for executor, node in new.places:
        body.places.add(executor_id=executor, node_id=node)
    yield Event(jobReserved=body)


def _address(room: Room) -> str:
    return room.node.address or room.node.name
