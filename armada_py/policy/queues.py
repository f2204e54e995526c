"""The tree of queues, and what each takes over from those above it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from armada_py.spec.fields import FieldError
from armada_py.spec.limits import Limit, parse_limits
from armada_py.spec.queues import definition_in
from armada_py.state.model import Queue

MAX_DEPTH = 16


class Cap(NamedTuple):
    """A limit, and what it counts. An empty class or pool is any."""

    limit: Limit
    class_name: str = ""
    pool: str = ""


class Standing(NamedTuple):
    path: tuple[str, ...]
    """From the top down to the queue itself."""
    pool: str
    cordoned_at: str | None
    """The queue on its path that is cordoned, if one is."""


class Queues:
    def __init__(self, queues: Mapping[str, Queue]) -> None:
        self.known = dict(queues)
        self.parents = {queue.parent for queue in queues.values()}
        self._standings: dict[str, Standing] = {}
        self._caps: dict[str, list[Cap]] = {}

    def factor(self, name: str) -> float:
        """The jobs of a deleted queue still run."""
        return self.known[name].priority_factor if name in self.known else 1.0

    def standing(self, name: str) -> Standing:
        if name not in self._standings:
            upwards = [self.known[each] for each in self._upwards(name) if each in self.known]
            self._standings[name] = Standing(
                tuple(reversed(self._upwards(name))),
                next((queue.pool for queue in upwards if queue.pool), ""),
                next((queue.name for queue in upwards if queue.cordoned), None),
            )
        return self._standings[name]

    def caps(self, name: str) -> list[Cap]:
        """The queue's own, which count the queues under it too."""
        if name not in self._caps:
            self._caps[name] = _caps_of(self.known[name]) if name in self.known else []
        return self._caps[name]

    def _upwards(self, name: str) -> list[str]:
        """The API refuses cycles and deep trees, but a race or another writer can make them. Those stand flat."""
        path = [name]
        while path[-1] in self.known and (parent := self.known[path[-1]].parent) and parent in self.known:
            if len(path) == MAX_DEPTH:
                return [name]
            path.append(parent)
        return path


def _caps_of(queue: Queue) -> list[Cap]:
    try:
        caps = [Cap(limit) for limit in parse_limits(queue.limits, ())]
    except FieldError:
        caps = []
    return caps + _armadas_caps(queue.details) if queue.details else caps


def _armadas_caps(details: bytes) -> list[Cap]:
    by_class = definition_in(details).resource_limits_by_priority_class_name
    caps = []
    for class_name in sorted(by_class):
        by_pool = by_class[class_name].maximum_resource_fraction_by_pool
        pools: list[tuple[str, Any]] = [
            ("", by_class[class_name]),
            *((pool, by_pool[pool]) for pool in sorted(by_pool)),
        ]
        for pool, limits in pools:
            for resource, fraction in sorted(limits.maximum_resource_fraction.items()):
                if 0 <= fraction <= 1:
                    caps.append(Cap(Limit(resource, 0, fraction), class_name, pool))
    return caps
