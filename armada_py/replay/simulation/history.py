"""What happened on a cluster, real or simulated, in the form that figures and charts are made from."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from armada_py.policy.index import Index
from armada_py.policy.shares import Shares
from armada_py.policy.shelves import Resources, added
from armada_py.replay.tape import Tape
from armada_py.spec.program import program_of
from armada_py.state.fold import Folded, fold
from armada_py.state.model import Job, Run
from armada_py.state.states import JobState, RunState

_SAMPLES_PER_DOUBLING = 200


class Stint(NamedTuple):
    """A run, for as long as it held room."""

    start_ns: int
    end_ns: int
    node: str
    resources: Resources
    state: RunState


class Life(NamedTuple):
    job_id: str
    name: str
    queue: str
    submitted_ns: int
    ended_ns: int
    state: JobState
    stints: tuple[Stint, ...]


class History(NamedTuple):
    lives: list[Life]
    """In the order of submission. What had not ended is cut off at the last event."""
    capacity: list[tuple[int, dict[str, int]]]
    """Each change in what all the nodes have together."""
    fairness: float | None = None
    rejection: str = ""
    """Why the first job to be rejected was."""

    def since(self, start_ns: int) -> "History":
        """As if what was live then had been submitted then."""

        def cut(life: Life) -> Life:
            kept = (each for each in life.stints if each.end_ns >= start_ns)
            stints = tuple(each._replace(start_ns=max(each.start_ns, start_ns)) for each in kept)
            return life._replace(submitted_ns=start_ns, ended_ns=max(life.ended_ns, start_ns), stints=stints)

        return self._replace(lives=[cut(life) if life.submitted_ns < start_ns else life for life in self.lives])


class Observer:
    """Tell it of each new time, and then of what was folded at that time."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._lives: list[Life] = []
        self._capacity: list[tuple[int, dict[str, int]]] = []
        self._first_ns = self._now_ns = self._changed_ns = self._sampled_ns = 0
        self._fairness_sum = self._fairness_ns = 0.0
        self._rejection = ""
        self._note_capacity()

    def advance(self, now_ns: int) -> None:
        if not self._first_ns:
            self._sampled_ns = now_ns
        elif now_ns > self._now_ns and (now_ns - self._sampled_ns) * _SAMPLES_PER_DOUBLING >= now_ns - self._first_ns:
            for fairness in self._fairness():
                self._fairness_sum += fairness * (now_ns - self._sampled_ns)
                self._fairness_ns += now_ns - self._sampled_ns
            self._sampled_ns = now_ns
        self._now_ns = now_ns

    def see(self, batch: Sequence[Folded]) -> None:
        self._index.update(batch)
        if any(folded.control for folded in batch):
            self._note_capacity()
        if changed := {job: None for folded in batch for job in folded.changes}:
            self._first_ns, self._changed_ns = self._first_ns or self._now_ns, self._now_ns
            self._lives += (self._life(job) for job in changed if job.state.ended and not job.duplicate_of)

    def history(self) -> History:
        live = (job for partition in self._index.state.partitions for job in partition.jobs.values())
        lives = sorted([*self._lives, *map(self._life, live)], key=lambda life: (life.submitted_ns, life.job_id))
        fairness = self._fairness_sum / self._fairness_ns if self._fairness_ns else None
        return History(lives, self._capacity, fairness, self._rejection)

    def _note_capacity(self) -> None:
        totals = added({}, (each for pool in self._index.nodes.totals.values() for each in pool.items()))
        if not self._capacity or self._capacity[-1][1] != totals:
            self._capacity.append((self._now_ns, totals))

    def _fairness(self) -> list[float]:
        """For each pool that queues contend for, Jain's index of what they hold as a part of their fair shares."""
        index, found = self._index, []
        queues = sorted(index.lines.queues | index.held.keys()) if index.lines.entries else []
        for pool in index.nodes.open_totals if len(queues) > 1 else ():
            shares = Shares(index, pool, {})
            shares.divide()
            parts = [own.share / own.fair for queue in queues if (own := shares.path(queue)[-1]).fair]
            if len(parts) > 1 and any(parts):
                found.append(sum(parts) ** 2 / len(parts) / sum(part**2 for part in parts))
        return found

    def _span_ns(self, run: Run) -> tuple[int, int]:
        end_ns = self._changed_ns if run.live else run.ended_ns
        start_ns = end_ns if run.follows and not run.seated_ns else run.seated_ns
        return start_ns, max(start_ns, end_ns)

    def _life(self, job: Job) -> Life:
        if job.state is JobState.REJECTED and job.ending and not self._rejection:
            self._rejection = f"job {job.id}: {job.ending.message}"
        stints = tuple(
            Stint(
                *self._span_ns(run),
                run.node,
                self._index.asks.of(job, run.memory_milli).needs,
                run.state,
            )
            for run in job.runs
        )
        name = _name_in(job.shape.data) + ("" if job.array_index is None else f"[{job.array_index}]")
        submitted_ns = job.submitted_ns or (stints[0].start_ns if stints else self._changed_ns)
        ended_ns = max(job.changed_ns if job.state.ended else self._changed_ns, submitted_ns)
        return Life(job.id, name, job.job_set.queue, submitted_ns, ended_ns, job.state, stints)


def history_of(tape: Tape) -> History:
    state = tape.first_state()
    observer = Observer(Index(state))
    for at_ns, _, message in tape.in_time_order():
        observer.advance(at_ns)
        observer.see([fold(state, message)])
    return observer.history()


@functools.lru_cache(maxsize=256)
def _name_in(shape: bytes) -> str:
    return program_of(shape).name
