"""What keeps a job that stands in line from starting, read from the placement that the next round would make."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from armada_py.events.build import NS_PER_S
from armada_py.policy.asks import NEVER, Ask
from armada_py.policy.draft import Promise
from armada_py.policy.feasibility import Feasibility, amount_of, amounts_of, limit_of, name_of
from armada_py.policy.fitting import Packer
from armada_py.policy.index import Index
from armada_py.policy.placement import Placement
from armada_py.policy.shelves import mask_of, nodes_in
from armada_py.spec.quantities import CPU, GPU, MEMORY, PODS, format_milli
from armada_py.state.model import Job, State
from armada_py.text import counted, listed, quoted, span

_MAX_FORECAST = 200
"""No start is estimated for a job with more than this many ahead of it."""
_MEBIBYTE = 1000 << 20
_VERBS = {
    "with": ("has", "have"),
    "without": ("lacks", "lack"),
    "outside": ("is outside", "are outside"),
    "": ("is", "are"),
}


class Blocker(NamedTuple):
    reason: str
    message: str
    start_ns: int = NEVER


class _Group(NamedTuple):
    """Of nodes, such as 3 "with" "no gpu"."""

    size: int
    word: str
    rest: str


class Blockers:
    def __init__(self, index: Index, now_ns: int) -> None:
        self._index = index
        self._now_ns = now_ns
        self._placement = Placement(index, now_ns)
        self._draft = self._placement.draft
        self._feasibility = Feasibility(index)
        self._leases = {lease.job: lease for lease in self._placement.leases}
        self._known: dict[tuple[str, Ask], Blocker] = {}

    def of(self, job: Job) -> Blocker:
        queue, ask = job.job_set.queue, self._index.lines.entries[job][-1]
        if lease := self._leases.get(job):
            message = f"nothing: a scheduler's next round starts it on {self._names(lease.chosen)}"
            return Blocker("scheduler", message)
        promise = self._draft.promises.get(job)
        if promise and (blocker := self._of_promise(promise)):
            return blocker
        if promise:
            return self._of_rate(queue, ask) or self._of_room(ask, mask_of(promise.chosen))
        if (queue, ask) not in self._known:
            self._known[queue, ask] = self._of_ask(queue, ask)
        return self._known[queue, ask]

    def estimate_ns(self, job: Job) -> int:
        """When it will have started if every run goes on to its timeout and other queues take none of the room."""
        index, draft, queue = self._index, self._draft, job.job_set.queue
        forecast = draft.forecast(lambda _: NEVER)
        for promise in draft.promises.values():
            start = forecast.on(promise.ask, promise.chosen)
            start = start._replace(at_ns=max(start.at_ns, self._now_ns))
            if promise.job is job:
                return start.at_ns
            forecast.book(promise.ask, start)
        waiting = (each[-2:] for each in index.lines.in_order(queue) if each[-2] not in self._leases)
        for other, ask in itertools.islice(waiting, _MAX_FORECAST + 1):
            desks = filter(None, map(self._placement.desks.get, index.homes(queue, ask)))
            starts = [] if other in draft.promises else [forecast.soonest(ask, desk.mask) for desk in desks]
            if first := min(filter(None, starts), default=None):
                first = first._replace(at_ns=max(first.at_ns, self._now_ns))
                if other is job:
                    return first.at_ns
                forecast.book(ask, first)
        return NEVER

    def _of_promise(self, promise: Promise) -> Blocker | None:
        names, draft = self._names(promise.chosen), self._draft
        if Packer(self._index.nodes, draft.shelves).fits_on(promise.ask, promise.chosen):
            return None
        tenants = [each for node in promise.needs for each in self._index.nodes.rooms[node].tenants.values()]
        if not promise.reservation.preempting:
            return Blocker("reserved", f"room on {names} is reserved for it; it waits for runs there to end")
        stopping = sorted(each.job.id for each in tenants if each.run.stop or each.run in draft.victims)
        return Blocker("preempting", f"waits on {names} for {listed(stopping, 'job')} to stop")

    def _of_ask(self, queue: str, ask: Ask) -> Blocker:
        index, placement = self._index, self._placement
        if (cordoned := index.queues.standing(queue).cordoned_at) is not None:
            return Blocker("cordon", f"queue {quoted(cordoned)} is cordoned")
        if self._feasibility.is_over_limits(queue, ask):
            return Blocker("limit", self._feasibility.obstacle(queue, ask))
        if not (pools := self._feasibility.pools(queue, ask)):
            return Blocker("no_nodes", self._lack_of_nodes(queue, ask))
        desks = [desk for pool in pools if (desk := placement.desks.get(pool)) and desk.capable(ask)]
        if not desks:
            capable = index.nodes.capable(ask, sum(index.nodes.pools[pool] for pool in pools))
            return Blocker("cordon", _census(self._closed(capable), capable, " that it could use"))
        meters = [placement.allowances.refusal(queue, ask, desk.pool) for desk in desks]
        if not (allowed := [desk for desk, meter in zip(desks, meters, strict=True) if not meter]):
            meter = next(filter(None, meters))
            amount = ask.amounts[meter.resource]
            message = f"needs {amount_of(meter.resource, amount)}; {limit_of(meter)}"
            if amount > meter.most:
                return Blocker("limit", f"{message}, so it waits for the pool or the limit to grow")
            if meter.kept_for and meter.used + amount <= meter.most:
                return Blocker("limit", f"{message}, and what is left is kept for job {meter.kept_for.id}")
            return Blocker("limit", f"{message}, and {format_milli(meter.resource, meter.used)} is taken")
        if any(self._draft.find(ask, desk.mask) for desk in allowed):
            return self._of_rate(queue, ask) or Blocker("turn", "there is room, and the jobs before it are starting")
        closed = set(pools) - {desk.pool for desk in desks}
        return self._of_room(ask, sum(index.nodes.pools[pool] for pool in closed | {desk.pool for desk in allowed}))

    def _of_rate(self, queue: str, ask: Ask) -> Blocker | None:
        rates, config, count = self._placement.rates, self._index.config, len(ask.members)
        if (at_ns := rates.allowed_at_ns(queue, count)) <= self._now_ns:
            if not (first := self._placement.next_by_rate) or not config.rate_limit:
                return None
            rate = f"the cluster may start {config.rate_limit.jobs_per_s:g} jobs a second"
            return Blocker("rate_limit", f"{rate}, and job {first.id} is next")
        is_clusters = rates.allowed_at_ns(None, count) == at_ns
        limit, who = (config.rate_limit, "the cluster") if is_clusters else (config.queue_rate_limit, "each queue")
        assert limit
        wait = span((at_ns - self._now_ns) / NS_PER_S)
        return Blocker(
            "rate_limit", f"{who} may start {limit.jobs_per_s:g} jobs a second; the next can start in {wait}"
        )

    def _of_room(self, ask: Ask, mask: int) -> Blocker:
        nodes, draft = self._index.nodes, self._draft
        if chosen := Packer(nodes, draft.shelves).find(ask, mask & nodes.open):
            promises = [promise for node in chosen for promise in draft.promises_on(node)]
            if promise := min(promises, key=lambda each: each.due_ns, default=None):
                left_s = (promise.due_ns - self._now_ns) // NS_PER_S if self._index.config.backfill else 0
                advice = f"; with a timeout under {span(left_s)} it could start now" if 0 < left_s < 10**8 else ""
                message = f"it would fit on {self._names(chosen)}, but the room is reserved for job {promise.job.id}"
                return Blocker("reservation", message + advice)
        needs = f"needs {amounts_of(ask)}"
        if ask.parts:
            alike = f" on nodes with one value of {quoted(ask.label)}" if ask.label else ""
            needs = f"its gang of {len(ask.parts)} {needs} at once{alike}"
        return Blocker("room", f"{needs}; {_census(self._survey(ask, mask), mask)}")

    def _survey(self, ask: Ask, mask: int) -> Iterator[_Group]:
        """Each node is counted under the first thing that rules it out."""
        nodes, free = self._index.nodes, self._draft.shelves
        part = nodes.placing_order(ask, mask)[0][1]
        for objection, count in self._feasibility.objections(part, mask).most_common(3):
            word, _, rest = objection.partition(" ")
            yield _Group(count, word, rest)
        mask &= nodes.eligible(part.constraints)
        if ask.label:
            yield _Group((mask & ~nodes.labelled(ask.label)).bit_count(), "without", "that label")
            mask &= nodes.labelled(ask.label)
        yield from self._closed(mask)
        mask &= nodes.open
        for resource, amount in sorted(nodes.needs(part), key=lambda each: (each[0] != GPU, each[0] != CPU)):
            without = mask & ~nodes.empty().fitting(mask, ((resource, 1),))
            short = mask & ~without & ~free.fitting(mask, ((resource, amount),))
            mask &= ~(without | short)
            name = "pod slot" if resource == PODS else name_of(resource)
            most = max((free.amount(node, resource) for node in nodes_in(short)), default=0)
            left = f"at most {_roughly(resource, most)}" if most > 0 else "no"
            yield _Group(without.bit_count(), "with", f"no {name}")
            yield _Group(short.bit_count(), "with", f"{left} {name} free")
        if mask:
            slots = {
                node: min((free.amount(node, each) // amount for each, amount in nodes.needs(part)), default=1)
                for node in nodes_in(mask)
            }
            together = max(
                sum(map(slots.__getitem__, nodes_in(each))) for each in nodes.domains(ask.label, slots, mask)
            )
            yield _Group(len(slots), "with", f"room, for {counted(together, 'member')} together")

    def _closed(self, mask: int) -> list[_Group]:
        nodes = self._index.nodes
        closed = mask & ~nodes.open
        cordoned = closed & nodes.of_executors(self._index.state.control.cordons)
        cordoned |= mask_of(node for node in nodes_in(closed) if nodes.rooms[node].node.cordoned)
        not_ready = mask_of(node for node in nodes_in(closed ^ cordoned) if nodes.rooms[node].node.not_ready)
        return [
            _Group(cordoned.bit_count(), "", "cordoned"),
            _Group(not_ready.bit_count(), "", "not ready"),
            _Group((closed ^ cordoned ^ not_ready).bit_count(), "", "not answering"),
        ]

    def _lack_of_nodes(self, queue: str, ask: Ask) -> str:
        index = self._index
        if unknown := index.config.unknown("", ask.pool or index.queues.standing(queue).pool):
            return unknown
        homes, obstacle = index.homes(queue, ask), self._feasibility.obstacle(queue, ask)
        if growing := [pool for pool in homes if index.pools[pool].autoscaling]:
            obstacle += f"; it waits for {listed(growing, 'pool')} to grow"
        elif self._feasibility.is_crowded_out(ask, homes):
            obstacle += "; it waits for pods that are not jobs to end"
        elif not index.nodes.rooms:
            return "no node has joined yet"
        elif any(pool in index.nodes.pools for pool in homes):
            obstacle += "; it waits for other nodes to join"
        return obstacle + _unnamed_pools(index.state, index.nodes.pools.keys() - index.pools.keys())

    def _names(self, chosen: list[int]) -> str:
        return listed([self._index.nodes.rooms[node].node.name for node in dict.fromkeys(chosen)], "node")


def _unnamed_pools(state: State, pools: set[str]) -> str:
    names = sorted(each.id for each in state.control.executors.values() if each.pool in pools and each.nodes)
    if not names:
        return ""
    joined = f"{listed(names, 'executor')} joined {listed(sorted(pools), 'pool')}"
    return f"; {joined}, which the scheduler's settings do not name under `pools`"


def _census(groups: Iterable[_Group], mask: int, which: str = "") -> str:
    phrases = [f"{each.size:,} {_VERBS[each.word][each.size > 1]} {each.rest}" for each in groups if each.size]
    if mask.bit_count() == 1:
        return f"the only node{which} {phrases[0].removeprefix('1 ')}"
    all_but_last = ", ".join(phrases[:-1])
    return f"of {mask.bit_count():,} nodes{which}, {all_but_last}{' and ' * bool(all_but_last)}{phrases[-1]}"


def _roughly(resource: str, milli: int) -> str:
    """A machine's memory is no round number of bytes."""
    return format_milli(resource, milli - milli % _MEBIBYTE if resource == MEMORY and milli > _MEBIBYTE else milli)
