"""The jobs that could start, in one line for each queue and ask, so that a round reads only the heads."""

import contextlib
import heapq
import itertools
from collections.abc import Iterator, Mapping, Sequence

from armada_py.policy.asks import Ask
from armada_py.policy.ordering import SortedJobs
from armada_py.policy.shelves import added
from armada_py.state.model import Job

Entry = tuple[int, int, str, int, Job, Ask]
"""Priority, time of submission, id and partition, which order a queue's jobs totally; then the job and its ask."""

Standing = tuple[int, Ask]
"""The priority and the ask with which a job was put in line. The fold may have changed the job since."""


def entry_of(job: Job, ask: Ask) -> Entry:
    return job.priority, job.submitted_ns, job.id, job.job_set.partition, job, ask


class Line(SortedJobs):
    """The jobs of one queue that have one ask."""

    __slots__ = ("latest",)

    def __init__(self, standings: Mapping[Job, Standing], latest: Standing) -> None:
        super().__init__(lambda job: (standings[job][0], job.submitted_ns, job.id, job.job_set.partition))
        self.latest = latest
        """The last job's, for the next to share."""

    @property
    def head(self) -> Entry:
        return entry_of(self.first, self.latest[-1])

    def entries(self) -> Iterator[Entry]:
        return map(entry_of, self, itertools.repeat(self.latest[-1]))


Backlog = dict[Ask, Line]


class Lines:
    """A gang stands in line as its first member."""

    def __init__(self) -> None:
        self.tiers: dict[int, dict[str, Backlog]] = {}
        """By the priority of the class, then by queue."""
        self.asks: dict[Ask, int] = {}
        """How many queues have a line for each."""
        self.entries: dict[Job, Standing] = {}
        self._demands: dict[str, dict[str, tuple[frozenset[Ask], dict[str, dict[str, int]]]]] = {}
        self._heads: dict[str, dict[int, list[Entry]]] = {}

    def put(self, jobs: Sequence[Job], ask: Ask) -> None:
        """Adds a cohort, in the order of its ids, or moves it to where it now belongs."""
        standing, queue = (jobs[0].priority, ask), jobs[0].job_set.queue
        if len(jobs) == 1 and self.entries.get(jobs[0]) == standing:
            return
        self.discard_all(jobs)
        self._demands.pop(queue, None)
        self._heads.pop(queue, None)
        backlog = self.tiers.setdefault(ask.priority, {}).setdefault(queue, {})
        if (line := backlog.get(ask)) is None:
            line = backlog[ask] = Line(self.entries, standing)
            self.asks[ask] = self.asks.get(ask, 0) + 1
        elif line.latest != standing:
            line.latest = standing
        self.entries.update(dict.fromkeys(jobs, line.latest))
        line.add(jobs)

    @contextlib.contextmanager
    def joined_by(self, asks: Mapping[Job, Ask]) -> Iterator[None]:
        """For as long as a round decides: only the fold puts a job in line for good."""
        for job, ask in asks.items():
            self.put((job,), ask)
        try:
            yield
        finally:
            self.discard_all(list(asks))

    def discard_all(self, jobs: Sequence[Job]) -> None:
        for job in filter(self.entries.__contains__, jobs):
            self.discard(job)

    def discard(self, job: Job) -> None:
        if (standing := self.entries.get(job)) is None:
            return
        ask, queue = standing[-1], job.job_set.queue
        self._demands.pop(queue, None)
        self._heads.pop(queue, None)
        tier = self.tiers[ask.priority]
        line = tier[queue][ask]
        line.remove(job)
        del self.entries[job]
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

    def entry(self, job: Job) -> Entry | None:
        return entry_of(job, self.entries[job][-1]) if job in self.entries else None

    def of_queue(self, queue: str) -> Iterator[tuple[Ask, Line]]:
        return (each for tier in self.tiers.values() for each in tier.get(queue, {}).items())

    def heads(self, tier: int, queue: str) -> list[Entry]:
        """The first job of each line, in order."""
        by_tier = self._heads.setdefault(queue, {})
        if tier not in by_tier:
            by_tier[tier] = sorted([line.head for line in self.tiers[tier][queue].values()])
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
        return (entry for backlog in tiers for entry in heapq.merge(*map(Line.entries, backlog.values())))

    def ahead_of(self, job: Job) -> int:
        """How many jobs of its queue come before it."""
        priority = self.entries[job][-1].priority
        return sum(
            len(ask.members) * (len(line) if ask.priority > priority else line.count_before(job))
            for ask, line in self.of_queue(job.job_set.queue)
            if ask.priority >= priority
        )
