"""Which runs to stop so that a job can start: the least that makes room, from among those that it outranks.

It outranks a guest from another pool, a preemptible run of a lower class, and one of its own class whose queue holds
more than is fair. Each of these is a strict order, so no victim can take its room back.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from armada_py.policy.asks import Ask
from armada_py.policy.draft import Draft
from armada_py.policy.market import protected_until_ns
from armada_py.policy.nodes import Kind, Tenant
from armada_py.policy.shares import TOLERANCE, Branch, Shares
from armada_py.policy.shelves import Resources, added, mask_of, nodes_in
from armada_py.state import gangs
from armada_py.state.model import Job, Run
from armada_py.text import quoted

_MAX_CHOICES = 16
"""The search for a job's node ends when this many have been found on which room can be made,"""
_MAX_NODES = 256
"""or when this many have been looked at."""
_MAX_DOMAINS = 8
_MAX_NODES_IN_VAIN = 1024
"""In one round, for jobs that then found no room."""


class Victim(NamedTuple):
    """A run, with the rest of its gang."""

    tenants: list[Tenant]
    kind: Kind
    total: Resources
    size: float
    by_node: dict[int, dict[str, int]]


class Claim(NamedTuple):
    chosen: list[int]
    victims: list[Victim]


class Preemption:
    """In one pool and one round. It only looks: the caller carries a claim out."""

    def __init__(self, draft: Draft, shares: Shares, pool: str, protected: float, spared: Collection[Job]) -> None:
        self.draft = draft
        self.shares = shares
        self.protected = protected
        self._pool = pool
        self._spared = spared
        self._victims: dict[Run, Victim | None] = {}
        self._looked_in_vain = 0
        self._by_class: list[Kind] = []
        self._by_share: list[Kind] = []

    def hopeful(self, tier: int, asks: Iterable[Ask], mask: int) -> set[Ask]:
        """Starts on a tier. Returns the asks for which room could perhaps be made."""
        nodes = self.draft.nodes
        kinds = [kind for kind in nodes.yielding if kind.pool == self._pool]
        self._by_class = [kind for kind in kinds if kind.borrowed or kind.priority < tier]
        self._by_share = [kind for kind in kinds if not kind.borrowed and kind.priority == tier]
        if self._by_share:
            self.shares.divide()
            self._by_share = [kind for kind in self._by_share if self.is_over(self.shares.path(kind.queue)[-1], {})]
        if not self._by_class and not self._by_share:
            return set()
        return {ask for ask in asks if all(self.winnable(part, mask) for part in dict.fromkeys(ask.members))}

    def claim(self, queue: str, ask: Ask, mask: int) -> Claim | None:
        if self._looked_in_vain > _MAX_NODES_IN_VAIN:
            return None
        search = _Search(self, queue, ask)
        kinds = self._by_class + [kind for kind in self._by_share if search.is_short and search.is_owed(kind.queue, ())]
        if not kinds:
            return None
        claim = search.run(sorted(kinds, key=self.order_of), mask & ~self._kept_from(search, ask))
        self._looked_in_vain += 0 if claim else search.looked_at
        return claim

    def reason(self, job: Job, ask: Ask, victim: Victim) -> str:
        kind, who = victim.kind, f"job {job.id} of queue {quoted(job.job_set.queue)}"
        if kind.borrowed:
            return f"it had borrowed from pool {quoted(self._pool)}, which needed the room for {who}"
        if victim.tenants[0].job.shape.terms.spot and kind.priority < ask.priority:
            return f"its spot capacity is reclaimed for {who}"
        if kind.priority < ask.priority:
            return f"{who} needed the room, and its class {quoted(ask.class_name)} has a higher priority"
        own, (other, *_) = _rivals(self.shares.path(job.job_set.queue), self.shares.path(kind.queue))
        return f"{who} needed the room: {_standing(other, kind.queue)}, and {_standing(own, job.job_set.queue)}"

    def order_of(self, kind: Kind) -> tuple[bool, int, list[float], str]:
        """Guests go first, then lower classes, then the queues that are furthest ahead."""
        costs = [-branch.cost(branch.share) for branch in self.shares.path(kind.queue)]
        return not kind.borrowed, kind.priority, costs, kind.queue

    def is_over(self, branch: Branch, lost: dict[str, int]) -> bool:
        return self.share_without(branch, lost.items()) > self.protected * branch.entitled + TOLERANCE

    def share_without(self, branch: Branch, amounts: Iterable[tuple[str, int]]) -> float:
        return self.shares.of(added(dict(branch.held), amounts, -1))

    def winnable(self, part: Ask, mask: int) -> int:
        nodes = self.draft.nodes
        return nodes.winnable().fitting(mask & nodes.eligible(part.constraints), nodes.needs(part))

    def victim(self, tenant: Tenant) -> Victim | None:
        if tenant.run not in self._victims:
            nodes, members = self.draft.nodes, gangs.members_of(tenant.job)
            runs = [run for member in members for run in member.live_runs if not run.stop] if tenant.job.seat else []
            rooms = {run: nodes.by_place[run.executor, run.node] for run in runs or [tenant.run]}
            tenants = [room.tenants[run] for run, room in rooms.items()]
            by_node: dict[int, dict[str, int]] = {}
            for each in tenants:
                if (node := rooms[each.run].number) >= 0:
                    added(by_node.setdefault(node, {}), each.ask.total)
            total = added({}, (amount for each in tenants for amount in each.ask.total))
            victim = Victim(tenants, tenant.kind, tuple(total.items()), self.shares.of(total), by_node)
            can_go = all(
                each.kind == tenant.kind
                and (each.ask.preemptible or each.run.borrowed)
                and each.job not in self._spared
                and protected_until_ns(each.job, each.run) <= self.draft.now_ns
                for each in tenants
            )
            self._victims.update(dict.fromkeys(rooms, victim if can_go else None))
        return self._victims[tenant.run]

    def _kept_from(self, search: "_Search", ask: Ask) -> int:
        """The nodes that are being drained for a job that this one does not outrank."""
        return mask_of(
            node
            for promise in self.draft.promises.values()
            if promise.pool == self._pool and not promise.reservation.preempting
            if promise.ask.priority > ask.priority or not search.is_owed(promise.job.job_set.queue, ())
            for node in promise.needs
        )


class _Search:
    """For one job or gang."""

    def __init__(self, preemption: Preemption, queue: str, ask: Ask) -> None:
        self._preemption = preemption
        self._draft = preemption.draft
        self._nodes = preemption.draft.nodes
        self._shares = shares = preemption.shares
        self._ask = ask
        self._path = shares.path(queue)
        self._after = {branch: shares.of(added(dict(branch.held), ask.total)) for branch in self._path}
        self.is_short = any(after <= branch.entitled + TOLERANCE for branch, after in self._after.items())
        self.looked_at = 0
        self._ranks: dict[Kind, int] = {}
        self._begin()

    def is_owed(self, queue: str, amounts: Resources) -> bool:
        """Whether fairness lets this job take that much more from the queue.

        The two are compared where their paths part. The job must stay within its side's entitlement, and the gap
        between the sides must narrow.
        """
        if (path := self._shares.path(queue)) is self._path:
            return False
        preemption, (own, theirs) = self._preemption, _rivals(self._path, path)
        if self._after[own] > own.entitled + TOLERANCE:
            return False
        if not all(preemption.is_over(branch, self._lost.get(branch, {})) for branch in theirs):
            return False
        other, lost = theirs[0], self._lost.get(theirs[0], {}).items()
        before, after = (other.cost(preemption.share_without(other, [*lost, *more])) for more in ((), amounts))
        return before > own.cost(self._after[own]) + TOLERANCE and after >= own.cost(own.share) - TOLERANCE

    def run(self, kinds: list[Kind], mask: int) -> Claim | None:
        self._ranks = {kind: rank for rank, kind in enumerate(kinds)}
        order = self._nodes.placing_order(self._ask, mask)
        first = order[0][1]
        roomiest = self._draft.shelves.roomiest(self._preemption.winnable(first, mask), by_gpus=bool(first.gpus))
        domains = itertools.islice(self._nodes.domains(self._ask.label, roomiest, mask), _MAX_NODES)
        claims = itertools.islice(filter(None, (self._within(order, domain) for domain in domains)), _MAX_DOMAINS)
        return min(claims, key=lambda claim: self._cost(claim.victims), default=None)

    def _begin(self) -> None:
        self._balances: dict[int, dict[str, int]] = {}
        self._wanted: dict[int, dict[str, int]] = {}
        self._lost: dict[Branch, dict[str, int]] = {}
        self._evicted: set[Run] = set()

    def _within(self, order: list[tuple[int, Ask]], mask: int) -> Claim | None:
        self._begin()
        chosen, victims, loosening = [0] * len(order), [], self._draft.loosening
        for part, ranks in itertools.groupby(order, key=lambda each: each[1]):
            needs, possible = self._nodes.needs(part), self._preemption.winnable(part, mask)
            roomy = self._draft.shelves.fitting(possible, needs) | loosening
            for rank, _ in ranks:
                roomy = self._without_full_nodes(roomy & possible, needs)
                found = (roomy.bit_length() - 1, []) if roomy else self._cheapest(part, possible)
                if found is None:
                    return None
                chosen[rank] = found[0]
                self._want(found[0], needs, 1)
                for victim in found[1]:
                    self._evict(victim, 1)
                    victims.append(victim)
                    roomy, loosening = roomy | mask_of(victim.by_node), loosening | mask_of(victim.by_node)
        return Claim(chosen, self._reprieve(victims))

    def _without_full_nodes(self, mask: int, needs: Resources) -> int:
        """Goes only as far as the first node that has room with no more victims."""
        for node in nodes_in(mask):
            if all(self._balance(node).get(resource, 0) >= amount for resource, amount in needs):
                break
            mask ^= 1 << node
        return mask

    def _cheapest(self, part: Ask, mask: int) -> tuple[int, list[Victim]] | None:
        nodes = itertools.islice(self._hosts(part, mask), _MAX_NODES)
        options = ((node, victims) for node in nodes if (victims := self._victims_on(node, self._nodes.needs(part))))
        choices = itertools.islice(options, max(_MAX_CHOICES // len(self._ask.members), 2))
        return min(choices, key=lambda option: self._cost(option[1]), default=None)

    def _hosts(self, part: Ask, mask: int) -> Iterator[int]:
        """Nodes that this search has already emptied come last."""
        touched = mask_of(self._wanted)
        for left in (mask & ~touched, mask & touched):
            for kind in self._ranks:
                hosting = self._nodes.hosting(kind) & left
                left ^= hosting
                yield from self._draft.shelves.roomiest(hosting, by_gpus=bool(part.gpus))

    def _victims_on(self, node: int, needs: Resources) -> list[Victim]:
        self.looked_at += 1
        candidates = self._candidates(node)
        self._want(node, needs, 1)
        # A queue's small runs can use up all that it may lose without making room, where a large one would have.
        for order in (candidates, sorted(candidates, key=lambda each: (self._ranks[each.kind], -each.size))):
            victims = []
            for victim in order:
                if not (lacking := self._lacking(node)):
                    break
                if not lacking.isdisjoint(victim.by_node[node]) and self._may_evict(victim):
                    self._evict(victim, 1)
                    victims.append(victim)
            is_enough = not self._lacking(node)
            victims = self._reprieve(victims) if is_enough else victims
            for victim in victims:
                self._evict(victim, -1)
            if is_enough:
                break
        self._want(node, needs, -1)
        return victims if is_enough else []

    def _candidates(self, node: int) -> list[Victim]:
        """The smallest first, and of equals the one that has run for the shortest time."""
        found = {}
        for run, tenant in self._nodes.rooms[node].tenants.items():
            if run.stop or run in self._draft.victims or tenant.kind not in self._ranks:
                continue
            if (victim := self._preemption.victim(tenant)) and (first := victim.tenants[0]).run not in self._evicted:
                youth = (first.run.leased_ns, first.job.id, first.job.job_set.partition, first.run.id)
                found[-self._ranks[victim.kind], -victim.size, youth] = victim
        return [found[key] for key in sorted(found, reverse=True)]

    def _may_evict(self, victim: Victim) -> bool:
        kind = victim.kind
        return kind.borrowed or kind.priority < self._ask.priority or self.is_owed(kind.queue, victim.total)

    def _reprieve(self, victims: list[Victim]) -> list[Victim]:
        needed = []
        for victim in reversed(victims):
            self._evict(victim, -1)
            if any(map(self._lacking, victim.by_node)):
                self._evict(victim, 1)
                needed.append(victim)
        return needed[::-1]

    def _cost(self, victims: list[Victim]) -> tuple[object, ...]:
        return (
            max(((not each.kind.borrowed, each.kind.priority) for each in victims), default=()),
            round(sum(each.size for each in victims), 9),
            len(victims),
            sum(self._ranks[each.kind] for each in victims),
            -sum(each.tenants[0].run.leased_ns for each in victims),
        )

    def _want(self, node: int, needs: Resources, sign: int) -> None:
        added(self._balance(node), needs, -sign)
        if not any(added(self._wanted.setdefault(node, {}), needs, sign).values()):
            del self._wanted[node]

    def _evict(self, victim: Victim, sign: int) -> None:
        self._evicted ^= {victim.tenants[0].run}
        for node, amounts in victim.by_node.items():
            added(self._balance(node), amounts.items(), sign)
        for branch in () if victim.kind.borrowed else self._shares.path(victim.kind.queue):
            added(self._lost.setdefault(branch, {}), victim.total, sign)

    def _lacking(self, node: int) -> set[str]:
        balance = self._balance(node)
        return {resource for resource, amount in self._wanted.get(node, {}).items() if amount and balance[resource] < 0}

    def _balance(self, node: int) -> dict[str, int]:
        if node not in self._balances:
            self._balances[node] = self._draft.headroom(node)
        return self._balances[node]


def _rivals(own: list[Branch], other: list[Branch]) -> tuple[Branch, list[Branch]]:
    """Where the paths of two queues part: the first's branch there, and the second's from there down."""
    depth = next(depth for depth, pair in enumerate(zip(own, other, strict=False)) if pair[0] is not pair[1])
    return own[depth], other[depth:]


def _standing(branch: Branch, queue: str) -> str:
    return f"{quoted(branch.name or queue)} held {branch.share:.0%} with a fair share of {branch.fair:.0%}"
