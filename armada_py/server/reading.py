"""Questions about jobs, runs and nodes as they are now. Each answer includes the caller's own earlier writes."""

from collections.abc import AsyncGenerator, Sequence

from armada_py.api import calls
from armada_py.errors import InvalidInputError, NotFoundError, UnavailableError
from armada_py.log.protocol import whole
from armada_py.policy import census
from armada_py.server import upkeep
from armada_py.server.core import Core
from armada_py.state.model import MAX_INT
from armada_py.state.states import JobState
from armada_py.text import listed, quoted
from armada_py.views.info import JobInfo, JobSetInfo, NodeInfo, RunInfo, job_info, run_info, with_progress
from armada_py.views.queries import JobFilter

_NAMED_IDS = 10


def unknown_jobs(job_ids: Sequence[str]) -> str:
    return listed(job_ids, "unknown job", _NAMED_IDS)


async def known_job_set(core: Core, queue: str, job_set: str) -> JobSetInfo:
    await core.fresh_views()
    found = await core.queries.job_set(queue, job_set)
    if not found.total:
        core.queue(queue)
        raise NotFoundError(f"queue {quoted(queue)} has no job set {quoted(job_set)}")
    return found


async def get_job(core: Core, request: calls.GetJob, _user: str) -> JobInfo:
    found = await core.queries.jobs([request.job_id])
    if not found or not JobState(found[request.job_id][0].state).ended:  # An ended job's rows are final.
        await core.fresh_views()
        found = await core.queries.jobs([request.job_id])
    if not found:
        raise NotFoundError(unknown_jobs([request.job_id]))
    return with_progress(job_info(*found[request.job_id]), core.state.find(request.job_id))


async def get_runs(core: Core, request: calls.GetRuns, user: str) -> list[RunInfo]:
    job = await get_job(core, calls.GetJob(request.job_id), user)
    runs = await core.queries.runs_of([request.job_id])
    if len(runs) < job.runs or not all(run.ended_ns for run in runs):  # Another ingester may write the runs.
        await core.fresh_views()
        runs = await core.queries.runs_of([request.job_id])
    return [run_info(row) for row in runs]


async def list_jobs(core: Core, request: calls.ListJobs, _user: str) -> AsyncGenerator[calls.JobPage]:
    if request.limit is not None and not 0 < request.limit <= MAX_INT:
        raise InvalidInputError(f"limit: {request.limit} is not a count from 1 up")
    await core.fresh_views()
    where = JobFilter(request.queue, request.job_set, request.states, request.among)
    if request.queue is not None and not any((await core.queries.counts(JobFilter(request.queue))).values()):
        core.queue(request.queue)
    total = sum((await core.queries.counts(where)).values())
    async for jobs in core.queries.list_jobs(where, request.limit):
        yield calls.JobPage([with_progress(job_info(*job), core.state.find(job[0].job_id)) for job in jobs], total)


async def list_nodes(core: Core, _request: calls.ListNodes, _user: str) -> list[NodeInfo]:
    await core.fresh_state()
    return census.nodes(core.index, is_live=core.is_live)


async def read_log(core: Core, request: calls.ReadLog, _user: str) -> AsyncGenerator[calls.LogPage]:
    log = await whole(core.follower.log, follow=request.follow)
    yield calls.LogPage(log.partitions, [], log.base)
    async for messages in log.batches:
        yield calls.LogPage(log.partitions, messages)


async def rebuild_views(core: Core, _request: calls.RebuildViews, _user: str) -> int:
    return await upkeep.rebuild_views(core.backends)


async def get_status(core: Core, _request: calls.GetStatus, _user: str) -> calls.Status:
    if core.status is None:
        raise UnavailableError(core.watchers.closed_because)
    return await core.status()
