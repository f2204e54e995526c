"""The state, arranged so that a round costs what has changed and not what is queued.

This is a cache. Built afresh from a state, or kept up through any batching of the fold, it gives the same decisions.
"""

import operator
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from armada_py.events import pb
from armada_py.policy.asks import Ask, Asks
from armada_py.policy.cohorts import cohorts_of, is_plain
from armada_py.policy.config import SchedulerConfig, config_from
from armada_py.policy.graph import Graph
from armada_py.policy.lines import Lines
from armada_py.policy.market import Market
from armada_py.policy.nodes import Nodes, Tenant
from armada_py.policy.ordering import JobOrder
from armada_py.policy.queues import Queues
from armada_py.policy.quotas import Quotas
from armada_py.policy.services import Services
from armada_py.policy.shelves import added
from armada_py.policy.steps import awaits_lease, lifetime_deadline_ns, next_step
from armada_py.policy.stores import Stores
from armada_py.policy.throttles import Throttles
from armada_py.spec.limits import Limit
from armada_py.spec.quantities import PODS, parse_milli
from armada_py.state import gangs
from armada_py.state.fold import Folded
from armada_py.state.model import Job, JobSet, Lane, Run, State
from armada_py.state.states import JobState

GangKey = tuple[JobSet, str]

_QUEUED, _LEASED = JobState.QUEUED, JobState.LEASED
_PARTS = 10**9
"""A fraction is applied in whole parts, so that 30% of 10 CPUs is not a hair under 3."""


class Account(msgspec.Struct, frozen=True, gc=False):
    """Under what a run's resources are counted, within its queue."""

    pool: str
    class_name: str
    borrowed: bool
    is_stopping: bool


class Index:
    def __init__(self, state: State) -> None:
        self.state = state
        self._horizons: list[int] = []
        self._build()

    def update(self, batch: Iterable[Folded]) -> None:
        changed: dict[Job, object] = {}
        control = False
        for folded in batch:
            changed.update(folded.changes)
            control = control or folded.control
        if control and _bearing_on_asks(config_from(self.state.control.config_json)) != _bearing_on_asks(self.config):
            return self._build()
        if control and self.state.control.has_kubernetes != self.asks.has_kubernetes:
            return self._build()
        if control:
            self._register()
            changed.update(dict.fromkeys(self.market.register(self.config, self.state.control)))
        if self.quotas.most:
            self.quotas.refile(changed)
        if self.graph.watching:
            horizons, self._horizons = self._horizons, [each.horizon_ns for each in self.state.partitions]
            parents = (job.id for job in changed) if horizons == self._horizons else self.graph.watching
            changed.update(dict.fromkeys(self.graph.rejudge(parents)))
        return self._refile_all(changed)

    def is_ready(self, job: Job) -> bool:
        """Whether nothing but room, limits, its gang and its array keep the job from starting."""
        if not awaits_lease(job) or self._is_held_back(job):
            return False
        return job not in self.stores.holds and not (job.shape.terms.spot and self.market.outbidding(job))

    def homes(self, queue: str, ask: Ask) -> list[str]:
        """The pools that the job belongs to."""
        pool = ask.pool or self.queues.standing(queue).pool
        return [name for name in self.pools if pool in ("", name)]

    def lenders(self, queue: str, ask: Ask) -> list[str]:
        """The pools in which it may be a guest."""
        pool = self.pools.get(ask.pool or self.queues.standing(queue).pool)
        return pool.borrows_from if pool and ask.may_borrow else []

    def most(self, limit: Limit, pool: str) -> int:
        if limit.fraction is None:
            return limit.milli
        totals = self.floating.get(limit.resource)
        total = self.nodes.totals.get(pool, {}).get(limit.resource, 0) if totals is None else totals.get(pool, 0)
        return total * round(limit.fraction * _PARTS) // _PARTS

    def _is_held_back(self, job: Job) -> bool:
        """By the clock or by other jobs."""
        wait = self.graph.wait_of(job) if job.shape.terms.after else None
        return bool(job.not_before_ns or (wait and (wait.live or wait.broken)))

    def _build(self) -> None:
        self.config = config_from(self.state.control.config_json)
        self.asks = Asks(self.config, has_kubernetes=self.state.control.has_kubernetes)
        self.nodes = Nodes()
        self.queues = Queues({})
        self.lines = Lines()
        self.throttles = Throttles(self.lines)
        self.graph = Graph(self.state)
        self.due = JobOrder()
        """Jobs with a next step, in the order of their submits."""
        self.stranded = JobOrder()
        """Jobs with a dependency that can no longer be met."""
        self.lifetimes = JobOrder()
        self.delayed = JobOrder()
        self.reserved: set[Job] = set()
        self.shut_out: set[Job] = set()
        """Jobs with a reservation for what they need of limits and floating resources, and for no node."""
        self.gangs: dict[tuple[str, str], set[GangKey]] = {}
        """The live gangs that have each name in each queue."""
        self.runs: dict[str, dict[Run, Job]] = defaultdict(dict)
        """The live runs of each executor."""
        self.lanes: dict[Lane, dict[Run, Job]] = {}
        """The live runs that were leased ahead. A lane's room is held by one tenant: the first of its runs."""
        self.held: dict[str, dict[Account, dict[str, int]]] = {}
        """What each queue's live runs hold."""
        self.lost_executors: list[str] = []
        self.requeued: set[Job] = set()
        """The queued jobs that have had a run."""
        self.quotas, self.market, self.services = Quotas(), Market(), Services()
        self.stores = Stores(self._is_held_back)
        self.storeless = JobOrder()
        """Jobs that can never have the store that they need."""
        self.pinned: set[Job] = set()
        """Those that a deployment has placed, and that have not yet taken their room."""
        self._stopping: set[Run] = set()
        self._changed_lanes: set[Lane] = set()
        self._gangs: dict[GangKey, tuple[tuple[str, str], Job]] = {}
        self._horizons = []
        self._register()
        self.market.register(self.config, self.state.control)
        self._refile_all(job for partition in self.state.partitions for job in partition.jobs.values())

    def _register(self) -> None:
        control = self.state.control
        self.config = config_from(control.config_json)
        self.pools = self.config.all_pools
        self.floating: dict[str, dict[str, int]] = {}
        """How much of each floating resource each pool has."""
        for name, pool in self.pools.items():
            for resource, text in sorted(pool.floating.items()):
                self.floating.setdefault(resource, {})[name] = parse_milli(text)
        self.nodes.register(control)
        if control.queues != self.queues.known:
            self.queues = Queues(control.queues)
        self.quotas.register(self.state, self.queues)
        self.services.register(control)
        self.stores.register(control.stores)
        self.deploying = next((each for each in control.deployments.values() if not each.finished), None)
        self.lost_executors = sorted(each.id for each in control.executors.values() if each.status == pb.EXECUTOR_LOST)

    def _refile_all(self, jobs: Iterable[Job]) -> None:
        changed_gangs = set()
        for cohort in cohorts_of(jobs):
            if len(cohort) > 1:
                self._refile_cohort(sorted(cohort, key=operator.attrgetter("id")))
                continue
            if (job := cohort[0]).runs and job in self.lines.entries and self._refile_if_just_leased(job):
                continue
            self._refile(job)
            if job.seat:
                changed_gangs.add((job.job_set, job.seat.gang))
            self._refile_ties(job)
        self.services.settle()
        for job in self.stores.settle():
            self._refile(job)
            self.storeless.set(
                job, job.ordinal if job in self.stores.holds and self.stores.holds[job].is_final else None
            )
            if job.seat:
                changed_gangs.add((job.job_set, job.seat.gang))
        for key in changed_gangs:
            self._refile_gang(key)
        self.throttles.balance()
        while self._changed_lanes:
            self._reseat(self._changed_lanes.pop())

    def _refile(self, job: Job) -> None:
        terms = job.shape.terms
        if (step := next_step(job, self.config)) or self.due.numbers:
            self.due.set(job, job.ordinal if step else None)
        if terms.lifetime_s:
            self.lifetimes.set(job, lifetime_deadline_ns(job))
        if job.not_before_ns or self.delayed.numbers:
            self.delayed.set(job, job.not_before_ns if job.not_before_ns and awaits_lease(job) else None)
        if terms.after:
            wait = self.graph.refile(job, terms.after)
            self.stranded.set(job, job.ordinal if wait and wait.broken and awaits_lease(job) else None)
        is_ready = self.is_ready(job)
        if job.seat:
            self.lines.discard(job)
        elif terms.max_parallel:
            self.throttles.refile(job, self.asks.of(job, job.memory_milli) if is_ready else None)
        elif is_ready:
            self.lines.put((job,), self.asks.of(job, job.memory_milli))
        else:
            self.lines.discard(job)
        if self.reserved or self.shut_out:
            self.reserved.discard(job)
            self.shut_out.discard(job)
        if is_ready and (reservation := job.reservation) and (reservation.places or reservation.review_ns):
            (self.reserved if reservation.places else self.shut_out).add(job)
        for run in job.leases:
            self._refile_run(job, run)

    def _refile_if_just_leased(self, job: Job) -> bool:
        """The short way out of line, for a job with nothing else to its name. Says whether it was taken."""
        run, *others = job.leases
        is_asked_nothing = not (run.stop or run.preemption or job.reprioritised_by is not None)
        if others or run.follows or not (run.live and is_asked_nothing and job.state is _LEASED and is_plain(job)):
            return False
        if job in self.reserved or job in self.due.numbers or self.shut_out or self.lanes:
            return False
        ask = self.lines.entries[job][-1]
        self.lines.discard(job)
        self.runs[run.executor][run] = job
        self._hold(Tenant(run, job, ask), +1, is_stopping=False)
        return True

    def _refile_ties(self, job: Job) -> None:
        terms = job.shape.terms
        if job.runs:
            (self.requeued.add if job.state is _QUEUED else self.requeued.discard)(job)
        if terms.spot:
            self.market.refile(job)
        if terms.replica:
            self.services.refile(job)
        if terms.staging:
            self.stores.refile(job, terms.staging)
            if job.state.ended:
                self.storeless.set(job, None)
        if terms.node:
            (self.pinned.add if job.state is _QUEUED and not job.cancel else self.pinned.discard)(job)

    def _refile_cohort(self, jobs: list[Job]) -> None:
        first = jobs[0]
        self.due.set_all(jobs, first.ordinal if next_step(first, self.config) else None)
        if self.is_ready(first):
            self.lines.put(jobs, self.asks.of(first, first.memory_milli))
        else:
            self.lines.discard_all(jobs)

    def _refile_gang(self, key: GangKey) -> None:
        if key in self._gangs:
            name, first = self._gangs.pop(key)
            self.lines.discard(first)
            self.gangs[name].remove(key)
            if not self.gangs[name]:
                del self.gangs[name]
        if member := next(iter(key[0].gangs.get(key[1], {}).values()), None):
            members = gangs.members_of(member)
            first, gang = members[0], members[0].shape.terms.gang
            self._gangs[key] = (name := (key[0].queue, gang.name if gang else "")), first
            self.gangs.setdefault(name, set()).add(key)
            if gangs.is_whole(first) and all(map(self.is_ready, members)):
                self.lines.put((first,), self.asks.of_all(members))

    def _refile_run(self, job: Job, run: Run) -> None:
        held = self.runs[run.executor]
        if run in held and (not run.live or (run.stop and run not in self._stopping)):
            del held[run]
            self._unseat(run)
            if run.follows:
                del self.lanes[run.lane][run]
        elif run in held or not run.live:
            return
        if run.live:
            held[run] = job
            if run.follows:
                self.lanes.setdefault(run.lane, {})[run] = job
            else:
                self._seat(run, job)
        if self.lanes and (lane := run.lane) in self.lanes:
            self._changed_lanes.add(lane)

    def _reseat(self, lane: Lane) -> None:
        followers, tenants = self.lanes[lane], self.nodes.room(lane[0]).tenants
        is_inherited = not any(run.id == lane[1] and not run.follows for run in tenants)
        first = min(followers, key=_seniority, default=None) if is_inherited else None
        for run in followers.keys() & tenants.keys() - {first}:
            self._unseat(run)
        if first and first not in tenants:
            self._seat(first, followers[first])
        if not followers:
            del self.lanes[lane]

    def _seat(self, run: Run, job: Job) -> None:
        if run.stop:
            self._stopping.add(run)
        self._hold(Tenant(run, job, self.asks.of(job, run.memory_milli)), +1, is_stopping=bool(run.stop))

    def _unseat(self, run: Run) -> None:
        if tenant := self.nodes.room((run.executor, run.node)).tenants.get(run):
            self._hold(tenant, -1, is_stopping=run in self._stopping)
            self._stopping.discard(run)

    def _hold(self, tenant: Tenant, sign: int, *, is_stopping: bool) -> None:
        run, job, ask = tenant
        self.nodes.hold(tenant, sign, is_stopping=is_stopping)
        accounts = self.held.setdefault(job.job_set.queue, {})
        account = Account(run.pool, ask.class_name, run.borrowed, is_stopping)
        if not added(accounts.setdefault(account, {}), ask.total, sign)[PODS]:
            del accounts[account]
            if not accounts:
                del self.held[job.job_set.queue]


def _seniority(run: Run) -> tuple[bool, int, str]:
    return bool(run.stop), run.leased_ns, run.id


def _bearing_on_asks(config: SchedulerConfig) -> object:
    classes = {name: (each.priority, each.preemptible) for name, each in config.all_classes.items()}
    return classes, {name for pool in config.pools.values() for name in pool.floating}
