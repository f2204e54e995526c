"""A gang stands or falls as one: what an event about one member does to the others.

A gang lies in one job set, so this is part of the fold, and no crash can come between a member's end and its effect.
"""

from armada_py.state.model import Job, Reason
from armada_py.state.states import Cause, JobState

_SHARED_CAUSES = (Cause.CANCELLED, Cause.DEPENDENCY, Cause.PREEMPTED, Cause.REJECTED)
"""After these the other members end in the same state. After any other they fail."""
_CANNOT_RESTART = Reason(Cause.GANG, "its gang cannot start again, since one of its members has succeeded")
_MAX_QUOTED = 1024
_PORTS = range(20000, 30000)
"""Operating systems hand out higher ones."""


def meeting_port(first_run: int) -> int:
    """From the id of the first member's run, so that gangs on one node rarely share one."""
    return _PORTS[first_run % len(_PORTS)]


def members_of(job: Job) -> list[Job]:
    """The live members of its gang by rank, or the job alone."""
    if not job.seat:
        return [job]
    members = job.job_set.gangs.get(job.seat.gang, {}).values()
    return sorted(members, key=lambda member: (member.seat.rank if member.seat else 0, member.id))


def is_whole(job: Job) -> bool:
    """Whether all the members of its gang have arrived, and none has ended."""
    return not job.seat or len(job.job_set.gangs.get(job.seat.gang, ())) == job.seat.size


def spread(job: Job, kind: str) -> list[Job]:
    """Call after an event of this kind has changed a member. Returns the members that changed with it."""
    assert job.seat
    gangs = job.job_set.gangs
    members = gangs.setdefault(job.seat.gang, {})
    if job.state.ended:
        del members[job.id]
        if not members:
            del gangs[job.seat.gang]
        if job.ending is None:
            return _doom([each for each in members.values() if each.state is JobState.QUEUED], _CANNOT_RESTART)
        cause = job.ending.cause if job.ending.cause in _SHARED_CAUSES else Cause.GANG
        how = f"{'failed' if job.state is JobState.FAILED else f'was {job.state}'}: {job.ending.message[:_MAX_QUOTED]}"
        doom = Reason(cause, f"job {job.id} of its gang {how.removesuffix(': ')}", job.ending.by)
        return [] if job.doom else _doom(list(members.values()), doom)
    members[job.id] = job
    if kind == "jobRequeued" and not is_whole(job):
        return _doom(list(members.values()), _CANNOT_RESTART)
    if kind == "jobRequeued":
        return _stop(list(members.values()), Reason(Cause.GANG, f"job {job.id} of its gang must run again"))
    if kind == "jobRunStopRequested" and (stop := job.runs[-1].stop):
        return _stop(list(members.values()), stop)
    return []


def _doom(members: list[Job], doom: Reason) -> list[Job]:
    doomed = [member for member in members if not member.doom]
    for member in doomed:
        member.doom = doom
    _stop(doomed, doom)
    return doomed


def _stop(members: list[Job], stop: Reason) -> list[Job]:
    runs = [(member, run) for member in members for run in member.runs if run.live and not run.stop]
    for _, run in runs:
        run.stop = stop
    return [member for member, _ in runs]
