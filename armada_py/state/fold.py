"""The fold: one message at a time, into the state.

It is deterministic and total. It reads no clock, no other partition and, for a job, no control state, so every
interleaving of the partitions gives the same result.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import msgspec
from google.protobuf.message import DecodeError

from armada_py.events import Event, EventSequence, columns, pb
from armada_py.events.build import NS_PER_S
from armada_py.events.ids import job_id_from, job_id_in
from armada_py.events.message import CONTROL_PARTITION, Message
from armada_py.state import gangs
from armada_py.state.control import CONTROL_RULES, LEDGER_RULES
from armada_py.state.lifecycle import NOTES, REPORTS, REQUESTS, SET_REQUESTS, accept_like
from armada_py.state.model import MAX_INT, Job, JobSet, Partition, State, Tombstone
from armada_py.state.shapes import Shape
from armada_py.state.states import LIVE_JOB_STATES, JobState

_MAX_CACHED_SHAPES = 4096
_MAX_NAMES_BYTES = 2048
_MAX_ID_LENGTH = 128
"""Far more than valid ones have. Past these, not even a rejection would fit in the views' indexes."""

_which_oneof: Any = Event.WhichOneof
"""A message looks for a field of that name before it finds a method."""


class Folded(msgspec.Struct, gc=False):
    """What one message did."""

    message: Message
    queue: str = ""
    job_set: str = ""
    changes: dict[Job, JobState | None] = {}
    """The jobs that it changed, each with its state before the message, or None if it is new."""
    passed_over: list[int] = []
    """The indexes of the events that were repeats, stale, or of an unknown kind or job."""
    control: bool = False
    """Whether it changed queues, executors or settings."""
    resized: bool = False
    """Whether it may have given a job a new shape."""
    void: bool = False
    """Whether none of it counts: it does not decode, or a newer leader had fenced its writer off."""
    problem: str = ""
    """Something that an operator should hear about."""
    only_accepts: bool = False
    """If set, all that it did was to let new jobs wait for room, which changes nothing that a listing shows."""

    def sequence(self) -> EventSequence:
        """The message with only the events that count."""
        if self.void:
            return EventSequence()
        sequence = EventSequence.FromString(self.message.payload)
        for index in reversed(self.passed_over):
            del sequence.events[index]
        return sequence


def fold(state: State, message: Message) -> Folded:
    """Applies the next message of its partition."""
    partition = state.partitions[message.partition]
    partition.ordinal, partition.cursor = message.ordinal + 1, message.cursor
    try:
        sequence = EventSequence.FromString(message.payload)
    except DecodeError:
        partition.undecodable += 1
        return Folded(message, void=True, problem="it does not decode as an EventSequence")
    if sequence.HasField("epoch") and _epoch(sequence) < partition.epoch:
        return Folded(message, void=True)
    return _Step(state, partition, message, sequence).run()


def as_if_submitted(state: State) -> list[Folded]:
    """The state's live jobs as changes, for a reader of a trimmed log who never saw their submits."""
    return [
        Folded(Message(each.index, each.ordinal - 1, b"", each.cursor), changes=dict.fromkeys(each.jobs.values()))
        for each in state.partitions
        if each.ordinal
    ]


def states_before(batch: Sequence[Folded]) -> dict[Job, JobState | None]:
    """The jobs that the batch changed, each with its state before all of it, or None if it is new."""
    before: dict[Job, JobState | None] = {}
    for folded in reversed(batch):
        before.update(folded.changes)
    return before


def time_of(event: Any) -> int:
    """When the event was created, in nanoseconds, or 0 if it does not say or says something absurd."""
    created = event.created
    return _time_from(created.seconds, created.nanos)


def _time_from(seconds: int, nanos: int) -> int:
    at_ns = seconds * NS_PER_S + nanos
    return at_ns if 0 <= at_ns <= MAX_INT else 0


class _Step:
    """The folding of one sequence."""

    __slots__ = ("_digest", "_folded", "_job_set", "_partition", "_repeated", "_sequence", "_state", "_user")

    def __init__(self, state: State, partition: Partition, message: Message, sequence: EventSequence) -> None:
        self._state = state
        self._partition = partition
        self._sequence = sequence
        self._user = sequence.user_id
        self._digest = b""
        self._repeated = False
        key = (sequence.queue, sequence.job_set_name)
        self._job_set = partition.job_sets.get(key) or JobSet(partition.index, *key)
        self._folded = Folded(message, *key)

    def run(self) -> Folded:
        folded, job_set, events = self._folded, self._job_set, self._sequence.events
        jobs = job_set.jobs
        was_empty = not jobs
        if was_empty and len((job_set.queue + job_set.name).encode()) > _MAX_NAMES_BYTES:
            return Folded(folded.message, void=True, problem="its queue and job set are too long to answer")
        if len(events) < columns.MIN_EVENTS:
            self._one_by_one(events[:], 0)  # A slice iterates faster than the field.
        elif not self._first_and_its_like():
            self._one_by_one(events[1:], 1)
        if was_empty and jobs:
            self._partition.job_sets[job_set.queue, job_set.name] = job_set
        elif not was_empty and not jobs:
            del self._partition.job_sets[job_set.queue, job_set.name]
        return folded

    def _one_by_one(self, events: list[Event], start: int) -> None:
        folded, user = self._folded, self._user
        jobs, changes = self._job_set.jobs, folded.changes
        last, at_ns = (0, 0), 0
        for index, event in enumerate(events, start):
            kind: Any = _which_oneof(event, "event")
            created = event.created
            if (stamp := (created.seconds, created.nanos)) != last:  # A batch's jobs share one object for their time.
                last, at_ns = stamp, _time_from(*stamp)
            # Nearly all of a log is reports, so they are handled in line.
            if rule := REPORTS.get(kind):
                body = getattr(event, kind)
                job = jobs.get(getattr(body, "job_id", None) or job_id_in(kind, body))
                if job is not None:
                    before = job.state
                    if rule(job, body, at_ns, user):
                        changes.setdefault(job, before)
                        if job.seat:
                            for member in gangs.spread(job, kind):
                                changes.setdefault(member, member.state)
                        if job.client_id or job.state not in LIVE_JOB_STATES:
                            self._file(job)
                        continue
                    if kind == "jobErrors":  # None is terminal, so it is only a note for the event stream.
                        continue
            elif self._submit(event.submitJob, at_ns) if kind == "submitJob" else self._other(event, kind, at_ns):
                continue
            folded.passed_over.append(index)

    def _first_and_its_like(self) -> bool:
        """Folds the first event, and all the others too if they plainly do the same to other jobs. Says whether."""
        sequence, payload, changes = self._sequence, self._folded.message.payload, self._folded.changes
        event = sequence.events[0]
        submits = columns.like_submits(sequence, payload) if event.HasField("submitJob") else None
        verdicts = columns.like_verdicts(sequence, payload) if event.HasField("jobValidated") else None
        self._one_by_one([event], 0)
        if len(changes) != 1 or (first := next(iter(changes))).client_id or first.seat:
            return False
        return self._submit_like(first, submits) if submits else bool(verdicts and self._accept_like(first, verdicts))

    def _submit_like(self, first: Job, submits: columns.Submits) -> bool:
        partition, (job_ids, pods, indexes) = self._partition, submits
        around = first.shape.data.split(pods[0])
        are_new = partition.jobs.keys().isdisjoint(job_ids[1:]) and partition.tombstones.keys().isdisjoint(job_ids)
        # Ids of one size in bytes may differ in characters, so the first's length only vouches for itself in ASCII.
        if not (are_new and first.id.isascii() and len(set(job_ids)) == len(job_ids) and len(around) == 2):
            return False
        flags = first.shape.at_most_once, first.shape.concurrency_safe
        shapes = {pod: self._shared_shape(pod.join(around), *flags) for pod in dict.fromkeys(pods)}
        jobs = {
            job_id: msgspec.structs.replace(first, id=job_id, shape=shapes[pod], array_index=index)
            for job_id, pod, index in zip(job_ids[1:], pods[1:], indexes[1:], strict=True)
        }
        partition.jobs.update(jobs)
        self._job_set.jobs.update(jobs)
        self._folded.changes.update(dict.fromkeys(jobs.values()))
        return True

    def _accept_like(self, first: Job, job_ids: list[str]) -> bool:
        jobs = {job: job.state for job in map(self._job_set.jobs.get, job_ids[1:]) if job}
        if len(jobs) < len(job_ids) - 1 or not accept_like(first, jobs):
            return False
        self._folded.changes.update(jobs)
        self._folded.only_accepts = first.submitted_ns == first.changed_ns
        return True

    def _submit(self, body: pb.SubmitJob, at_ns: int) -> bool:
        partition = self._partition
        job_id = body.job_id or job_id_from(body.job_uuid)
        if job_id in partition.jobs or job_id in partition.tombstones or body.isDuplicate:
            return False
        if not 0 < len(job_id) <= _MAX_ID_LENGTH:
            self._folded.problem = "it submits a job with no id, or an id too long to answer"
            return False
        if self._is_too_old(at_ns):
            return False
        client_id = body.deduplication_id
        array_index = body.array_index if body.HasField("array_index") else None
        ordinal = self._folded.message.ordinal
        shape = self._shape(body, bool(client_id), array_index is not None)
        job = Job(
            job_id, self._job_set, shape, self._user, body.priority, at_ns, at_ns, ordinal, client_id, array_index
        )
        partition.jobs[job_id] = self._job_set.jobs[job_id] = job
        self._folded.changes[job] = None
        return True

    def _shape(self, body: pb.SubmitJob, has_client_id: bool, has_array_index: bool) -> Shape:
        """Strips `body`, which nobody else sees, down to what equal jobs have in common."""
        body.ClearField("job_id")
        body.ClearField("job_uuid")
        if has_client_id:
            body.ClearField("deduplication_id")
        if has_array_index:
            body.ClearField("array_index")
        return self._shared_shape(body.SerializeToString(deterministic=True), body.atMostOnce, body.concurrencySafe)

    def _shared_shape(self, data: bytes, at_most_once: bool, concurrency_safe: bool) -> Shape:
        shapes = self._state.shapes
        shape = shapes.get(data)
        if shape is None:
            if len(shapes) >= _MAX_CACHED_SHAPES:
                shapes.clear()
            shape = shapes[data] = Shape(data, at_most_once, concurrency_safe)
        return shape

    def _file(self, job: Job) -> None:
        """Records the job's client id, and shrinks it to a tombstone if it has ended."""
        partition = self._partition
        claim = job.claim if job.client_id else None
        if claim and partition.claims.setdefault(claim, job.id) != job.id:
            claim = None
        if job.state in LIVE_JOB_STATES:
            return
        del partition.jobs[job.id], self._job_set.jobs[job.id]
        last_ns = job.changed_ns if job.changed_ns > job.submitted_ns else job.submitted_ns
        partition.tombstones[job.id] = Tombstone(job.state, last_ns, claim, job.duplicate_of if job.ending else "")
        if last_ns < partition.oldest_ns:
            partition.oldest_ns = last_ns

    def _other(self, event: Event, kind: str | None, at_ns: int) -> bool:
        if kind is None:
            return False
        body = getattr(event, kind)
        if kind in REQUESTS or kind in SET_REQUESTS:
            return self._request(kind, body, at_ns)
        if kind in CONTROL_RULES:
            if self._partition.index != CONTROL_PARTITION or self._is_repeat(at_ns):
                return False
            if problem := CONTROL_RULES[kind](self._state.control, body):
                self._folded.problem = problem
                return False
            self._folded.control = True
            return True
        if kind in LEDGER_RULES:
            return self._partition.index == CONTROL_PARTITION and LEDGER_RULES[kind](self._state.control, body)
        if kind == "partitionMarker":
            self._partition.epoch = max(self._partition.epoch, _epoch(self._sequence))
            return True
        if kind == "tombstonesExpired":
            # A job is known by its id and its submit's message, so no message may make an id, forget it and reuse it.
            return not self._folded.changes and _expire(self._partition, body.horizon_ns)
        return kind in NOTES and job_id_in(kind, body) in self._job_set.jobs

    def _request(self, kind: str, body: Any, at_ns: int) -> bool:
        """A request counts even if it changes nothing: Armada's clients see it in the event stream either way."""
        if self._is_repeat(at_ns):
            return False
        jobs = self._job_set.jobs
        self._folded.resized |= kind == "jobResized"
        if kind in SET_REQUESTS:
            rule, targets = SET_REQUESTS[kind], list(jobs.values())
        else:
            rule, targets = REQUESTS[kind], [job] if (job := jobs.get(job_id_in(kind, body))) else []
        for target in targets:
            if rule(target, body, at_ns, self._user):
                self._folded.changes.setdefault(target, target.state)
        return True

    def _is_repeat(self, at_ns: int) -> bool:
        """Whether these very bytes were folded before. Without a date, equal bytes may well be a new request."""
        if not at_ns:
            return False
        if self._is_too_old(at_ns):
            return True
        partition = self._partition
        if not self._digest:
            self._digest = hashlib.blake2b(self._folded.message.payload, digest_size=12).digest()
            self._repeated = self._digest in partition.requests
        if not self._repeated:
            # The digest must outlast the newest request of its message, which need not be the first.
            partition.requests[self._digest] = max(at_ns, partition.requests.get(self._digest, 0))
            partition.oldest_ns = min(partition.oldest_ns, at_ns)
        return self._repeated

    def _is_too_old(self, at_ns: int) -> bool:
        if not 0 < at_ns < self._partition.horizon_ns:
            return False
        self._folded.problem = "it is older than the tombstones that are kept, so it cannot be told from a repeat"
        return True


def _expire(partition: Partition, horizon_ns: int) -> bool:
    if horizon_ns <= partition.horizon_ns:
        return False
    partition.horizon_ns = horizon_ns
    for tombstone in partition.tombstones.values():
        if tombstone.claim and tombstone.last_ns < horizon_ns:
            del partition.claims[tombstone.claim]
    partition.tombstones = {key: each for key, each in partition.tombstones.items() if each.last_ns >= horizon_ns}
    partition.requests = {digest: at_ns for digest, at_ns in partition.requests.items() if at_ns >= horizon_ns}
    times = (*(each.last_ns for each in partition.tombstones.values()), *partition.requests.values())
    partition.oldest_ns = min(times, default=MAX_INT)
    return True


def _epoch(sequence: EventSequence) -> tuple[int, str]:
    epoch = sequence.epoch
    return epoch.counter, epoch.leader
