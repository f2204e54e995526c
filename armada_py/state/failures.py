"""Between Armada's `Error` messages and our causes, in both directions."""

from collections.abc import Iterable

from armada_py.events import pb
from armada_py.state.model import Reason
from armada_py.state.states import Cause

# For each of Armada's reasons, its cause and what to say if it carries no text.
_REASONS = {
    None: (Cause.ERROR, "failed for no stated reason"),
    "kubernetesError": (Cause.INFRASTRUCTURE, "Kubernetes reported an error"),
    "containerError": (Cause.ERROR, "a container failed"),
    "executorError": (Cause.INFRASTRUCTURE, "the executor reported an error"),
    "podUnschedulable": (Cause.UNSCHEDULABLE, "its pod could not be placed"),
    "leaseExpired": (Cause.LEASE_EXPIRED, "its executor was silent until the lease expired"),
    "maxRunsExceeded": (Cause.TOO_MANY_RUNS, "it was attempted too many times"),
    "podError": (Cause.ERROR, "its pod failed"),
    "podLeaseReturned": (Cause.RETURNED, "its executor returned the lease"),
    "podTerminated": (Cause.INFRASTRUCTURE, "its pod was terminated"),
    "jobRunPreemptedError": (Cause.PREEMPTED, "preempted"),
    "gangJobUnschedulable": (Cause.UNSCHEDULABLE, "its gang could not be placed"),
    "jobRejected": (Cause.REJECTED, "rejected"),
    "reconciliationError": (Cause.INFRASTRUCTURE, "its run and its node disagree"),
}
_KUBERNETES_CAUSES = {pb.Evicted: Cause.EVICTED, pb.OOM: Cause.OUT_OF_MEMORY, pb.DeadlineExceeded: Cause.TIMEOUT}
_KUBERNETES_REASONS = {cause: reason for reason, cause in _KUBERNETES_CAUSES.items()} | {
    Cause.LIFETIME: pb.DeadlineExceeded
}
# Causes that Armada has no reason for travel as the failure category of the nearest one that it has.
_REFINEMENTS = {
    (Cause.ERROR, "start_failed"): Cause.START_FAILED,
    (Cause.ERROR, "gang"): Cause.GANG,
    (Cause.TIMEOUT, "lifetime"): Cause.LIFETIME,
    (Cause.RETURNED, "lost"): Cause.LOST,
}


def first_terminal(errors: Iterable[pb.Error]) -> pb.Error | None:
    return next((error for error in errors if error.terminal), None)


def containers_of(error: pb.Error) -> list[pb.ContainerError]:
    return [error.containerError] if error.HasField("containerError") else list(error.podError.containerErrors)


def reason_of(error: pb.Error) -> Reason:
    kind = error.WhichOneof("reason")
    cause, fallback = _REASONS[kind]
    body = getattr(error, kind) if kind else None
    containers = containers_of(error)
    if cause is Cause.ERROR:
        reasons = [error.podError.kubernetes_reason, *(container.kubernetes_reason for container in containers)]
        cause = next((_KUBERNETES_CAUSES[reason] for reason in reasons if reason in _KUBERNETES_CAUSES), cause)
    texts = [getattr(body, "message", ""), getattr(body, "reason", ""), *(each.message for each in containers)]
    return Reason(
        _REFINEMENTS.get((cause, error.failure_category), cause),
        next(filter(None, texts), fallback),
        error=error.SerializeToString(deterministic=True),
    )


def exit_code_of(error: pb.Error) -> int | None:
    return next((container.exit_code for container in containers_of(error) if container.exit_code), None)


def error_for(
    cause: Cause, message: str = "", *, executor: str = "", node: str = "", container: str = "", exit_code: int = 0
) -> pb.Error:
    """A terminal error that `reason_of` reads as this cause and message."""
    error = pb.Error(terminal=True, failure_category=cause.value)
    if cause is Cause.LEASE_EXPIRED:
        error.leaseExpired.SetInParent()
    elif cause is Cause.TOO_MANY_RUNS:
        error.maxRunsExceeded.message = message
    elif cause is Cause.REJECTED:
        error.jobRejected.message = message
    elif cause is Cause.PREEMPTED:
        error.jobRunPreemptedError.reason = message
    elif cause in (Cause.RETURNED, Cause.LOST):
        error.podLeaseReturned.message = message
        error.podLeaseReturned.objectMeta.executor_id = executor
    else:
        reason = _KUBERNETES_REASONS.get(cause, pb.AppError)
        pod = error.podError
        pod.message, pod.node_name, pod.kubernetes_reason = message, node, reason
        pod.objectMeta.executor_id = executor
        if exit_code:
            meta = pb.ObjectMeta(name=container)
            pod.containerErrors.add(objectMeta=meta, exit_code=exit_code, message=message, kubernetes_reason=reason)
    return error
