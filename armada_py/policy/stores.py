"""Persistent stores: which jobs may create, use and destroy one now, which must wait, and which never can."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from armada_py.events import Event, pb
from armada_py.policy.steps import has_succeeded
from armada_py.spec.directives import Staging, resources_of, store_label
from armada_py.state.model import Job, Node
from armada_py.state.standing import Store
from armada_py.state.states import RunState
from armada_py.text import counted, quoted, suggestion


class Hold(NamedTuple):
    message: str
    is_final: bool = False


class Stores:
    def __init__(self, is_held_back: Callable[[Job], bool]) -> None:
        """A job that `is_held_back`, by other jobs or the clock, is not yet in anyone's way."""
        self.known: dict[str, Store] = {}
        self.holds: dict[Job, Hold] = {}
        self._is_held_back = is_held_back
        self._jobs: dict[str, dict[Job, Staging]] = {}
        self._changed: set[str] = set()

    def register(self, stores: Mapping[str, Store]) -> None:
        self._changed.update(name for name in (*stores, *self.known) if stores.get(name) != self.known.get(name))
        self.known = dict(stores)

    def refile(self, job: Job, staging: Staging) -> None:
        for name in (*staging.made, *staging.needed):
            self._changed.add(name)
            jobs = self._jobs.setdefault(name, {})
            jobs[job] = staging
            if job.state.ended:
                del jobs[job]
                self.holds.pop(job, None)
            if not jobs:
                del self._jobs[name]

    def settle(self) -> list[Job]:
        """Call it after the others. Returns the jobs whose holds have changed."""
        if not self._changed:
            return []
        jobs = {job: staging for name in self._changed for job, staging in self._jobs.get(name, {}).items()}
        parties, changed = _Parties(self), []
        for job, staging in jobs.items():
            is_waiting = job.validated and not (job.live_runs or has_succeeded(job) or self._is_held_back(job))
            hold = self._hold(job.job_set.queue, staging, job, parties) if is_waiting else None
            if hold != self.holds.pop(job, None):
                changed.append(job)
            if hold:
                self.holds[job] = hold
        self._changed.clear()
        return changed

    def refusal(self, queue: str, staging: Staging, coming: Collection[str] = ()) -> str:
        """For a new job that waits for no other. Stores that are `coming` are created by jobs submitted with it."""
        parties = _Parties(self)
        for name in staging.needed:
            if name in self.known and parties.of(name).destroyers and name not in staging.destroys:
                return f"store {quoted(name)} is being destroyed"
        needs = staging._replace(
            uses=tuple(name for name in staging.uses if name in self.known or name not in coming),
            destroys=tuple(name for name in staging.destroys if name in self.known or name not in coming),
        )
        hold = self._hold(queue, needs, None, parties)
        return hold.message if hold and hold.is_final else ""

    def _hold(self, queue: str, staging: Staging, job: Job | None, parties: "_Parties") -> Hold | None:
        holds = [self._hold_on_making(name, job, parties.of(name)) for name in staging.made]
        holds += (self._hold_on_use(name, queue, staging, parties.of(name)) for name in staging.needed)
        if len({self.known[name].node for name in staging.needed if name in self.known}) > 1:
            holds.append(Hold("its stores are on different nodes", is_final=True))
        return max(filter(None, holds), key=lambda hold: hold.is_final, default=None)

    def _hold_on_making(self, name: str, job: Job | None, party: "_Party") -> Hold | None:
        if name in self.known:
            if party.destroyers:
                return Hold(f"waits for the old store {quoted(name)} to be destroyed")
            return Hold(f"store {quoted(name)} exists already", is_final=True)
        first = party.creators[0] if party.creators else job
        return (
            Hold(f"waits for job {first.id}, which creates {quoted(name)} too") if first and first is not job else None
        )

    def _hold_on_use(self, name: str, queue: str, staging: Staging, party: "_Party") -> Hold | None:
        if not (store := self.known.get(name)):
            if party.is_coming:
                return Hold(f"waits for store {quoted(name)} to be created")
            return Hold(f"store {quoted(name)} does not exist.{suggestion(name, self.known)}", is_final=True)
        if store.queue != queue:
            return Hold(f"store {quoted(name)} belongs to queue {quoted(store.queue)}", is_final=True)
        if any(each.live_runs or has_succeeded(each) for each in party.destroyers):
            return Hold(f"store {quoted(name)} is being destroyed")
        if name in staging.destroys and party.users:
            return Hold(f"waits for {counted(party.users, 'job')} using store {quoted(name)} to end")
        return None


class _Party(NamedTuple):
    """The live jobs that name one store."""

    is_coming: bool
    creators: list[Job]
    """The one that has begun, or else the oldest, is first."""
    users: int
    destroyers: list[Job]


class _Parties:
    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self._known: dict[str, _Party] = {}

    def of(self, name: str) -> _Party:
        if name not in self._known:
            stores = self._stores
            jobs = stores._jobs.get(name, {})
            active = {job: each for job, each in jobs.items() if job.validated and not stores._is_held_back(job)}
            creators = [job for job, each in active.items() if name in each.made]
            destroyers = [job for job, each in active.items() if name in each.destroys]
            self._known[name] = _Party(
                any(name in each.made for each in jobs.values()),
                sorted(creators, key=lambda job: (not (job.live_runs or has_succeeded(job)), job.id)),
                len(active) - len(creators) - len(destroyers),
                destroyers,
            )
        return self._known[name]


def store_events(job: Job, stores: Mapping[str, Store]) -> Iterator[Event]:
    """What must be on the log before a job whose run has succeeded can."""
    staging = job.shape.terms.staging
    run = next(run for run in job.runs if run.state is RunState.SUCCEEDED)
    for name, storage_type, size_bytes in staging.creates if staging else ():
        if name not in stores:
            place = {"executor_id": run.executor, "node_id": run.node, "queue": job.job_set.queue}
            created = pb.StoreCreated(name=name, type=storage_type, size_bytes=size_bytes, created_by=job.id, **place)
            yield Event(storeCreated=created)
    for name in staging.destroys if staging else ():
        if name in stores and stores[name].queue == job.job_set.queue:
            yield Event(storeDestroyed=pb.StoreDestroyed(name=name))


def with_stores(executor: str, nodes: tuple[Node, ...], stores: Mapping[str, Store]) -> tuple[Node, ...]:
    """As the policy sees them: labelled with their stores, and without the room that those take."""
    own = [store for store in stores.values() if store.executor == executor]
    return tuple(_with(node, [store for store in own if store.node == node.name]) for node in nodes) if own else nodes


def _with(node: Node, stores: list[Store]) -> Node:
    capacity = dict(node.capacity_milli)
    for store in stores:
        for resource in capacity.keys() & resources_of(store.type):
            capacity[resource] = max(capacity[resource] - 1000 * store.size_bytes, 0)
    return replace(node, capacity_milli=capacity, labels=node.labels | {store_label(each.name): "" for each in stores})
