"""What a pod's status means for its run."""

from typing import Any, NamedTuple

from armada_py.spec.pods import is_sidecar
from armada_py.spec.quantities import DISK
from armada_py.state.states import Cause
from armada_py.text import quoted

_NORMAL_WAITS = ("", "ContainerCreating", "PodInitializing")
_HOPELESS_WAITS = {"InvalidImageName": Cause.START_FAILED, "ErrImageNeverPull": Cause.RETURNED}
_START_ERRORS = ("StartError", "ContainerCannotRun")
_PROBES = ("Liveness probe failed", "Startup probe failed")
_EVICTIONS = ("Evicted", "Preempting", "Terminated", "Shutdown", "NodeShutdown", "NodeLost")


class Ending(NamedTuple):
    cause: Cause | None
    """None for success."""
    message: str = ""
    container: str = ""
    exit_code: int | None = None


class Trouble(NamedTuple):
    message: str
    at_once: Cause | None = None
    """How the run ends, if waiting cannot help."""


def has_ended(pod: Any) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def is_deleted(pod: Any) -> bool:
    return bool(pod.metadata.deletionTimestamp.seconds)


def containers_of(pod: Any) -> list[Any]:
    """Their statuses, init containers first."""
    return [*pod.status.initContainerStatuses, *pod.status.containerStatuses]


def has_started(container: Any) -> bool:
    """A container that never was has a state of `terminated` too, once its pod has ended."""
    return bool(container.containerID) and not (container.state.HasField("waiting") and not container.restartCount)


def ending_of(pod: Any) -> Ending:
    """For a pod that has ended by itself."""
    status = pod.status
    if status.phase == "Succeeded":
        # So says a pod that its kubelet has evicted, if its containers took TERM well.
        disruption = _disruption(pod, reason="TerminationByKubelet")
        return evicted(disruption) if disruption else Ending(None, exit_code=0)
    failure, said = failure_in(pod), f": {status.message.strip()}" if status.message else ""
    where = (failure.container, failure.exit_code) if failure else ("", None)
    if status.reason == "DeadlineExceeded":
        return Ending(Cause.TIMEOUT, f"ran longer than its deadline of {pod.spec.activeDeadlineSeconds} s", *where)
    if not containers_of(pod):
        return Ending(Cause.RETURNED, f"the kubelet refused its pod ({status.reason or 'no reason given'}){said}")
    if status.reason in _EVICTIONS or _disruption(pod):
        return evicted(status.message or _disruption(pod) or status.reason, *where)
    return failure or Ending(Cause.INFRASTRUCTURE, f"its pod failed ({status.reason or 'no reason given'}){said}")


def evicted(why: str, container: str = "", exit_code: int | None = None) -> Ending:
    return Ending(Cause.EVICTED, f"its pod was evicted: {why.strip()}", container, exit_code)


def deletion_of(pod: Any, *, had_started: bool) -> Ending:
    """For a pod that someone else has deleted. How its containers then exit says nothing of the job."""
    disruption = _disruption(pod)
    message = evicted(disruption).message if disruption else "its pod was deleted by someone else"
    return Ending(Cause.EVICTED if had_started else Cause.RETURNED, message)


def completed(ending: Ending, pod: Any) -> Ending:
    """With what the last status of a deleted pod adds. The kubelet gives its reason only once all has stopped."""
    if ending.cause is Cause.ERROR and pod.status.phase == "Failed" and pod.status.reason:
        return ending_of(pod)
    if ending.cause is Cause.LOST and (failure := failure_in(pod)):
        return ending._replace(exit_code=failure.exit_code)
    return ending


def failure_in(pod: Any) -> Ending | None:
    """Of the first container to fail. Sidecars are stopped at the end, and do not count.

    Nor does a container without an id: the kubelet has removed it unread, and its 137 is only a guess.
    """
    sidecars = {each.name for each in pod.spec.initContainers if is_sidecar(each)}
    failed = [
        each
        for each in containers_of(pod)
        if each.state.terminated.exitCode and each.containerID and each.name not in sidecars
    ]
    if not failed:
        return None
    first = min(failed, key=lambda each: each.state.terminated.finishedAt.seconds)
    end, subject = first.state.terminated, _subject(pod, first.name)
    said = f": {end.message.strip()}" if end.message.strip() else ""
    if end.reason == "OOMKilled":
        [spec] = (each for each in (*pod.spec.initContainers, *pod.spec.containers) if each.name == first.name)
        limit = f" (its limit is {spec.resources.limits['memory'].string})" if "memory" in spec.resources.limits else ""
        return Ending(Cause.OUT_OF_MEMORY, f"{subject} ran out of memory{limit}", first.name, end.exitCode)
    if end.reason in _START_ERRORS:
        return Ending(Cause.START_FAILED, f"{subject} could not start{said}", first.name, end.exitCode)
    return Ending(Cause.ERROR, f"{subject} exited with code {end.exitCode}{said}", first.name, end.exitCode)


def is_failing(pod: Any) -> bool:
    """Whether a main container has failed while another goes on, which Kubernetes would wait for."""
    states = [each.state for each in pod.status.containerStatuses]
    return any(each.terminated.exitCode for each in states) and not all(each.HasField("terminated") for each in states)


def limits_disk(pod: Any) -> bool:
    """Whether the kubelet may evict it for what it writes."""
    return any(DISK in each.resources.limits for each in (*pod.spec.initContainers, *pod.spec.containers)) or any(
        each.volumeSource.emptyDir.HasField("sizeLimit") for each in pod.spec.volumes
    )


def checks_containers(pod: Any) -> bool:
    """Whether the kubelet may kill a container for a probe or a hook that fails."""
    return any(
        each.HasField("livenessProbe") or each.HasField("startupProbe") or each.lifecycle.HasField("postStart")
        for each in pod.spec.containers
    )


def killing_in(events: Any, pod: Any, ending: Ending) -> Ending | None:
    """Only events tell of it. The pod's status has just an exit code, which is 0 if the container took TERM well."""
    for name in (each.name for each in pod.spec.containers if ending.container in ("", each.name)):
        own = [each for each in events if each.involvedObject.fieldPath == f"spec.containers{{{name}}}"]
        failed = [each for each in own if each.reason == "FailedPostStartHook" or each.message.startswith(_PROBES)]
        if failed and any(each.reason == "Killing" for each in own):
            said = max(failed, key=_time_of).message.strip().removesuffix(":")
            return Ending(Cause.ERROR, f"{_subject(pod, name)} was killed: {said}", name, ending.exit_code or None)
    return None


def trouble_of(pod: Any) -> Trouble | None:
    """What keeps a container from starting. Trouble with a volume is not here, but in events."""
    for container in containers_of(pod):
        waiting = container.state.waiting
        if waiting.reason not in _NORMAL_WAITS and not (container.restartCount and pod.status.phase == "Running"):
            said = f": {waiting.message}" if waiting.message else ""
            message = f"{_subject(pod, container.name)} cannot start ({waiting.reason}){said}"
            return Trouble(message, _HOPELESS_WAITS.get(waiting.reason))
    return None


def trouble_in(events: Any) -> Trouble | None:
    """From a pod's events, if the last is of a failure."""
    last = max(reversed(events), key=_time_of, default=None)
    if last is None or not last.reason.startswith(("Failed", "NetworkNotReady")):
        return None
    return Trouble(f"its pod cannot start ({last.reason}): {last.message}")


def _time_of(event: Any) -> int:
    return int(max(event.lastTimestamp.seconds, event.eventTime.seconds))


def _disruption(pod: Any, reason: str = "") -> str:
    conditions = (each for each in pod.status.conditions if each.type == "DisruptionTarget" and each.status == "True")
    return next((each.message or each.reason for each in conditions if reason in ("", each.reason)), "")


def _subject(pod: Any, name: str) -> str:
    is_init = any(each.name == name for each in pod.spec.initContainers)
    return f"{'init ' * is_init}container {quoted(name)}"
