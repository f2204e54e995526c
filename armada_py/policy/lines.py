"""The jobs that could start, in one line for each queue and ask, so that a round reads only the heads."""

import heapq
from collections.abc import Iterator

from sortedcontainers import SortedList

from armada_py.policy.asks import Ask
from armada_py.policy.shelves import added
from armada_py.state.model import Job

Entry = tuple[int, int, str, int, Job, Ask]
"""Priority, time of submission, id and partition, which order a queue's jobs totally; then the job and its ask."""

Backlog = dict[Ask, "SortedList[Entry]"]


def entry_of(job: Job, ask: Ask) -> Entry:
    return job.priority, job.submitted_ns, job.id, job.job_set.partition, job, ask


class Lines:
    """A gang stands in line as its first member."""

    def __init__(self) -> None:
        self.tiers: dict[int, dict[str, Backlog]] = {}
        """By the priority of the class, then by queue."""
        self.asks: dict[Ask, int] = {}
        """How many queues have a line for each."""
        self.entries: dict[Job, Entry] = {}
        self._demands: dict[str, dict[str, tuple[frozenset[Ask], dict[str, dict[str, int]]]]] = {}
        self._heads: dict[str, dict[int, list[Entry]]] = {}

    def put(self, job: Job, ask: Ask) -> None:
        """Adds the job, or moves it to where it now belongs."""
        entry = entry_of(job, ask)
        if job in self.entries:
            if self.entries[job] == entry:
                return
            self.discard(job)
        self.entries[job] = entry
        queue = job.job_set.queue
        self._demands.pop(queue, None)
        self._heads.pop(queue, None)
        backlog = self.tiers.setdefault(ask.priority, {}).setdefault(queue, {})
        if (line := backlog.get(ask)) is None:
            line = backlog[ask] = SortedList()
            self.asks[ask] = self.asks.get(ask, 0) + 1
        line.add(entry)

    def discard(self, job: Job) -> None:
        if (entry := self.entries.pop(job, None)) is None:
            return
        ask, queue = entry[-1], job.job_set.queue
        self._demands.pop(queue, None)
        self._heads.pop(queue, None)
        tier = self.tiers[ask.priority]
        line = tier[queue][ask]
        if line[0] is entry:  # It mostly is, and a search would touch entries that are far from the cache.
            line.pop(0)
        else:
            line.remove(entry)
        if line:
            return
        del tier[queue][ask]
        if not tier[queue]:
            del tier[queue]
        if not tier:
            del self.tiers[ask.priority]
        self.asks[ask] -= 1
        if not self.asks[ask]:
            del self.asks[ask]

    @property
    def queues(self) -> set[str]:
        return set().union(*self.tiers.values())

    def of_queue(self, queue: str) -> Iterator[tuple[Ask, "SortedList[Entry]"]]:
        return (each for tier in self.tiers.values() for each in tier.get(queue, {}).items())

    def heads(self, tier: int, queue: str) -> list[Entry]:
        """The first job of each line, in order."""
        by_tier = self._heads.setdefault(queue, {})
        if tier not in by_tier:
            by_tier[tier] = sorted([line[0] for line in self.tiers[tier][queue].values()])
        return by_tier[tier]

    def demand(self, queue: str, pool: str, misfits: frozenset[Ask]) -> dict[str, dict[str, int]]:
        """What its waiting jobs ask for together, by the pool that they name, without the `misfits` of `pool`."""
        known = self._demands.setdefault(queue, {})
        if pool not in known or known[pool][0] != misfits:
            by_pool: dict[str, dict[str, int]] = {}
            for ask, line in self.of_queue(queue):
                if ask not in misfits:
                    added(by_pool.setdefault(ask.pool, {}), ask.total, len(line))
            known[pool] = misfits, by_pool
        return known[pool][1]

    def in_order(self, queue: str) -> Iterator[Entry]:
        tiers = (self.tiers[tier].get(queue, {}) for tier in sorted(self.tiers, reverse=True))
        return (entry for backlog in tiers for entry in heapq.merge(*backlog.values()))

    def ahead_of(self, job: Job) -> int:
        """How many jobs of its queue come before it."""
        entry = self.entries[job]
        priority = entry[-1].priority
        return sum(
            len(ask.members) * (len(line) if ask.priority > priority else line.bisect_left(entry))
            for ask, line in self.of_queue(job.job_set.queue)
            if ask.priority >= priority
        )
