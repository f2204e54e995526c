"""From specs to sequences with ids. The ids are minted here, once, so a repeated request makes no second job."""

from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence

import msgspec

from armada_py.api import calls
from armada_py.client.arguments import check_optional_text
from armada_py.errors import ArmadaError, InvalidInputError
from armada_py.events import EventSequence, ids, pb
from armada_py.spec.job import JobSpec
from armada_py.spec.names import check_names
from armada_py.spec.submit import expand_job_id, templates
from armada_py.text import suggestion

_JOBS_PER_REQUEST = 20_000
_BYTES_PER_REQUEST = 16 << 20


class Submission(msgspec.Struct, frozen=True):
    queue: str
    job_set: str
    jobs: Sequence[JobSpec]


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
    if spec.array is not None:
        raise InvalidInputError("array: an array is many jobs, so submit it with `submit_many`")
    return spec


def requests_for(submissions: Iterable[Submission], default_workdir: str = "") -> Iterator[list[EventSequence]]:
    """Groups of sequences, each small enough for one request. A wrong job raises before the first is given."""
    checked = []
    for submission in submissions:
        check_names(submission.queue, submission.job_set)
        check_optional_text(submission.queue, "queue")  # A path passes for a name there, but not in a message.
        check_optional_text(submission.job_set, "job_set")
        checked.append((submission, [_templates(job, at, default_workdir) for at, job in enumerate(submission.jobs)]))
    return _grouped(checked)


def job_ids_in(sequences: Iterable[EventSequence]) -> list[str]:
    return [event.submitJob.job_id for sequence in sequences for event in sequence.events]


async def submit(api: calls.Api, requests: Iterable[list[EventSequence]]) -> AsyncGenerator[list[str]]:
    """The job ids of each request in order, once it is durable. A duplicate's id is its original's."""
    accepted = 0
    for sequences in requests:
        try:
            originals = await api.call(calls.Submit([sequence.SerializeToString() for sequence in sequences]))
        except ArmadaError as error:
            if not accepted:
                raise
            raise type(error)(f"{error} (the first {accepted:,} jobs were accepted)") from error
        job_ids = [originals.get(job_id, job_id) for job_id in job_ids_in(sequences)]
        accepted += len(job_ids)
        yield job_ids


def _templates(job: JobSpec, index: int, default_workdir: str) -> Iterator[pb.SubmitJob]:
    if not isinstance(job, JobSpec):
        raise InvalidInputError(f"jobs[{index}]: must be a JobSpec, not {type(job).__name__}")
    return templates(job, default_workdir=default_workdir)


def _grouped(checked: list[tuple[Submission, list[Iterator[pb.SubmitJob]]]]) -> Iterator[list[EventSequence]]:
    job_ids = ids.new_job_ids()
    request: list[EventSequence] = []
    count = size = 0
    for submission, jobs in checked:
        sequence = None
        for members in jobs:
            member_size = 0
            for template in members:
                if sequence is None:
                    sequence = EventSequence(queue=submission.queue, job_set_name=submission.job_set)
                    request.append(sequence)
                body, job_id = sequence.events.add(submitJob=template).submitJob, next(job_ids)
                ids.set_job_id(body, job_id)
                expand_job_id(body, job_id)
                member_size = member_size or body.ByteSize()
                count, size = count + 1, size + member_size
                if count == _JOBS_PER_REQUEST or size > _BYTES_PER_REQUEST:
                    yield request
                    request, sequence, count, size = [], None, 0, 0
    if request:
        yield request
