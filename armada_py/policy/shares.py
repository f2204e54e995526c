"""What each queue holds of one pool, and what would be fair.

A share is the largest fraction held of any one resource. Siblings divide their parent's share by weight, and what one
of them has no demand for goes to the others.
"""

from collections.abc import Iterable, Mapping

from armada_py.policy.index import Index
from armada_py.policy.shelves import added
from armada_py.spec.quantities import PODS

TOLERANCE = 1e-9
"""Shares that differ by less are equal."""


class Branch:
    """A queue with all that is under it. A parent's own jobs are a nameless branch of it, with a factor of 1."""

    __slots__ = ("children", "demand", "entitled", "factor", "fair", "held", "name", "past", "share")

    def __init__(self, name: str, factor: float) -> None:
        self.name = name
        self.factor = factor
        self.children: dict[str, Branch] = {}
        self.held: dict[str, int] = {}
        self.share = 0.0
        self.past = 0.0
        self.demand = 0.0
        """The share that its running and waiting jobs would have together, within its limits. It can pass 1."""
        self.fair = 0.0
        self.entitled = 0.0
        """Its fair share, or what its weight alone would give it if that is more."""

    def cost(self, share: float) -> float:
        """Of siblings, the one with the lowest goes next."""
        return (share + self.past) * self.factor


class Shares:
    def __init__(self, index: Index, pool: str, pasts: Mapping[str, float], *, of_guests: bool = False) -> None:
        self._index = index
        self._pool = pool
        self._totals = [each for each in index.nodes.open_totals.get(pool, {}).items() if each[0] != PODS]
        self._paths: dict[str, list[Branch]] = {}
        self._is_divided = False
        self.root = Branch("", 1)
        for queue, accounts in index.held.items():
            for account, amounts in accounts.items():
                if account.pool == pool and account.borrowed == of_guests and not account.is_stopping:
                    self.add(queue, amounts.items())
        for queue in sorted(pasts):
            for branch in self.path(queue):
                branch.past += pasts[queue]

    def of(self, amounts: Mapping[str, float]) -> float:
        share = 0.0
        for resource, total in self._totals:
            if (fraction := amounts.get(resource, 0) / total) > share:
                share = fraction
        return share

    def path(self, queue: str) -> list[Branch]:
        """From the top down to the branch of the queue's own jobs."""
        if (path := self._paths.get(queue)) is None:
            queues, branch = self._index.queues, self.root
            path = self._paths[queue] = []
            for name in queues.standing(queue).path + ("",) * (queue in queues.parents):
                if name not in branch.children:
                    branch.children[name] = Branch(name, queues.factor(name) if name else 1)
                path.append(branch := branch.children[name])
        return path

    def branch(self, queue: str) -> Branch:
        """The queue with those under it."""
        return self.path(queue)[len(self._index.queues.standing(queue).path) - 1]

    def add(self, queue: str, amounts: Iterable[tuple[str, int]], sign: int = 1) -> None:
        for branch in self.path(queue):
            branch.share = self.of(added(branch.held, amounts, sign))

    def divide(self) -> None:
        """Works out every branch's demand, fair share and entitlement, which taking turns does not need."""
        if self._is_divided:
            return
        self._is_divided = True
        index, wanted = self._index, dict[Branch, dict[str, int]]()
        for queue, accounts in index.held.items():
            for account, amounts in accounts.items():
                if account.pool == self._pool and not account.borrowed:
                    added(wanted.setdefault(self.path(queue)[-1], {}), amounts.items())
        mask = index.nodes.pools.get(self._pool, 0)
        misfits = frozenset(ask for ask in index.lines.asks if not index.nodes.capable(ask, mask))
        for queue in index.lines.queues:
            if (standing := index.queues.standing(queue)).cordoned_at is not None:
                continue
            for pool, amounts in index.lines.demand(queue, self._pool, misfits).items():
                if (pool or standing.pool) in ("", self._pool):
                    added(wanted.setdefault(self.path(queue)[-1], {}), amounts.items())
        self._gather(self.root, wanted)
        self.root.fair = self.root.entitled = 1
        _divide(self.root)

    def _gather(self, branch: Branch, wanted: dict[Branch, dict[str, int]]) -> dict[str, int]:
        amounts = wanted.get(branch, {})
        for child in branch.children.values():
            added(amounts, self._gather(child, wanted).items())
        for cap in self._index.queues.caps(branch.name):
            asked = amounts.get(cap.limit.resource, 0)
            if not cap.class_name and asked > (most := self._index.most(cap.limit, self._pool)):
                amounts = {resource: amount * most // asked for resource, amount in amounts.items()}
        branch.demand = self.of(amounts)
        return amounts


def _divide(parent: Branch) -> None:
    active = [child for child in parent.children.values() if child.demand]
    active.sort(key=lambda child: (child.demand * child.factor, child.name))
    weights = [0.0]
    for child in reversed(active):
        weights.append(weights[-1] + 1 / child.factor)
    left, all_weights = parent.fair, weights[-1]
    for child in active:
        child.fair = min(child.demand, left / child.factor / weights.pop())
        child.entitled = max(child.fair, parent.entitled / child.factor / all_weights)
        left -= child.fair
        _divide(child)
