"""When room will be free, going by the timeouts of the runs that hold it."""

import heapq
import itertools
from bisect import insort
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

from armada_py.policy.asks import NEVER, Ask
from armada_py.policy.fitting import Packer, needs_by_node
from armada_py.policy.shelves import Resources, added, covers

_MAX_NODES = 64
_MAX_DOMAINS = 8
"""How many of the roomiest a forecast compares."""

_BY_TIME = attrgetter("at_ns")


class Release(NamedTuple):
    at_ns: int
    resources: Resources
    is_sure: bool = True
    """False for a run without a timeout, whose end is a guess."""


class Timeline:
    """Of one node."""

    def __init__(self, free: dict[str, int], releases: Iterable[Release]) -> None:
        self._from_ns = 0
        self._free = free
        self._releases = sorted(releases, key=_BY_TIME)

    def ready_ns(self, needs: Resources) -> int | None:
        """None if the node is too small."""
        free, at_ns = dict(self._free), self._from_ns
        for release in self._releases:
            if covers(free, needs):
                break
            added(free, release.resources)
            at_ns = max(at_ns, release.at_ns)
        return at_ns if covers(free, needs) else None

    def sure_at(self, at_ns: int) -> dict[str, int]:
        """What is certain to be free by then."""
        released = (each.resources for each in self._releases if each.is_sure and each.at_ns <= at_ns)
        return added(dict(self._free), itertools.chain.from_iterable(released))

    def book(self, part: Ask, start_ns: int) -> None:
        """Adds a run that has not started. Nothing is forecast to start here before it."""
        while self._releases and self._releases[0].at_ns <= start_ns:
            added(self._free, self._releases.pop(0).resources)
        self._from_ns = start_ns
        added(self._free, part.total, -1)
        insort(self._releases, Release(part.end_ns(start_ns), part.total), key=_BY_TIME)


class Start(NamedTuple):
    at_ns: int
    chosen: list[int]


class Forecast:
    def __init__(self, packer: Packer, timeline_of: Callable[[int], Timeline]) -> None:
        self._nodes = packer.nodes
        self._free = packer.shelves
        self._timeline_of = timeline_of
        self._timelines: dict[int, Timeline] = {}

    def soonest(self, ask: Ask, mask: int) -> Start | None:
        """None if these nodes could not hold it even if they were empty."""
        nodes = self._nodes
        mask = nodes.capable(ask, mask)
        domains = nodes.domains(ask.label, self._free.roomiest(mask, by_gpus=bool(ask.members[0].gpus)), mask)
        starts = filter(None, (self._within(ask, domain) for domain in domains))
        return min(itertools.islice(starts, _MAX_DOMAINS), key=_BY_TIME, default=None)

    def on(self, ask: Ask, chosen: list[int]) -> Start:
        needs = needs_by_node(self._nodes, ask, chosen)
        return Start(max(self._timeline(node).ready_ns(needs[node]) or 0 for node in needs), chosen)

    def book(self, ask: Ask, start: Start) -> None:
        for node, part in zip(start.chosen, ask.members, strict=True):
            self._timeline(node).book(part, start.at_ns)

    def _within(self, ask: Ask, mask: int) -> Start | None:
        nodes, count = self._nodes, len(ask.members)
        wanted: dict[int, dict[str, int]] = {}
        chosen, latest_ns = [0] * count, 0
        for part, ranks in itertools.groupby(nodes.placing_order(ask, mask), key=lambda each: each[1]):
            roomiest = self._free.roomiest(nodes.capable(part, mask), by_gpus=bool(part.gpus))
            heap = [(0, *each) for each in enumerate(itertools.islice(roomiest, _MAX_NODES + 2 * count))]
            for rank, _ in ranks:
                if (at_ns := self._bring_soonest_up(heap, wanted, nodes.needs(part))) is None:
                    packed = Packer(nodes, nodes.empty()).find(ask, mask)
                    return Start(NEVER, packed) if packed else None
                chosen[rank], latest_ns = heap[0][-1], max(latest_ns, at_ns)
                added(wanted.setdefault(chosen[rank], {}), nodes.needs(part))
        return Start(latest_ns, chosen)

    def _bring_soonest_up(
        self, heap: list[tuple[int, int, int]], wanted: dict[int, dict[str, int]], needs: Sequence[tuple[str, int]]
    ) -> int | None:
        """The times in the heap are lower bounds, and are put right as they come to the top."""
        while heap:
            bound_ns, place, node = heap[0]
            at_ns = self._timeline(node).ready_ns(tuple(added(dict(wanted.get(node, {})), needs).items()))
            if at_ns is None:
                heapq.heappop(heap)
            elif at_ns > bound_ns:
                heapq.heapreplace(heap, (at_ns, place, node))
            else:
                return at_ns
        return None

    def _timeline(self, node: int) -> Timeline:
        if node not in self._timelines:
            self._timelines[node] = self._timeline_of(node)
        return self._timelines[node]
