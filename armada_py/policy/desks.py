"""One pool, as a round serves it."""

from collections.abc import Collection
from functools import cached_property

from armada_py.policy import history
from armada_py.policy.asks import Ask
from armada_py.policy.draft import Draft
from armada_py.policy.fitting import Packer
from armada_py.policy.index import Index
from armada_py.policy.lines import Entry
from armada_py.policy.preemption import Preemption
from armada_py.policy.shares import Shares
from armada_py.state.model import Job


class Desk:
    def __init__(
        self, index: Index, draft: Draft, pool: str, mask: int, spared: Collection[Job], *, is_for_guests: bool = False
    ) -> None:
        self._index = index
        self._draft = draft
        self._spared = spared
        self._capable: dict[Ask, int] = {}
        self.pool = pool
        self.mask = mask
        """Its nodes that take work."""
        self.is_for_guests = is_for_guests
        self.open: set[Ask] = set()
        """Those of the tier at hand that may still fit."""
        self.hopeful: set[Ask] = set()
        """Those for which room might be made by preempting."""
        self.passed: list[Entry] = []
        """The jobs at the heads of queues that had their turn and did not fit."""
        self.coveted = 0
        """The nodes that they could use."""

    @cached_property
    def shares(self) -> Shares:
        pasts = history.pasts(self._index, self.pool, self._draft.now_ns)
        return Shares(self._index, self.pool, pasts, of_guests=self.is_for_guests)

    @cached_property
    def preemption(self) -> Preemption:
        return Preemption(self._draft, self.shares, self.pool, self._index.config.protected_fraction, self._spared)

    def heads(self, tier: int, queue: str) -> list[Entry]:
        """Of the queue's lines that this desk serves, in order."""
        index, heads = self._index, self._index.lines.heads(tier, queue)
        if self.is_for_guests:
            return [entry for entry in heads if self.pool in index.lenders(queue, entry[-1])]
        home, served = index.queues.standing(queue).pool, ("", self.pool)
        return [entry for entry in heads if (entry[-1].pool or home) in served]

    def capable(self, ask: Ask) -> int:
        """The nodes that it could use, or none if it would not fit even in an empty pool."""
        if ask not in self._capable:
            nodes = self._index.nodes
            fits = not ask.parts or Packer(nodes, nodes.empty()).find(ask, self.mask)
            self._capable[ask] = nodes.capable(ask, self.mask) if fits else 0
        return self._capable[ask]
