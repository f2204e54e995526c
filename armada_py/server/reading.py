"""Questions about jobs, runs and nodes as they are now. Each answer includes the caller's own earlier writes."""

from collections.abc import AsyncGenerator, Mapping, Sequence

from armada_py.api import calls
from armada_py.errors import InvalidInputError, NotFoundError, UnavailableError
from armada_py.events import pb
from armada_py.log.protocol import whole
from armada_py.server import upkeep
from armada_py.server.core import Core
from armada_py.spec.quantities import format_milli
from armada_py.state.model import MAX_INT
from armada_py.state.states import JobState
from armada_py.text import listed, quoted
from armada_py.views.info import JobInfo, JobSetInfo, NodeInfo, RunInfo, job_info, run_info
from armada_py.views.queries import JobFilter

_STATUSES: dict[int, str] = {pb.EXECUTOR_READY: "ready", pb.EXECUTOR_LOST: "lost"}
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
    return job_info(*found[request.job_id])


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
        yield calls.JobPage([job_info(*job) for job in jobs], total)


async def list_nodes(core: Core, _request: calls.ListNodes, _user: str) -> list[NodeInfo]:
    await core.fresh_state()
    control = core.state.control
    nodes = []
    for executor_id, executor in sorted(control.executors.items()):
        status = _STATUSES.get(executor.status, "silent") if core.is_live else "silent"
        for node in executor.nodes:
            room = core.index.nodes.room((executor_id, node.name))
            info = NodeInfo(
                name=node.name,
                executor=executor_id,
                pool=executor.pool,
                status="cordoned" if status == "ready" and executor_id in control.cordons else status,
                cordon_reason=control.cordons.get(executor_id),
                labels=dict(node.labels),
                taints=[f"{taint}:{taint.effect}" for taint in node.taints],
                runs=len(room.tenants),
                capacity=_quantities(node.capacity_milli),
                allocated=_quantities({resource: room.used.get(resource, 0) for resource in node.capacity_milli}),
            )
            nodes.append(info)
    return nodes


async def read_log(core: Core, _request: calls.ReadLog, _user: str) -> AsyncGenerator[calls.LogPage]:
    log = await whole(core.follower.log)
    yield calls.LogPage(log.partitions, [], log.base)
    async for messages in log.batches:
        yield calls.LogPage(log.partitions, messages)


async def rebuild_views(core: Core, _request: calls.RebuildViews, _user: str) -> int:
    return await upkeep.rebuild_views(core.backends)


async def get_status(core: Core, _request: calls.GetStatus, _user: str) -> calls.Status:
    if core.status is None:
        raise UnavailableError(core.watchers.closed_because)
    return await core.status()


def _quantities(amounts_milli: Mapping[str, int]) -> dict[str, str]:
    return {resource: format_milli(resource, milli) for resource, milli in amounts_milli.items()}
