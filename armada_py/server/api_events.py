"""The log's events as Armada's API tells them. Many have no counterpart there, and a submit has two."""

from collections.abc import Callable, Iterator
from typing import Any

from armada_client.armada import event_pb2, submit_pb2
from google.protobuf.message import DecodeError

from armada_py.events import EventSequence, pb
from armada_py.events.ids import job_id_from, job_id_in, run_id_from
from armada_py.state.failures import containers_of, reason_of
from armada_py.state.states import Cause

_Told = Iterator[tuple[str, dict[str, Any]]]
"""API events by name, each with its own fields."""

_CAUSES = {
    Cause.EVICTED: event_pb2.Evicted,
    Cause.OUT_OF_MEMORY: event_pb2.OOM,
    Cause.TIMEOUT: event_pb2.DeadlineExceeded,
    Cause.LIFETIME: event_pb2.DeadlineExceeded,
    Cause.REJECTED: event_pb2.Rejected,
}


def api_events(sequence: EventSequence) -> Iterator[event_pb2.EventMessage]:
    for event in sequence.events:
        kind = event.WhichOneof("event")
        if kind not in _TELLERS:
            continue
        body = getattr(event, kind)
        common = {"job_id": job_id_in(kind, body), "queue": sequence.queue, "job_set_id": sequence.job_set_name}
        for name, fields in _TELLERS[kind](body, sequence):
            message = event_pb2.EventMessage(**{name: {**common, "created": event.created, **fields}})  # type: ignore[arg-type]
            if name == "submitted":
                job = message.submitted.job
                job.id, job.queue, job.job_set_id = common.values()
                job.created.CopyFrom(event.created)
            yield message


def api_job(submit: pb.SubmitJob, owner: str) -> submit_pb2.Job:
    """All of a job but its id, queue, job set and time."""
    meta = submit.objectMeta
    job = submit_pb2.Job(
        client_id=submit.deduplication_id,
        namespace=meta.namespace,
        labels=dict(meta.labels),
        annotations=dict(meta.annotations),
        owner=owner,
        priority=submit.priority,
        scheduler=submit.scheduler,
    )
    try:
        job.pod_spec.MergeFromString(submit.mainObject.pod_spec.pod_spec)
        for config in submit.options.ingress:
            job.ingress.add().MergeFromString(config)
        for config in submit.options.services:
            job.services.add().MergeFromString(config)
    except DecodeError:
        job.ClearField("pod_spec")  # The job's rejection follows, and says so.
    return job


def _submitted(body: pb.SubmitJob, sequence: EventSequence) -> _Told:
    yield "submitted", {"job": api_job(body, sequence.user_id)}
    yield "queued", {}


def _pod(info: pb.KubernetesResourceInfo) -> dict[str, Any]:
    meta = info.objectMeta
    return {
        "cluster_id": meta.executor_id,
        "kubernetes_id": meta.kubernetes_id,
        "pod_name": meta.name,
        "pod_namespace": meta.namespace,
        "pod_number": info.podInfo.pod_number,
    }


def _pending(body: pb.JobRunAssigned, _sequence: EventSequence) -> _Told:
    yield "pending", {"pool": body.pool, **_pod(next(iter(body.resourceInfos), pb.KubernetesResourceInfo()))}


def _running(body: pb.JobRunRunning, _sequence: EventSequence) -> _Told:
    info = next(iter(body.resourceInfos), pb.KubernetesResourceInfo())
    yield "running", {"pool": body.pool, "node_name": info.podInfo.node_name, **_pod(info)}


def _failed(body: pb.JobErrors, _sequence: EventSequence) -> _Told:
    for error in body.errors:
        reason = reason_of(error)
        cause = _CAUSES.get(reason.cause, event_pb2.Error)
        statuses = [
            event_pb2.ContainerStatus(
                name=each.objectMeta.name,
                exitCode=each.exit_code,
                message=each.message,
                reason=each.reason,
                cause=cause,
            )
            for each in containers_of(error)
        ]
        fields = {
            "reason": reason.message,
            "cause": cause,
            "cluster_id": error.podError.objectMeta.executor_id,
            "node_name": error.podError.node_name,
            "container_statuses": statuses,
            "exit_codes": {status.name: status.exitCode for status in statuses},
            "failure_category": error.failure_category,
            "failure_subcategory": error.failure_subcategory,
            "retryable": not error.terminal,
        }
        yield "failed", fields


def _run_errors(body: pb.JobRunErrors, _sequence: EventSequence) -> _Told:
    for error in body.errors:
        if error.HasField("leaseExpired"):
            yield "lease_expired", {}
        elif error.HasField("podLeaseReturned"):
            returned = error.podLeaseReturned
            where = {"cluster_id": returned.objectMeta.executor_id, "kubernetes_id": returned.objectMeta.kubernetes_id}
            yield "lease_returned", {"reason": returned.message, "run_attempted": returned.run_attempted, **where}


def _duplicate(body: pb.JobDuplicateDetected, _sequence: EventSequence) -> _Told:
    original = body.old_job_id or job_id_from(body.old_job_uuid)
    yield "failed", {"cause": event_pb2.Rejected, "reason": f"its client id belongs to job {original}"}


def _preempted(body: pb.JobRunPreempted, _sequence: EventSequence) -> _Told:
    run_id = body.preempted_run_id or run_id_from(body.preempted_run_uuid)
    why = {"reason": body.reason, "requestor": body.requestor, "preempting_job_id": body.preempting_job_id}
    yield "preempted", {"run_id": run_id, **why}


def _utilisation(body: pb.ResourceUtilisation, _sequence: EventSequence) -> _Told:
    amounts = {
        "MaxResourcesForPeriod": body.max_resources_for_period,
        "AvgResourcesForPeriod": body.avg_resources_for_period,
        "total_cumulative_usage": body.total_cumulative_usage,
    }
    fields = {name: {key: {"string": each.string} for key, each in used.items()} for name, used in amounts.items()}
    yield "utilisation", {"node_name": body.resource_info.podInfo.node_name, **_pod(body.resource_info), **fields}


def _ingress_info(body: pb.StandaloneIngressInfo, _sequence: EventSequence) -> _Told:
    pod = {name: getattr(body, name) for name in ("node_name", "pod_number", "pod_name", "pod_namespace")}
    addresses = dict(body.ingress_addresses)
    yield "ingress_info", {"cluster_id": body.objectMeta.executor_id, "ingress_addresses": addresses, **pod}


def _simple(name: str, *, by_sender: bool = False, **sources: str) -> Callable[[Any, EventSequence], _Told]:
    """An API event whose fields are those of the log's event, under other names."""

    def tell(body: Any, sequence: EventSequence) -> _Told:
        fields = {field: getattr(body, source) for field, source in sources.items()}
        yield name, fields | ({"requestor": sequence.user_id} if by_sender else {})

    return tell


_TELLERS: dict[str, Callable[[Any, EventSequence], _Told]] = {
    "submitJob": _submitted,
    "jobRunLeased": _simple("leased", cluster_id="executor_id", pool="pool"),
    "jobRunAssigned": _pending,
    "jobRunRunning": _running,
    "jobSucceeded": _simple("succeeded"),
    "jobErrors": _failed,
    "jobRunErrors": _run_errors,
    "jobDuplicateDetected": _duplicate,
    "cancelJob": _simple("cancelling", by_sender=True, reason="reason"),
    "cancelledJob": _simple("cancelled", reason="reason", requestor="requestor"),
    "reprioritiseJob": _simple("reprioritizing", by_sender=True, new_priority="priority"),
    "reprioritisedJob": _simple("reprioritized", new_priority="priority", requestor="requestor"),
    "jobPreemptionRequested": _simple("preempting", by_sender=True, reason="reason"),
    "jobRunPreempted": _preempted,
    "resourceUtilisation": _utilisation,
    "standaloneIngressInfo": _ingress_info,
}
