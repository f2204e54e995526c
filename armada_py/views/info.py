"""What users see of jobs, runs, queues and nodes, in Python and as JSON. These names and keys are public."""

import functools
import shlex
from datetime import UTC, datetime, timedelta

import msgspec

from armada_py import markup
from armada_py.spec.directives import WorkflowState
from armada_py.spec.program import program_of
from armada_py.state.model import Job
from armada_py.state.states import JobState, RunState
from armada_py.views.answers import ShareInfo
from armada_py.views.rows import job_row
from armada_py.views.tables import JobRow, RunRow

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class JobInfo(msgspec.Struct, frozen=True, kw_only=True):
    """A job at one moment. The exit code, node and figures are those of its last run."""

    job_id: str
    queue: str
    job_set: str
    name: str
    state: JobState
    priority: int
    runs: int
    exit_code: int | None
    signal: int | None
    cause: str | None
    """Why it ended, unless by success: `error`, `out_of_memory`, `timeout` and so on."""
    message: str
    ended_by: str | None
    """Who cancelled or preempted it."""
    command: tuple[str, ...]
    owner: str
    client_id: str | None
    array_index: int | None
    duplicate_of: str | None
    node: str | None
    submitted: datetime | None
    started: datetime | None
    finished: datetime | None
    peak_memory_bytes: int
    cpu_seconds: float
    output_bytes: int
    workflow_state: str | None = None
    """For a job with `#DW` directives: Proposal, Setup, DataIn, PreRun, PostRun, DataOut or Teardown."""
    ports: dict[str, int] = {}
    """Those that it has while it runs."""

    @property
    def succeeded(self) -> bool:
        return self.state is JobState.SUCCEEDED

    def _repr_html_(self) -> str:
        facts = {
            "job": self.job_id,
            "queue": self.queue,
            "job set": self.job_set,
            "command": shlex.join(self.command),
            "submitted": self.submitted,
            "node": self.node,
            "time": markup.time_between(self.started, self.finished),
            "runs": self.runs if self.runs > 1 else None,
            "exit code": self.exit_code,
            "message": self.message,
        }
        return markup.card(self.name or "job", self.state, facts)


class RunInfo(msgspec.Struct, frozen=True, kw_only=True):
    """One attempt at a job."""

    run_id: str
    job_id: str
    attempt: int
    state: RunState
    executor: str
    node: str
    exit_code: int | None
    signal: int | None
    cause: str | None
    message: str
    leased: datetime | None
    started: datetime | None
    finished: datetime | None
    peak_memory_bytes: int
    cpu_seconds: float
    output_bytes: int


class JobSetInfo(msgspec.Struct, frozen=True, kw_only=True):
    queue: str
    job_set: str
    counts: dict[JobState, int]
    """How many of its jobs are in each state."""

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def live(self) -> int:
        return sum(count for state, count in self.counts.items() if not state.ended)

    @property
    def succeeded(self) -> bool:
        return self.counts[JobState.SUCCEEDED] == self.total

    def _repr_html_(self) -> str:
        counts = {str(state): f"{count:,}" for state, count in self.counts.items() if count}
        return markup.card(self.job_set, "", {"queue": self.queue, **counts})


class EventInfo(msgspec.Struct, frozen=True, kw_only=True):
    """One step in the life of a job."""

    id: str
    """Opaque. A stream can be resumed after it."""
    time: datetime | None
    job_id: str
    event: str
    """As Armada's API names it: `submitted`, `queued`, `leased`, `pending`, `running`, `succeeded` and so on."""
    detail: str


class QueueInfo(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    priority_factor: float
    cordoned: bool
    labels: dict[str, str]
    queued: int
    running: int
    """Jobs that hold room: leased, pending or running."""
    parent: str | None
    pool: str | None
    limits: dict[str, str]
    fair_share: float
    actual_share: float
    demand: float
    """Those of `pools`, each weighted by its pool's CPUs. They count the queues under this one too."""
    pools: dict[str, ShareInfo]
    permissions: dict[str, list[str]] = {}
    """The verbs of each subject, such as `User:ann` or `Group:support`."""


class NodeInfo(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    executor: str
    pool: str
    status: str
    """`ready`, `cordoned`, `not ready`, `silent` (its executor has stopped or misses heartbeats) or `lost`."""
    labels: dict[str, str]
    taints: list[str]
    cordon_reason: str | None
    """None unless it is cordoned."""
    runs: int
    capacity: dict[str, str]
    allocated: dict[str, str]
    """Quantities by resource, as in job files."""


def moment(at_ns: int) -> datetime | None:
    return _EPOCH + timedelta(microseconds=at_ns // 1000) if at_ns else None


def fate(job: JobInfo) -> str:
    """Such as `failed: exited with code 3`."""
    by = f" by {job.ended_by}" if job.ended_by else ""
    after = f" after {job.runs} runs" if job.runs > 1 else ""
    return f"{job.state}{by}{after}{': ' if job.message else ''}{job.message}"


def describe(job: Job) -> JobInfo:
    return with_progress(job_info(job_row(job), job.shape.data), job)


def with_progress(info: JobInfo, job: object) -> JobInfo:
    """Adds what only the state knows of a live job, if `job` is one."""
    if not isinstance(job, Job) or info.state.ended or not (progress := job.progress).stamp:
        return info
    workflow_state = progress.workflow_state or info.workflow_state
    return msgspec.structs.replace(info, workflow_state=workflow_state, ports=dict(progress.ports))


def job_info(row: JobRow, shape: bytes) -> JobInfo:
    name, command, has_directives = _gist(shape)
    state = JobState(row.state)
    return JobInfo(
        job_id=row.job_id,
        queue=row.queue,
        job_set=row.job_set,
        name=name,
        state=state,
        priority=row.priority,
        runs=row.runs,
        exit_code=row.exit_code,
        signal=row.signal or None,
        cause=row.cause or None,
        message=f"its client id belongs to job {row.duplicate_of}" if row.duplicate_of else row.message,
        ended_by=row.ended_by or None,
        command=command,
        owner=row.owner,
        client_id=row.client_id or None,
        array_index=row.array_index,
        duplicate_of=row.duplicate_of or None,
        node=row.node or None,
        submitted=moment(row.submitted_ns),
        started=moment(row.started_ns),
        finished=moment(row.changed_ns) if state.ended else None,
        peak_memory_bytes=row.peak_memory_bytes,
        cpu_seconds=row.cpu_ms / 1000,
        output_bytes=row.output_bytes,
        workflow_state=(WorkflowState.TEARDOWN if state.ended else WorkflowState.PROPOSAL).value
        if has_directives
        else None,
    )


def run_info(row: RunRow) -> RunInfo:
    return RunInfo(
        run_id=row.run_id,
        job_id=row.job_id,
        attempt=row.attempt,
        state=RunState(row.state),
        executor=row.executor,
        node=row.node,
        exit_code=row.exit_code,
        signal=row.signal or None,
        cause=row.cause or None,
        message=row.message,
        leased=moment(row.leased_ns),
        started=moment(row.started_ns),
        finished=moment(row.ended_ns),
        peak_memory_bytes=row.peak_memory_bytes,
        cpu_seconds=row.cpu_ms / 1000,
        output_bytes=row.output_bytes,
    )


@functools.lru_cache(maxsize=256)
def _gist(shape: bytes) -> tuple[str, tuple[str, ...], bool]:
    program = program_of(shape)
    return program.name, program.main[0].argv if program.main else (), program.has_directives
