"""The room on each node, and the choice of a node for a job."""

from collections import Counter, defaultdict
from collections.abc import Collection

from sortedcontainers import SortedList

from armada_py.events import pb
from armada_py.spec.quantities import CPU, MEMORY
from armada_py.state.model import Control

Resources = tuple[tuple[str, int], ...]
Place = tuple[str, str]
"""An executor and one of its nodes."""


class Room:
    """What is taken on one node. It outlasts the node's registration, as the runs on it do."""

    __slots__ = ("capacity", "place", "pool", "rank", "runs", "used")

    def __init__(self, place: Place) -> None:
        self.place = place
        self.pool = ""
        self.capacity: dict[str, int] = {}
        self.used: dict[str, int] = {}
        self.runs = 0
        self.rank: tuple[int, int, Place] | None = None
        """Its entry among the nodes that take work, if it is one."""

    def free(self, resource: str) -> int:
        return self.capacity.get(resource, 0) - self.used.get(resource, 0)

    def fits(self, resources: Resources) -> bool:
        return all(self.free(resource) >= amount for resource, amount in resources)


class Nodes:
    def __init__(self) -> None:
        self.rooms: dict[Place, Room] = {}
        self.totals: Counter[str] = Counter()
        """The capacity of all registered nodes together."""
        self.kinds: dict[Resources, set[str]] = {}
        """Each distinct capacity among registered nodes, and the pools that have it."""
        self._tightest_first: SortedList[tuple[int, int, Place]] = SortedList()

    def register(self, control: Control) -> None:
        self.rooms = {place: room for place, room in self.rooms.items() if room.runs}
        for room in self.rooms.values():
            room.capacity, room.rank = {}, None
        self._tightest_first.clear()
        self.totals, self.kinds = Counter(), defaultdict(set)
        for executor in control.executors.values():
            takes_work = executor.status == pb.EXECUTOR_READY and executor.id not in control.cordons
            for node in executor.nodes:
                room = self.room((executor.id, node.name))
                room.pool, room.capacity = executor.pool, node.capacity_milli
                self.totals.update(node.capacity_milli)
                self.kinds[tuple(node.capacity_milli.items())].add(executor.pool)
                if takes_work:
                    self._rank(room)

    def room(self, place: Place) -> Room:
        return self.rooms.get(place) or self.rooms.setdefault(place, Room(place))

    def hold(self, room: Room, resources: Resources, sign: int) -> None:
        """Takes room for one run, or with a sign of -1 gives it back."""
        room.runs += sign
        for resource, amount in resources:
            room.used[resource] = room.used.get(resource, 0) + sign * amount
        if room.rank:
            self._tightest_first.remove(room.rank)
            self._rank(room)

    @property
    def most_free_cpu(self) -> int:
        """Or -1 if no node takes work."""
        return self._tightest_first[-1][0] if self._tightest_first else -1

    def best_fit(self, resources: Resources, closed: Collection[str], avoid: Collection[Place] = ()) -> Room | None:
        """The fullest node that fits, outside the `closed` executors; one to `avoid` only if no other does."""
        fallback = None
        for _, _, place in self._tightest_first.irange((cpu_of(resources), -1, ("", ""))):
            room = self.rooms[place]
            if place[0] not in closed and room.fits(resources):
                if place not in avoid:
                    return room
                fallback = fallback or room
        return fallback

    def _rank(self, room: Room) -> None:
        room.rank = (max(room.free(CPU), 0), max(room.free(MEMORY), 0), room.place)
        self._tightest_first.add(room.rank)


def cpu_of(resources: Resources) -> int:
    for resource, amount in resources:
        if resource == CPU:
            return amount
    return 0
