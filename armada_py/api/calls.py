"""Our own service: all that Armada's API has no call for.

Each class is one method, and names the type of its answer. Over gRPC both travel as MessagePack; within one process
they are handed over as they are. Older clients stay in use, so add a field only with a default.
"""

import typing
from collections.abc import AsyncGenerator, Mapping
from typing import Annotated, Any, Generic, Protocol, Self, TypeVar

import msgspec

from armada_py.events.message import Message
from armada_py.log.protocol import Base
from armada_py.state.states import JobState
from armada_py.views.answers import Explanation, Preview
from armada_py.views.info import EventInfo, JobInfo, JobSetInfo, NodeInfo, QueueInfo, RunInfo

R = TypeVar("R")

SERVICE = "armada_py.v1.Cluster"
DEFAULT_JOB_SET = "default"


class Call(msgspec.Struct, Generic[R], frozen=True):
    """A request with one answer. Every one is safe to repeat."""


class Stream(msgspec.Struct, Generic[R], frozen=True):
    """A request with many answers."""

    def after(self, _answer: R) -> Self | None:
        """The request that carries on after this answer if the connection breaks, or None if none can."""
        return self


class Api(Protocol):
    async def call(self, request: Call[R]) -> R: ...

    def stream(self, request: Stream[R]) -> AsyncGenerator[R]: ...


def answer_type(request_type: type) -> Any:
    return typing.get_args(request_type.__orig_bases__[0])[0]  # type: ignore[attr-defined]


class Outcome(msgspec.Struct, frozen=True):
    """What came of asking to cancel, reprioritise or preempt jobs."""

    accepted: list[str]
    skipped: dict[str, str]
    """Why nothing was asked, for each of the other jobs."""


class JobPage(msgspec.Struct, frozen=True):
    jobs: list[JobInfo]
    total: int
    """How many jobs match, whatever the limit."""


class OutputPage(msgspec.Struct, frozen=True):
    attempt: int
    frames: list[tuple[int, bytes]]
    """Bytes in the order that they were written, each piece with its stream: 1 or 2."""
    next_offset: int


class LogPage(msgspec.Struct, frozen=True):
    partitions: int
    messages: list[Message]
    base: Base | None = None


class PartitionStatus(msgspec.Struct, frozen=True):
    partition: int
    folded: int
    """How many messages."""
    behind_s: float
    """For how long the fold has been short of an end that the log was seen to have."""
    view_lag: dict[str, int]
    """For each view, how many of the folded messages it lacks."""


class Status(msgspec.Struct, frozen=True, kw_only=True):
    """Of one process. What its roles have no part in is None."""

    ready: bool
    problems: list[str]
    roles: list[str]
    leading: bool | None
    epoch: int | None
    writes: list[int] | None
    """The partitions that are this ingester's share."""
    partitions: list[PartitionStatus]


class Submit(Call[dict[str, str]], frozen=True):
    """Serialised sequences of `SubmitJob`s with ids. Answers with the original for each id that is a duplicate."""

    sequences: list[bytes]


class DryRun(Call[list[Preview]], frozen=True):
    """As `Submit`, but it only says what would become of each job."""

    sequences: list[bytes]


class Rerun(Call[dict[str, str]], frozen=True):
    """Of the jobs that are named, or of a queue's job set. Answers with the new id for each job that runs again."""

    job_ids: list[str] = []
    job_set: tuple[str, str] | None = None
    states: tuple[JobState, ...] = ()
    into: str | None = None


class Why(Call[Explanation], frozen=True):
    job_id: str


class Cancel(Call[Outcome], frozen=True):
    job_ids: list[str]
    reason: str = ""
    within: tuple[str, str] | None = None
    """A queue and job set, outside which an id counts as unknown."""
    hurry: bool = False


class Reprioritize(Call[Outcome], frozen=True):
    job_ids: list[str]
    priority: float
    within: tuple[str, str] | None = None


class Preempt(Call[Outcome], frozen=True):
    job_ids: list[str]
    reason: str = ""
    within: tuple[str, str] | None = None


class CancelJobSet(Call[int], frozen=True):
    """Answers with the number of live jobs that it applies to."""

    queue: str
    job_set: str
    states: tuple[JobState, ...] = ()
    reason: str = ""
    hurry: bool = False


class ReprioritizeJobSet(Call[int], frozen=True):
    queue: str
    job_set: str
    priority: float


class PutQueue(Call[None], frozen=True):
    """Creates a queue, or changes the settings that are given."""

    name: str
    priority_factor: float | None = None
    cordoned: bool | None = None
    labels: Mapping[str, str] | None = None
    details: bytes | None = None
    must_exist: bool = False
    parent: str | None = None
    pool: str | None = None
    """An empty parent or pool is none."""
    limits: Mapping[str, str] | None = None
    owners: list[str] | None = None
    group_owners: list[str] | None = None
    """They replace the users, and the groups, that have every verb."""
    owned_by_default: bool = True
    """Without `owners`, whether the caller is to own a queue that is new or gets new `details`."""


class DeleteQueue(Call[bool], frozen=True):
    """Answers whether it existed."""

    name: str


class CheckQueue(Call[None], frozen=True):
    """Fails as a submit to this queue would, of a job with this class and pool."""

    name: str
    priority_class: str = ""
    pool: str = ""


class ListQueues(Call[list[QueueInfo]], frozen=True):
    pass


class HasKubernetes(Call[bool], frozen=True):
    """Whether pod specs become pods in this cluster."""


class ListNodes(Call[list[NodeInfo]], frozen=True):
    pass


class CordonExecutor(Call[None], frozen=True):
    name: str
    cordoned: bool
    reason: str = ""


class DrainExecutor(Stream[int], frozen=True):
    """Cordons it, and tells how many runs it has until that is 0."""

    name: str
    requeue: bool = False
    reason: str = ""


class RemoveExecutor(Call[None], frozen=True):
    name: str
    force: bool = False


class GetStatus(Call[Status], frozen=True):
    pass


class GetJob(Call[JobInfo], frozen=True):
    job_id: str


class GetRuns(Call[list[RunInfo]], frozen=True):
    job_id: str


class RebuildViews(Call[int], frozen=True):
    """Answers with the number of jobs that the views then hold."""


class ReadLog(Stream[LogPage], frozen=True):
    """The whole log. The first page has no messages, and the base of a trimmed log."""

    follow: bool = False

    def after(self, _answer: LogPage) -> None:
        return None


class ListJobs(Stream[JobPage], frozen=True):
    queue: str | None = None
    job_set: str | None = None
    states: tuple[JobState, ...] = ()
    limit: int | None = None
    among: tuple[str, ...] | None = None
    """Only in these queues."""

    def after(self, _answer: JobPage) -> None:
        return None


class FollowJobs(Stream[list[JobInfo]], frozen=True):
    """Tells of each job when it has ended, and perhaps when it runs. A slow reader sees only the latest state.

    An empty page follows the jobs that had ended already, if there are others to wait for.
    """

    job_ids: list[str]
    running_too: bool = False


class FollowJobSet(Stream[JobSetInfo], frozen=True):
    """The set's counts now and then, until it has no live job."""

    queue: str
    job_set: str


class ReadEvents(Stream[list[EventInfo]], frozen=True):
    queue: str
    job_set: str
    after_id: str = ""
    follow: bool = False
    until_inactive: bool = False

    def after(self, answer: list[EventInfo]) -> Self:
        return msgspec.structs.replace(self, after_id=answer[-1].id)


class ReadOutput(Stream[OutputPage], frozen=True):
    """One run's output, by default the last's. With `follow`, that of later runs too, until the job ends."""

    job_id: str
    attempt: int | None = None
    offset: Annotated[int, msgspec.Meta(ge=0, le=1 << 62)] = 0
    follow: bool = False
    tail: Annotated[int, msgspec.Meta(ge=0)] | None = None
    since_ns: int = 0
    """These two cut what the first run has written so far."""

    def after(self, answer: OutputPage) -> Self:
        return msgspec.structs.replace(self, attempt=answer.attempt, offset=answer.next_offset, tail=None, since_ns=0)
