"""The cluster as it was at one point of a recorded log."""

import contextlib
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property
from typing import Generic, TypeVar

import msgspec

from armada_py.errors import InvalidInputError, NotFoundError
from armada_py.log.follower import fold_and_report
from armada_py.policy import census
from armada_py.policy.explaining import Explainer, explain_end
from armada_py.policy.graph import lookup
from armada_py.policy.index import Index
from armada_py.replay.cuts import When, cut_at, end_ns
from armada_py.replay.tape import Tape
from armada_py.state.fold import Folded, fold
from armada_py.state.model import Job, State
from armada_py.state.states import LIVE_JOB_STATES, JobState
from armada_py.text import quoted
from armada_py.views.answers import Explanation
from armada_py.views.info import JobInfo, NodeInfo, QueueInfo, RunInfo, describe, moment, run_info
from armada_py.views.rows import run_rows

T = TypeVar("T")


class Change(msgspec.Struct, Generic[T], frozen=True):
    """None where it did not exist."""

    before: T | None
    after: T | None


class Difference(msgspec.Struct, frozen=True, kw_only=True):
    """What changed between two moments, by job id and by name."""

    since: datetime | None
    until: datetime | None
    jobs: dict[str, Change[JobInfo]]
    nodes: dict[str, Change[NodeInfo]]
    queues: dict[str, Change[QueueInfo]]


class Moment:
    """It holds only the jobs that were live then. Whatever needs finished ones reads the log again."""

    def __init__(self, tape: Tape, when: When = None) -> None:
        self._tape = tape
        self._cut = None if when is None else cut_at(tape, when)

    @property
    def time(self) -> datetime | None:
        return moment(self._now_ns)

    @property
    def messages(self) -> int:
        """How many the log had by then."""
        return sum(self._positions)

    @property
    def undecodable(self) -> int:
        return sum(partition.undecodable for partition in self._outcome[0].partitions)

    @property
    def counts(self) -> dict[JobState, int]:
        """How many jobs were in each state."""
        state, ended = self._outcome
        counts = ended + Counter(job.state for job in _live_jobs(state))
        return {each: counts[each] for each in JobState}

    def jobs(self, *, queue: str | None = None, job_set: str | None = None) -> Iterator[JobInfo]:
        """Finished ones too, in the order of submission. Of a trimmed log, none that ended before it begins."""
        rows = (
            (job.submitted_ns, *_identity(job), msgspec.msgpack.encode(describe(job)))
            for job in self._every_job()
            if queue in (None, job.job_set.queue) and job_set in (None, job.job_set.name) and not job.duplicate_of
        )
        decoder = msgspec.msgpack.Decoder(JobInfo)
        # A database without a name is a temporary file, which sorts more jobs than memory holds.
        with contextlib.closing(sqlite3.connect("")) as sorter:
            sorter.execute("CREATE TABLE jobs (submitted, id, part, ordinal, info)")
            sorter.executemany("INSERT INTO jobs VALUES (?, ?, ?, ?, ?)", rows)
            for (info,) in sorter.execute("SELECT info FROM jobs ORDER BY submitted, id, part, ordinal"):
                yield decoder.decode(info)

    def runs(self, job_id: str | JobInfo) -> list[RunInfo]:
        return list(map(run_info, run_rows(self._job(job_id))))

    def why(self, job_id: str | JobInfo) -> Explanation:
        job = self._job(job_id)
        if job.state.ended:
            return explain_end(describe(job), list(map(run_info, run_rows(job))))
        return Explainer(self._index, self._now_ns).explain(job)

    def nodes(self) -> list[NodeInfo]:
        return census.nodes(self._index)

    def queues(self) -> list[QueueInfo]:
        load = Counter((job.job_set.queue, job.state is JobState.QUEUED) for job in _live_jobs(self._index.state))
        return census.queues(
            self._index, self._now_ns, {name: (load[name, True], load[name, False]) for name, _ in load}
        )

    def since(self, earlier: "Moment | When") -> Difference:
        if not isinstance(earlier, Moment):
            earlier = Moment(self._tape, earlier)
        if any(first > second for first, second in zip(earlier._positions, self._positions, strict=True)):
            raise InvalidInputError("the first moment is later than the second")
        was_live = {_identity(job): describe(job) for job in _live_jobs(earlier._outcome[0])}
        jobs = {}
        for job in self._every_job():
            before = was_live.get(_identity(job))
            is_new = job.ordinal >= earlier._positions[job.job_set.partition]
            if (before or is_new) and not job.duplicate_of and (after := describe(job)) != before:
                jobs[job.submitted_ns, job.id] = Change(before, after)
        return Difference(
            since=earlier.time,
            until=self.time,
            jobs={key[1]: jobs[key] for key in sorted(jobs)},
            nodes=_changes(*({each.name: each for each in side.nodes()} for side in (earlier, self))),
            queues=_changes(*({each.name: each for each in side.queues()} for side in (earlier, self))),
        )

    @property
    def _positions(self) -> list[int]:
        return self._cut.positions if self._cut else self._tape.ends

    @cached_property
    def _now_ns(self) -> int:
        return self._cut.at_ns if self._cut else end_ns(self._tape)

    @cached_property
    def _outcome(self) -> tuple[State, Counter[JobState]]:
        """The state, and how the jobs that have ended did so."""
        for _ in self._every_job():
            pass
        outcome: tuple[State, Counter[JobState]] = self.__dict__["_outcome"]
        return outcome

    @cached_property
    def _index(self) -> Index:
        return Index(self._outcome[0])

    def _every_job(self) -> Iterator[Job]:
        """Each as it ends, and then those that have not."""
        state, counts = self._tape.first_state(), Counter[JobState]()
        for folded in self._folds(state):
            if ended := [job for job in folded.changes if job.state not in LIVE_JOB_STATES]:
                counts.update([job.state for job in ended if not (job.ending and job.duplicate_of)])
                yield from ended
        self.__dict__.setdefault("_outcome", (state, counts))
        yield from _live_jobs(state)

    def _folds(self, state: State) -> Iterator[Folded]:
        positions, is_first_time = self._positions, "_outcome" not in self.__dict__
        for message in self._tape.messages():
            if message.ordinal < positions[message.partition]:
                yield fold_and_report(state, [message])[0] if is_first_time else fold(state, message)

    def _job(self, named: str | JobInfo) -> Job:
        job_id = str(getattr(named, "job_id", named)).lower()
        if isinstance(live := lookup(self._outcome[0], job_id), Job):
            return live
        found = [job for job in self._every_job() if job.id == job_id]
        if not found:
            raise NotFoundError(f"the log has no job {quoted(job_id)}{' by then' * bool(self._cut)}")
        return max(found, key=lambda job: (job.state is not JobState.REJECTED, job.submitted_ns))


def _live_jobs(state: State) -> Iterable[Job]:
    return (job for partition in state.partitions for job in partition.jobs.values())


def _identity(job: Job) -> tuple[str, int, int]:
    """An id can be submitted in two partitions, and again once its tombstone has expired."""
    return job.id, job.job_set.partition, job.ordinal


def _changes(before: dict[str, T], after: dict[str, T]) -> dict[str, Change[T]]:
    changes = {name: Change(before.get(name), after.get(name)) for name in sorted(before.keys() | after.keys())}
    return {name: change for name, change in changes.items() if change.before != change.after}
