"""The nodes as a round has them so far: with its leases, its victims, and the room that is promised to waiting jobs.

A job may start on a node with a promise if its timeout ends before the promise is due, or if it takes only what will be
to spare then.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from armada_py.policy.asks import NEVER, Ask
from armada_py.policy.fitting import Packer, needs_by_node
from armada_py.policy.nodes import Nodes, Tenant
from armada_py.policy.shelves import Resources, added, covers, mask_of, nodes_in
from armada_py.policy.timelines import Forecast, Release, Timeline
from armada_py.state.model import Job, Reservation, Run


class Promise(NamedTuple):
    job: Job
    ask: Ask
    pool: str
    reservation: Reservation
    chosen: list[int]
    needs: dict[int, Resources]
    due_ns: int


class Draft(Packer):
    def __init__(self, nodes: Nodes, now_ns: int, *, backfills: bool) -> None:
        super().__init__(nodes, nodes.free())
        self._backfills = backfills
        self.now_ns = now_ns
        self.promises: dict[Job, Promise] = {}
        self.promised = 0
        """The nodes with a promise."""
        self.victims: set[Run] = set()
        self._leaving: dict[int, dict[str, int]] = {}
        self._started: dict[int, list[Ask]] = {}
        self._promises_on: dict[int, dict[Job, Promise]] = {}
        self._spare: dict[int, tuple[int, dict[str, int]]] = {}

    def fitting(self, part: Ask, mask: int) -> int:
        mask = super().fitting(part, mask)
        if self.promised and (promised := mask & self.promised):
            mask ^= mask_of(node for node in nodes_in(promised) if not self._admits(node, part))
        return mask

    def take(self, node: int, part: Ask, sign: int = 1) -> None:
        self.shelves.take(node, self.nodes.needs(part), sign)
        self.nodes.touched(node)
        if sign > 0:
            self._started.setdefault(node, []).append(part)
        else:
            self._started[node].pop()
        if self._spare:
            self._spare.pop(node, None)

    def stop(self, tenant: Tenant) -> None:
        self.victims.add(tenant.run)
        node = self.nodes.by_place[tenant.run.executor, tenant.run.node].number
        added(self._leaving.setdefault(node, {}), tenant.ask.total)
        self._spare.pop(node, None)

    def promise(self, job: Job, ask: Ask, pool: str, reservation: Reservation, chosen: list[int]) -> Promise:
        """Runs without a timeout are taken to last until the review, which bounds what is backfilled beside them."""
        due_ns = 0 if reservation.preempting else self.forecast(lambda _: reservation.review_ns).on(ask, chosen).at_ns
        return Promise(job, ask, pool, reservation, chosen, needs_by_node(self.nodes, ask, chosen), due_ns)

    def keep(self, promise: Promise) -> None:
        self.promises[promise.job] = promise
        for node in promise.needs:
            self._promises_on.setdefault(node, {})[promise.job] = promise
            self.promised |= 1 << node
            self._spare.pop(node, None)

    def lift(self, promise: Promise) -> None:
        del self.promises[promise.job]
        for node in promise.needs:
            del self._promises_on[node][promise.job]
            self._spare.pop(node, None)
            if not self._promises_on[node]:
                self.promised ^= 1 << node

    def promises_on(self, node: int) -> list[Promise]:
        return list(self._promises_on.get(node, {}).values())

    @property
    def loosening(self) -> int:
        """The nodes on which something is stopping."""
        numbers = (*(room.number for room in self.nodes.leaving), *self._leaving)
        return mask_of(node for node in numbers if node >= 0)

    def headroom(self, node: int) -> dict[str, int]:
        """What will be free once the runs that are stopping have made way for the jobs that preempted them."""
        amounts = self.shelves.amounts(node)
        for leaving in (self.nodes.leaving.get(self.nodes.rooms[node], {}), self._leaving.get(node, {})):
            added(amounts, leaving.items())
        for promise in self.promises_on(node):
            if promise.reservation.preempting:
                added(amounts, promise.needs[node], -1)
        return amounts

    def forecast(self, guess: Callable[[int], int]) -> Forecast:
        """`guess` gives the end of a run that has no timeout, from the time of its lease."""
        return Forecast(self, lambda node: self._timeline(node, guess))

    def _timeline(self, node: int, guess: Callable[[int], int]) -> Timeline:
        return Timeline(self.shelves.amounts(node), self._releases(node, guess))

    def _releases(self, node: int, guess: Callable[[int], int]) -> Iterator[Release]:
        runs = [(self.now_ns, part) for part in self._started.get(node, ())]
        for run, _, ask in self.nodes.rooms[node].tenants.values():
            if run.stop or run in self.victims:
                yield Release(0, ask.total)
            else:
                runs.append((run.leased_ns, ask))
        for leased_ns, ask in runs:
            end_ns = ask.end_ns(leased_ns)
            yield Release(end_ns, ask.total) if end_ns < NEVER else Release(guess(leased_ns), ask.total, is_sure=False)

    def _admits(self, node: int, part: Ask) -> bool:
        if not self._backfills and not all(each.reservation.preempting for each in self.promises_on(node)):
            return False
        if node not in self._spare:
            promises = self.promises_on(node)
            due_ns = min(promise.due_ns for promise in promises)
            spare = self._timeline(node, lambda _: NEVER).sure_at(due_ns)
            self._spare[node] = due_ns, added(spare, (each for promise in promises for each in promise.needs[node]), -1)
        due_ns, spare = self._spare[node]
        return part.end_ns(self.now_ns) <= due_ns < NEVER or covers(spare, self.nodes.needs(part))
