"""The loop: move the clock to whatever happens next, put that on the log, and run rounds until they are done."""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from armada_py.events import Event, EventSequence, build, pb
from armada_py.events.batching import split
from armada_py.events.build import NS_PER_S
from armada_py.events.message import Message
from armada_py.policy.asks import NEVER
from armada_py.policy.index import Index
from armada_py.policy.rounds import Facts, decide
from armada_py.replay.simulation.history import History, Observer
from armada_py.replay.tape import Tape
from armada_py.state.failures import error_for
from armada_py.state.fold import fold
from armada_py.state.model import Job, JobSet, Run, State
from armada_py.state.states import Cause


class Attempt(NamedTuple):
    """How a run goes if nothing stops it."""

    length_ns: int
    error: pb.Error | None = None


class Arrival(NamedTuple):
    at_ns: int
    sequence: EventSequence
    attempts: Mapping[str, Sequence[Attempt]] = {}
    """For each job that it submits. The last is repeated if there are more runs."""


def run(arrivals: Iterable[Arrival]) -> tuple[History, Tape]:
    """`arrivals` are in the order of time. It ends when nothing more can happen."""
    return _Engine().run(iter(arrivals))


class _Engine:
    def __init__(self) -> None:
        self._state = State(1)
        self._partition = self._state.partitions[0]
        self._index = Index(self._state)
        self._observer = Observer(self._index)
        self._tape = Tape(1)
        self._now_ns = 0
        self._rounds = 0
        self._wake_ns = NEVER
        self._attempts: dict[str, Sequence[Attempt]] = {}
        self._ends: list[tuple[int, int, Job, Run, pb.Error | None]] = []
        self._tickets = itertools.count()
        self._reports: dict[JobSet, list[Event]] = {}

    def run(self, arrivals: Iterator[Arrival]) -> tuple[History, Tape]:
        arrival, ends = next(arrivals, None), self._ends
        while True:
            while ends and not ends[0][3].live:
                heapq.heappop(ends)
            wake_ns = self._wake_ns if arrival or self._partition.jobs else NEVER
            next_ns = min(arrival.at_ns if arrival else NEVER, ends[0][0] if ends else NEVER, wake_ns)
            if next_ns == NEVER:
                return self._observer.history(), self._tape
            self._now_ns = max(next_ns, self._now_ns)
            self._observer.advance(self._now_ns)
            while ends and ends[0][0] <= self._now_ns:
                *_, job, run, error = heapq.heappop(ends)
                ended = build.run_failed(job.id, run.id, error) if error else build.run_succeeded(job.id, run.id)
                self._reports.setdefault(job.job_set, []).append(ended)
            while arrival and arrival.at_ns <= self._now_ns:
                self._attempts.update(arrival.attempts)
                self._append(split(build.all_dated(arrival.sequence, self._now_ns)))
                arrival = next(arrivals, None)
            self._settle()

    def _settle(self) -> None:
        while True:
            while self._reports:
                reports, self._reports = self._reports, {}
                sequences = (build.sequence(each.queue, each.name, reports[each], self._now_ns) for each in reports)
                self._append(piece for sequence in sequences for piece in split(sequence))
            number = self._rounds + 1
            plan = decide(
                self._index, Facts(number, self._now_ns, (self._partition.ordinal,), (number << 32).to_bytes(16))
            )
            if not plan.sequences:
                self._wake_ns = plan.wake_ns or NEVER
                return
            self._rounds = number
            self._append(sequence for _, sequence in plan.sequences)

    def _append(self, sequences: Iterable[EventSequence]) -> None:
        batch = []
        for sequence in sequences:
            payload = sequence.SerializeToString(deterministic=True)
            self._tape.append(0, payload)
            batch.append(fold(self._state, Message(0, self._partition.ordinal, payload)))
        self._observer.see(batch)
        for job in {job: None for folded in batch for job in folded.changes}:
            if job.ending or job.state.ended:
                self._attempts.pop(job.id, None)
            elif job.runs and (run := job.runs[-1]).live:
                self._execute(job, run)

    def _execute(self, job: Job, run: Run) -> None:
        """A run starts, and stops when told to, at once."""
        if stop := run.stop:
            report = build.run_preempted if stop.cause is Cause.PREEMPTED else build.run_cancelled
            event = report(job.id, run.id, stop.message, stop.by)
            if stop.cause is Cause.LIFETIME:
                event = build.run_failed(job.id, run.id, error_for(stop.cause, stop.message))
        elif run.started_ns:
            return
        else:
            event = build.run_running(job.id, run.id, run.executor, run.node, run.pool)
            attempts = self._attempts.get(job.id) or [Attempt(0)]
            length_ns, error = attempts[min(sum(not each.stop for each in job.runs), len(attempts)) - 1]
            timeout_s = job.shape.terms.requirements.timeout_s
            if 0 < timeout_s * NS_PER_S < length_ns:
                length_ns, error = timeout_s * NS_PER_S, error_for(Cause.TIMEOUT, f"ran for longer than {timeout_s} s")
            heapq.heappush(self._ends, (self._now_ns + length_ns, next(self._tickets), job, run, error))
        self._reports.setdefault(job.job_set, []).append(event)
