"""Our own service: which function answers each call, and what the caller needs."""

from collections.abc import AsyncGenerator
from typing import TypeVar

from armada_py.api import blob_calls, calls, errand_calls, executor_calls, operator_calls, token_calls, workload_calls
from armada_py.api.folder import owner_name
from armada_py.scheduler import waves
from armada_py.server import (
    accounts,
    blobs,
    deploying,
    errands,
    event_streams,
    executors,
    explaining,
    following,
    joining,
    queues,
    reaching,
    reading,
    reports,
    rerunning,
    services,
    steering,
    submitting,
    sweeping,
    tokens,
)
from armada_py.server.auth import special, workloads
from armada_py.server.auth.callers import Permission, Verb
from armada_py.server.auth.needs import AS_EXECUTOR, ON_OWN_RUN, SIGNED_IN, on_jobs, on_queue, permission
from armada_py.server.core import Core
from armada_py.server.gate import Route

R = TypeVar("R")

_OVER_EXECUTORS = permission(Permission.UPDATE_EXECUTOR_SETTINGS)

CALLS: dict[type, Route] = {
    calls.Submit: Route(submitting.submit, special.SUBMITTING),
    calls.DryRun: Route(explaining.dry_run, special.DRY_RUNNING),
    calls.Rerun: Route(rerunning.rerun, special.RERUNNING),
    calls.Why: Route(explaining.why, on_jobs(Verb.WATCH, "job_id")),
    calls.Cancel: Route(steering.cancel, on_jobs(Verb.CANCEL, "job_ids")),
    calls.CancelJobSet: Route(steering.cancel_job_set, on_queue(Verb.CANCEL)),
    calls.Reprioritize: Route(steering.reprioritize, on_jobs(Verb.REPRIORITIZE, "job_ids")),
    calls.ReprioritizeJobSet: Route(steering.reprioritize_job_set, on_queue(Verb.REPRIORITIZE)),
    calls.Preempt: Route(steering.preempt, on_jobs(Verb.PREEMPT, "job_ids")),
    calls.PutQueue: Route(queues.put_queue, special.PUTTING_QUEUE),
    calls.DeleteQueue: Route(queues.delete_queue, permission(Permission.DELETE_QUEUE)),
    calls.CheckQueue: Route(queues.check_queue, special.CHECKING_QUEUE),
    calls.ListQueues: Route(queues.list_queues, special.SEEN_QUEUES),
    calls.HasKubernetes: Route(joining.has_kubernetes, SIGNED_IN),
    calls.ListNodes: Route(reading.list_nodes, SIGNED_IN),
    calls.GetJob: Route(reading.get_job, on_jobs(Verb.WATCH, "job_id")),
    calls.GetRuns: Route(reading.get_runs, on_jobs(Verb.WATCH, "job_id")),
    calls.RebuildViews: Route(reading.rebuild_views, permission(Permission.ADMIN)),
    calls.GetStatus: Route(reading.get_status, SIGNED_IN),
    calls.CordonExecutor: Route(executors.cordon, _OVER_EXECUTORS),
    calls.RemoveExecutor: Route(executors.remove, _OVER_EXECUTORS),
    operator_calls.CheckPuts: Route(queues.check_puts, permission(Permission.CREATE_QUEUE)),
    operator_calls.CancelWhere: Route(sweeping.cancel_where, permission(Permission.CANCEL_ANY_JOBS)),
    operator_calls.PreemptWhere: Route(sweeping.preempt_where, permission(Permission.PREEMPT_ANY_JOBS)),
    operator_calls.ReportScheduling: Route(reports.report_scheduling, permission(Permission.WATCH_ALL_EVENTS)),
    operator_calls.ReportQueue: Route(reports.report_queue, on_queue(Verb.WATCH)),
    blob_calls.PutInputs: Route(blobs.put_inputs, on_queue(Verb.SUBMIT)),
    blob_calls.GetBlob: Route(blobs.get, SIGNED_IN),
    blob_calls.DeleteBlobs: Route(blobs.delete, SIGNED_IN),
    blob_calls.GetInput: Route(blobs.get_input, ON_OWN_RUN),
    blob_calls.PutResult: Route(blobs.put_result, ON_OWN_RUN),
    workload_calls.ApplyService: Route(services.apply, workloads.APPLYING),
    workload_calls.ScaleService: Route(services.scale, workloads.CHANGING),
    workload_calls.RollBackService: Route(services.roll_back, workloads.CHANGING),
    workload_calls.DeleteService: Route(services.delete, workloads.on_service(Verb.CANCEL)),
    workload_calls.GetService: Route(services.get, workloads.on_service(Verb.WATCH)),
    workload_calls.ListServices: Route(services.list_services, workloads.OF_WATCHED_QUEUES),
    workload_calls.Deploy: Route(deploying.deploy, on_queue(Verb.SUBMIT)),
    workload_calls.GetCapacity: Route(deploying.capacity, on_queue(Verb.SUBMIT)),
    workload_calls.ListStores: Route(deploying.list_stores, workloads.OF_SEEN_QUEUES),
    workload_calls.Restart: Route(reaching.restart, on_jobs(Verb.CANCEL, "job_ids")),
    workload_calls.Resize: Route(reaching.resize, workloads.RESIZING),
    workload_calls.SetQuota: Route(accounts.set_quota, permission(Permission.CREATE_QUEUE)),
    workload_calls.ListQuotas: Route(accounts.list_quotas, workloads.OF_SEEN_QUEUES),
    workload_calls.CheckQuota: Route(accounts.check_quota, on_queue(Verb.SUBMIT)),
    workload_calls.SetSpotRate: Route(accounts.set_spot_rate, _OVER_EXECUTORS),
    workload_calls.GetPrices: Route(accounts.get_prices, SIGNED_IN),
    workload_calls.GetUsage: Route(accounts.get_usage, workloads.USAGE),
    errand_calls.PutErrandInput: Route(errands.put_input, on_jobs(Verb.EXEC, "job_id")),
    errand_calls.TakeErrand: Route(errands.take, ON_OWN_RUN),
    errand_calls.GetErrandInput: Route(errands.get_input, ON_OWN_RUN),
    errand_calls.PutErrandOutput: Route(errands.put_output, ON_OWN_RUN),
    token_calls.CreateToken: Route(tokens.create, permission(Permission.ADMIN)),
    token_calls.RevokeToken: Route(tokens.revoke, permission(Permission.ADMIN)),
    token_calls.ListTokens: Route(tokens.list_tokens, permission(Permission.ADMIN)),
    token_calls.WhoAmI: Route(tokens.who_am_i, special.OWN_STANDING),
    executor_calls.Join: Route(joining.join, AS_EXECUTOR, waves.JOINS_S),
    executor_calls.ChangeNodes: Route(joining.change_nodes, AS_EXECUTOR),
    executor_calls.GetLogId: Route(joining.log_id, AS_EXECUTOR),
    executor_calls.Renew: Route(executors.renew, AS_EXECUTOR, waves.HEARTBEATS_S),
    executor_calls.Report: Route(executors.report, AS_EXECUTOR, waves.CALLS_S),
    executor_calls.GetOutputMark: Route(executors.output_mark, ON_OWN_RUN),
    executor_calls.PutOutput: Route(executors.put_output, AS_EXECUTOR, waves.CALLS_S),
}
STREAMS: dict[type, Route] = {
    calls.ListJobs: Route(reading.list_jobs, special.LISTING_JOBS),
    calls.ReadLog: Route(reading.read_log, permission(Permission.READ_LOG)),
    calls.FollowJobs: Route(following.follow_jobs, on_jobs(Verb.WATCH, "job_ids")),
    calls.FollowJobSet: Route(following.follow_job_set, on_queue(Verb.WATCH)),
    calls.ReadOutput: Route(following.output, on_jobs(Verb.WATCH, "job_id")),
    calls.ReadEvents: Route(event_streams.read_events, on_queue(Verb.WATCH)),
    workload_calls.FollowService: Route(services.follow, workloads.on_service(Verb.WATCH)),
    errand_calls.RunErrand: Route(errands.run, on_jobs(Verb.EXEC, "job_id")),
    calls.DrainExecutor: Route(executors.drain, _OVER_EXECUTORS),
    executor_calls.FollowLeases: Route(executors.follow_leases, AS_EXECUTOR),
}


class DirectApi:
    """The service for a caller on the core's own event loop, who holds the data folder and so may do anything."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._user = owner_name()

    async def call(self, request: calls.Call[R]) -> R:
        answer: R = await CALLS[type(request)].handler(self._core, request, self._user)
        return answer

    def stream(self, request: calls.Stream[R]) -> AsyncGenerator[R]:
        answers: AsyncGenerator[R] = STREAMS[type(request)].handler(self._core, request, self._user)
        return answers
