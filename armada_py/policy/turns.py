"""Whose job is next: which queue's, by its share; and within the queue, by priority and age."""

import heapq
from collections.abc import Collection, Iterable, Iterator

from armada_py.policy.asks import Ask
from armada_py.policy.lines import Backlog, Entry, entry_of
from armada_py.policy.shares import Branch, Shares
from armada_py.state.model import Job

_Ranked = tuple[float, float, str, Branch]


class Turns:
    """At each level of the tree the branch with the lowest cost goes first, then that with the greater weight."""

    def __init__(self, shares: Shares, queues: Iterable[str]) -> None:
        self._shares = shares
        self._queues = {shares.path(queue)[-1]: queue for queue in queues}
        self.rerank_all()

    def first(self) -> str | None:
        branch = self._shares.root
        while heap := self._heaps.get(branch):
            branch = heap[0][-1]
        return self._queues.get(branch)

    def rerank(self, first: str) -> None:
        parent = self._shares.root
        for branch in self._shares.path(first):
            heapq.heapreplace(self._heaps[parent], _ranked(branch))
            parent = branch

    def drop(self, first: str) -> None:
        *above, own = self._shares.path(first)
        del self._queues[own]
        for parent in reversed([self._shares.root, *above]):
            heapq.heappop(self._heaps[parent])
            if self._heaps[parent]:
                return

    def rerank_all(self) -> None:
        children: dict[Branch, set[Branch]] = {}
        for queue in self._queues.values():
            parent = self._shares.root
            for branch in self._shares.path(queue):
                children.setdefault(parent, set()).add(branch)
                parent = branch
        self._heaps = {parent: sorted(map(_ranked, branches)) for parent, branches in children.items()}


def _ranked(branch: Branch) -> _Ranked:
    return branch.cost(branch.share), branch.factor, branch.name, branch


class Lineup:
    """One queue's lines, merged as a round reads them."""

    def __init__(self, backlog: Backlog, heads: list[Entry]) -> None:
        self.heads = heads
        self.has_contender = False
        """Whether a job has been found that is waiting only for room."""
        self.failed_claims = 0
        self._backlog = backlog
        self._behind: dict[Ask, Iterator[Job]] = {}

    def advance(self) -> None:
        ask = self.heads[0][-1]
        if (behind := self._behind.get(ask)) is None:
            behind = self._behind[ask] = iter(self._backlog[ask])
            next(behind)
        if job := next(behind, None):
            heapq.heapreplace(self.heads, entry_of(job, ask))
        else:
            heapq.heappop(self.heads)

    def drop_line(self) -> None:
        """What stops a job stops those behind it that ask for the same."""
        heapq.heappop(self.heads)

    def narrow(self, *worthwhile: Collection[Ask]) -> None:
        """Drops the other lines at a stroke, if that is much quicker than dropping them as they come up."""
        if len(self.heads) > 2 * sum(map(len, worthwhile)):
            asks = set[Ask]().union(*worthwhile)
            self.heads = [entry for entry in self.heads if entry[-1] in asks]
            heapq.heapify(self.heads)
