"""Leasing very short jobs before their room is free, so that an executor starts each the moment the last has ended.

It is done only where the rounds to come would decide the same: for the next jobs of a set whose runs have just proved
short, on a node that nothing else is waiting for. An executor hands back a lease that does not soon have its turn.
"""

import itertools
from collections.abc import Iterator, Sequence

from armada_py.events import ids
from armada_py.policy.asks import Ask
from armada_py.policy.index import Index
from armada_py.policy.nodes import Room
from armada_py.policy.placement import MAX_LEASES, Lease, Placement
from armada_py.state.model import Job, JobSet, Lane, Place, Run

HORIZON_NS = 100_000_000
"""A lane gets as many runs as should end in this time."""
MAX_DEPTH = 64
KEPT_BACK = 16
"""The last jobs of a line wait for free room, so that none stands in a lane beside an idle slot."""

_Work = tuple[JobSet, Ask]


def leases_ahead(index: Index, placement: Placement, succeeded: Sequence[Job], first_run: int) -> list[Lease]:
    """`succeeded` are the jobs that this round ends. The placement's run ids count up from `first_run`."""
    is_allowed = index.config.lease_ahead and index.config.max_lost_runs and not placement.rates.apply
    if not is_allowed or len(index.lines.entries) <= KEPT_BACK:
        return []
    openings: dict[_Work, list[list[Lane]]] = {}
    for work, lane, runs in _lanes(index, placement, succeeded, first_run):
        span_ns = max(run.ended_ns for run in runs) - min(run.started_ns for run in runs)
        depth = min(HORIZON_NS * len(runs) // max(span_ns, 1), MAX_DEPTH)
        # Two for each that has ended, so that a lane grows only while its runs go on proving short.
        count = min(2 * len(runs), depth - len(index.lanes.get(lane, ())))
        if count > 0 and _is_uncontested(index, placement, index.nodes.room(lane[0]), *work):
            openings.setdefault(work, []).append([lane] * count)
    leases = (
        Lease(job, work[1], [index.nodes.room(place).number], borrowed=False, follows=first)
        for work, by_lane in openings.items()
        for (place, first), job in zip(_dealt(by_lane), _next_jobs(index, placement, *work), strict=False)
    )
    return list(itertools.islice(leases, MAX_LEASES))


def _lanes(
    index: Index, placement: Placement, succeeded: Sequence[Job], first_run: int
) -> Iterator[tuple[_Work, Lane, list[Run]]]:
    """Each with the runs that have just ended in it, or in the room that it has just been given."""
    ended: dict[tuple[_Work, Lane], list[Run]] = {}
    for job in succeeded:
        run = job.runs[-1]
        executor = index.state.control.executors.get(run.executor)
        if executor and executor.takes_leases_ahead and run.started_ns and not run.borrowed:
            work = job.job_set, index.asks.of(job, run.memory_milli)
            ended.setdefault((work, run.lane), []).append(run)
    vacated: dict[tuple[_Work, Place], list[list[Run]]] = {}
    for (work, lane), runs in ended.items():
        if lane in index.lanes:
            yield work, lane, runs
        else:
            vacated.setdefault((work, lane[0]), []).append(runs)
    for lease in placement.leases if vacated else ():
        work, place = (lease.job.job_set, lease.ask), index.nodes.rooms[lease.chosen[0]].place
        if not lease.borrowed and (left := vacated.get((work, place))):
            yield work, (place, ids.uuid_text(first_run)), left.pop()
        first_run += len(lease.chosen)


def _is_uncontested(index: Index, placement: Placement, room: Room, job_set: JobSet, ask: Ask) -> bool:
    """Whether the room, each time that it came free, would go to the next job of this line."""
    queue, desk = job_set.queue, placement.desks.get(room.pool)
    if room.number < 0 or not desk or ask.preemptible or ask.gpus or room.pool not in index.homes(queue, ask):
        return False
    if ask.has_steps:  # Those are taken outside the keeper, which alone keeps the runs of a lane apart.
        return False
    node, meters = 1 << room.number, placement.allowances.meters(queue, ask.class_name, room.pool)
    return (
        index.lines.asks.get(ask) == 1
        and index.queues.standing(queue).cordoned_at is None
        and bool(index.nodes.capable(ask, node & desk.mask & ~placement.draft.promised))
        and all(amount >= 0 for amount in placement.draft.shelves.amounts(room.number).values())
        and not any(meter.resource in ask.amounts for meter in meters)
        and not any(other is not ask and index.nodes.capable(other, node) for other in index.lines.asks)
    )


def _dealt(by_lane: list[list[Lane]]) -> Iterator[Lane]:
    """To each lane in turn, so that jobs start in about their order."""
    return (lane for turn in itertools.zip_longest(*by_lane) for lane in turn if lane)


def _next_jobs(index: Index, placement: Placement, job_set: JobSet, ask: Ask) -> Iterator[Job]:
    """The head of the line, as far as a job that is of another set, has had a lease or is fragile."""
    line = index.lines.tiers[ask.priority].get(job_set.queue, {}).get(ask, ())
    for job in itertools.islice(line, max(len(line) - KEPT_BACK, 0)):
        if job in placement.settled:
            continue
        if job.job_set is not job_set or job.version or _is_fragile(job):
            return
        yield job


def _is_fragile(job: Job) -> bool:
    """Whether a lease that is lost with its executor would do the job more harm than to queue it again."""
    terms = job.shape.terms
    is_choosy = terms.retries.causes or terms.retries.exit_codes
    return bool(job.seat or job.shape.outlives_lease or terms.fail_fast or is_choosy)
