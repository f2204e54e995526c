"""From specs to sequences with ids. The ids are minted here, once, so a repeated request makes no second job."""

import itertools
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from armada_py.api import calls
from armada_py.client.arguments import check_optional_text
from armada_py.errors import ArmadaError, InvalidInputError
from armada_py.events import EventSequence, ids, pb
from armada_py.spec.graph import Edge, Position, parents_of, repoint
from armada_py.spec.job import JobSpec, count_of
from armada_py.spec.names import check_names
from armada_py.spec.submit import expand_job_id, templates
from armada_py.text import suggestion
from armada_py.views.answers import Preview

JOBS_PER_REQUEST = 20_000
_BYTES_PER_REQUEST = 4 << 20


class Submission(msgspec.Struct, frozen=True):
    queue: str
    job_set: str
    jobs: Sequence[JobSpec]


class _Spec(NamedTuple):
    queue: str
    job_set: str
    job_ids: list[str]
    members: Iterator[pb.SubmitJob]
    is_gang: bool
    has_items: bool


class Requests:
    """Groups of sequences, each small enough for one request, and made only when it is asked for."""

    def __init__(self, groups: Iterator[list[EventSequence]], total: int) -> None:
        self._groups = groups
        self.total = total

    def __iter__(self) -> Iterator[list[EventSequence]]:
        return self._groups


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
    batches, specs, new_ids = [], {}, ids.new_job_ids()
    for batch, submission in enumerate(submissions):
        queue, job_set = submission.queue, submission.job_set
        check_names(queue, job_set)
        check_optional_text(queue, "queue")  # A path passes for a name there, but not in a message.
        check_optional_text(job_set, "job_set")
        batches.append(submission.jobs)
        for index, job in enumerate(submission.jobs):
            if not isinstance(job, JobSpec):
                raise InvalidInputError(f"jobs[{index}]: must be a JobSpec, not {type(job).__name__}")
            job_ids = list(itertools.islice(new_ids, count_of(job)))
            members = templates(job, default_workdir=default_workdir, first_id=job_ids[0])
            specs[batch, index] = _Spec(queue, job_set, job_ids, members, bool(job.gang), bool(job.items))
    return Requests(_grouped(specs, parents_of(batches)), sum(len(spec.job_ids) for spec in specs.values()))


def job_ids_in(sequences: Iterable[EventSequence]) -> list[str]:
    return [event.submitJob.job_id for sequence in sequences for event in sequence.events]


async def submit(api: calls.Api, requests: Iterable[list[EventSequence]]) -> AsyncGenerator[list[str]]:
    """The job ids of each request in order, once it is durable. A duplicate's id is its original's."""
    accepted, originals = 0, dict[str, str]()
    for sequences in requests:
        repoint(sequences, originals)
        try:
            originals |= await api.call(calls.Submit([sequence.SerializeToString() for sequence in sequences]))
        except ArmadaError as error:
            if not accepted:
                raise
            raise type(error)(f"{error} (the first {accepted:,} jobs were accepted)") from error
        job_ids = [originals.get(job_id, job_id) for job_id in job_ids_in(sequences)]
        accepted += len(job_ids)
        yield job_ids


async def dry_run(api: calls.Api, requests: Iterable[list[EventSequence]]) -> list[Preview]:
    """Of the first request's jobs."""
    return await api.call(calls.DryRun([each.SerializeToString() for each in next(iter(requests), [])]))


def _grouped(specs: dict[Position, _Spec], edges: dict[Position, list[Edge]]) -> Iterator[list[EventSequence]]:
    """A request never ends within a gang, or before a job that one of its jobs is after."""
    request: list[EventSequence] = []
    count = size = 0
    last_named, batch, sequence = (0, -1), -1, EventSequence()
    for position, spec in specs.items():
        parents = [
            pb.Dependency(job_id=job_id, on=edge.on)
            for edge in edges.get(position, ())
            for job_id in ([edge.parent] if isinstance(edge.parent, str) else specs[edge.parent].job_ids)
        ]
        if parents:
            last_named = max(
                last_named, *(edge.parent for edge in edges[position] if not isinstance(edge.parent, str)), (0, -1)
            )
        member_size = 0
        for job_id, template in zip(spec.job_ids, spec.members, strict=True):
            is_full = count >= JOBS_PER_REQUEST or size > _BYTES_PER_REQUEST
            if is_full and last_named < position and not (spec.is_gang and member_size):
                yield request
                request, count, size = [], 0, 0
            if not request or batch != position[0]:
                batch, sequence = position[0], EventSequence(queue=spec.queue, job_set_name=spec.job_set)
                request.append(sequence)
            body = sequence.events.add(submitJob=template).submitJob
            ids.set_job_id(body, job_id)
            expand_job_id(body, job_id)
            if parents:
                body.options.after.extend(parents)
            member_size = body.ByteSize() if not member_size or spec.has_items else member_size
            count, size = count + 1, size + member_size
    if request:
        yield request
