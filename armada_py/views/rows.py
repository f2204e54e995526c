"""A folded job as rows. Views, live updates and replay all show a job through these."""

import functools
import hashlib
from collections.abc import Iterator, Sequence

from armada_py.events import pb
from armada_py.state.fold import Folded
from armada_py.state.model import NO_RESULT, Job
from armada_py.state.states import JobState, RunState
from armada_py.views.tables import JobRow, RunRow


def changed_jobs(batch: Sequence[Folded]) -> dict[Job, JobState | None]:
    """Every job that the batch changed, with its state before the batch, or None if it is new."""
    changed: dict[Job, JobState | None] = {}
    for folded in reversed(batch):  # So that the earliest state is the one that stays.
        changed.update(folded.changes)
    return changed


def digest_of(data: bytes) -> bytes:
    """Stands, in an index, for what may be too long for one."""
    return hashlib.blake2b(data, digest_size=16).digest()


@functools.lru_cache(maxsize=256)
def _digests(shape: bytes) -> tuple[bytes, bytes | None]:
    uri = pb.SubmitJob.FromString(shape).external_job_uri
    return digest_of(shape), digest_of(uri.encode()) if uri else None


def job_row(job: Job) -> JobRow:
    run = job.runs[-1] if job.runs else None
    if len(job.runs) > 1:  # Of concurrent runs, the one that succeeded need not be the last.
        run = next((each for each in job.runs if each.state is RunState.SUCCEEDED), run)
    result = run.result if run else NO_RESULT
    job_set, ending = job.job_set, job.ending
    return JobRow(
        job.id,
        job_set.partition,
        job.ordinal,
        job_set.queue,
        job_set.name,
        job.owner,
        job.client_id,
        job.array_index,
        *_digests(job.shape.data),
        str(job.state),
        job.priority,
        len(job.runs),
        run.node if run else "",
        result.exit_code,
        result.signal,
        result.peak_memory_bytes,
        result.cpu_ms,
        result.output_bytes,
        ending.cause.value if ending else "",
        ending.message if ending else "",
        ending.by if ending else "",
        job.duplicate_of,
        job.submitted_ns,
        run.started_ns if run else 0,
        job.changed_ns,
    )


def run_rows(job: Job) -> Iterator[RunRow]:
    for attempt, run in enumerate(job.runs, start=1):
        if run.is_waiting:
            continue  # It may be withdrawn, and rows are never taken back.
        result, ending = run.result, run.ending
        yield RunRow(
            job.id,
            job.job_set.partition,
            job.ordinal,
            attempt,
            run.id,
            run.executor,
            run.node,
            run.pool,
            str(run.state),
            result.exit_code,
            result.signal,
            result.peak_memory_bytes,
            result.cpu_ms,
            result.output_bytes,
            ending.cause.value if ending else "",
            ending.message if ending else "",
            run.leased_ns,
            run.pending_ns,
            run.started_ns,
            run.ended_ns,
        )
