"""One round: everything that the scheduler decides from one state and one record of facts."""

import itertools
from collections.abc import Iterable, Iterator

import msgspec

from armada_py.events import Event, EventSequence, build, ids, pb
from armada_py.events.batching import split
from armada_py.events.build import NS_PER_S
from armada_py.events.message import CONTROL_PARTITION
from armada_py.policy import outcomes
from armada_py.policy.admission import Admission
from armada_py.policy.config import SchedulerConfig, config_from
from armada_py.policy.index import Index
from armada_py.policy.placement import place
from armada_py.policy.steps import Step, next_step
from armada_py.state.model import MAX_INT, Job, Partition

POLICY_VERSION = 1
"""Goes up with any change that could make a recorded round come out differently."""

MAX_JOBS_PER_PHASE = 2000
"""Keeps a round short. Its events wake the next one, which carries on."""

_Address = tuple[int, str, str]


class Facts(msgspec.Struct, frozen=True):
    """All that a round knows from off the log. See `Round` in the schema."""

    number: int
    now_ns: int
    settled: tuple[int, ...]
    first_run_id: bytes
    executors: dict[str, pb.ExecutorStatus] = {}


class Plan(msgspec.Struct, frozen=True):
    sequences: list[tuple[int, EventSequence]]
    """Each with its partition. They lack only the leader's epoch."""
    unsettled: bool
    """Whether a verdict is waiting for proof that the log has been read to its ends."""


def decide(index: Index, facts: Facts) -> Plan:
    return _Round(index, facts).plan()


def facts_of(record: pb.Round) -> Facts:
    """The facts with which a recorded round can be run again."""
    return Facts(record.number, record.now_ns, tuple(record.settled), record.first_run_id, dict(record.executors))


def next_deadline_ns(index: Index) -> int | None:
    """When time alone will next call for a round."""
    config = config_from(index.state.control.config_json)
    deadline = min(_expiry_due_ns(partition, config) for partition in index.state.partitions)
    if index.lifetimes.sorted:
        deadline = min(deadline, index.lifetimes.sorted[0][0])
    return deadline if deadline < MAX_INT else None


class _Round:
    def __init__(self, index: Index, facts: Facts) -> None:
        self._index = index
        self._state = index.state
        self._facts = facts
        self._config = config_from(self._state.control.config_json)
        self._events: dict[_Address, list[Event]] = {}
        self._handled: set[Job] = set()
        """Jobs that are about to change, and so get no second decision in this round."""
        self._unsettled = False

    def plan(self) -> Plan:
        self._judge_executors()
        self._take_steps()
        self._end_lifetimes()
        self._give_up_lost_runs()
        self._lease()
        self._expire_tombstones()
        return Plan(self._sequences() if self._events else [], self._unsettled)

    def _judge_executors(self) -> None:
        for executor, status in sorted(self._facts.executors.items()):
            self._events.setdefault((CONTROL_PARTITION, "", ""), []).append(build.executor_status(executor, status))

    def _take_steps(self) -> None:
        if not self._index.due.sorted:
            return
        admission = Admission(self._state, self._index.nodes, self._facts.settled)
        for _, _, _, job in itertools.islice(self._index.due.sorted, MAX_JOBS_PER_PHASE):
            step = next_step(job)
            assert step
            if step is Step.CONFIRM_PRIORITY:  # The new priority already counts, so the job may be leased as well.
                self._address(job).extend(outcomes.take_step(job, step, self._config))
            elif step is not Step.ADMIT:
                self._emit(job, outcomes.take_step(job, step, self._config))
            elif verdict := admission.verdict(job):
                self._emit(job, [verdict])
            else:
                self._unsettled = True

    def _end_lifetimes(self) -> None:
        for deadline_ns, _, _, job in itertools.islice(self._index.lifetimes.sorted, MAX_JOBS_PER_PHASE):
            if deadline_ns > self._facts.now_ns:
                return
            if job not in self._handled:
                self._emit(job, outcomes.end_lifetime(job))

    def _give_up_lost_runs(self) -> None:
        """This reads the folded status, so a run is given up only after its executor's loss is on the log."""
        for executor_id in self._index.lost_executors:
            if executor_id in self._facts.executors:
                continue  # It has just been heard from.
            runs = self._index.runs[executor_id].items()
            removed = self._state.control.executors[executor_id].removed
            for run, job in sorted(runs, key=lambda each: (each[1].job_set.partition, each[1].id, each[0].id)):
                if job not in self._handled:
                    self._emit(job, outcomes.give_up(job, run, self._config, for_good=removed))

    def _lease(self) -> None:
        if not self._index.lines:
            return
        placed = place(self._index, self._facts.executors, self._handled, MAX_JOBS_PER_PHASE)
        for number, (job, room) in enumerate(placed, start=int.from_bytes(self._facts.first_run_id)):
            version = outcomes.next_version(job)
            self._address(job).append(build.leased(job.id, ids.uuid_text(number), *room.place, room.pool, version))

    def _expire_tombstones(self) -> None:
        for partition in self._state.partitions:
            if _expiry_due_ns(partition, self._config) <= self._facts.now_ns:
                horizon_ns = self._facts.now_ns - int(self._config.retention_s * NS_PER_S)
                expired = Event(tombstonesExpired=pb.TombstonesExpired(horizon_ns=horizon_ns))
                self._events[partition.index, build.SCHEDULER, build.SCHEDULER] = [expired]

    def _emit(self, job: Job, events: Iterable[Event]) -> None:
        if events := list(events):
            self._handled.add(job)
            self._address(job).extend(events)

    def _address(self, job: Job) -> list[Event]:
        job_set = job.job_set
        return self._events.setdefault((job_set.partition, job_set.queue, job_set.name), [])

    def _sequences(self) -> list[tuple[int, EventSequence]]:
        facts = self._facts
        pieces = list(self._pieces())
        record = pb.Round(
            number=facts.number,
            policy_version=POLICY_VERSION,
            now_ns=facts.now_ns,
            positions=[partition.ordinal for partition in self._state.partitions],
            settled=facts.settled,
            first_run_id=facts.first_run_id,
            executors=facts.executors,
            parts=len(pieces),
        )
        for record.part, (_, piece) in enumerate(pieces):
            piece.round.CopyFrom(record)
        return pieces

    def _pieces(self) -> Iterator[tuple[int, EventSequence]]:
        for (partition, queue, job_set), events in self._events.items():
            # A clock that ran ahead may have set the horizon. What is dated before it could be passed over, and
            # would then be decided again without end.
            at_ns = max(self._facts.now_ns, self._state.partitions[partition].horizon_ns)
            for piece in split(build.sequence(queue, job_set, events, at_ns)):
                yield partition, piece


def _expiry_due_ns(partition: Partition, config: SchedulerConfig) -> int:
    """Tombstones go a tenth of the retention late, and so in batches."""
    return max(partition.oldest_ns, partition.horizon_ns) + int(config.retention_s * 1.1 * NS_PER_S)
