"""The nodes, what runs on each, and sets of them as bits: by pool, by label, by room and by who could be preempted."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from armada_py.events import pb
from armada_py.policy.asks import Ask
from armada_py.policy.config import DEFAULT_POOL
from armada_py.policy.shelves import Resources, Shelves, added, mask_of
from armada_py.policy.stores import with_stores
from armada_py.spec.backends import Backend, objection_to
from armada_py.spec.constraints import Constraints, Selector, Toleration, label_of
from armada_py.spec.quantities import MEMORY, PODS
from armada_py.state.model import MAX_INT, Control, Job, Node, Place, Run

_MAX_CACHED_MASKS = 4096

_Registered = tuple[str, str, bool, tuple[Node, ...]]
"""An executor, its pool, whether it runs pods, and its nodes."""


class Kind(NamedTuple):
    """All that decides whether a run that can be preempted may be, for a given job."""

    pool: str
    queue: str
    priority: int
    borrowed: bool


class Tenant(NamedTuple):
    """A live run."""

    run: Run
    job: Job
    ask: Ask

    @property
    def kind(self) -> Kind:
        return Kind(self.run.pool, self.job.job_set.queue, self.ask.priority, self.run.borrowed)


class Room:
    """What is taken on one node. It outlasts the node's registration, as the runs on it do."""

    __slots__ = ("kubernetes", "node", "number", "place", "pool", "tenants", "used")

    def __init__(self, place: Place) -> None:
        self.place = place
        self.node = Node(place[1], {})
        self.pool = ""
        self.kubernetes = False
        self.number = -1
        """Its bit, while it is registered."""
        self.tenants: dict[Run, Tenant] = {}
        self.used: dict[str, int] = {}

    @property
    def firm(self) -> dict[str, int]:
        """What is used by runs that cannot be preempted and are not stopping."""
        asks = (ask for run, _, ask in self.tenants.values() if not (ask.preemptible or run.borrowed or run.stop))
        return added({}, (each for ask in asks for each in ask.total))

    def objection(self, constraints: Constraints) -> str:
        """What rules it out for such a job, to follow "3 nodes", or "" if nothing does."""
        wrong_kind = objection_to(constraints.backend, is_kubernetes=self.kubernetes)
        return wrong_kind or constraints.objection(self.node.name, self.node.labels, self.node.taints)

    def label(self, key: str) -> str | None:
        return label_of(self.node.name, self.node.labels, key)


class Nodes:
    def __init__(self) -> None:
        self.by_place: dict[Place, Room] = {}
        self.rooms: list[Room] = []
        """The registered ones by number. Among equals the highest is chosen: least memory, then first name."""
        self.pools: dict[str, int] = {}
        self.open = 0
        """Those that take work."""
        self.totals: dict[str, dict[str, int]] = {}
        """The capacity of each pool."""
        self.open_totals: dict[str, dict[str, int]] = {}
        self.yielding: dict[Kind, dict[Room, int]] = {}
        """How many runs that can be preempted, and are not stopping, each node has."""
        self.leaving: dict[Room, dict[str, int]] = {}
        """What the runs that have been told to stop still hold."""
        self._registered: list[_Registered] = []
        self._closed: set[str] = set()
        self._empty: Shelves | None = None
        self._winnable: Shelves | None = None
        self._stale_firm: set[Room] = set()
        self._number([])

    def register(self, control: Control) -> None:
        executors = control.executors.values()
        registered = [(each.id, each.pool or DEFAULT_POOL, each.kubernetes, each.nodes) for each in executors]
        if control.stores:
            registered = [(*each[:-1], with_stores(each[0], each[-1], control.stores)) for each in registered]
        closed = {each.id for each in executors if each.status != pb.EXECUTOR_READY or each.id in control.cordons}
        if registered != self._registered:
            self._number(registered)
        elif closed == self._closed:
            return
        self._closed = closed
        open_rooms = [
            room for room in self.rooms if not (room.place[0] in closed or room.node.cordoned or room.node.not_ready)
        ]
        self.open, self.open_totals = mask_of(room.number for room in open_rooms), _totals(open_rooms)

    def room(self, place: Place) -> Room:
        return self.by_place.get(place) or self.by_place.setdefault(place, Room(place))

    def hold(self, tenant: Tenant, sign: int, *, is_stopping: bool) -> None:
        """Takes a run's room, or with a sign of -1 gives it back."""
        run, _, ask = tenant
        room = self.room((run.executor, run.node))
        if sign > 0:
            room.tenants[run] = tenant
        else:
            del room.tenants[run]
        added(room.used, ask.total, sign)
        self._stale.add(room)
        if is_stopping:
            if not any(added(self.leaving.setdefault(room, {}), ask.total, sign).values()):
                del self.leaving[room]
        elif ask.preemptible or run.borrowed:
            self._count(tenant.kind, room, sign)
        else:
            self._stale_firm.add(room)

    def free(self) -> Shelves:
        """The free room as the state has it. Whoever takes from it for a plan calls `touched`."""
        _restock(self._free, ((room, room.used) for room in self._stale), self._capacities)
        self._stale.clear()
        return self._free

    def touched(self, node: int) -> None:
        self._stale.add(self.rooms[node])

    def winnable(self) -> Shelves:
        """The room there would be if all that can be preempted were."""
        self._winnable = self._winnable or Shelves(self._capacities)
        _restock(self._winnable, ((room, room.firm) for room in self._stale_firm), self._capacities)
        self._stale_firm.clear()
        return self._winnable

    def empty(self) -> Shelves:
        """Every node's capacity. Whoever takes from it gives back."""
        self._empty = self._empty or Shelves(self._capacities)
        return self._empty

    def without_others(self) -> Shelves | None:
        """Every node's capacity if the pods that are not ours were to end, or None if there are none."""
        if not any(room.node.others_milli for room in self.rooms):
            return None
        pairs = zip(self._capacities, self.rooms, strict=True)
        return Shelves([added(dict(capacity), room.node.others_milli.items()) for capacity, room in pairs])

    def needs(self, ask: Ask) -> Resources:
        return (*ask.needs, (PODS, 1000)) if self._has_slots else ask.needs

    def eligible(self, constraints: Constraints) -> int:
        if (mask := self._eligible.get(constraints)) is None:
            if len(self._eligible) >= _MAX_CACHED_MASKS:
                self._eligible.clear()
            mask = self._eligible[constraints] = mask_of(
                room.number for room in self.rooms if not room.objection(constraints)
            )
        return mask

    def capable(self, ask: Ask, mask: int) -> int:
        """The nodes of `mask` that could hold the job, or some member of the gang, if they were empty."""
        found = 0
        for member in dict.fromkeys(ask.members):
            found |= self.empty().fitting(mask & self.eligible(member.constraints), self.needs(member))
        return found & self.labelled(ask.label) if ask.label else found

    def placing_order(self, ask: Ask, mask: int) -> list[tuple[int, Ask]]:
        """The members with their ranks: those with the fewest nodes to choose from first, then the largest."""
        if not ask.parts:
            return [(0, ask)]
        keys = {
            part: (self.capable(part, mask).bit_count(), -part.gpus, -part.cpus, -part.amounts.get(MEMORY, 0))
            for part in dict.fromkeys(ask.parts)
        }
        return sorted(enumerate(ask.parts), key=lambda each: keys[each[1]])

    def domain_of(self, node: int, label: str) -> int:
        """The nodes that share its value of the label, or none if it has no such label."""
        return self._by_value(label).get(self.rooms[node].label(label), 0)

    def labelled(self, label: str) -> int:
        anywhere = Constraints(tolerations=(Toleration("", None, ""),), backend=Backend.EITHER)
        return self.eligible(anywhere._replace(required=(Selector(label, "Exists", ()),)))

    def domains(self, label: str, order: Iterable[int], mask: int) -> Iterator[int]:
        """The parts of `mask` that share a value of the label, as `order` comes upon them. With no label, all of it."""
        if not label:
            yield mask
            return
        for node in order:
            if mask >> node & 1 and (domain := self.domain_of(node, label) & mask):
                mask ^= domain
                yield domain

    def hosting(self, kind: Kind) -> int:
        if (mask := self._hosting.get(kind)) is None:
            mask = self._hosting[kind] = mask_of(room.number for room in self.yielding[kind] if room.number >= 0)
        return mask

    def of_executors(self, executors: Iterable[str]) -> int:
        return mask_of(number for executor in executors for number in self._by_executor.get(executor, ()))

    def _by_value(self, label: str) -> dict[str | None, int]:
        if label not in self._domains:
            if len(self._domains) >= _MAX_CACHED_MASKS:
                self._domains.clear()
            by_value = self._domains[label] = {}
            for room in self.rooms:
                if (value := room.label(label)) is not None:
                    by_value[value] = by_value.get(value, 0) | 1 << room.number
        return self._domains[label]

    def _count(self, kind: Kind, room: Room, sign: int) -> None:
        counts = self.yielding.setdefault(kind, {})
        count = counts[room] = counts.get(room, 0) + sign
        if count == (sign > 0) and room.number >= 0 and kind in self._hosting:
            self._hosting[kind] ^= 1 << room.number
        if not count:
            del counts[room]
        if not counts:
            del self.yielding[kind]
            self._hosting.pop(kind, None)

    def _number(self, registered: list[_Registered]) -> None:
        self._registered = registered
        self.by_place = {place: room for place, room in self.by_place.items() if room.tenants}
        for room in self.by_place.values():
            room.number = -1
        self.rooms = []
        for executor, pool, kubernetes, nodes in registered:
            for node in nodes:
                self.rooms.append(room := self.room((executor, node.name)))
                room.node, room.pool, room.kubernetes = node, pool, kubernetes
        self.rooms.sort(key=lambda room: (room.node.capacity_milli.get(MEMORY, 0), room.place), reverse=True)
        self.pools, self.totals = {}, _totals(self.rooms)
        self._by_executor: dict[str, list[int]] = {}
        for number, room in enumerate(self.rooms):
            room.number = number
            self.pools[room.pool] = self.pools.get(room.pool, 0) | 1 << number
            self._by_executor.setdefault(room.place[0], []).append(number)
        self._has_slots = any(PODS in room.node.capacity_milli for room in self.rooms)
        slots = {PODS: MAX_INT} if self._has_slots else {}
        self._capacities: list[Mapping[str, int]] = [slots | room.node.capacity_milli for room in self.rooms]
        self._free = Shelves(self._capacities)
        self._empty = self._winnable = None
        self._stale = {room for room in self.rooms if room.tenants}
        self._stale_firm = set(self._stale)
        self._eligible: dict[Constraints, int] = {}
        self._domains: dict[str, dict[str | None, int]] = {}
        self._hosting: dict[Kind, int] = {}


def _restock(
    shelves: Shelves, taken: Iterable[tuple[Room, Mapping[str, int]]], capacities: list[Mapping[str, int]]
) -> None:
    for room, used in taken:
        if room.number >= 0:
            capacity = capacities[room.number]
            for resource, shelf in shelves.of.items():
                shelf.set(room.number, capacity.get(resource, 0) - used.get(resource, 0))


def _totals(rooms: list[Room]) -> dict[str, dict[str, int]]:
    totals: dict[str, dict[str, int]] = {}
    for room in rooms:
        added(totals.setdefault(room.pool, {}), (each for each in room.node.capacity_milli.items() if each[1] > 0))
    return totals
