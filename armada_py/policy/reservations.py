"""Keeping room for jobs that wait, so that a stream of small jobs cannot starve a large one.

The job at the head of a queue gets a reservation at the moment when another would overtake it on a node that it could
use. A job that preempts gets one too, for the room of its victims.
"""

from collections.abc import Container, Sequence

from armada_py.events.build import NS_PER_S
from armada_py.policy.allowances import Allowances
from armada_py.policy.asks import NEVER, Ask
from armada_py.policy.desks import Desk
from armada_py.policy.draft import Draft, Promise
from armada_py.policy.index import Index
from armada_py.policy.lines import Entry
from armada_py.policy.rates import Rates
from armada_py.policy.shares import TOLERANCE
from armada_py.policy.shelves import added, covers, mask_of
from armada_py.state.model import Job, Reservation
from armada_py.state.states import RunState

_FIRST_REVIEW_NS = 60 * NS_PER_S
"""Then each review comes after as long again as the job has waited, so the nodes change ever more rarely."""


class Reservations:
    """As of one round."""

    def __init__(self, index: Index, draft: Draft, allowances: Allowances, rates: Rates) -> None:
        self._index = index
        self._draft = draft
        self._allowances = allowances
        self._rates = rates
        self._draining: dict[str, int] = {}
        self.decided: dict[Job, Reservation | None] = {}
        """What the round has left each job that it has looked at with."""

    def keep(self, desk: Desk, promise: Promise) -> None:
        self._draft.keep(promise)
        self._count(desk, promise, 1)
        self.decided[promise.job] = promise.reservation

    def lift(self, desk: Desk, promise: Promise) -> None:
        self._draft.lift(promise)
        self._count(desk, promise, -1)
        self.decided[promise.job] = None

    def recall(self, desk: Desk, entry: Entry, settled: Container[Job]) -> Promise | None:
        """The job's reservation on the log, if it is still of use."""
        job, ask = entry[-2:]
        assert job.reservation
        nodes, queue = self._index.nodes, job.job_set.queue
        chosen = [room.number if (room := nodes.by_place.get(place)) else -1 for place in job.reservation.places]
        if len(chosen) != len(ask.members) or min(chosen) < 0 or mask_of(chosen) & ~desk.mask:
            return None
        if self._index.queues.standing(queue).cordoned_at is not None or desk.pool not in self._index.homes(queue, ask):
            return None
        if self._allowances.refusal(queue, ask, desk.pool) or not self._still_suits(ask, chosen):
            return None
        promise = self._draft.promise(job, ask, desk.pool, job.reservation, chosen)
        room_on = self._draft.headroom if job.reservation.preempting else nodes.empty().amounts
        if not all(covers(room_on(node), needs) for node, needs in promise.needs.items()):
            return None
        return promise if job.reservation.preempting or self._is_at_head(desk, entry, settled) else None

    def drain_for(self, desk: Desk, job: Job, ask: Ask, present: Sequence[int] = ()) -> None:
        """Reserves the nodes on which it can be expected to start soonest, if the pool may have another drained.

        It leaves its `present` ones only for half the wait, since what has been drained there is then lost.
        """
        if not self.has_vacancy(desk) or self._would_be_preempted_again(desk, job, ask):
            return
        draft, now_ns = self._draft, self._draft.now_ns
        # A run without a timeout is expected to go on for as long again as it has lasted.
        forecast = draft.forecast(lambda at_ns: now_ns + max(now_ns - at_ns, _FIRST_REVIEW_NS))
        start = forecast.soonest(ask, desk.mask & ~draft.promised)
        stay = forecast.on(ask, list(present)) if present else None
        if start := stay if stay and (not start or 2 * (start.at_ns - now_ns) >= stay.at_ns - now_ns) else start:
            since_ns = self._since_ns(job)
            review_ns = min(now_ns + max(now_ns - since_ns, _FIRST_REVIEW_NS), NEVER)
            self.grant(desk, job, ask, start.chosen, review_ns)

    def grant(self, desk: Desk, job: Job, ask: Ask, chosen: list[int], review_ns: int = 0) -> None:
        """Without a review, it is for room that is being made by preempting."""
        places = tuple(self._index.nodes.rooms[node].place for node in chosen)
        reservation = Reservation(0, places, not review_ns, self._since_ns(job), review_ns)
        old = job.reservation
        if old and (old.places, old.preempting) == (places, not review_ns):
            reservation = old if old.preempting or old.review_ns > self._draft.now_ns else reservation
        self.keep(desk, self._draft.promise(job, ask, desk.pool, reservation, chosen))

    def put_first(self, job: Job) -> None:
        """For a job that other queues keep from a limit or a floating resource. It names no nodes."""
        if job not in self._index.shut_out:
            self.decided[job] = Reservation(0, since_ns=self._since_ns(job), review_ns=NEVER)

    def has_vacancy(self, desk: Desk) -> bool:
        return self._draining.get(desk.pool, 0) < self._index.config.max_reservations

    def _count(self, desk: Desk, promise: Promise, sign: int) -> None:
        queue, ask = promise.job.job_set.queue, promise.ask
        self._allowances.take(queue, ask, desk.pool, sign)
        if promise.reservation.preempting:
            desk.shares.add(queue, ask.total, sign)
            self._rates.expect(queue, sign * len(ask.members))
        else:
            added(self._draining, [(desk.pool, sign)])

    def _since_ns(self, job: Job) -> int:
        return job.reservation.since_ns if job.reservation and job.reservation.since_ns > 0 else self._draft.now_ns

    def _still_suits(self, ask: Ask, chosen: list[int]) -> bool:
        nodes = self._index.nodes
        if ask.label and mask_of(chosen) & ~nodes.domain_of(chosen[0], ask.label):
            return False
        return all(nodes.eligible(part.constraints) >> node & 1 for node, part in zip(chosen, ask.members, strict=True))

    def _is_at_head(self, desk: Desk, entry: Entry, settled: Container[Job]) -> bool:
        queue = entry[-2].job_set.queue
        for *_, job, ask in (each for each in desk.heads(entry[-1].priority, queue) if each < entry):
            if promise := self._draft.promises.get(job):
                if promise.pool == desk.pool and not promise.reservation.preempting:
                    return False
            elif job not in settled and desk.capable(ask) and not self._allowances.refusal(queue, ask, desk.pool):
                return False
        return self.has_vacancy(desk)

    def _would_be_preempted_again(self, desk: Desk, job: Job, ask: Ask) -> bool:
        if not ask.preemptible or not job.runs or job.runs[-1].state is not RunState.PREEMPTED:
            return False
        desk.shares.divide()
        branch = desk.shares.path(job.job_set.queue)[-1]
        return desk.shares.of(added(dict(branch.held), ask.total)) > branch.entitled + TOLERANCE
