"""Counts of jobs, kept up from what the fold changes, so that a scrape reads no job."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from armada_py.events.build import NS_PER_S
from armada_py.histogram import LONG_S, Histogram
from armada_py.state.fold import Folded, states_before
from armada_py.state.model import Job, State
from armada_py.state.states import LIVE_JOB_STATES, Cause, JobState

_QUEUED = JobState.QUEUED


class Tally:
    def __init__(self, state: State, is_leading: Callable[[], bool]) -> None:
        """Make `on_batch` listen to the follower.

        Only the leader counts what happens, so that a sum over all processes counts it once. It also folds each of its
        rounds before the next, so no batch of its own hides a lease or a requeue between two equal states.
        """
        self._is_leading = is_leading
        self.live: dict[JobState, dict[str, int]] = {each: {} for each in JobState if not each.ended}
        """By state and queue, with no zeros."""
        self.submitted = 0
        self.ended: dict[JobState, int] = defaultdict(int)
        self.job_failures: Counter[Cause] = Counter()
        self.run_failures: Counter[Cause] = Counter()
        self.waits = Histogram(LONG_S)
        self._move((job, None) for partition in state.partitions for job in partition.jobs.values())

    def on_batch(self, batch: list[Folded]) -> None:
        changes = states_before(batch)
        self._move(changes.items())
        if self._is_leading():
            self._count(changes)

    def _move(self, changes: Iterable[tuple[Job, JobState | None]]) -> None:
        live = self.live
        for job, before in changes:
            if (state := job.state) is not before:
                queue = job.job_set.queue
                if (counts := live.get(state)) is not None:
                    counts[queue] = counts.get(queue, 0) + 1
                if before and (left := live[before].pop(queue) - 1):
                    live[before][queue] = left

    def _count(self, changes: dict[Job, JobState | None]) -> None:
        for job, before in changes.items():
            if (state := job.state) is before:
                continue
            has_ended = state not in LIVE_JOB_STATES
            if before is None:
                self.submitted += 1
            elif before is _QUEUED and not has_ended:
                self.waits.add(_wait_s(job))
            if has_ended:
                self.ended[state] += 1
                if job.ending:
                    self.job_failures[job.ending.cause] += 1
                # Runs that can overlap end in any order, so they count once all have. Others count at each requeue.
                for run in job.runs if job.shape.concurrency_safe else job.runs[-1:] if before is not _QUEUED else ():
                    if run.ending:
                        self.run_failures[run.ending.cause] += 1
            elif state is _QUEUED and before and not job.shape.concurrency_safe:
                # A job whose lease was withdrawn is queued again with no run.
                self.run_failures.update(run.ending.cause for run in job.runs[-1:] if run.ending)


def _wait_s(job: Job) -> float:
    """For its last lease. The two times come from different clocks, and a foreign writer may give none."""
    runs = job.runs
    since_ns = runs[-2].ended_ns if len(runs) > 1 else job.submitted_ns
    return (runs[-1].leased_ns - since_ns) / NS_PER_S if 0 < since_ns < runs[-1].leased_ns else 0.0
