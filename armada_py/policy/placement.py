"""Which queued jobs start now and where, which get room kept for them, and which runs are stopped to make room.

Classes are served from the highest priority down. In each, the jobs that hold reservations come first, and then the
queues take turns by their shares. Last come the guests from other pools.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import msgspec

from armada_py.events.build import NS_PER_S
from armada_py.policy.allowances import Allowances
from armada_py.policy.asks import NEVER, Ask
from armada_py.policy.desks import Desk
from armada_py.policy.draft import Draft, Promise
from armada_py.policy.index import Index
from armada_py.policy.lines import Entry
from armada_py.policy.nodes import Tenant
from armada_py.policy.rates import Rates
from armada_py.policy.reservations import Reservations
from armada_py.policy.retries import places_to_avoid
from armada_py.policy.shelves import mask_of
from armada_py.policy.spreading import Spread
from armada_py.policy.turns import Lineup, Turns
from armada_py.state.model import Job

MAX_LEASES = 10_000
MAX_CLAIMS = 100
"""These keep a round short. Its events wake the next one, which carries on."""
MAX_PROMISES = 1000
MAX_FAILED_CLAIMS = 8
"""For each queue and round. Jobs further back in its line start only in free room."""
PATIENCE_NS = 300 * NS_PER_S
"""For this long, smaller jobs may overtake one that is held back by a limit or a floating resource."""


class Lease(msgspec.Struct, gc=False):
    """Of a job, or of the gang that it is the first member of."""

    job: Job
    ask: Ask
    chosen: list[int]
    borrowed: bool
    follows: str = ""


class Stop(NamedTuple):
    tenant: Tenant
    for_job: Job
    reason: str


class Placement:
    """Deciding changes nothing: a lease takes its room when it is folded, and the next round waits for that."""

    def __init__(self, index: Index, now_ns: int, closed: Iterable[str] = (), spared: Collection[Job] = ()) -> None:
        """`closed` executors get nothing, and `spared` jobs are left alone."""
        self._index = index
        self._now_ns = now_ns
        self.settled = set(spared)
        """The jobs that need no more thought in this round."""
        self._claims = 0
        self._is_over = False
        self.draft = Draft(index.nodes, now_ns, backfills=index.config.backfill)
        self.allowances = Allowances(index)
        self.rates = Rates(index.config, index.state.control.rates_full_at_ns, now_ns)
        self.reservations = Reservations(index, self.draft, self.allowances, self.rates)
        self._spread = Spread(index)
        self.leases: list[Lease] = []
        self.stops: list[Stop] = []
        self.wake_ns = NEVER
        self.next_by_rate: Job | None = None
        """The job at which the cluster's rate limit ended the round."""
        working = index.nodes.open & ~index.nodes.of_executors(closed)
        masks = {pool: mask for pool in index.pools if (mask := index.nodes.pools.get(pool, 0) & working)}
        self.desks = {pool: Desk(index, self.draft, pool, mask, spared) for pool, mask in masks.items()}
        self._decide()

    def _decide(self) -> None:
        index, holders = self._index, dict[int, list[Entry]]()
        for job in index.reserved - self.settled:
            if entry := index.lines.entry(job):
                holders.setdefault(entry[-1].priority, []).append(entry)
            else:
                self.reservations.decided[job] = None
        shut_out = sorted(filter(None, map(index.lines.entry, index.shut_out - self.settled)), key=_seniority)
        tiers = sorted(index.lines.tiers, reverse=True)
        for tier in tiers:
            self._serve_holders(sorted(holders.get(tier, ()), key=_seniority))
            for entry in shut_out:
                if entry[-1].priority == tier and not self._is_over:
                    self._serve_shut_out(*entry[-2:])
            for desk in self.desks.values():
                self._serve(desk, tier)
        lenders = {lender for pool in index.pools.values() for lender in pool.borrows_from}
        for home in (desk for desk in self.desks.values() if desk.pool in lenders):
            desk = Desk(index, self.draft, home.pool, home.mask, (), is_for_guests=True)
            for tier in tiers:
                self._serve(desk, tier)
        for promise in self.draft.promises.values():
            if promise.reservation.review_ns > self._now_ns:
                self.wake_ns = min(self.wake_ns, promise.reservation.review_ns)

    def _serve_holders(self, holders: list[Entry]) -> None:
        """Each tries its own nodes before any looks elsewhere, so that none takes what another's victims have freed."""
        reservations, waiting = self.reservations, list[tuple[Desk, Promise]]()
        for entry in () if self._is_over else holders:
            job, ask = entry[-2:]
            assert job.reservation
            room = self._index.nodes.by_place.get(job.reservation.places[0])
            desk = self.desks.get(room.pool) if room else None
            reservations.decided[job] = None
            if not desk or not (promise := reservations.recall(desk, entry, self.settled)):
                continue
            if not (self.draft.fits_on(ask, promise.chosen) and self._start(desk, job, ask, promise.chosen)):
                reservations.keep(desk, promise)
                waiting.append((desk, promise))
        for desk, promise in waiting:
            job, ask, reservation = promise.job, promise.ask, promise.reservation
            reservations.lift(desk, promise)
            if (chosen := self._find(desk, job, ask)) and self._start(desk, job, ask, chosen):
                continue
            if reservation.preempting or reservation.review_ns > self._now_ns:
                reservations.keep(desk, promise)
            else:
                reservations.drain_for(desk, job, ask, promise.chosen)

    def _serve_shut_out(self, job: Job, ask: Ask) -> None:
        """Its turn would come too late each time, so it has one before the queues take theirs."""
        queue = job.job_set.queue
        homes = self._index.homes(queue, ask) if self._index.queues.standing(queue).cordoned_at is None else ()
        for desk in (desk for pool in homes if (desk := self.desks.get(pool)) and desk.capable(ask)):
            if meter := self.allowances.refusal(queue, ask, desk.pool):
                if ask.amounts[meter.resource] <= meter.most:
                    meter.kept_for = meter.kept_for or job
            elif chosen := self._find(desk, job, ask):
                self._start(desk, job, ask, chosen)
            elif not self.allowances.refusal(queue, ask, desk.pool):
                self.reservations.drain_for(desk, job, ask)
            if job in self.settled or job in self.draft.promises:
                return

    def _serve(self, desk: Desk, tier: int) -> None:
        index = self._index
        asks = [ask for ask in index.lines.asks if ask.priority == tier]
        desk.open = {ask for ask in asks if self.draft.might_fit(ask, desk.mask)}
        if index.nodes.yielding and not desk.is_for_guests:
            desk.hopeful = desk.preemption.hopeful(tier, asks, desk.mask)
        # Where nothing fits, the heads of the queues must still be found if lower classes could overtake them.
        goes_on = tier > min(index.lines.tiers) and not desk.is_for_guests and self.reservations.has_vacancy(desk)
        if self._is_over or not (desk.open or desk.hopeful or goes_on):
            return
        backlogs, lineups = index.lines.tiers[tier], dict[str, Lineup]()
        turns = Turns(desk.shares, [queue for queue in backlogs if index.queues.standing(queue).cordoned_at is None])
        while (desk.open or desk.hopeful or goes_on) and not self._is_over and (queue := turns.first()) is not None:
            if (lineup := lineups.get(queue)) is None:
                lineup = lineups[queue] = Lineup(backlogs[queue], desk.heads(tier, queue))
            claims = self._claims
            if not lineup.heads:
                turns.drop(queue)
            elif not self._take_turn(desk, lineup):
                continue
            elif claims == self._claims:
                turns.rerank(queue)
            else:
                turns.rerank_all()

    def _take_turn(self, desk: Desk, lineup: Lineup) -> bool:
        """Returns whether the queue's next job has been given room."""
        entry = lineup.heads[0]
        job = entry[-2]
        promise = self.draft.promises.get(job)
        has_victims = promise and promise.reservation.preempting
        if job in self.settled or (promise and has_victims and promise.pool == desk.pool):
            lineup.advance()
            return False
        if promise:
            self.reservations.lift(self.desks[promise.pool], promise)
        if self._give_room(desk, lineup, job, entry[-1], may_preempt=not has_victims):
            lineup.advance()
            return True
        if promise:
            self.reservations.keep(self.desks[promise.pool], promise)
        if lineup.heads and has_victims:
            lineup.advance()
        elif lineup.heads:
            lineup.drop_line()
            self._pass_over(desk, lineup, entry, promise)
        return False

    def _give_room(self, desk: Desk, lineup: Lineup, job: Job, ask: Ask, *, may_preempt: bool) -> bool:
        if self.allowances.refusal(job.job_set.queue, ask, desk.pool):
            return False
        if ask in desk.open:
            if not (chosen := self._find(desk, job, ask)):
                if self.allowances.refusal(job.job_set.queue, ask, desk.pool):
                    return False  # A new reservation has taken what it would have needed.
                desk.open.discard(ask)
            elif self._start(desk, job, ask, chosen):
                return True
            else:
                lineup.heads.clear()  # A rate limit holds back the whole queue.
                return False
        is_hopeful = may_preempt and ask in desk.hopeful and lineup.failed_claims < MAX_FAILED_CLAIMS
        return is_hopeful and self._preempt(desk, lineup, job, ask)

    def _pass_over(self, desk: Desk, lineup: Lineup, entry: Entry, promise: Promise | None) -> None:
        job, ask = entry[-2:]
        if promise and promise.pool == desk.pool:
            lineup.has_contender = True
        elif not (lineup.has_contender or promise or desk.is_for_guests) and (capable := desk.capable(ask)):
            meter = self.allowances.refusal(job.job_set.queue, ask, desk.pool)
            if meter is None:
                lineup.has_contender = True
                desk.passed.append(entry)
                desk.coveted |= capable
            elif ask.amounts[meter.resource] <= meter.most and job.changed_ns + PATIENCE_NS <= self._now_ns:
                meter.kept_for = meter.kept_for or job
                if self.allowances.is_shut_out(job.job_set.queue, meter):
                    self.reservations.put_first(job)
        if lineup.has_contender or desk.is_for_guests:
            lineup.narrow(desk.open, desk.hopeful if lineup.failed_claims < MAX_FAILED_CLAIMS else ())

    def _find(self, desk: Desk, job: Job, ask: Ask) -> list[int]:
        """Before it may overtake the head of a queue, that job gets a reservation."""
        avoided = 0
        if job.runs:
            rooms = filter(None, map(self._index.nodes.by_place.get, places_to_avoid(job)))
            avoided = mask_of(room.number for room in rooms if room.number >= 0)
        chosen = self._best_fit(desk, job, ask, avoided)
        while desk.coveted and chosen and (taken := mask_of(chosen)) & desk.coveted:
            self._protect(desk, taken)
            if self.allowances.refusal(job.job_set.queue, ask, desk.pool):
                return []
            chosen = self._best_fit(desk, job, ask, avoided)
        return chosen

    def _best_fit(self, desk: Desk, job: Job, ask: Ask, avoided: int) -> list[int]:
        for crowded in self._spread.crowded(job) if job.shape.terms.replica else ():
            if chosen := self.draft.find(ask, desk.mask & ~avoided & ~crowded):
                return chosen
        return self.draft.find(ask, desk.mask, avoided)

    def _protect(self, desk: Desk, taken: int) -> None:
        entry = next(entry for entry in desk.passed if desk.capable(entry[-1]) & taken)
        job, ask = entry[-2:]
        desk.passed.remove(entry)
        is_waiting = job not in self.settled and job not in self.draft.promises
        if is_waiting and not self.allowances.refusal(job.job_set.queue, ask, desk.pool):
            self.reservations.drain_for(desk, job, ask)
        desk.coveted = 0
        for *_, other in desk.passed if self.reservations.has_vacancy(desk) else ():
            desk.coveted |= desk.capable(other)

    def _start(self, desk: Desk, job: Job, ask: Ask, chosen: list[int]) -> bool:
        """Returns False if a rate limit forbids it."""
        queue = job.job_set.queue
        if self.rates.apply:
            if (at_ns := self.rates.allowed_at_ns(queue, len(chosen))) > self._now_ns:
                self.wake_ns = min(self.wake_ns, at_ns)
                # Others would take each token as it comes, and a gang would never have enough.
                if self.rates.allowed_at_ns(None, len(chosen)) == at_ns:
                    self._is_over, self.next_by_rate = True, job
                return False
            self.rates.spend(queue, len(chosen))
        for rank, part in enumerate(ask.members):
            self.draft.take(chosen[rank], part)
        if job.shape.terms.replica:
            self._spread.add(job, chosen[0])
        self.allowances.start(queue, ask, desk.pool)
        desk.shares.add(queue, ask.total)
        self.settled.add(job)
        self.leases.append(Lease(job, ask, chosen, desk.is_for_guests))
        self._is_over = self._is_over or len(self.leases) >= MAX_LEASES
        return True

    def _preempt(self, desk: Desk, lineup: Lineup, job: Job, ask: Ask) -> bool:
        queue = job.job_set.queue
        if (at_ns := self.rates.allowed_at_ns(queue, len(ask.members), after_expected=True)) > self._now_ns:
            self.wake_ns = min(self.wake_ns, at_ns)
            lineup.failed_claims = MAX_FAILED_CLAIMS
            return False
        if len(self.draft.promises) >= MAX_PROMISES:
            lineup.failed_claims = MAX_FAILED_CLAIMS
            return False
        if self._fits_elsewhere(desk, queue, ask):
            return False
        if not (claim := desk.preemption.claim(queue, ask, desk.mask)):
            lineup.failed_claims += 1
            return False
        self.stops += (Stop(each.tenants[0], job, desk.preemption.reason(job, ask, each)) for each in claim.victims)
        for victim in claim.victims:
            for tenant in victim.tenants:
                self.draft.stop(tenant)
            if not victim.kind.borrowed:
                desk.shares.add(victim.kind.queue, victim.total, -1)
        self.reservations.grant(desk, job, ask, claim.chosen)
        self.settled.add(job)
        self._claims += 1
        self._is_over = self._is_over or self._claims >= MAX_CLAIMS
        return True

    def _fits_elsewhere(self, desk: Desk, queue: str, ask: Ask) -> bool:
        others = (self.desks.get(pool) for pool in self._index.homes(queue, ask) if pool > desk.pool)
        return any(
            not self.allowances.refusal(queue, ask, other.pool) and self.draft.find(ask, other.mask)
            for other in filter(None, others)
        )


def _seniority(entry: Entry) -> tuple[bool, int, Entry]:
    reservation = entry[-2].reservation
    assert reservation
    return not reservation.preempting, reservation.since_ns, entry
