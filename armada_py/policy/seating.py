"""Giving new jobs their seats in gangs."""

from armada_py.events import pb
from armada_py.policy.index import Index
from armada_py.state import gangs
from armada_py.state.model import Job
from armada_py.text import quoted


class Forming:
    """A gang, with the members that this round adds."""

    def __init__(self, first: Job, seated: list[Job]) -> None:
        self.first = first
        self.id = first.seat.gang if first.seat else first.id
        self.seated = seated
        self.joined: list[Job] = []
        self.ranks = {member.seat.rank: member for member in seated if member.seat}
        self.has_run = any(member.runs for member in seated)
        self.problem = ""
        """Why it cannot start, once one of its members has been refused."""
        self.is_undecided = False

    def objection(self, job: Job) -> str:
        """Why the job cannot be a member, if it cannot."""
        terms, own = self.first.shape.terms, job.shape.terms
        assert terms.gang
        assert own.gang
        name = f"gang {quoted(own.gang.name)}"
        if job.job_set is not self.first.job_set:
            return f"{name} is in job set {quoted(self.first.job_set.name)}, and a gang lies in one job set"
        if self.has_run or len(self.ranks) >= terms.gang.size:
            return f"{name} already has its {terms.gang.size} members"
        for what, theirs, its in (
            ("cardinality", terms.gang.size, own.gang.size),
            ("uniformity label", terms.gang.uniformity_label, own.gang.uniformity_label),
            ("priority class", terms.requirements.priority_class, own.requirements.priority_class),
            ("pool", terms.requirements.pool, own.requirements.pool),
            ("preemptible flag", terms.requirements.preemptible, own.requirements.preemptible),
        ):
            if theirs != its:
                return f"its {what} is {quoted(str(its))}, and that of {name} is {quoted(str(theirs))}"
        return ""

    def seat(self, job: Job) -> pb.GangSeat:
        """Its rank is its array index if that is free, and otherwise follows the order of arrival."""
        gang, rank = job.shape.terms.gang, job.array_index
        assert gang
        if rank is None or rank >= gang.size or rank in self.ranks:
            rank = next(each for each in range(gang.size) if each not in self.ranks)
        self.ranks[rank] = job
        self.joined.append(job)
        return pb.GangSeat(gang=self.id, rank=rank, size=gang.size)

    def members_if_whole(self) -> list[Job]:
        gang = self.first.shape.terms.gang
        return [self.ranks[rank] for rank in sorted(self.ranks)] if gang and len(self.ranks) == gang.size else []


class Seating:
    """As of one round."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self.gangs: dict[tuple[str, str], Forming] = {}

    def expects(self, job: Job) -> bool:
        gang = job.shape.terms.gang
        return bool(gang and (job.job_set.queue, gang.name) in self.gangs)

    def gang_for(self, job: Job) -> Forming:
        """A gang that is on its way out leaves its name to a new one."""
        assert job.shape.terms.gang
        name = (job.job_set.queue, job.shape.terms.gang.name)
        if name not in self.gangs:
            firsts = (next(iter(job_set.gangs[gang].values())) for job_set, gang in self._index.gangs.get(name, ()))
            healthy = [members for members in map(gangs.members_of, firsts) if not any(map(_is_leaving, members))]
            members = min(healthy, key=lambda each: (each[0].job_set.partition, each[0].id), default=[])
            self.gangs[name] = Forming(members[0] if members else job, members)
        return self.gangs[name]


def _is_leaving(member: Job) -> bool:
    return bool(
        member.doom or member.cancel or not member.shape.terms.gang or any(run.stop for run in member.live_runs)
    )
