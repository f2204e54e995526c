"""Which queued jobs start now, and where.

Within a queue the order is class, priority, submission. Across queues the next job is from the one whose dominant
share of the cluster, that job included and times its priority factor, is lowest. A job that does not fit is skipped.
"""

import heapq
from collections.abc import Collection, Iterator, Mapping

from armada_py.policy.index import Index
from armada_py.policy.lines import Entry
from armada_py.policy.nodes import Resources, Room
from armada_py.spec.shape import Requirements
from armada_py.state.model import Job

_Head = tuple[int, Entry, Requirements, Iterator[Entry]]


class _Turns:
    """One queue's candidates in this round: its lines, merged."""

    def __init__(self, name: str, factor: float, allocated: Mapping[str, int]) -> None:
        self.name = name
        self._factor = factor
        self._allocated = dict(allocated)
        self.heads: list[_Head] = []

    def advance(self, requirements: Requirements, line: Iterator[Entry]) -> None:
        if entry := next(line, None):
            heapq.heappush(self.heads, (-requirements.class_priority, entry, requirements, line))

    def take(self, resources: Resources) -> None:
        _add(self._allocated, resources)

    def rank(self, totals: Mapping[str, int]) -> tuple[int, float, str, "_Turns"]:
        urgency, _, requirements, _ = self.heads[0]
        wanted = _add(dict(self._allocated), requirements.resources)
        share = max((amount / totals[each] for each, amount in wanted.items() if totals[each] > 0), default=0)
        return urgency, share * self._factor, self.name, self


def place(index: Index, closed: Collection[str], skipped: Collection[Job], limit: int) -> list[tuple[Job, Room]]:
    """Up to `limit` placements, none on a `closed` executor. The index is left as it was found."""
    nodes = index.nodes
    placed: list[tuple[Job, Room]] = []
    full: set[Requirements] = set()
    queues = [turns.rank(nodes.totals) for turns in _candidates(index, closed)]
    heapq.heapify(queues)
    while queues and len(placed) < limit:
        turns = heapq.heappop(queues)[-1]
        _, entry, requirements, line = heapq.heappop(turns.heads)
        job = entry[-1]
        if job in skipped:
            turns.advance(requirements, line)
        elif requirements not in full and (
            room := nodes.best_fit(requirements.resources, closed, [(run.executor, run.node) for run in job.runs])
        ):
            nodes.hold(room, requirements.resources, +1)
            placed.append((job, room))
            turns.take(requirements.resources)
            turns.advance(requirements, line)
        else:
            full.add(requirements)
        if turns.heads:
            heapq.heappush(queues, turns.rank(nodes.totals))
    # A lease takes its room for good when it is folded, and the next round waits for that.
    for job, room in placed:
        nodes.hold(room, job.shape.terms.requirements.resources, -1)
    return placed


def _candidates(index: Index, closed: Collection[str]) -> Collection[_Turns]:
    candidates: dict[str, _Turns] = {}
    for requirements, lines in index.lines.needing_at_most(index.nodes.most_free_cpu):
        if not index.nodes.best_fit(requirements.resources, closed):
            continue
        for name, line in lines.items():
            queue = index.state.control.queues.get(name)  # The jobs of a deleted queue still run.
            if queue and queue.cordoned:
                continue
            if name not in candidates:
                candidates[name] = _Turns(name, queue.priority_factor if queue else 1, index.allocated.get(name, {}))
            candidates[name].advance(requirements, iter(line))
    return candidates.values()


def _add(amounts: dict[str, int], resources: Resources) -> dict[str, int]:
    for resource, amount in resources:
        amounts[resource] = amounts.get(resource, 0) + amount
    return amounts
