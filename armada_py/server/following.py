"""Answers that go on until jobs end. The fold wakes them; none polls."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterable, Iterator

from armada_py.api import calls
from armada_py.errors import NotFoundError
from armada_py.server.core import Core
from armada_py.server.excerpts import excerpt
from armada_py.server.reading import get_runs, known_job_set, unknown_jobs
from armada_py.server.stored_output import stored_output
from armada_py.state.model import Job
from armada_py.state.states import JobState
from armada_py.text import counted
from armada_py.views.info import JobInfo, JobSetInfo, describe, job_info
from armada_py.views.queries import PAGE

_GATHER_JOBS_S = 0.02
_GATHER_COUNTS_S = 0.25
"""News that is not the last is gathered for this long, so that watching many short jobs does not slow them."""


async def follow_jobs(core: Core, request: calls.FollowJobs, _user: str) -> AsyncGenerator[list[JobInfo]]:
    await core.fresh_state()
    job_ids = list(dict.fromkeys(request.job_ids))
    live = {job.id: job for job_id in job_ids if isinstance(job := core.state.find(job_id), Job)}
    finished = [job_id for job_id in job_ids if job_id not in live]

    def news(jobs: Iterable[Job]) -> Iterator[JobInfo]:
        for job in jobs:
            if job.state.ended:
                if live.pop(job.id, None):
                    yield describe(job)
            elif request.running_too and job.state is JobState.RUNNING:
                yield describe(job)

    with core.watchers.watching(list(live)) as watcher:
        async for page in _from_views(core, finished):
            yield page
        changed, is_first = list(live.values()), True
        while True:
            for start in range(0, len(changed), PAGE):
                if page := list(news(changed[start : start + PAGE])):
                    yield page
            if not live:
                return
            if is_first:
                yield []
                is_first = False
            if len(live) > 1:
                await asyncio.sleep(_GATHER_JOBS_S)
            changed = await watcher.changes()


async def _from_views(core: Core, job_ids: list[str]) -> AsyncGenerator[list[JobInfo]]:
    if job_ids:
        await core.fresh_views()
    for start in range(0, len(job_ids), PAGE):
        wanted = job_ids[start : start + PAGE]
        found = await core.queries.jobs(wanted)
        if unknown := [job_id for job_id in wanted if job_id not in found]:
            raise NotFoundError(unknown_jobs(unknown))
        yield [job_info(*found[job_id]) for job_id in wanted]


async def follow_job_set(core: Core, request: calls.FollowJobSet, _user: str) -> AsyncGenerator[JobSetInfo]:
    key = (request.queue, request.job_set)
    with core.watchers.watching([key]) as watcher:
        while True:
            counts = await known_job_set(core, *key)
            yield counts
            if not counts.live:
                return
            await watcher.changes()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_GATHER_COUNTS_S):
                    while core.live_job_set(*key):
                        await watcher.changes()


async def output(core: Core, request: calls.ReadOutput, user: str) -> AsyncGenerator[calls.OutputPage]:
    await core.fresh_state()
    found = core.state.find(request.job_id)
    job = found if isinstance(found, Job) else None
    past_runs = [] if job else await get_runs(core, calls.GetRuns(request.job_id), user)

    def run_ids() -> list[tuple[str, str]]:
        """Each with its executor."""
        if job:
            return [(run.id, run.executor) for run in job.attempts]
        return [(run.run_id, run.executor) for run in past_runs]

    def may_grow(attempt: int) -> bool:
        """Whether more output may come for this attempt, which need not have begun."""
        if not request.follow or job is None or job.state.ended:
            return False
        return attempt > len(job.runs) or (attempt == len(job.runs) and job.runs[-1].live)

    attempt, offset = request.attempt or max(1, len(run_ids())), request.offset
    if request.attempt is not None and (attempt < 1 or (attempt > len(run_ids()) and not request.follow)):
        had = counted(len(run_ids()), "run")
        raise NotFoundError(f"job {request.job_id} has had {had}, so there is no attempt {attempt}")
    is_cut = request.tail is not None or request.since_ns > 0
    with core.watchers.watching([request.job_id]) as watcher:
        while attempt <= len(run_ids()) or may_grow(attempt):
            if attempt > len(run_ids()):
                await watcher.changes()
                continue
            run_id, executor = run_ids()[attempt - 1]
            if is_cut:
                async for frames, after in excerpt(core, executor, run_id, request.tail, request.since_ns):
                    is_cut, offset = False, after
                    if frames:
                        yield calls.OutputPage(attempt, frames, offset)
            with core.watchers.watching([run_id], watcher):
                while True:
                    # A run ends only once its output is stored, so ask first and read second.
                    is_final = not may_grow(attempt)
                    frames, offset = await stored_output(core, executor, run_id, offset)
                    if frames:
                        yield calls.OutputPage(attempt, frames, offset)
                    elif is_final:
                        break
                    else:
                        await watcher.changes()
            if not request.follow:
                return
            attempt, offset = attempt + 1, 0
