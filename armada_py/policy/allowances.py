"""What may be held besides what the nodes have: the limits of queues and classes, and floating resources."""

from collections.abc import Iterable

from armada_py.policy.asks import Ask
from armada_py.policy.index import Index
from armada_py.policy.queues import Cap
from armada_py.spec.limits import Limit, parse_limits
from armada_py.state.model import Job


class Meter:
    """One limit, and how much of it is in use. Runs count until they have stopped."""

    __slots__ = ("cap", "kept_for", "most", "queue", "resource", "takers", "used")

    def __init__(self, queue: str | None, cap: Cap, most: int, used: int) -> None:
        self.queue = queue
        """None for a floating resource."""
        self.cap = cap
        self.resource = cap.limit.resource
        self.most = most
        self.used = used
        self.kept_for: Job | None = None
        """A job that has waited long for this. Those after it get none of what is left."""
        self.takers: set[str] = set()
        """The queues that have started a job with some of it in this round."""


class Allowances:
    """As of one round."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._meters: dict[tuple[str | None, Cap, bool], Meter] = {}
        self._applying: dict[tuple[str, str, str], list[Meter]] = {}

    def refusal(self, queue: str, ask: Ask, pool: str) -> Meter | None:
        for meter in self.meters(queue, ask.class_name, pool):
            if (amount := ask.amounts.get(meter.resource)) and (meter.kept_for or meter.used + amount > meter.most):
                return meter
        return None

    def take(self, queue: str, ask: Ask, pool: str, sign: int = 1) -> None:
        for meter in self.meters(queue, ask.class_name, pool):
            meter.used += sign * ask.amounts.get(meter.resource, 0)

    def start(self, queue: str, ask: Ask, pool: str) -> None:
        for meter in self.meters(queue, ask.class_name, pool):
            if amount := ask.amounts.get(meter.resource):
                meter.used += amount
                meter.takers.add(queue)

    def is_shut_out(self, queue: str, meter: Meter) -> bool:
        """Whether the queue has none of the resource, and others have just had their turns and taken more."""
        held = self._index.held.get(queue, {}).values()
        return bool(meter.takers) and queue not in meter.takers and not any(each.get(meter.resource) for each in held)

    def meters(self, queue: str, class_name: str, pool: str) -> list[Meter]:
        if (meters := self._applying.get((queue, class_name, pool))) is None:
            meters = self._applying[queue, class_name, pool] = list(dict.fromkeys(self._find(queue, class_name, pool)))
        return meters

    def _find(self, queue: str, class_name: str, pool: str) -> Iterable[Meter]:
        index, own = self._index, set()
        for resource in index.floating:
            yield self._meter(None, Cap(Limit(resource, 0, 1), "", pool), pool)
        for name in index.queues.standing(queue).path:
            caps = [cap for cap in index.queues.caps(name) if cap.class_name in ("", class_name)]
            # As in Armada, a queue's limit for a class stands in place of the class's, and one for a pool in place of
            # both.
            for_pool = {cap.limit.resource for cap in caps if cap.pool == pool}
            for cap in caps:
                if cap.pool == pool or not (cap.pool or (cap.class_name and cap.limit.resource in for_pool)):
                    yield self._meter(name, cap, pool)
                    own |= {cap.limit.resource} if cap.class_name and name == queue else set()
        if limits := index.config.class_of(class_name).limits:
            for limit in parse_limits(limits, ()):
                if limit.resource not in own:
                    yield self._meter(queue, Cap(limit, class_name), pool, alone=True)

    def _meter(self, queue: str | None, cap: Cap, pool: str, *, alone: bool = False) -> Meter:
        """`alone` leaves out the queues under it."""
        index = self._index
        cap = cap._replace(pool="" if cap.limit.fraction is None else pool)
        if (queue, cap, alone) not in self._meters:
            names: Iterable[str] = index.held
            if queue is not None and (alone or queue not in index.queues.parents):
                names = [queue]
            elif queue is not None:
                names = [name for name in names if queue in index.queues.standing(name).path]
            used = sum(
                amounts.get(cap.limit.resource, 0)
                for name in names
                for account, amounts in index.held.get(name, {}).items()
                if cap.pool in ("", account.pool) and cap.class_name in ("", account.class_name)
            )
            self._meters[queue, cap, alone] = Meter(queue, cap, index.most(cap.limit, pool), used)
        return self._meters[queue, cap, alone]
