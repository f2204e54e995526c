"""Job files, as `run` and `submit` take them."""

from collections.abc import Iterable, Mapping

import msgspec

from armada_py.api import calls
from armada_py.cli.printing import remark
from armada_py.client.submitting import Submission
from armada_py.errors import InvalidInputError, NotFoundError
from armada_py.executor.launches import not_honoured, program_for
from armada_py.spec.job import JobSpec, class_and_pool, count_of
from armada_py.spec.submit import templates
from armada_py.state.model import DEFAULT_QUEUE


class Work(msgspec.Struct, frozen=True):
    submissions: list[Submission]
    places: dict[str, str] = {}
    """Where a file names each queue."""
    class_places: dict[tuple[str, str], str] = {}

    @property
    def jobs(self) -> Iterable[JobSpec]:
        return (job for submission in self.submissions for job in submission.jobs)

    @property
    def count(self) -> int:
        return sum(map(count_of, self.jobs))


def read_work(
    path: str, queue: str | None, job_set: str | None, default_job_set: str, overrides: Mapping[str, object] = {}
) -> Work:
    """Flags win over the file. Its warnings are printed."""
    from armada_py.spec.files import load_job_file

    file = load_job_file(path)
    for warning in file.warnings:
        remark(f"warning: {warning}")
    work = Work([], {})
    for batch in file.batches:
        try:
            jobs = [_overridden(job, overrides) for job in batch.jobs] if overrides else batch.jobs
        except InvalidInputError as error:
            raise InvalidInputError(f"{path} with these flags: {error}") from None
        in_queue = batch.queue or DEFAULT_QUEUE if queue is None else queue
        work.submissions.append(
            Submission(in_queue, batch.job_set or default_job_set if job_set is None else job_set, jobs)
        )
        for names, place in batch.class_places.items():
            work.class_places.setdefault(names, place)
        if queue is None:
            work.places.setdefault(in_queue, batch.queue_place)
    return work


def _overridden(job: JobSpec, overrides: Mapping[str, object]) -> JobSpec:
    """`--env` and `--resource` set the names that they give, and keep the file's others."""
    merged = {
        field: {**(getattr(job, field) or {}), **value} if isinstance(value, dict) else value
        for field, value in overrides.items()
    }
    return msgspec.structs.replace(job, **merged)


async def check_queues(api: calls.Api, work: Work, advice: str = "") -> None:
    """Before anything is submitted, so that a file is taken whole or not at all."""
    for queue in dict.fromkeys(submission.queue for submission in work.submissions):
        try:
            await api.call(calls.CheckQueue(queue))
        except NotFoundError as error:
            place = f"{work.places[queue]}: " if queue in work.places else ""
            cause = f"{str(error).partition(' does not exist.')[0]} does not exist. {advice}" if advice else error
            raise NotFoundError(f"{place}{cause}") from None
    for names in filter(any, dict.fromkeys(map(class_and_pool, work.jobs))):
        try:
            await api.call(calls.CheckQueue(DEFAULT_QUEUE, *names))
        except InvalidInputError as error:
            raise InvalidInputError(
                f"{work.class_places[names]}: {error}" if names in work.class_places else str(error)
            ) from None


async def notice_what_is_not_used(api: calls.Api, work: Work) -> None:
    jobs = [job for job in work.jobs if (job.pod_spec or job.ingress or job.services) and not job.image]
    shapes = [next(templates(job)).SerializeToString() for job in jobs]
    if not shapes:
        return
    programs = list(map(program_for, shapes))
    if await api.call(calls.HasKubernetes()):  # A job with an image then becomes a pod, or is refused.
        programs = [each for each in programs if not any(container.image for container in each.init + each.main)]
    if names := not_honoured(programs):
        listed = ", ".join("the image" if name == "image" else name for name in names)
        remark(f"note: containers run as local processes, so {listed} {'are' if len(names) > 1 else 'is'} not used")
