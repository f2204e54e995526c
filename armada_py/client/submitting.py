"""From specs to sequences with ids. The ids are minted here, once, so a repeated request makes no second job."""

import itertools
from collections import Counter
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from armada_py.api import calls
from armada_py.api.workload_calls import CheckQuota
from armada_py.client.arguments import check_optional_text, checked
from armada_py.errors import ArmadaError, InvalidInputError, LimitError
from armada_py.events import EventSequence, ids, pb, wire
from armada_py.events.batching import MAX_EVENTS
from armada_py.spec.graph import Edge, Position, parents_of, repoint
from armada_py.spec.job import JobSpec, count_of, indexes_of
from armada_py.spec.names import check_names
from armada_py.spec.submit import Lookalikes, expand_job_id, templates
from armada_py.spec.terms import charge_of
from armada_py.state.shapes import Shape
from armada_py.text import suggestion
from armada_py.views.answers import Preview

JOBS_PER_REQUEST = 20_000
_BYTES_PER_REQUEST = 4 << 20


class Submission(msgspec.Struct, frozen=True):
    queue: str
    job_set: str
    jobs: Sequence[JobSpec]


class _Spec(NamedTuple):
    job_ids: Sequence[str]
    members: Iterable[bytes]
    """Serialised, without ids."""
    is_gang: bool = False


class Request(msgspec.Struct):
    """As many jobs as go in one call."""

    job_ids: list[str] = []
    serialised: list[bytes] = []
    """Their sequences. Each fits a message as a rule, so the server need not cut it."""

    def sequences(self) -> list[EventSequence]:
        return list(map(EventSequence.FromString, self.serialised))

    def add(self, submission: Submission, events: list[bytes]) -> None:
        header = EventSequence(queue=submission.queue, job_set_name=submission.job_set).SerializeToString()
        self.serialised += [
            b"".join([header, *events[at : at + MAX_EVENTS]]) for at in range(0, len(events), MAX_EVENTS)
        ]


class Requests:
    """Each is made only when it is asked for."""

    def __init__(self, requests: Iterator[Request], total: int, submissions: Sequence[Submission]) -> None:
        self._requests = requests
        self.submissions = submissions
        self.total = total

    def __iter__(self) -> Iterator[Request]:
        return self._requests


def one_job(job: JobSpec | str | Sequence[str] | None, options: dict[str, object]) -> JobSpec:
    """What `submit` was given, as a spec."""
    if isinstance(job, JobSpec) and options:
        raise InvalidInputError(f"{', '.join(options)}: set it in the JobSpec, or give a command in place of one")
    for name in options:
        if name not in JobSpec.__struct_fields__:
            raise InvalidInputError(f"{name}: a job has no such field.{suggestion(name, JobSpec.__struct_fields__)}")
    if job is not None and "command" in options:
        raise InvalidInputError("command: it is given twice")
    spec = job if isinstance(job, JobSpec) else JobSpec(**{"command": job, **options})  # type: ignore[arg-type]
    if field := next((name for name in ("array", "items", "gang") if getattr(spec, name) is not None), None):
        raise InvalidInputError(f"{field}: that makes many jobs, so submit it with `submit_many`")
    return spec


def requests_for(submissions: Iterable[Submission], default_workdir: str = "") -> Requests:
    """A wrong job raises here, before any is sent."""
    submissions = list(submissions)
    for submission in submissions:
        check_names(submission.queue, submission.job_set)
        check_optional_text(submission.queue, "queue")  # A path passes for a name there, but not in a message.
        check_optional_text(submission.job_set, "job_set")
        for index, job in enumerate(submission.jobs):
            if not isinstance(job, JobSpec):
                raise InvalidInputError(f"jobs[{index}]: must be a JobSpec, not {type(job).__name__}")
    edges, new_ids = parents_of([each.jobs for each in submissions]), ids.new_job_ids()
    specs = [list(_specs(each.jobs, new_ids, default_workdir, may_join=not edges)) for each in submissions]
    total = sum(len(spec.job_ids) for batch in specs for spec in batch)
    return Requests(_grouped(submissions, specs, edges), total, submissions)


async def submit(api: calls.Api, requests: Iterable[Request]) -> AsyncGenerator[list[str]]:
    """The job ids of each request in order, once it is durable. A duplicate's id is its original's."""
    accepted, originals = 0, dict[str, str]()
    for request in requests:
        if not accepted and isinstance(requests, Requests) and len(request.job_ids) < requests.total:
            await check_whole(api, requests.submissions)
        serialised = request.serialised
        if originals:
            repoint(sequences := request.sequences(), originals)
            serialised = [sequence.SerializeToString() for sequence in sequences]
        try:
            originals |= await api.call(calls.Submit(serialised))
        except ArmadaError as error:
            if not accepted:
                raise
            raise type(error)(f"{error} (the first {accepted:,} jobs were accepted)") from error
        job_ids = list(map(originals.get, request.job_ids, request.job_ids))
        accepted += len(job_ids)
        yield job_ids


async def check_quotas(api: calls.Api, submissions: Sequence[Submission]) -> None:
    """Raises LimitError, as a submit of them all would."""
    for queue in dict.fromkeys(submission.queue for submission in submissions):
        if await api.call(checked(CheckQuota(queue))):
            jobs = [job for submission in submissions if submission.queue == queue for job in submission.jobs]
            await api.call(CheckQuota(queue, _charge_of(jobs)))


async def check_whole(api: calls.Api, submissions: Sequence[Submission]) -> None:
    """A quota must not cut a submit between two requests. A job with a client id may be no new one."""
    new = [msgspec.structs.replace(each, jobs=[job for job in each.jobs if not job.client_id]) for each in submissions]
    try:
        await check_quotas(api, new)
    except LimitError:
        raise
    except ArmadaError:  # The submit will meet the same, unless the server is of a release without quotas.
        return


def _charge_of(jobs: Sequence[JobSpec]) -> dict[str, float]:
    charge, lookalikes = Counter[str](), Lookalikes("")
    for index, job in enumerate(jobs):
        if not isinstance(job, JobSpec):
            raise InvalidInputError(f"jobs[{index}]: must be a JobSpec, not {type(job).__name__}")
        count = count_of(job)
        data = next(templates(job)).SerializeToString() if indexes_of(job) else lookalikes.serialised(job)
        charge.update({name: count * milli for name, milli in charge_of(Shape(data, False, False).terms.requirements)})
    return {name: float(milli) for name, milli in charge.items()}


async def check_may_follow(api: calls.Api, queue: str) -> None:
    """For a caller who will wait for its jobs. Refused only afterwards, it would leave them running unseen."""
    async for _ in api.stream(calls.ListJobs(queue, limit=1)):
        pass


async def dry_run(api: calls.Api, requests: Iterable[Request]) -> list[Preview]:
    """Of the first request's jobs."""
    return await api.call(calls.DryRun(next(iter(requests), Request()).serialised))


def _specs(jobs: Sequence[JobSpec], new_ids: Iterator[str], workdir: str, *, may_join: bool) -> Iterator[_Spec]:
    """One for each job spec. If none is named by its position, neighbours that have no members share one."""
    lookalikes = Lookalikes(workdir)
    for are_single, some in itertools.groupby(jobs, lambda job: job.array is None and not job.items and not job.gang):
        if are_single:
            for run in [list(some)] if may_join else ([job] for job in some):
                yield _Spec(list(itertools.islice(new_ids, len(run))), list(map(lookalikes.serialised, run)))
            continue
        for job in some:
            job_ids = list(itertools.islice(new_ids, count_of(job)))
            members = templates(job, default_workdir=workdir, first_id=job_ids[0])
            yield _Spec(job_ids, map(pb.SubmitJob.SerializeToString, members), bool(job.gang))


def _grouped(
    submissions: list[Submission], specs: list[list[_Spec]], edges: dict[Position, list[Edge]]
) -> Iterator[Request]:
    """A request never ends within a gang, or before a job that one of its jobs is after."""
    request, size, last_named = Request(), 0, (0, -1)
    for batch, submission in enumerate(submissions):
        events: list[bytes] = []
        for index, (job_ids, members, is_gang) in enumerate(specs[batch]):
            position, parents = (batch, index), b""
            if own := edges.get(position):
                parents = _dependencies(own, specs)
                last_named = max([last_named, *(edge.parent for edge in own if not isinstance(edge.parent, str))])
            may_split = last_named < position
            completed = (
                (_expanded(data, job_id) if b"{JobId}" in data else data) + parents
                for job_id, data in zip(job_ids, members, strict=False)
            )
            for job_id, event in zip(job_ids, wire.submit_events(job_ids, completed), strict=True):
                if may_split and (len(request.job_ids) >= JOBS_PER_REQUEST or size > _BYTES_PER_REQUEST):
                    request.add(submission, events)
                    yield request
                    request, size, events = Request(), 0, []
                request.job_ids.append(job_id)
                events.append(event)
                size += len(event)
                may_split = may_split and not is_gang
        request.add(submission, events)
    if request.job_ids:
        yield request


def _expanded(data: bytes, job_id: str) -> bytes:
    submit = pb.SubmitJob.FromString(data)
    expand_job_id(submit, job_id)
    return submit.SerializeToString()


def _dependencies(edges: list[Edge], specs: list[list[_Spec]]) -> bytes:
    """To be put after a serialised job, with which they then merge."""
    after = [
        pb.Dependency(job_id=job_id, on=on)
        for parent, on, _ in edges
        for job_id in ([parent] if isinstance(parent, str) else specs[parent[0]][parent[1]].job_ids)
    ]
    return pb.SubmitJob(options=pb.JobOptions(after=after)).SerializeToString()
