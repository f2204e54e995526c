"""The arithmetic of one role: how many replicas to start and stop, from how many there are.

The ratio sets where a rollout ends, and the health capacity and the surge set its pace.
"""

from typing import NamedTuple

from armada_py.state.standing import Service


class Bounds(NamedTuple):
    wanted: int
    latest: int
    """How many of those are to be of the latest revision."""
    least_healthy: int
    most: int
    """With those that are starting or stopping."""


class Group(NamedTuple):
    """The replicas of the latest revision, or of all others. Those that have turned unhealthy are in neither."""

    healthy: int = 0
    starting: int = 0

    @property
    def size(self) -> int:
        return self.healthy + self.starting


class Moves(NamedTuple):
    """Those that are still starting are stopped before healthy ones."""

    stop_latest: int = 0
    stop_old: int = 0
    start_latest: int = 0
    start_old: int = 0


def bounds_of(service: Service, count: int, *, has_old: bool) -> Bounds:
    """With no old revision to keep, the ratio has no meaning."""
    ratio = service.latest_version_ratio if has_old else 100
    latest = _rounded_up(count, ratio)
    if service.round_ratio_down:
        latest = min(max(count * ratio // 100, 1), latest)
    missing, surge = count * (100 - service.min_health_capacity) // 100, _rounded_up(count, service.extra_ratio)
    return Bounds(count, latest, count - missing, count + (surge if surge or missing else 1))


def moves_for(bounds: Bounds, latest: Group, old: Group, stopping: int, *, may_start_old: bool) -> Moves:
    # While the latest revision is not yet healthy, old replicas make up the minimum.
    old_wanted = max(bounds.wanted - bounds.latest, bounds.least_healthy - latest.healthy)
    spare = max(latest.healthy + old.healthy - bounds.least_healthy, 0)
    stop_old = min(max(old.size - old_wanted, 0), old.starting + spare)
    spare -= max(stop_old - old.starting, 0)
    stop_latest = min(max(latest.size - bounds.latest, 0), latest.starting + spare)
    room = max(bounds.most - latest.size - old.size - stopping, 0)
    start_old = min(max(old_wanted - old.size, 0), room) if may_start_old else 0
    return Moves(stop_latest, stop_old, min(max(bounds.latest - latest.size, 0), room - start_old), start_old)


def _rounded_up(count: int, percentage: int) -> int:
    return -(-count * percentage // 100)
