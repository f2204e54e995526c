"""Why a live job is where it is."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from armada_py.events import pb
from armada_py.events.build import NS_PER_S
from armada_py.policy import history
from armada_py.policy.asks import NEVER
from armada_py.policy.blockers import Blocker, Blockers
from armada_py.policy.graph import lookup
from armada_py.policy.index import Index
from armada_py.policy.market import protected_until_ns
from armada_py.policy.services import condition_of
from armada_py.policy.shares import Shares
from armada_py.policy.steps import awaits_lease
from armada_py.spec.directives import WorkflowState
from armada_py.spec.quantities import format_milli
from armada_py.state import gangs
from armada_py.state.model import Job
from armada_py.state.states import JobState
from armada_py.text import counted, printable, quoted, span
from armada_py.views.answers import Explanation, ShareInfo
from armada_py.views.info import JobInfo, RunInfo, fate, moment

_CONDITIONS: dict[int, str] = {pb.Dependency.FAILURE: "fail", pb.Dependency.ANY: "end"}
_LISTED_RUNS = 10
_FORESEEABLE = ("room", "reserved", "reservation")


class Explainer:
    """Of one state at one time."""

    def __init__(self, index: Index, now_ns: int) -> None:
        self._index = index
        self._now_ns = now_ns
        self._shares: dict[str, Shares] = {}

    def explain(self, job: Job) -> Explanation:
        index, queue, blocker = self._index, job.job_set.queue, self.blocker(job)
        first = gangs.members_of(job)[0]
        entry, start_ns, caveat = index.lines.entries.get(first), blocker.start_ns, " at the earliest"
        ahead = index.lines.ahead_of(first) if entry else None
        status = f"{job.state} for {self._span(self._now_ns - job.changed_ns)}" if job.changed_ns else str(job.state)
        if ahead is not None:
            others = f"{counted(ahead, 'job')} of queue {quoted(queue)} {'is' if ahead == 1 else 'are'} ahead of it"
            status += f"; {others}" if ahead else f"; it is first in queue {quoted(queue)}"
        lines = [status, blocker.message, *self._circumstances(job)]
        if entry and blocker.reason in _FORESEEABLE:
            if index.lines.queues | index.held.keys() != {queue}:
                lines += self._standings(queue, index.homes(queue, entry[-1]))
            start_ns, caveat = self._blockers.estimate_ns(first), " at the latest, going by timeouts"
            if blocker.reason != "reserved" and index.lines.queues != {queue}:
                caveat += ", if no other queue takes the room"
        if start_ns <= self._now_ns:
            lines.append("it should start at any moment")
        elif start_ns < NEVER:
            lines.append(f"it should start in {self._span(start_ns - self._now_ns)}{caveat}")
        return Explanation(
            job_id=job.id,
            state=job.state,
            reason=blocker.reason,
            message=blocker.message,
            ahead=ahead,
            estimated_start=moment(start_ns) if start_ns < NEVER else None,
            lines=lines,
        )

    def blocker(self, job: Job) -> Blocker:
        if blocker := self._of_job(job):
            return blocker
        members, gang = gangs.members_of(job), job.shape.terms.gang
        if job.seat and not gangs.is_whole(job):
            name = quoted(gang.name if gang else job.seat.gang)
            return Blocker("gang", f"{len(members):,} of the {job.seat.size:,} members of gang {name} have arrived")
        for member in members:
            if blocker := self._of_job(member):
                return Blocker("gang", f"waits for job {member.id} of its gang: {blocker.message}", blocker.start_ns)
        if members[0] in self._index.lines.entries:
            return self._blockers.of(members[0])
        throttle = self._index.throttles.of(job)
        assert throttle
        ahead = len(throttle.lined) + throttle.held.bisect_left(throttle.entries[job])
        cap = f"its array may run {job.shape.terms.max_parallel:,} at once"
        return Blocker("array", f"{cap}: {len(throttle.running):,} started, and {ahead:,} waiting before it")

    def share(self, queue: str, pool: str) -> ShareInfo:
        """The queue's, with those under it."""
        if pool not in self._shares:
            self._shares[pool] = Shares(self._index, pool, history.pasts(self._index, pool, self._now_ns))
            self._shares[pool].divide()
        branch = self._shares[pool].branch(queue)
        return ShareInfo(
            fair_share=branch.fair, actual_share=branch.share, demand=branch.demand, past_share=branch.past
        )

    @cached_property
    def _blockers(self) -> Blockers:
        return Blockers(self._index, self._now_ns)

    def _of_job(self, job: Job) -> Blocker | None:
        """What does not depend on room or on its gang."""
        run = job.runs[-1] if job.runs else None
        if run and run.live and (run.stop or job.state is not JobState.QUEUED):
            place = f"node {quoted(run.node)}"
            held_up = f"; {printable(run.held_up[1][:1000])}" if run.held_up and run.held_up[1] else ""
            if run.stop:
                stopping = f"its run on {place} is stopping ({run.stop.cause}){_said(run.stop.message)}"
                return Blocker("stopping", stopping + held_up)
            executor = self._index.state.control.executors.get(run.executor)
            if executor and executor.kubernetes and executor.status != pb.EXECUTOR_READY:
                held_up = f"; executor {quoted(executor.id)} is not answering, and its pod may go on or have ended"
            if run.borrowed:
                place += f", which it borrows from pool {quoted(run.pool)}"
            return Blocker("running", f"it {'runs' if run.started_ns else 'is starting'} on {place}{held_up}")
        if not awaits_lease(job):
            after = job.shape.terms.after if not job.validated else None
            for parent in after.parents if after else ():
                if not parent.outcome and not lookup(self._index.state, parent.job_id):
                    return Blocker("dependency", f"it is after job {parent.job_id}, which has not been submitted")
            return Blocker("scheduler", "it waits for a scheduler's next round")
        if (wait := self._index.graph.wait_of(job)) and (wait.live or wait.broken):
            parent_id = min(wait.live or wait.broken)
            found, more = lookup(self._index.state, parent_id), max(len(wait.live) - 1, 0)
            message = f"waits for job {parent_id} to {_CONDITIONS.get(wait.conditions[parent_id][0], 'succeed')}"
            message += f" (it is {found.state})" if isinstance(found, Job) else ""
            return Blocker("dependency", message + f", and for {more:,} more" * bool(more))
        if job.not_before_ns and run and run.ending:
            failure = f"run {len(job.runs)} ended ({run.ending.cause}){_said(run.ending.message)}"
            return Blocker("retry_delay", f"it is backing off, since {failure}", job.not_before_ns)
        if job.not_before_ns and job.shape.terms.replica:
            message = "it is backing off, since the replicas before it did not stay healthy"
            return Blocker("retry_delay", message, job.not_before_ns)
        if job.not_before_ns:
            message = f"it may not start before {moment(job.not_before_ns):%Y-%m-%d %H:%M:%S} UTC"
            return Blocker("not_before", message, job.not_before_ns)
        if hold := self._index.stores.holds.get(job):
            return Blocker("store", hold.message)
        if job.shape.terms.spot and (outbidding := self._index.market.outbidding(job)):
            return Blocker("price", outbidding)
        return None

    def _circumstances(self, job: Job) -> Iterator[str]:
        terms, progress = job.shape.terms, job.progress
        run = job.runs[-1] if job.runs and job.runs[-1].live else None
        if terms.staging:
            yield f"its workflow is in {progress.workflow_state or WorkflowState.PROPOSAL}"
        if terms.replica:
            whose = f"role {quoted(terms.replica.role)} of service {quoted(job.job_set.name)}"
            yield f"it is a replica of {whose}, and is {condition_of(job)}{_said(progress.message)}"
        if terms.node and not run:
            yield f"deployment {quoted(job.job_set.name)} has placed it on node {quoted(terms.node)}"
        if run and run.stop and run.stop.notice_ends_ns > self._now_ns:
            yield f"it has been given notice, and is stopped in {self._span(run.stop.notice_ends_ns - self._now_ns)}"
        elif run and terms.spot and not run.stop:
            left_ns = protected_until_ns(job, run) - self._now_ns
            yield "it is on spot capacity, and " + (
                f"is protected for another {self._span(left_ns)}" if left_ns > 0 else "may be reclaimed"
            )

    def _standings(self, queue: str, pools: list[str]) -> list[str]:
        nodes, lines = self._index.nodes, []
        for pool in (pool for pool in pools if pool in nodes.open_totals):
            share, whole = self.share(queue, pool), f"pool {quoted(pool)}" if len(nodes.pools) > 1 else "the cluster"
            past = f"; its past usage of {share.past_share:.0%} counts too" if share.past_share >= 0.005 else ""
            held = f"{quoted(queue)} holds {share.actual_share:.0%} of {whole}"
            lines.append(f"{held}; its fair share is {share.fair_share:.0%}{past}")
        return lines

    def _span(self, length_ns: int) -> str:
        return span(length_ns / NS_PER_S)


def explain_end(info: JobInfo, runs: Sequence[RunInfo]) -> Explanation:
    lines = [printable(fate(info))]
    for run in runs[-_LISTED_RUNS:]:
        peak = f", using up to {format_milli('memory', 1000 * _rounded(run.peak_memory_bytes))}" * bool(
            run.peak_memory_bytes
        )
        said = f": {printable(run.message)}" if run.message and run.message != info.message else ""
        cause = f" ({run.cause})" if run.cause not in (None, run.state) else ""
        lines.append(f"run {run.attempt} on node {quoted(run.node)} {run.state}{cause}{peak}{said}")
    return Explanation(
        job_id=info.job_id,
        state=info.state,
        reason=info.cause or info.state.value,
        message=info.message,
        ahead=None,
        estimated_start=None,
        lines=lines,
    )


def _rounded(size_bytes: int) -> int:
    """Up to whole mebibytes."""
    return -(-size_bytes >> 20) << 20


def _said(message: str) -> str:
    return f": {printable(message[:500])}" if message else ""
