"""Armada's API: which function answers each method, and what the caller needs."""

from armada_client.armada import binoculars_pb2, event_pb2, health_pb2, job_pb2, submit_pb2

from armada_py.server import armada_jobs, armada_queues, armada_submit, binoculars
from armada_py.server.auth import special
from armada_py.server.auth.callers import Permission, Verb
from armada_py.server.auth.needs import SIGNED_IN, on_jobs, on_queue, permission, seeing_queue
from armada_py.server.core import Core
from armada_py.server.gate import Route


async def _health(_core: Core, _request: object, _user: str) -> health_pb2.HealthCheckResponse:
    return health_pb2.HealthCheckResponse(status=health_pb2.HealthCheckResponse.SERVING)


# By method name, which no two of Armada's services use for different things.
ARMADA_METHODS: dict[str, Route] = {
    "SubmitJobs": Route(armada_submit.submit_jobs, on_queue(Verb.SUBMIT)),
    "CancelJobs": Route(armada_submit.cancel_jobs, on_queue(Verb.CANCEL)),
    "CancelJobSet": Route(armada_submit.cancel_job_set, on_queue(Verb.CANCEL)),
    "ReprioritizeJobs": Route(armada_submit.reprioritize_jobs, on_queue(Verb.REPRIORITIZE)),
    "PreemptJobs": Route(armada_submit.preempt_jobs, on_queue(Verb.PREEMPT)),
    "CreateQueue": Route(armada_queues.create_queue, permission(Permission.CREATE_QUEUE)),
    "UpdateQueue": Route(armada_queues.update_queue, permission(Permission.CREATE_QUEUE)),
    "CreateQueues": Route(armada_queues.create_queues, permission(Permission.CREATE_QUEUE)),
    "UpdateQueues": Route(armada_queues.update_queues, permission(Permission.CREATE_QUEUE)),
    "DeleteQueue": Route(armada_queues.delete_queue, permission(Permission.DELETE_QUEUE)),
    "GetQueue": Route(armada_queues.get_queue, seeing_queue()),
    "GetQueues": Route(armada_queues.get_queues, special.SEEN_DEFINITIONS),
    "CordonQueue": Route(armada_queues.cordon_queue, permission(Permission.CORDON_QUEUE)),
    "UncordonQueue": Route(armada_queues.uncordon_queue, permission(Permission.CORDON_QUEUE)),
    "CancelOnQueue": Route(armada_queues.cancel_on_queue, permission(Permission.CANCEL_ANY_JOBS)),
    "PreemptOnQueue": Route(armada_queues.preempt_on_queue, permission(Permission.PREEMPT_ANY_JOBS)),
    "GetJobSetEvents": Route(armada_jobs.get_job_set_events, on_queue(Verb.WATCH)),
    "Watch": Route(armada_jobs.watch, on_queue(Verb.WATCH)),
    "GetJobStatus": Route(armada_jobs.get_job_status, special.about_watched_jobs("job_states")),
    "GetJobStatusUsingExternalJobUri": Route(armada_jobs.get_job_status_by_uri, on_queue(Verb.WATCH)),
    "GetJobDetails": Route(armada_jobs.get_job_details, special.about_watched_jobs("job_details")),
    "GetJobErrors": Route(armada_jobs.get_job_errors, special.about_watched_jobs("job_errors")),
    "GetJobRunDetails": Route(armada_jobs.get_run_details, special.WATCHED_RUNS),
    "GetActiveQueues": Route(armada_jobs.get_active_queues, special.SEEN_ACTIVE_QUEUES),
    "Logs": Route(binoculars.logs, on_jobs(Verb.WATCH, "job_id")),
    "Cordon": Route(binoculars.cordon, permission(Permission.UPDATE_EXECUTOR_SETTINGS)),
    "Health": Route(_health, SIGNED_IN),
}
ARMADA_SERVICES = (
    submit_pb2.DESCRIPTOR.services_by_name["Submit"],
    submit_pb2.DESCRIPTOR.services_by_name["QueueService"],
    event_pb2.DESCRIPTOR.services_by_name["Event"],
    job_pb2.DESCRIPTOR.services_by_name["Jobs"],
    binoculars_pb2.DESCRIPTOR.services_by_name["Binoculars"],
)
