"""Whether a job could ever start, and if not, in what words to say so."""

from collections import Counter
from functools import cached_property

from armada_py.policy.allowances import Allowances, Meter
from armada_py.policy.asks import Ask
from armada_py.policy.fitting import Packer
from armada_py.policy.index import Index
from armada_py.policy.shelves import nodes_in
from armada_py.spec.quantities import GPU, PODS, format_milli
from armada_py.text import counted, listed, printable, quoted


def amount_of(resource: str, milli: int) -> str:
    return f"{format_milli(resource, milli)} {name_of(resource)}"


def name_of(resource: str) -> str:
    return "gpu" if resource == GPU else printable(resource[:200])


def amounts_of(ask: Ask) -> str:
    return ", ".join(amount_of(*each) for each in ask.total[:20] if each[0] != PODS) or "a pod slot"


def limit_of(meter: Meter) -> str:
    """Such as `queue "a" may hold 4 cpu`."""
    cap, most = meter.cap, amount_of(meter.resource, meter.most)
    if meter.queue is None:
        return f"pool {quoted(cap.pool)} has {most}"
    share = f" ({cap.limit.fraction * 100:g}% of pool {quoted(cap.pool)})" if cap.limit.fraction is not None else ""
    return (
        f"queue {quoted(meter.queue)} may hold {most}{share}{cap.class_name and f' in class {quoted(cap.class_name)}'}"
    )


class Feasibility:
    """Nodes that are cordoned or away for now count."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._allowances = Allowances(index)
        self._packer = Packer(index.nodes, index.nodes.empty())

    def pools(self, queue: str, ask: Ask) -> list[str]:
        """Those that could hold it."""
        index = self._index
        return [
            pool
            for pool in (*index.homes(queue, ask), *index.lenders(queue, ask))
            if not self._excess(queue, ask, pool) and self._packer.find(ask, index.nodes.pools.get(pool, 0))
        ]

    def can_hold(self, queue: str, ask: Ask, pool: str) -> bool:
        """Whether it could start in the pool as that is now, or as it will be if it is autoscaling."""
        if self._index.pools[pool].autoscaling:
            return not self._excess(queue, ask, pool)
        meters = self._allowances.meters(queue, ask.class_name, pool)
        is_allowed = all(ask.amounts.get(meter.resource, 0) <= meter.most for meter in meters)
        return is_allowed and bool(self._packer.find(ask, self._index.nodes.pools.get(pool, 0)))

    def may_wait(self, queue: str, ask: Ask) -> bool:
        """Whether nodes are to be expected that no pool has yet."""
        index, homes = self._index, self._index.homes(queue, ask)
        homes_with_room = [pool for pool in homes if not self._excess(queue, ask, pool)]
        has_nodes = any(pool in index.nodes.pools for pool in homes)
        is_growing = any(index.pools[pool].autoscaling or not has_nodes for pool in homes_with_room)
        return is_growing or self.is_crowded_out(ask, homes_with_room)

    def is_crowded_out(self, ask: Ask, pools: list[str]) -> bool:
        """For a job that no pool could hold: whether one could, but for the pods that are not ours."""
        nodes, packer = self._index.nodes, self._without_others
        return bool(packer and any(packer.find(ask, nodes.pools.get(pool, 0)) for pool in pools))

    @cached_property
    def _without_others(self) -> Packer | None:
        shelves = self._index.nodes.without_others()
        return Packer(self._index.nodes, shelves) if shelves else None

    def is_over_limits(self, queue: str, ask: Ask) -> bool:
        """Whether it is, all by itself, in every pool."""
        pools = (*self._index.homes(queue, ask), *self._index.lenders(queue, ask))
        return bool(pools) and all(self._excess(queue, ask, pool) for pool in pools)

    def obstacle(self, queue: str, ask: Ask) -> str:
        """For a job that no pool could hold."""
        index, subject = self._index, "its gang needs" if ask.parts else "it needs"
        excesses = {
            pool: self._excess(queue, ask, pool) for pool in (*index.homes(queue, ask), *index.lenders(queue, ask))
        }
        if self.is_over_limits(queue, ask):
            meter = max(filter(None, excesses.values()), key=lambda each: each.most)
            return f"{subject} {amount_of(meter.resource, ask.amounts[meter.resource])}, and {limit_of(meter)}"
        pools = [pool for pool, excess in excesses.items() if not excess]
        mask = sum(index.nodes.pools.get(pool, 0) for pool in pools)
        place = f" in {listed(pools, 'pool')}" if mask.bit_count() < len(index.nodes.rooms) else ""
        if not mask:
            return f"there is no node{place}"
        if ask.label and not mask & index.nodes.labelled(ask.label):
            return f"its gang must share one value of the label {quoted(ask.label)}, and no node{place} has that label"
        for part in dict.fromkeys(ask.members):
            if not index.nodes.capable(part, mask):
                return self._too_much(part, mask, place)
        nodes = f"nodes with one value of the label {quoted(ask.label)}" if ask.label else "the nodes"
        members = counted(len(ask.members), "member")
        return f"its gang of {members} needs {amounts_of(ask)}, and would not fit on {nodes}{place} if they were empty"

    def objections(self, part: Ask, mask: int) -> Counter[str]:
        nodes = self._index.nodes
        rooms = (nodes.rooms[node] for node in nodes_in(mask & ~nodes.eligible(part.constraints)))
        return Counter(each.objection(part.constraints) for each in rooms)

    def _excess(self, queue: str, ask: Ask, pool: str) -> Meter | None:
        """A percentage is not judged, as it grows with the pool."""
        meters = self._allowances.meters(queue, ask.class_name, pool)
        fixed = (meter for meter in meters if meter.queue is None or meter.cap.limit.fraction is None)
        return next((meter for meter in fixed if ask.amounts.get(meter.resource, 0) > meter.most), None)

    def _too_much(self, part: Ask, mask: int, place: str) -> str:
        nodes = self._index.nodes
        if not (eligible := mask & nodes.eligible(part.constraints)):
            found = (f"{counted(count, 'node')} {why}" for why, count in self.objections(part, mask).most_common(5))
            return f"no node{place} is open to it: {', '.join(found)}"
        place += " that it may use" * (eligible != mask)
        for resource, amount in nodes.needs(part):
            largest = max(nodes.empty().amount(node, resource) for node in nodes_in(eligible))
            if amount > largest:
                offer = f"the largest node{place} has {format_milli(resource, largest)}"
                return (
                    f"it needs {amount_of(resource, amount)}, and {offer if largest > 0 else f'no node{place} has any'}"
                )
        return f"it needs {amounts_of(part)}, and no one node{place} has all of that"
