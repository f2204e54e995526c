"""What the fold builds. Only the fold changes any of it.

Snapshots store these structs field by field, so add a field at the end and with a default.
"""

import msgspec

from armada_py.events import pb
from armada_py.events.message import Cursor, Position
from armada_py.spec.constraints import Taint
from armada_py.state.shapes import Shape
from armada_py.state.standing import Deployment, Service, Store
from armada_py.state.states import Cause, JobState, RunState

DEFAULT_QUEUE = "default"
MAX_INT = (1 << 63) - 1
"""The largest number that snapshots and views can store."""


class JobSet:
    """A job set's live jobs. It exists for as long as it has any."""

    __slots__ = ("gangs", "jobs", "name", "partition", "queue")

    def __init__(self, partition: int, queue: str, name: str) -> None:
        self.partition = partition
        self.queue = queue
        self.name = name
        self.jobs: dict[str, Job] = {}
        self.gangs: dict[str, dict[str, Job]] = {}
        """The live members of each gang."""


class Reason(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Why something ended, or is to be stopped."""

    cause: Cause
    message: str = ""
    by: str = ""
    """Who asked for it."""
    error: bytes = b""
    """The serialised `Error` that this was read from."""
    hurry: bool = False
    """For a cancel, that no data is to be staged out."""
    notice_ends_ns: int = 0
    """For a stop, until when the run may go on."""


class Result(msgspec.Struct, frozen=True, array_like=True, gc=False):
    exit_code: int | None = None
    signal: int = 0
    peak_memory_bytes: int = 0
    cpu_ms: int = 0
    output_bytes: int = 0


NO_RESULT = Result()

Place = tuple[str, str]
"""An executor and one of its nodes."""

Lane = tuple[Place, str]
"""Room that runs take turns in: its node, and the id of the run that first took it."""


class Seat(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A member's place in its gang."""

    gang: str
    rank: int
    size: int


class Reservation(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """See `JobReserved` in the schema."""

    number: int
    places: tuple[Place, ...] = ()
    preempting: bool = False
    since_ns: int = 0
    review_ns: int = 0


class Progress(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """See `JobRunProgressed` in the schema."""

    stamp: int = 0
    workflow_state: str = ""
    ports: tuple[tuple[str, int], ...] = ()
    healthy: bool | None = None
    message: str = ""
    restarts: int = 0
    was_healthy: bool = False
    changed_ns: int = 0
    """When `healthy` last changed."""


NO_PROGRESS = Progress()


class Run(msgspec.Struct, array_like=True, gc=False, eq=False):
    """One attempt at a job. While it is live, it holds room on its node."""

    id: str
    executor: str
    node: str
    pool: str
    leased_ns: int
    state: RunState = RunState.LEASED
    live: bool = True
    may_have_started: bool = True
    """False only if its executor returned it untouched."""
    pending_ns: int = 0
    started_ns: int = 0
    ended_ns: int = 0
    preemption: Reason | None = None
    """A user's request, which the scheduler turns into `stop` if the job may be preempted."""
    stop: Reason | None = None
    """Set once its executor should stop it."""
    ending: Reason | None = None
    result: Result = NO_RESULT
    borrowed: bool = False
    memory_milli: int = 0
    """The job's, as it was at the lease."""
    rendezvous: bytes = b""
    """Serialised, for a member of a gang."""
    follows: str = ""
    """The run whose room it inherits, if it was leased ahead."""
    held_up: tuple[int, str] | None = None
    """When its executor last said what keeps it from starting or ending, and what that is."""
    price: float = 0.0
    """For an hour."""
    progress: Progress | None = None
    restarts: int = 0
    """How many have been asked for."""
    shape: bytes = b""
    """The one that it ran with, if its job has been resized since."""

    @property
    def seated_ns(self) -> int:
        """From when it had its room, or 0 if it was leased ahead and never had its turn."""
        return self.pending_ns if self.follows else self.leased_ns

    @property
    def lane(self) -> Lane:
        return (self.executor, self.node), self.follows or self.id


class Job(msgspec.Struct, array_like=True, gc=False, eq=False):
    id: str
    job_set: JobSet
    shape: Shape
    owner: str
    priority: int
    submitted_ns: int
    changed_ns: int
    """When it entered its state."""
    ordinal: int
    """Of the message that submitted it."""
    client_id: str
    array_index: int | None
    state: JobState = JobState.QUEUED
    validated: bool = False
    runs: tuple[Run, ...] = ()
    version: int = 0
    """Counts leases and requeues, so that a stale one can be told from a new one."""
    cancel: Reason | None = None
    cancelled_with_set: bool = False
    reprioritised_by: str | None = None
    """Set while a new priority awaits the scheduler's confirmation."""
    ending: Reason | None = None
    """For a duplicate, the message is the id of the job that it repeats."""
    not_before_ns: int = 0
    """The time that it is waiting for, if any."""
    memory_milli: int = 0
    """What its memory has grown to, if it has."""
    reservation: Reservation | None = None
    seat: Seat | None = None
    doom: Reason | None = None
    """Set once its gang can no longer succeed."""
    originals: tuple[tuple[str, str], ...] = ()
    """Each of its parents that was a duplicate, with the job that counts in its place."""
    withdrawn: Run | None = None
    """A lease ahead that was handed back untouched. It is no attempt, and so not among `runs`."""

    def run(self, run_id: str) -> Run | None:
        for run in self.runs:
            if run.id == run_id:
                return run
        return self.withdrawn if self.withdrawn and self.withdrawn.id == run_id else None

    @property
    def attempts(self) -> tuple[Run, ...]:
        """The runs that users are shown: not a lease ahead that has yet to have its turn, as it may be withdrawn."""
        runs = self.runs
        return () if len(runs) == 1 and runs[0].follows and runs[0].state is RunState.LEASED else runs

    @property
    def leases(self) -> tuple[Run, ...]:
        """For whoever keeps track of runs, and must learn of the end of each."""
        return (self.withdrawn, *self.runs) if self.withdrawn else self.runs

    @property
    def live_runs(self) -> list[Run]:
        return [run for run in self.runs if run.live]

    @property
    def progress(self) -> Progress:
        """Of its run, unless it is queued."""
        return (self.runs[-1].progress if self.runs and self.state is not JobState.QUEUED else None) or NO_PROGRESS

    @property
    def claim(self) -> tuple[str, str] | None:
        """The deduplication key that the job holds, once the scheduler has accepted it."""
        return (self.job_set.queue, self.client_id) if self.client_id and self.validated else None

    @property
    def duplicate_of(self) -> str:
        return self.ending.message if self.ending and self.ending.cause is Cause.DUPLICATE else ""


class Tombstone(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What is remembered of a finished job, until the scheduler moves its partition's horizon past `last_ns`."""

    outcome: JobState
    last_ns: int
    claim: tuple[str, str] | None = None
    duplicate_of: str = ""


class Partition:
    """All that one partition's messages say about jobs. It depends on no other partition."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.ordinal = 0
        self.cursor: Cursor = b""
        self.epoch: tuple[int, str] = (0, "")
        self.undecodable = 0
        self.horizon_ns = 0
        self.oldest_ns = MAX_INT
        """No time among `tombstones` and `requests` is earlier."""
        self.jobs: dict[str, Job] = {}
        self.job_sets: dict[tuple[str, str], JobSet] = {}
        self.tombstones: dict[str, Tombstone] = {}
        self.claims: dict[tuple[str, str], str] = {}
        """The job that holds each (queue, client id)."""
        self.requests: dict[bytes, int] = {}
        """Digests of the messages whose events would not be harmless a second time, and when they were created."""

    def __del__(self) -> None:
        # The collector does not track jobs, so it would never free the cycle between a set and its jobs.
        for job_set in self.job_sets.values():
            job_set.jobs.clear()
            job_set.gangs.clear()

    @property
    def position(self) -> Position:
        return Position(self.ordinal, self.cursor)


class Queue(msgspec.Struct, frozen=True):
    name: str
    priority_factor: float = 1.0
    cordoned: bool = False
    labels: dict[str, str] = {}
    details: bytes = b""
    parent: str = ""
    pool: str = ""
    limits: dict[str, str] = {}


class Node(msgspec.Struct, frozen=True):
    name: str
    capacity_milli: dict[str, int]
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    address: str = ""
    cordoned: bool = False
    not_ready: bool = False
    others_milli: dict[str, int] = {}


class Executor(msgspec.Struct, frozen=True):
    id: str
    pool: str
    nodes: tuple[Node, ...]
    status: int = pb.EXECUTOR_READY
    instance: str = ""
    removed: bool = False
    """It is remembered so that the runs it had can be given up once their leases are over."""
    kubernetes: bool = False
    takes_leases_ahead: bool = False


class Token(msgspec.Struct, frozen=True):
    digest: str
    name: str
    user: str
    groups: tuple[str, ...]
    permissions: tuple[str, ...]
    executor: str
    issued_by: str
    issued_ns: int
    expires_ns: int
    revoked: bool = False
    """It is remembered so that a repeat of its making cannot bring it back."""


class Usage(msgspec.Struct, frozen=True, array_like=True):
    share: float
    past: float


class Control(msgspec.Struct):
    """What the control events on partition 0 say."""

    queues: dict[str, Queue] = msgspec.field(default_factory=lambda: {DEFAULT_QUEUE: Queue(DEFAULT_QUEUE)})
    executors: dict[str, Executor] = {}
    cordons: dict[str, str] = {}
    """The reason, for each executor that is cordoned."""
    config_json: str = "{}"
    usage: dict[str, dict[str, Usage]] = {}
    """By pool and queue, as of `usage_ns`."""
    usage_ns: int = 0
    rates_full_at_ns: dict[str, int] = {}
    tokens: dict[str, Token] = {}
    """By digest."""
    services: dict[str, Service] = {}
    deployments: dict[str, Deployment] = {}
    """By id, in the order of their requests. Only the last few that are finished are kept."""
    stores: dict[str, Store] = {}
    quotas: dict[str, dict[str, str]] = {}
    spot_rate: float | None = None

    @property
    def has_kubernetes(self) -> bool:
        return any(each.kubernetes and not each.removed for each in self.executors.values())


class State:
    def __init__(self, partitions: int) -> None:
        self.partitions = [Partition(index) for index in range(partitions)]
        self.control = Control()
        self.shapes: dict[bytes, Shape] = {}
        """Recent shapes, to share them. This is a cache, and no part of the state's value."""

    @property
    def positions(self) -> dict[int, Position]:
        return {partition.index: partition.position for partition in self.partitions}

    @property
    def epoch(self) -> tuple[int, str]:
        """Of the newest leader."""
        return max(partition.epoch for partition in self.partitions)

    def find(self, job_id: str) -> Job | Tombstone | None:
        for partition in self.partitions:
            if found := partition.jobs.get(job_id) or partition.tombstones.get(job_id):
                return found
        return None

    def claimant(self, queue: str, client_id: str) -> str | None:
        """The job that was accepted under this client id."""
        key = (queue, client_id)
        return next((partition.claims[key] for partition in self.partitions if key in partition.claims), None)
