"""What becomes of a pod, as events. They name it, as Armada's clients expect."""

import signal
from typing import Any

from armada_py.api.executor_calls import Lease
from armada_py.events import Event, build, ids, pb
from armada_py.executor import reports
from armada_py.executor.kubernetes.statuses import Ending
from armada_py.state.states import Cause

_MAX_TEXT = 1000
_KILLED_BY = 128


def assigned(lease: Lease, pod: Any) -> Event:
    event = reports.assigned(lease)
    _name(event.jobRunAssigned.resourceInfos[0].objectMeta, pod)
    return event


def running(lease: Lease, pod: Any) -> Event:
    event = reports.running(lease)
    _name(event.jobRunRunning.resourceInfos[0].objectMeta, pod)
    return event


def held_up(lease: Lease, by: str) -> Event:
    return Event(jobRunHeldUp=pb.JobRunHeldUp(job_id=lease.job_id, run_id=lease.run_id, by=by[:_MAX_TEXT]))


def reachable(lease: Lease, pod: Any, addresses: dict[int, str]) -> Event:
    meta, event = pod.metadata, Event()
    info = event.standaloneIngressInfo
    info.node_name, info.pod_name, info.pod_namespace = lease.node, meta.name, meta.namespace
    info.objectMeta.executor_id = lease.executor
    info.ingress_addresses.update(addresses)
    _name(info.objectMeta, pod)
    ids.set_job_id(info, lease.job_id)
    ids.set_run_id(info, lease.run_id)
    return event


def ended(lease: Lease, ending: Ending, output_bytes: int, *, had_pod: bool) -> Event:
    """An ending with the cause `LOST` is a stop, whoever has asked for it."""
    code = ending.exit_code
    result = pb.RunResult(exit_code=code, output_bytes=output_bytes)
    if code and ending.cause is not Cause.ERROR and code - _KILLED_BY in (signal.SIGKILL, signal.SIGTERM):
        result.signal = code - _KILLED_BY
    if ending.cause is None:
        return build.run_succeeded(lease.job_id, lease.run_id, result)
    if ending.cause is Cause.LOST:
        return reports.interrupted(lease, ending.message, may_have_started=had_pod, result=result)
    event = reports.failed(lease, ending.cause, ending.message, ending.container, result)
    if ending.cause is Cause.RETURNED:
        event.jobRunErrors.errors[0].podLeaseReturned.run_attempted = had_pod
    return event


def _name(meta: pb.ObjectMeta, pod: Any) -> None:
    meta.name, meta.namespace, meta.kubernetes_id = pod.metadata.name, pod.metadata.namespace, pod.metadata.uid
