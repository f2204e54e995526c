"""Our own service: which function answers each call."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, TypeVar

from armada_py.api import calls, executor_calls
from armada_py.api.folder import owner_name
from armada_py.server import (
    event_streams,
    executors,
    explaining,
    following,
    queues,
    reading,
    rerunning,
    steering,
    submitting,
)
from armada_py.server.core import Core

R = TypeVar("R")

Answerer = Callable[[Core, Any, str], Awaitable[Any]]
Streamer = Callable[[Core, Any, str], AsyncGenerator[Any]]
"""Both take the core, the request and the caller's name."""

CALLS: dict[type, Answerer] = {
    calls.Submit: submitting.submit,
    calls.DryRun: explaining.dry_run,
    calls.Rerun: rerunning.rerun,
    calls.Why: explaining.why,
    calls.Cancel: steering.cancel,
    calls.CancelJobSet: steering.cancel_job_set,
    calls.Reprioritize: steering.reprioritize,
    calls.ReprioritizeJobSet: steering.reprioritize_job_set,
    calls.Preempt: steering.preempt,
    calls.PutQueue: queues.put_queue,
    calls.DeleteQueue: queues.delete_queue,
    calls.CheckQueue: queues.check_queue,
    calls.ListQueues: queues.list_queues,
    calls.ListNodes: reading.list_nodes,
    calls.GetJob: reading.get_job,
    calls.GetRuns: reading.get_runs,
    calls.RebuildViews: reading.rebuild_views,
    calls.GetStatus: reading.get_status,
    calls.CordonExecutor: executors.cordon,
    calls.RemoveExecutor: executors.remove,
    executor_calls.Join: executors.join,
    executor_calls.Renew: executors.renew,
    executor_calls.Report: executors.report,
    executor_calls.PutOutput: executors.put_output,
}
STREAMS: dict[type, Streamer] = {
    calls.ListJobs: reading.list_jobs,
    calls.ReadLog: reading.read_log,
    calls.FollowJobs: following.follow_jobs,
    calls.FollowJobSet: following.follow_job_set,
    calls.ReadOutput: following.output,
    calls.ReadEvents: event_streams.read_events,
    calls.DrainExecutor: executors.drain,
    executor_calls.FollowLeases: executors.follow_leases,
}


class DirectApi:
    """The service for a caller on the core's own event loop, with nothing in between."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._user = owner_name()

    async def call(self, request: calls.Call[R]) -> R:
        answer: R = await CALLS[type(request)](self._core, request, self._user)
        return answer

    def stream(self, request: calls.Stream[R]) -> AsyncGenerator[R]:
        return STREAMS[type(request)](self._core, request, self._user)
