"""One round: everything that the scheduler decides from one state and one record of facts."""

import itertools
from collections.abc import Iterable, Iterator

import msgspec

from armada_py.events import Event, EventSequence, build, ids, pb
from armada_py.events.batching import split
from armada_py.events.build import NS_PER_S
from armada_py.events.message import CONTROL_PARTITION, partition_of
from armada_py.policy import history, orders, outcomes
from armada_py.policy.admission import Admission
from armada_py.policy.ahead import leases_ahead
from armada_py.policy.asks import NEVER, Ask
from armada_py.policy.cohorts import cohorts_of, is_plain
from armada_py.policy.controllers import Controllers
from armada_py.policy.graph import unmet
from armada_py.policy.index import Index
from armada_py.policy.ordering import JobOrder
from armada_py.policy.placement import Placement
from armada_py.policy.retries import Growths
from armada_py.policy.steps import Step, next_step, unstopped_runs
from armada_py.policy.stores import store_events
from armada_py.state import gangs
from armada_py.state.model import Job

POLICY_VERSION = 2
"""Goes up with any change that could make a recorded round come out differently. Earlier ones can still be run."""
_PLACES_NEWCOMERS_FROM = 2
_MAX_NEWCOMERS = 100
"""So many jobs may be given room in the round that accepts them. For more, a second round costs little."""

MAX_JOBS_PER_PHASE = 2000
"""Keeps a round short. Its events wake the next one, which carries on."""

_Address = tuple[int, str, str]
_CONTROL = (CONTROL_PARTITION, "", "")


class Facts(msgspec.Struct, frozen=True):
    """All that a round knows from off the log. See `Round` in the schema."""

    number: int
    now_ns: int
    settled: tuple[int, ...]
    first_run_id: bytes
    executors: dict[str, pb.ExecutorStatus] = {}
    policy_version: int = POLICY_VERSION


class Plan(msgspec.Struct, frozen=True):
    sequences: list[tuple[int, EventSequence]]
    """Each with its partition. They lack only the leader's epoch."""
    unsettled: bool
    """Whether a verdict is waiting for proof that the log has been read to its ends."""
    wake_ns: int | None = None
    """When time alone will next call for a round."""


def decide(index: Index, facts: Facts) -> Plan:
    return _Round(index, facts).plan()


def facts_of(record: pb.Round) -> Facts:
    """The facts with which a recorded round can be run again."""
    settled, executors = tuple(record.settled), dict(record.executors)
    return Facts(record.number, record.now_ns, settled, record.first_run_id, executors, record.policy_version)


class _Round:
    def __init__(self, index: Index, facts: Facts) -> None:
        self._index = index
        self._state = index.state
        self._facts = facts
        self._config = index.config
        self._events: dict[_Address, EventSequence] = {}
        self._apart: list[tuple[_Address, EventSequence]] = []
        """What has a message to itself: the leases of a gang, and what is asked in a user's name."""
        self._handled: set[Job] = set()
        """Jobs that are about to change, and so get no second decision in this round."""
        self._accepted: list[Job] = []
        self._succeeded: list[Job] = []
        self._unsettled = False
        self._must_remember = bool(index.stranded.numbers)
        """Whether a tombstone is still needed to end the job's dependants."""
        self._gives_room = True
        """If not, the next round does, when a requeued job is back in line or a new store has its room."""
        self._wake_ns = NEVER

    def plan(self) -> Plan:
        self._judge_executors()
        self._take_steps()
        self._follow_the_clock()
        self._give_up_lost_runs()
        self._sample_usage()
        self._run_controllers()
        with self._index.lines.joined_by(newcomers := self._newcomers()):
            self._handled.difference_update(newcomers)
            self._place()
        self._expire_tombstones()
        sequences = self._sequences() if self._events or self._apart else []
        return Plan(sequences, self._unsettled, self._wake_ns if self._wake_ns < NEVER else None)

    def _judge_executors(self) -> None:
        for executor, status in sorted(self._facts.executors.items()):
            self._control(build.executor_status(executor, status))

    def _take_steps(self) -> None:
        index, now_ns = self._index, self._facts.now_ns
        admission: Admission | None = None
        steps, growths = 0, Growths()

        def one_by_one() -> Iterator[Job]:
            """All that are due, less those that can be accepted along with the first of their cohort."""
            for first, *rest in cohorts_of(index.due):
                yield first
                if admission and rest:
                    del rest[
                        : admission.accept_with(first, rest[: max(MAX_JOBS_PER_PHASE - steps - admission.count, 0)])
                    ]
                yield from rest

        for job in one_by_one():
            step = next_step(job, self._config)
            assert step
            is_full = steps + (admission.count if admission else 0) >= MAX_JOBS_PER_PHASE
            if is_full and not (admission and step is Step.ADMIT and admission.is_midway(job)):
                break
            if step is Step.ADMIT:
                admission = admission or Admission(index, self._facts.settled, now_ns)
                admission.judge(job)
                continue
            steps += 1
            if step is Step.SUCCEED and job.shape.terms.staging and self._record_stores(job):
                continue
            if step is Step.SUCCEED:
                self._succeeded.append(job)
            events = outcomes.take_step(index, job, step, now_ns, growths)
            if step is Step.CONFIRM_PRIORITY:  # The new priority already counts, so the job may be leased as well.
                self._sequence(_address_of(job)).events.extend(events)
            else:
                self._emit(job, events)
        if admission:
            for jobs, verdict in admission.verdicts():
                self._handled.update(jobs)
                self._accepted += jobs if verdict.HasField("jobValidated") else ()
                build.add_for_each(self._sequence(_address_of(jobs[0])), verdict, [job.id for job in jobs])
            self._unsettled, self._wake_ns = admission.unsettled, admission.wake_ns
            self._must_remember |= admission.strands
        for job in itertools.islice(index.stranded, MAX_JOBS_PER_PHASE):
            if job not in self._handled and (wait := index.graph.wait_of(job)):
                self._emit(job, [build.stranded(job.id, unmet(*min(wait.broken.items())))])
        for job in itertools.islice(index.storeless, MAX_JOBS_PER_PHASE) if index.storeless.numbers else ():
            if job not in self._handled:
                self._emit(job, [build.rejected(job.id, index.stores.holds[job].message)])

    def _record_stores(self, job: Job) -> bool:
        """Says whether there were any to record. The job then succeeds in a later round, so no crash can lose them."""
        for event in (events := list(store_events(job, self._state.control.stores))):
            self._control(event)
            self._gives_room = False
        return bool(events)

    def _follow_the_clock(self) -> None:
        for job in self._overdue(self._index.lifetimes):
            self._emit(job, outcomes.end_lifetime(job))
        for job in self._overdue(self._index.delayed):
            self._emit(job, [build.released(job.id, job.not_before_ns)])
        for job in self._overdue(self._index.market.outbid):
            reason = f"its spot capacity is reclaimed, as {self._index.market.outbidding(job)}"
            self._emit(job, (orders.preempted(job, run, reason, self._notice_ends_ns) for run in unstopped_runs(job)))

    @property
    def _notice_ends_ns(self) -> int:
        return min(self._facts.now_ns + int(self._config.spot_notice_s * NS_PER_S), NEVER)

    def _overdue(self, order: JobOrder) -> Iterator[Job]:
        for job in itertools.islice(order, MAX_JOBS_PER_PHASE) if order.numbers else ():
            if (deadline_ns := order.numbers[job]) > self._facts.now_ns:
                self._wake_at(deadline_ns)
                return
            if job not in self._handled:
                yield job

    def _give_up_lost_runs(self) -> None:
        """This reads the folded status, so a run is given up only after its executor's loss is on the log."""
        for executor_id in self._index.lost_executors:
            if executor_id in self._facts.executors:
                continue  # It has just been heard from.
            runs = self._index.runs[executor_id].items()
            executor = self._state.control.executors[executor_id]
            for run, job in sorted(runs, key=lambda each: (each[1].job_set.partition, each[1].id, each[0].id)):
                if job not in self._handled:
                    self._emit(job, outcomes.give_up(job, run, self._config, executor))

    def _sample_usage(self) -> None:
        sample, due_ns = history.sample(self._index, self._facts.now_ns)
        self._wake_at(due_ns)
        if sample:
            self._control(sample)

    def _run_controllers(self) -> None:
        index, facts = self._index, self._facts
        if not (index.services.due_ns or index.deploying):
            return
        controllers = Controllers(index, facts.now_ns, ids.job_ids_from(facts.now_ns, facts.first_run_id))
        self._wake_at(controllers.wake_ns)
        for event in controllers.control:
            self._control(event)
        for queue, job_set, user, events in controllers.requests:
            address = partition_of(job_set, len(self._state.partitions)), queue, job_set
            self._apart.append((address, EventSequence(user_id=user, events=events)))

    def _newcomers(self) -> dict[Job, Ask]:
        """All that this round accepts, or none of them, so that no job overtakes one that came with it."""
        jobs = self._accepted
        if self._facts.policy_version < _PLACES_NEWCOMERS_FROM or len(jobs) > _MAX_NEWCOMERS:
            return {}
        # An executor that has just been heard from gets work only in the next round.
        if self._facts.executors or not all(is_plain(job) and job.submitted_ns for job in jobs):
            return {}
        return {job: self._index.asks.of(job, job.memory_milli) for job in jobs}

    def _place(self) -> None:
        index = self._index
        if not self._gives_room or (not index.lines.entries and not index.reserved):
            return
        of_gangs = {(job.job_set, job.seat.gang): job for job in self._handled if job.seat}
        spared = {*self._handled, *(gangs.members_of(job)[0] for job in of_gangs.values())}
        placement = Placement(index, self._facts.now_ns, self._facts.executors, spared)
        self._wake_at(min(placement.wake_ns, index.market.next_unprotected_ns(self._facts.now_ns)))
        if placement.rates.spent:
            self._control(Event(ratesSpent=pb.RatesSpent(full_at_ns=placement.rates.spent)))
        decided = placement.reservations.decided
        for lease in placement.leases if decided else ():
            decided.pop(lease.job, None)
        # If a crash cuts the round short, a reservation without its victims is simply dropped by the next.
        for job in sorted(decided, key=lambda job: (job.job_set.partition, job.id)):
            self._emit(job, orders.reserved(job, decided[job]))
        for stop in placement.stops:
            run, job, _ = stop.tenant
            self._emit(job, [orders.preempted(job, run, stop.reason, self._notice_ends_ns, stop.for_job.id)])
        number = int.from_bytes(self._facts.first_run_id)
        for lease in (*placement.leases, *leases_ahead(index, placement, self._succeeded, number)):
            address = _address_of(lease.job)
            if lease.job.seat:
                self._apart.append((address, EventSequence()))
            sequence = self._apart[-1][1] if lease.job.seat else self._sequence(address)
            orders.add_leases(sequence, lease, index.nodes.rooms, number, index.market)
            number += len(lease.chosen)

    def _expire_tombstones(self) -> None:
        """They go a tenth of the retention late, and so in batches."""
        now_ns, retention_ns = self._facts.now_ns, int(self._config.retention_s * NS_PER_S)
        for partition in self._state.partitions:
            due_ns = max(partition.oldest_ns, partition.horizon_ns) + retention_ns + retention_ns // 10
            if due_ns > now_ns:
                self._wake_at(due_ns)
            elif not self._must_remember:
                expired = Event(tombstonesExpired=pb.TombstonesExpired(horizon_ns=now_ns - retention_ns))
                self._sequence((partition.index, build.SCHEDULER, build.SCHEDULER)).events.append(expired)

    def _wake_at(self, at_ns: int) -> None:
        self._wake_ns = min(self._wake_ns, at_ns)

    def _control(self, event: Event) -> None:
        self._sequence(_CONTROL).events.append(event)

    def _emit(self, job: Job, events: Iterable[Event]) -> None:
        if events := list(events):
            self._handled.add(job)
            self._gives_room = self._gives_room and not events[-1].HasField("jobRequeued")
            self._sequence(_address_of(job)).events.extend(events)

    def _sequence(self, address: _Address) -> EventSequence:
        if (sequence := self._events.get(address)) is None:
            sequence = self._events[address] = EventSequence()
        return sequence

    def _sequences(self) -> list[tuple[int, EventSequence]]:
        facts = self._facts
        pieces = list(self._pieces())
        record = pb.Round(
            number=facts.number,
            policy_version=facts.policy_version,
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
        for (partition, queue, job_set), sequence in (*self._events.items(), *self._apart):
            # A clock that ran ahead may have set the horizon. What is dated before it could be passed over, and
            # would then be decided again without end.
            at_ns = max(self._facts.now_ns, self._state.partitions[partition].horizon_ns)
            sequence.queue, sequence.job_set_name = queue, job_set
            for piece in split(build.all_dated(sequence, at_ns)):
                yield partition, piece


def _address_of(job: Job) -> _Address:
    job_set = job.job_set
    return job_set.partition, job_set.queue, job_set.name
