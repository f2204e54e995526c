"""A folded job as rows. Views, live updates and replay all show a job through these."""

import functools
import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

from armada_py.events import pb
from armada_py.state.fold import Folded, states_before
from armada_py.state.model import NO_RESULT, Job
from armada_py.state.states import LIVE_JOB_STATES, JobState, RunState
from armada_py.views.tables import JobRow, RunRow

_URI_TAG = pb.SubmitJob(external_job_uri="?").SerializeToString()[:-2]
_STATE_NAMES = {state: state.value for state in (*JobState, *RunState)}

Digests = tuple[bytes, bytes | None]
"""Of a shape, and of the external URI in it."""

changed_jobs = states_before


def ended_jobs(batch: Iterable[Folded]) -> set[Job]:
    """A job's end is the one change to it that lies in just one batch, wherever batches are cut."""
    return {job for folded in batch for job in folded.changes if job.state not in LIVE_JOB_STATES}


def digest_of(data: bytes) -> bytes:
    """Stands, in an index, for what may be too long for one."""
    return hashlib.blake2b(data, digest_size=16).digest()


def digests_of(shape: bytes) -> Digests:
    uri = pb.SubmitJob.FromString(shape).external_job_uri if _URI_TAG in shape else ""
    return digest_of(shape), digest_of(uri.encode()) if uri else None


_recent_digests = functools.lru_cache(maxsize=256)(digests_of)


def job_row(job: Job) -> JobRow:
    return JobRow._make(job_values(job, _recent_digests(job.shape.data)))


def job_values(job: Job, digests: Digests) -> tuple[Any, ...]:
    """A `JobRow` as a plain tuple, which takes half as long to make."""
    run = job.runs[-1] if job.runs else None
    if len(job.runs) > 1:  # Of concurrent runs, the one that succeeded need not be the last.
        run = next((each for each in job.runs if each.state is RunState.SUCCEEDED), run)
    result = run.result if run else NO_RESULT
    job_set, ending = job.job_set, job.ending
    return (
        job.id,
        job_set.partition,
        job.ordinal,
        job_set.queue,
        job_set.name,
        job.owner,
        job.client_id,
        job.array_index,
        digests[0],
        digests[1],
        _STATE_NAMES[job.state],
        job.priority,
        len(job.attempts),
        run.node if run else "",
        result.exit_code,
        result.signal,
        result.peak_memory_bytes,
        result.cpu_ms,
        result.output_bytes,
        ending.cause.value if ending else "",
        ending.message if ending else "",
        ending.by if ending else "",
        job.duplicate_of if ending else "",
        job.submitted_ns,
        run.started_ns if run else 0,
        job.changed_ns,
    )


def run_rows(job: Job) -> Iterator[RunRow]:
    for attempt, run in enumerate(job.attempts, start=1):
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
            _STATE_NAMES[run.state],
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
