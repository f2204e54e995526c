"""The verdict on a new job: accepted, rejected with the reason, or a duplicate.

Anyone who can write to the log can submit, so nothing that the API checks is taken on trust here.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from armada_py.errors import InvalidInputError
from armada_py.events import Event, build, ids
from armada_py.events.build import NS_PER_S
from armada_py.events.message import partition_of
from armada_py.policy.asks import NEVER, Ask
from armada_py.policy.feasibility import Feasibility
from armada_py.policy.graph import is_met, lookup
from armada_py.policy.index import Index
from armada_py.policy.quotas import copy_of
from armada_py.policy.seating import Forming, Seating
from armada_py.spec.names import check_client_id, check_names
from armada_py.spec.terms import After, charge_of, without_stores
from armada_py.state import gangs
from armada_py.state.model import Job, JobSet, Tombstone
from armada_py.text import quoted

PARENT_GRACE_NS = 60 * NS_PER_S
"""How long a job waits for a parent that has not been submitted: publishing to two job sets is not atomic."""


class _Refusal(NamedTuple):
    message: str
    is_absence: bool = False
    """Whether it is for want of something that may only not have been read yet."""
    from_ns: int = 0


class _Parents(NamedTuple):
    originals: dict[str, str]
    live: set[Job]
    missing: str
    """A parent that is nowhere to be found."""


class Admission:
    """The verdicts of one round."""

    def __init__(self, index: Index, settled: Sequence[int], now_ns: int) -> None:
        self._index = index
        self._state = index.state
        self._partitions_in_use = [each for each in index.state.partitions if each.jobs or each.tombstones]
        self._settled = settled
        self._now_ns = now_ns
        self._feasibility = Feasibility(index)
        self._seating = Seating(index)
        self._verdicts: dict[Job, Event | None] = {}
        self._cohorts: dict[Job, list[Job]] = {}
        """The jobs that share a verdict, by the first of them."""
        self._accepted_ids: set[str] = set()
        self._claims: dict[tuple[str, str], str] = {}
        self._duplicates: dict[Job, str] = {}
        self._set_problems: dict[JobSet, str] = {}
        self._offers: dict[tuple[str, Ask], list[str] | _Refusal] = {}
        self._parents: dict[After, _Parents] = {}
        self._awaited: set[Job] = set()
        self._under_quota = copy_of(index.quotas.accepted)
        self.count = 0
        """Of the jobs that have been judged, or will be once the log has been read to its ends."""
        self.unsettled = False
        self.strands = False
        """Whether a job has been accepted whose parent has already ended the wrong way."""
        self.wake_ns = NEVER

    def judge(self, job: Job) -> None:
        if job in self._verdicts:
            return None
        if not job.shape.terms.after:
            return self._judge(job)
        # Parents go first, since one may turn out to be a duplicate. Chains can be far deeper than Python's stack.
        path = {job: self._unjudged_parents(job)}
        while path:
            child = next(reversed(path))
            if (parent := next(path[child], None)) in path:
                assert parent
                self._refuse(child, _Refusal(f"it is part of a cycle, with job {parent.id}"))
            elif parent:
                path[parent] = self._unjudged_parents(parent)
                continue
            else:
                self._judge(child)
            del path[child]
        return None

    def accept_with(self, first: Job, others: list[Job]) -> int:
        """If `first` has just been accepted, so are these of its cohort, unless an id is in doubt. Says how many."""
        job_ids = [job.id for job in others]
        if first is not next(reversed(self._verdicts), None) or not self._is_accepted(first):
            return 0
        if self._index.quotas.above(first.job_set.queue):
            return 0
        taken = [self._accepted_ids, *(each.tombstones.keys() for each in self._partitions_in_use)]
        taken += [each.jobs.keys() for each in self._partitions_in_use if each.index != first.job_set.partition]
        is_free = all(each.isdisjoint(job_ids) for each in taken if each) and self._verdicts.keys().isdisjoint(others)
        if not (is_free and ids.are_job_ids(job_ids)):
            return 0
        self._cohorts[first] = [first, *others]
        self._verdicts.update(dict.fromkeys(others))
        self._accepted_ids.update(job_ids)
        self.count += len(others)
        return len(others)

    def is_midway(self, job: Job) -> bool:
        """Whether this round has begun on the job's gang."""
        return self._seating.expects(job)

    def verdicts(self) -> Iterator[tuple[list[Job], Event]]:
        """Each is worded for the first of its jobs. The members of a gang get theirs together, or are all refused."""
        for gang in self._seating.gangs.values():
            if gang.is_undecided:
                self._verdicts.update(dict.fromkeys(gang.joined))
            elif gang.problem:
                for member in (*gang.joined, *gang.seated[:1]):
                    self._verdicts[member] = build.rejected(member.id, gang.problem)
        return ((self._cohorts.get(job) or [job], verdict) for job, verdict in self._verdicts.items() if verdict)

    def _is_accepted(self, job: Job) -> bool:
        return (verdict := self._verdicts[job]) is not None and verdict.HasField("jobValidated")

    def _judge(self, job: Job) -> None:
        claim, terms = (job.job_set.queue, job.client_id), job.shape.terms
        if problem := self._fault(job):
            return self._refuse(job, _Refusal(problem))
        if job.client_id and (original := self._claims.get(claim) or self._state.claimant(*claim)):
            self._duplicates[job] = original
            return self._give(job, build.duplicate(job.id, original))
        gang = self._seating.gang_for(job) if terms.gang else None
        if gang and (objection := gang.objection(job)):
            return self._give(job, build.rejected(job.id, objection))
        offer = self._offer_to(job) if terms.staging else self._offer(job.job_set.queue, self._index.asks.of(job, 0))
        if isinstance(offer, _Refusal):
            return self._refuse(job, offer)
        verdict = build.validated(job.id, offer)
        if terms.not_before_ns > self._now_ns:
            verdict.jobValidated.not_before_ns = terms.not_before_ns
        if terms.after:
            parents = self._parents_of(terms.after)
            if parents.missing:
                waited_ns = job.submitted_ns + PARENT_GRACE_NS if job.submitted_ns <= self._now_ns else 0
                return self._refuse(
                    job, _Refusal(f"it is after job {parents.missing}, which is not known", True, waited_ns)
                )
            verdict.jobValidated.originals.update(parents.originals)
        if gang:
            verdict.jobValidated.seat.CopyFrom(gang.seat(job))
            if refusal := self._fault_of_gang(gang):
                return self._refuse(job, refusal)
        if excess := self._index.quotas.take(job.job_set.queue, charge_of(terms.requirements), self._under_quota):
            return self._refuse(job, _Refusal(excess, is_absence=True))
        self._accepted_ids.add(job.id)
        if job.client_id:
            self._claims[claim] = job.id
        return self._give(job, verdict)

    def _give(self, job: Job, verdict: Event) -> None:
        self._verdicts[job] = verdict
        self.count += 1

    def _refuse(self, job: Job, refusal: _Refusal) -> None:
        self._verdicts[job] = None
        if refusal.from_ns > self._now_ns:
            self.wake_ns = min(self.wake_ns, refusal.from_ns)
        elif refusal.is_absence and job.ordinal >= self._settled[job.job_set.partition]:
            self.unsettled, self.count = True, self.count + 1
        else:
            self._give(job, build.rejected(job.id, refusal.message))
        gang = self._seating.gang_for(job) if job.shape.terms.gang else None
        if gang and (job in gang.joined or not gang.objection(job)):
            gang.is_undecided = gang.is_undecided or not self._verdicts[job]
            whose = "" if job in gang.joined else f"job {job.id} of its gang was rejected: "
            gang.problem = gang.problem or whose + refusal.message

    def _fault(self, job: Job) -> str:
        if job.job_set not in self._set_problems:
            self._set_problems[job.job_set] = self._fault_of_set(job.job_set)
        if problem := self._set_problems[job.job_set] or job.shape.terms.problem:
            return problem
        if not ids.is_job_id(job.id):
            return f"the job id {quoted(job.id)} is not a lower-case ULID"
        if job.id in self._accepted_ids or self._is_id_taken(job):
            return "its id belongs to a job in another job set"
        try:
            if job.client_id:
                check_client_id(job.client_id)
        except InvalidInputError as error:
            return str(error)
        return ""

    def _fault_of_set(self, job_set: JobSet) -> str:
        try:
            check_names(job_set.queue, job_set.name)
        except InvalidInputError as error:
            return str(error)
        home = partition_of(job_set.name, len(self._state.partitions))
        if home != job_set.partition:
            return f"it was published to partition {job_set.partition}, and its job set belongs in partition {home}"
        return ""

    def _fault_of_gang(self, gang: Forming) -> _Refusal | None:
        if not (members := gang.members_if_whole()):
            return None
        if self._waits_for_itself(members):
            return _Refusal("one member of its gang is after another, but they all start together")
        staging = members[0].shape.terms.staging
        if staging and not self._index.stores.known.keys() >= set(staging.needed):
            return None
        offer = self._offer(members[0].job_set.queue, self._index.asks.of_all(members))
        return offer if isinstance(offer, _Refusal) else None

    def _waits_for_itself(self, members: list[Job]) -> bool:
        """Directly, or through other jobs and their gangs. With the same parents for all, that is a plain cycle."""
        is_awaited = any(member in self._awaited or member.id in self._index.graph.watching for member in members)
        if not is_awaited or len({member.shape.terms.after for member in members}) == 1:
            return False
        forming = {job: gang for gang in self._seating.gangs.values() for job in gang.ranks.values()}
        own, reached, unread, read = set(members), set(members), list(members), set[After]()
        while unread:
            if not (after := unread.pop().shape.terms.after) or after in read:
                continue
            read.add(after)
            if not own.isdisjoint(parents := self._parents_of(after).live):
                return True
            for parent in parents:
                if parent not in reached and not (parent.runs or parent.cancel):
                    fellows = forming[parent].ranks.values() if parent in forming else gangs.members_of(parent)
                    reached.update(fellows)
                    unread += fellows
        return False

    def _is_id_taken(self, job: Job) -> bool:
        for partition in self._partitions_in_use:
            if job.id in partition.tombstones or ((other := partition.jobs.get(job.id)) and other.validated):
                return True
        return False

    def _offer_to(self, job: Job) -> list[str] | _Refusal:
        """For a job with directives. Until its stores exist, nobody can say whether it will fit beside them."""
        queue, terms, stores = job.job_set.queue, job.shape.terms, self._index.stores
        assert terms.staging
        is_held_back = terms.after or terms.not_before_ns > self._now_ns
        if not is_held_back and (problem := stores.refusal(queue, terms.staging)):
            return _Refusal(problem, is_absence=True)
        ask = self._index.asks.of(job, 0)
        if stores.known.keys() >= set(terms.staging.needed) or queue not in self._index.queues.known:
            return self._offer(queue, ask)
        return self._offer(queue, self._index.asks.for_requirements(without_stores(terms)))

    def _offer(self, queue: str, ask: Ask) -> list[str] | _Refusal:
        """The pools that could hold it, of which there are none if it is to wait for nodes."""
        if (queue, ask) not in self._offers:
            index, feasibility, pools = self._index, self._feasibility, []
            if queue not in index.queues.known:
                problem = f"queue {quoted(queue)} does not exist"
            elif not (problem := index.config.unknown(ask.class_name, ask.pool or index.queues.standing(queue).pool)):
                pools = feasibility.pools(queue, ask)
                problem = "" if pools or feasibility.may_wait(queue, ask) else feasibility.obstacle(queue, ask)
            self._offers[queue, ask] = _Refusal(problem, is_absence=True) if problem else pools
        return self._offers[queue, ask]

    def _unjudged_parents(self, job: Job) -> Iterator[Job]:
        after = job.shape.terms.after
        for parent in after.parents if after and after not in self._parents else ():
            found = lookup(self._state, parent.job_id)
            if isinstance(found, Job) and not (found.validated or found.cancel or found in self._verdicts):
                yield found

    def _parents_of(self, after: After) -> _Parents:
        if after in self._parents:
            return self._parents[after]
        originals, live, missing = {}, set(), ""
        for parent in after.parents:
            found = lookup(self._state, parent.job_id)
            original = found.duplicate_of if isinstance(found, Tombstone) else found and self._duplicates.get(found)
            if original:
                originals[parent.job_id], found = original, lookup(self._state, original)
            if isinstance(found, Job):
                live.add(found)
            elif found:
                self.strands = self.strands or not is_met(parent.on, found.outcome)
            elif original or not parent.outcome:
                missing = missing or original or parent.job_id
        self._awaited |= live
        self._parents[after] = _Parents(originals, live, missing)
        return self._parents[after]
