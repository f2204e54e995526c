"""Amounts of resources on many nodes, kept so that "which have at least this?" is a few operations on bits.

A set of nodes is an int with one bit for each. Python intersects two sets of 10,000 in well under a microsecond.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator, Mapping

from armada_py.spec.quantities import CPU, GPU

Resources = tuple[tuple[str, int], ...]
"""Sorted by name, in thousandths of each unit."""

_MAX_CUTS = 128
_SIGNPOSTS = 24
"""Cuts that a large shelf has from the start, so that the search for the least can skip most levels."""
_SCAN_RATIO = 16
"""Reading every node costs as much as picking out one in this many."""


def nodes_in(mask: int) -> Iterator[int]:
    """Highest first, which is the order of preference among equals."""
    while mask:
        node = mask.bit_length() - 1
        yield node
        mask ^= 1 << node


def mask_of(nodes: Iterable[int]) -> int:
    mask = 0
    for node in nodes:
        mask |= 1 << node
    return mask


def added(amounts: dict[str, int], resources: Iterable[tuple[str, int]], sign: int = 1) -> dict[str, int]:
    for resource, amount in resources:
        amounts[resource] = amounts.get(resource, 0) + sign * amount
    return amounts


def covers(amounts: Mapping[str, int], needs: Iterable[tuple[str, int]]) -> bool:
    return all(amounts.get(resource, 0) >= amount for resource, amount in needs)


class Shelf:
    """One resource."""

    __slots__ = ("_at", "_cuts", "_levels", "above", "amounts")

    def __init__(self, amounts: list[int], *, is_ranked: bool) -> None:
        self.amounts = amounts
        self._cuts: list[int] = []
        self.above: dict[int, int] = {}
        """For each amount that has been asked about, the nodes with at least that."""
        self._at: dict[int, int] = {}
        """For a ranked shelf, the nodes with exactly each amount."""
        for node, amount in enumerate(amounts) if is_ranked else ():
            self._at[amount] = self._at.get(amount, 0) | 1 << node
        self._levels = sorted(self._at)
        if len(amounts) > _MAX_CUTS and is_ranked and (step := max(amounts) // _SIGNPOSTS) > 0:
            for count in range(1, _SIGNPOSTS):
                self.at_least(count * step)

    def at_least(self, amount: int) -> int:
        if (mask := self.above.get(amount)) is not None:
            return mask
        cuts, amounts = self._cuts, self.amounts
        place = bisect_left(cuts, amount)
        certain = self.above[cuts[place]] if place < len(cuts) else 0
        possible = self.above[cuts[place - 1]] if place else (1 << len(amounts)) - 1
        if (possible ^ certain).bit_count() > len(amounts) // _SCAN_RATIO:
            mask = int("".join(["1" if each >= amount else "0" for each in reversed(amounts)]), 2)
        else:
            mask = certain | mask_of(node for node in nodes_in(possible ^ certain) if amounts[node] >= amount)
        if len(cuts) < _MAX_CUTS:
            cuts.insert(place, amount)
            self.above[amount] = mask
        return mask

    def set(self, node: int, amount: int) -> None:
        old = self.amounts[node]
        if old == amount:
            return
        self.amounts[node] = amount
        bit, cuts, at = 1 << node, self._cuts, self._at
        low, high = (old, amount) if old < amount else (amount, old)
        if cuts and low < cuts[-1]:
            above = self.above
            for cut in cuts[bisect_right(cuts, low) : bisect_right(cuts, high)]:
                above[cut] ^= bit
        if not at:
            return
        if others := at[old] ^ bit:
            at[old] = others
        else:
            del at[old], self._levels[bisect_left(self._levels, old)]
        if amount in at:
            at[amount] |= bit
        else:
            at[amount] = bit
            insort(self._levels, amount)

    def least(self, mask: int, floor: int) -> int:
        """Those of the nodes that have least. None has less than a `floor` above 0."""
        at, levels, cuts = self._at, self._levels, self._cuts
        if len(levels) == 1:
            return mask
        if (floor or levels[0] == 0) and (found := at.get(floor, 0) & mask):  # An exact fit, which is common.
            return found
        low, high = bisect_right(cuts, floor), len(cuts)
        while floor and low < high:
            middle = (low + high) // 2
            if self.above[cuts[middle]] & mask == mask:
                floor, low = cuts[middle], middle + 1
            else:
                high = middle
        for index in range(bisect_left(levels, floor) if floor else 0, len(levels)):
            if found := at[levels[index]] & mask:
                return found
        return 0

    def most_first(self, mask: int) -> Iterator[int]:
        return (found for level in self._levels[::-1] if (found := self._at[level] & mask))


class Shelves:
    """Every resource that some node has."""

    def __init__(self, by_node: list[Mapping[str, int]]) -> None:
        names = {CPU, GPU}.union(*by_node)
        self.of = {
            name: Shelf([amounts.get(name, 0) for amounts in by_node], is_ranked=name in (CPU, GPU)) for name in names
        }
        self._cpus, self._gpus = self.of[CPU], self.of[GPU]

    def amount(self, node: int, resource: str) -> int:
        return shelf.amounts[node] if (shelf := self.of.get(resource)) else 0

    def fitting(self, mask: int, needs: Resources) -> int:
        for resource, amount in needs:
            if not mask or (shelf := self.of.get(resource)) is None:
                return 0
            mask &= shelf.above.get(amount) or shelf.at_least(amount)
        return mask

    def tightest(self, mask: int, gpus: int, cpus: int) -> int:
        """Fewest GPUs first, so that jobs which need none stay off them, and whole machines stay free."""
        return self._cpus.least(self._gpus.least(mask, gpus), cpus).bit_length() - 1

    def tightest_first(self, mask: int) -> Iterator[int]:
        while mask:
            yield (node := self.tightest(mask, 0, 0))
            mask ^= 1 << node

    def amounts(self, node: int) -> dict[str, int]:
        return {resource: shelf.amounts[node] for resource, shelf in self.of.items()}

    def roomiest(self, mask: int, *, by_gpus: bool) -> Iterator[int]:
        for level in self._gpus.most_first(mask) if by_gpus else (mask,):
            for nodes in self._cpus.most_first(level):
                yield from nodes_in(nodes)

    def take(self, node: int, needs: Resources, sign: int = 1) -> None:
        for resource, amount in needs:
            shelf = self.of[resource]
            shelf.set(node, shelf.amounts[node] - sign * amount)
