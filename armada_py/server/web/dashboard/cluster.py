"""The pages of nodes and of queues."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec
from starlette.responses import Response

from armada_py.policy import census
from armada_py.policy.nodes import Room
from armada_py.server.auth import special
from armada_py.server.auth.needs import SIGNED_IN
from armada_py.server.core import Core
from armada_py.server.gate import Route
from armada_py.server.web.dashboard.charts import Piece, stacked
from armada_py.server.web.dashboard.visits import WATCHED, Visit, views_are_fresh
from armada_py.spec.quantities import CPU, MEMORY, PODS
from armada_py.state.states import JobState
from armada_py.views.info import JobInfo, NodeInfo, QueueInfo, describe
from armada_py.views.search import Counts, Search, counts_by_queue

NODES_PER_PAGE = 100
_JOBS_PER_NODE = 12

Held = dict[str, Counter[str]]
"""By resource and queue, in thousandths."""


class SeePools(msgspec.Struct, frozen=True):
    pass


class SeeNodes(msgspec.Struct, frozen=True):
    text: str
    skipped: int
    search: Search = Search()


class SeeQueues(msgspec.Struct, frozen=True):
    now_ns: int


class SeeCounts(msgspec.Struct, frozen=True):
    search: Search = Search()


class Use(NamedTuple):
    capacity: Mapping[str, int]
    free: Mapping[str, int]
    """Only where work is taken."""
    held: Held


class Meter(NamedTuple):
    resource: str
    capacity: int
    used: int
    free: int
    pieces: list[Piece]
    """Of each queue, and of None for those that the caller may not see."""

    @property
    def is_aside(self) -> bool:
        """Every node offers several kinds of storage, and most clusters use none."""
        return not self.used and "storage" in self.resource


class Pool(NamedTuple):
    nodes: int
    closed: int
    use: Use


class Place(NamedTuple):
    node: NodeInfo
    use: Use
    jobs: list[JobInfo]
    unseen_runs: int
    is_executor_cordoned: bool


async def nodes_page(visit: Visit) -> Response:
    number = visit.number("page", 1)
    request = SeeNodes(visit.parameters.get("q", ""), (number - 1) * NODES_PER_PAGE)
    statuses, places = await visit.ask(_NODES, request)
    return visit.page(
        "nodes",
        statuses=statuses,
        places=[(each, _meters(visit, each.use)) for each in places],
        page=number,
        has_more=number * NODES_PER_PAGE < statuses.total(),
    )


async def queues_page(visit: Visit) -> Response:
    is_fresh, counts = await visit.ask(_COUNTS, SeeCounts())
    queues = as_tree(sorted(await queues_seen(visit), key=lambda queue: queue.name))
    return visit.page("queues", is_fresh=is_fresh, queues=queues, counts=counts)


async def queues_seen(visit: Visit) -> list[QueueInfo]:
    queues: list[QueueInfo] = await visit.ask(_QUEUES, SeeQueues(visit.scene.now_ns))
    return queues


async def pools_seen(visit: Visit) -> list[tuple[str, Pool, list[Meter]]]:
    return [(name, pool, _meters(visit, pool.use)) for name, pool in (await visit.ask(_POOLS, SeePools())).items()]


def _meters(visit: Visit, use: Use) -> list[Meter]:
    def meter(resource: str) -> Meter:
        seen, capacity = Counter[str | None](), use.capacity[resource]
        for queue, milli in sorted(use.held.get(resource, {}).items()):
            seen[queue if visit.sees(queue) else None] += milli
        return Meter(resource, capacity, seen.total(), use.free.get(resource, 0), stacked(seen.items(), capacity))

    names = sorted(use.capacity, key=lambda name: (name != CPU, name != MEMORY, name))
    return [meter(name) for name in names if name != PODS and use.capacity[name]]


def as_tree(queues: list[QueueInfo]) -> list[tuple[int, QueueInfo]]:
    """Each with its depth, after its parent, and otherwise in the order given."""
    places: dict[str | None, int] = {queue.name: place for place, queue in enumerate(queues)}

    def path(place: int) -> list[int]:
        line = [place]
        while (parent := places.get(queues[line[-1]].parent)) is not None and parent not in line:
            line.append(parent)
        return line[::-1]

    return [(len(line) - 1, queues[line[-1]]) for line in sorted(map(path, range(len(queues))))]


def _free(core: Core, rooms: Iterable[Room]) -> Counter[str]:
    free, is_open = Counter[str](), f"{core.index.nodes.open:b}"[::-1]
    for room in (room for room in rooms if room.number >= 0 and is_open[room.number : room.number + 1] == "1"):
        free.update({name: max(0, most - room.used.get(name, 0)) for name, most in room.node.capacity_milli.items()})
    return free


async def _pools(core: Core, _request: SeePools, _user: str) -> dict[str, Pool]:
    nodes, pools = core.index.nodes, {}
    for name, members in sorted(nodes.pools.items()):
        held: Held = {}
        for queue, accounts in core.index.held.items():
            for amounts in (amounts for account, amounts in accounts.items() if account.pool == name):
                for resource, milli in amounts.items():
                    held.setdefault(resource, Counter())[queue] += milli
        use = Use(nodes.totals.get(name, {}), _free(core, (room for room in nodes.rooms if room.pool == name)), held)
        pools[name] = Pool(members.bit_count(), (members & ~nodes.open).bit_count(), use)
    return pools


async def _nodes(core: Core, request: SeeNodes, _user: str) -> tuple[Counter[str], list[Place]]:
    await core.fresh_state()

    def words(node: NodeInfo) -> Iterator[str]:
        yield from (node.name, node.executor, node.pool, node.status, *node.taints)
        yield from map("=".join, node.labels.items())

    def place(node: NodeInfo) -> Place:
        room, held = core.index.nodes.room((node.executor, node.name)), Held()
        for _, job, ask in room.tenants.values():
            for resource, milli in ask.total:
                held.setdefault(resource, Counter())[job.job_set.queue] += milli
        jobs = [each.job for each in room.tenants.values() if request.search.covers(each.job.job_set.queue)]
        use = Use(room.node.capacity_milli, _free(core, [room]), held)
        shown = [describe(job) for job in jobs[:_JOBS_PER_NODE]]
        return Place(node, use, shown, len(room.tenants) - len(jobs), node.executor in core.state.control.cordons)

    text = request.text.strip().lower()
    found = [node for node in census.nodes(core.index) if any(text in word.lower() for word in words(node))]
    # The link to "node-1" must not bring "node-10" too, nor that to the ready nodes those that are "not ready".
    found = [node for node in found if request.text in words(node)] or found
    shown = found[request.skipped : request.skipped + NODES_PER_PAGE]
    return Counter(node.status for node in found), [place(node) for node in shown]


async def _queues(core: Core, request: SeeQueues, _user: str) -> list[QueueInfo]:
    load = {
        queue: (counts[JobState.QUEUED], counts[JobState.LEASED] + counts[JobState.PENDING] + counts[JobState.RUNNING])
        for queue, counts in (await counts_by_queue(core.queries.database, None)).items()
    }
    return census.queues(core.index, request.now_ns, load)


async def _counts(core: Core, request: SeeCounts, _user: str) -> tuple[bool, dict[str, Counts]]:
    return await views_are_fresh(core), await counts_by_queue(core.queries.database, request.search.among)


_POOLS = Route(_pools, SIGNED_IN)
_NODES = Route(_nodes, WATCHED)
_QUEUES = Route(_queues, special.SEEN_QUEUES)
_COUNTS = Route(_counts, WATCHED)
