"""How many new instances of a deployment each node gets. A plan that falls short is no plan."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

from armada_py.errors import InvalidInputError
from armada_py.text import counted, quoted


class Site(NamedTuple):
    """A node, as one deployment sees it."""

    name: str
    present: int
    """Its instances there."""
    capacity: int
    """How many more fit."""
    usage: Fraction = Fraction()
    rate: Fraction = Fraction()
    """What one more adds to the usage."""


Plan = dict[str, int]


def plan_for(strategy: str, sites: Sequence[Site], count: int, limit: int) -> Plan:
    """Raises InvalidInputError with the shortfall."""
    if strategy not in _STRATEGIES or count < 1:
        raise InvalidInputError(f"{count} by {quoted(strategy)} is not a deployment")
    plan = _STRATEGIES[strategy](sites, count, limit)
    return {name: plan[name] for name in sorted(plan) if plan[name]}


def _auto(sites: Sequence[Site], count: int, limit: int) -> Plan:
    """Evens out the counts. `limit` is the most for one node."""

    def room(site: Site) -> int:
        return min(site.capacity, max(limit - site.present, 0)) if limit else site.capacity

    _require(count, sum(map(room, sites)), f", with at most {limit:,} on a node" * bool(limit))
    return _singly(sites, count, room, lambda site, added: (site.present + added, added - site.capacity))


def _global(sites: Sequence[Site], count: int, _limit: int) -> Plan:
    """Evens out the usage."""
    _require(count, sum(site.capacity for site in sites))
    return _singly(
        sites, count, lambda site: site.capacity, lambda site, added: (site.usage + (added + 1) * site.rate,)
    )


def _drained(sites: Sequence[Site], count: int, _limit: int) -> Plan:
    """Uses up the nodes with least room first."""
    _require(count, sum(site.capacity for site in sites))
    plan = {}
    for site in sorted(sites, key=lambda site: (site.capacity, -site.usage, site.name)):
        plan[site.name] = min(site.capacity, count)
        count -= plan[site.name]
    return plan


def _fill(sites: Sequence[Site], count: int, limit: int) -> Plan:
    """Tops `limit` nodes, or all, up to `count` each."""
    able = [site for site in sites if site.present + site.capacity >= count]
    able.sort(key=lambda site: (-site.present, -site.capacity, site.name))
    chosen = _enough(able, sites, limit, f"hold {count:,}")
    if all(site.present >= count for site in chosen):
        raise InvalidInputError(
            f"there is nothing to add: {counted(len(chosen), 'node')} already had {count:,} or more"
        )
    return {site.name: max(count - site.present, 0) for site in chosen}


def _each(sites: Sequence[Site], count: int, limit: int) -> Plan:
    """Adds `count` to each of `limit` nodes, or to all."""
    able = sorted((site for site in sites if site.capacity >= count), key=lambda site: (-site.capacity, site.name))
    return {site.name: count for site in _enough(able, sites, limit, f"take {count:,} more")}


def _singly(
    sites: Sequence[Site],
    count: int,
    room: Callable[[Site], int],
    rank: Callable[[Site, int], tuple[int | Fraction, ...]],
) -> Plan:
    plan: Counter[str] = Counter()
    heap = sorted((rank(site, 0), site) for site in sites if room(site))
    for _ in range(count):
        _, site = heapq.heappop(heap)
        plan[site.name] += 1
        if plan[site.name] < room(site):
            heapq.heappush(heap, (rank(site, plan[site.name]), site))
    return plan


def _require(count: int, room: int, condition: str = "") -> None:
    if room < count:
        raise InvalidInputError(f"it needs room for {count:,}, and there is room for {room:,}{condition}")


def _enough(able: list[Site], sites: Sequence[Site], limit: int, ability: str) -> list[Site]:
    if len(able) >= (wanted := limit or len(sites) or 1):
        return able[:wanted]
    unable = min(set(sites).difference(able), default=None)
    example = f"; node {quoted(unable.name)} has room for {unable.capacity:,}" if unable else ""
    raise InvalidInputError(f"it needs {counted(wanted, 'node')} that can {ability}, and {len(able):,} can{example}")


_STRATEGIES = {"AUTO": _auto, "FILL": _fill, "EACH": _each, "GLOBAL": _global, "DRAINED": _drained}
