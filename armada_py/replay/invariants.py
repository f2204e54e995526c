"""What must hold of any scheduler's leases. It keeps its own accounts, and shares no code with the policy's."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from armada_py.events import EventSequence, ids
from armada_py.policy.config import config_from
from armada_py.policy.graph import lookup
from armada_py.spec.quantities import MEMORY, PODS, format_milli
from armada_py.state.fold import Folded
from armada_py.state.lifecycle import may_run_again
from armada_py.state.model import Job, Lane, Place, Run, State
from armada_py.text import printable, quoted

_RUN_ENDS = ("jobRunErrors", "jobRunCancelled", "jobRunPreempted")

_Room = tuple[Lane, frozenset[tuple[str, int]]]
"""A run inherits no room from one that asks for something else."""


class Pending:
    """What the leases that were decided together take."""

    def __init__(self) -> None:
        self.used: dict[Place, Counter[str]] = defaultdict(Counter)
        self.rooms: set[_Room] = set()


class Invariants:
    def __init__(self, state: State) -> None:
        self._state = state
        self._used: dict[Place, Counter[str]] = defaultdict(Counter)
        self._held: dict[Run, Counter[str]] = {}
        self._sharers: Counter[_Room] = Counter()
        """How many live runs take turns in each piece of room."""
        self._capacities: dict[Place, dict[str, int]] = {}
        self._floating: set[str] = set()
        self.leases = 0
        self.leases_on_unknown_nodes = 0
        self._read_control()
        for job in (job for partition in state.partitions for job in partition.jobs.values()):
            self._account(job)

    def see(self, folded: Folded) -> None:
        if folded.control:
            self._read_control()
        for job in folded.changes:
            self._account(job)

    def breaches(self, partition: int, sequence: EventSequence, pending: Pending) -> Iterator[str]:
        """Of the sequence's leases, in the state as it is. `pending` holds those that were decided with them."""
        jobs, members = self._state.partitions[partition].jobs, defaultdict[str, list[Job]](list)
        is_running: dict[str, bool] = {}  # As of the events before, in this very sequence.
        for event in sequence.events:
            if not event.HasField("jobRunLeased"):
                if event.WhichOneof("event") in _RUN_ENDS:
                    is_running[ids.job_id_of(event)] = False
                continue
            body = event.jobRunLeased
            job = jobs.get(ids.job_id_in("jobRunLeased", body))
            run_id = body.run_id or ids.run_id_from(body.run_uuid)
            if job is None or job.run(run_id):
                continue
            self.leases += 1
            if job.seat:
                members[job.seat.gang].append(job)
            is_second, is_running[job.id] = (
                is_running.get(job.id, not may_run_again(job)),
                not job.shape.concurrency_safe,
            )
            if is_second:
                yield f"job {job.id} is leased, although an earlier run of it is live or must be its only one"
            yield from self._early(job)
            yield from self._overcommitted(job, ((body.executor_id, body.node_id), body.follows or run_id), pending)
        for first, *others in members.values():
            if first.seat and 1 + len(others) != first.seat.size:
                yield f"{1 + len(others)} of the {first.seat.size} members of job {first.id}'s gang are leased together"

    def _early(self, job: Job) -> Iterator[str]:
        after, originals = job.shape.terms.after, dict(job.originals)
        for parent in after.parents if after and not job.runs else ():
            if isinstance(live := lookup(self._state, originals.get(parent.job_id, parent.job_id)), Job):
                yield f"job {job.id} is leased before job {live.id}, which it is after, has ended"

    def _overcommitted(self, job: Job, lane: Lane, pending: Pending) -> Iterator[str]:
        if (capacity := self._capacities.get(place := lane[0])) is None:
            self.leases_on_unknown_nodes += 1
            return
        needs = _needs(job, job.memory_milli)
        if (room := (lane, frozenset(needs.items()))) in self._sharers or room in pending.rooms:
            return
        pending.rooms.add(room)
        pending.used[place].update(needs)
        for resource in needs:
            taken, has = self._used[place][resource] + pending.used[place][resource], capacity.get(resource, 0)
            if taken > has and resource not in self._floating and (resource != PODS or PODS in capacity):
                amounts = f"{format_milli(resource, taken)} {printable(resource)} of its {format_milli(resource, has)}"
                yield f"node {quoted(place[1])} is overcommitted: with job {job.id}, runs hold {amounts}"

    def _account(self, job: Job) -> None:
        for run in job.leases:
            if run.live and run not in self._held:
                needs = self._held[run] = _needs(job, run.memory_milli)
                if (room := (run.lane, frozenset(needs.items()))) not in self._sharers:
                    self._used[run.executor, run.node].update(needs)
                self._sharers[room] += 1
            elif not run.live and run in self._held:
                needs = self._held.pop(run)
                self._sharers[room := (run.lane, frozenset(needs.items()))] -= 1
                if not self._sharers[room]:
                    del self._sharers[room]
                    self._used[run.executor, run.node].subtract(needs)

    def _read_control(self) -> None:
        control = self._state.control
        executors = control.executors.values()
        self._capacities = {(each.id, node.name): node.capacity_milli for each in executors for node in each.nodes}
        self._floating = {name for pool in config_from(control.config_json).pools.values() for name in pool.floating}


def _needs(job: Job, memory_milli: int) -> Counter[str]:
    grown = {MEMORY: memory_milli} if memory_milli else {}
    return Counter(dict(job.shape.terms.requirements.resources) | {PODS: 1000} | grown)
