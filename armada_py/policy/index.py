"""The state, arranged so that a round costs what has changed and not what is queued.

This is a cache. Built afresh from a state, or kept up through any batching of the fold, it gives the same decisions.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from sortedcontainers import SortedList

from armada_py.events import pb
from armada_py.policy.lines import Lines
from armada_py.policy.nodes import Nodes
from armada_py.policy.steps import awaits_lease, lifetime_deadline_ns, next_step
from armada_py.state.fold import Folded
from armada_py.state.model import Job, Run, State

Ranked = tuple[int, int, str, Job]
"""A number to order by, then the partition and id that break ties, then the job."""


class JobOrder:
    """A set of jobs, each with a number that orders it."""

    def __init__(self) -> None:
        self.sorted: SortedList[Ranked] = SortedList()
        self._entries: dict[Job, Ranked] = {}

    def set(self, job: Job, number: int | None) -> None:
        """With None, takes the job out."""
        entry = self._entries.get(job)
        if entry and entry[0] != number:
            self.sorted.remove(self._entries.pop(job))
            if not self._entries:
                self._entries = {}  # A dict keeps its peak size, which here can be that of a whole backlog.
        if number is not None and job not in self._entries:
            entry = self._entries[job] = (number, job.job_set.partition, job.id, job)
            self.sorted.add(entry)


class Index:
    def __init__(self, state: State) -> None:
        self.state = state
        self.nodes = Nodes()
        self.lines = Lines()
        self.due = JobOrder()
        """Jobs with a next step, in the order of their submits."""
        self.lifetimes = JobOrder()
        self.runs: dict[str, dict[Run, Job]] = defaultdict(dict)
        """The live runs of each executor."""
        self.allocated: dict[str, Counter[str]] = defaultdict(Counter)
        """What each queue's live runs hold."""
        self.lost_executors: list[str] = []
        self._register()
        for partition in state.partitions:
            for job in partition.jobs.values():
                self._refile(job)

    def update(self, batch: Iterable[Folded]) -> None:
        changed: dict[Job, object] = {}
        control = False
        for folded in batch:
            changed.update(folded.changes)
            control = control or folded.control
        if control:
            self._register()
        for job in changed:
            self._refile(job)

    def _register(self) -> None:
        control = self.state.control
        self.nodes.register(control)
        self.lost_executors = sorted(each.id for each in control.executors.values() if each.status == pb.EXECUTOR_LOST)

    def _refile(self, job: Job) -> None:
        self.due.set(job, job.ordinal if next_step(job) else None)
        if awaits_lease(job):
            self.lines.put(job)
        else:
            self.lines.discard(job)
        if job.shape.terms.lifetime_s:
            self.lifetimes.set(job, lifetime_deadline_ns(job))
        for run in job.runs:
            held = self.runs[run.executor]
            if run.live and run not in held:
                held[run] = job
                self._hold(job, run, +1)
            elif not run.live and run in held:
                del held[run]
                self._hold(job, run, -1)

    def _hold(self, job: Job, run: Run, sign: int) -> None:
        resources = job.shape.terms.requirements.resources
        self.nodes.hold(self.nodes.room((run.executor, run.node)), resources, sign)
        allocated = self.allocated[job.job_set.queue]
        for resource, amount in resources:
            allocated[resource] += sign * amount
