"""Best fit: the nodes on which a job, or each member of a gang, would start."""

from collections.abc import Sequence

from armada_py.policy.asks import Ask
from armada_py.policy.nodes import Nodes
from armada_py.policy.shelves import Resources, Shelves, added


class Packer:
    def __init__(self, nodes: Nodes, shelves: Shelves) -> None:
        self.nodes = nodes
        self.shelves = shelves
        self._eligible: dict[Ask, int] = {}

    def find(self, ask: Ask, mask: int, avoided: int = 0) -> list[int]:
        """A node for each member by rank, or none. `avoided` nodes are used only if nothing fits without them."""
        if avoided & mask and (chosen := self.find(ask, mask & ~avoided)):
            return chosen
        if not ask.parts:
            fitting = self.fitting(ask, mask)
            return [self.shelves.tightest(fitting, ask.gpus, ask.cpus)] if fitting else []
        order = self.nodes.placing_order(ask, mask)
        for domain in self.nodes.domains(ask.label, self.shelves.tightest_first(self.fitting(order[0][1], mask)), mask):
            if chosen := self._pack(order, [domain] * len(order)):
                return chosen
        return []

    def fits_on(self, ask: Ask, chosen: Sequence[int]) -> bool:
        return bool(self._pack(list(enumerate(ask.members)), [1 << node for node in chosen]))

    def might_fit(self, ask: Ask, mask: int) -> bool:
        """Quick, and exact unless it is a gang."""
        if not ask.parts:
            return bool(self.fitting(ask, mask))
        return all(self.fitting(part, mask) for part in dict.fromkeys(ask.parts))

    def fitting(self, part: Ask, mask: int) -> int:
        if (eligible := self._eligible.get(part)) is None:
            eligible = self._eligible[part] = self.nodes.eligible(part.constraints)
        return self.shelves.fitting(mask & eligible, self.nodes.needs(part))

    def take(self, node: int, part: Ask, sign: int = 1) -> None:
        self.shelves.take(node, self.nodes.needs(part), sign)

    def _pack(self, order: list[tuple[int, Ask]], masks: Sequence[int]) -> list[int]:
        placed: dict[int, int] = {}
        for rank, part in order:
            if not (fitting := self.fitting(part, masks[rank])):
                break
            placed[rank] = self.shelves.tightest(fitting, part.gpus, part.cpus)
            self.take(placed[rank], part)
        for rank, part in reversed(order[: len(placed)]):
            self.take(placed[rank], part, -1)
        return [placed[rank] for rank in range(len(order))] if len(placed) == len(order) else []


def needs_by_node(nodes: Nodes, ask: Ask, chosen: Sequence[int]) -> dict[int, Resources]:
    totals: dict[int, dict[str, int]] = {}
    for node, part in zip(chosen, ask.members, strict=True):
        added(totals.setdefault(node, {}), nodes.needs(part))
    return {node: tuple(amounts.items()) for node, amounts in totals.items()}
