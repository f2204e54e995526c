"""The settings for running jobs as pods, and what keeps a job from becoming one."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated

import msgspec

from armada_py.events import pb
from armada_py.spec import pods, rules
from armada_py.spec.backends import Backend, backend_of, settled
from armada_py.spec.fields import FieldError
from armada_py.text import listed, quoted

Seconds = Annotated[float, msgspec.Meta(gt=0, le=10**7)]

_OTHER_QUEUES = "*"
_NOT_FOR_A_BOUND_POD = {
    "ephemeralContainers": "Kubernetes adds those only to a pod that exists already",
    "schedulingGates": "a job's pod is bound to its node from the start",
    "resourceClaims": "only Kubernetes' own scheduler can allocate those",
    "resources": "room is given by what containers ask for. Set it on those",
}


class KubernetesSettings(msgspec.Struct, frozen=True):
    enabled: bool = False
    """Whether this process's executor runs pods, in place of processes."""
    context: str | None = None
    """Of the kubeconfig. By default, its current one."""
    namespaces: dict[str, list[str]] | None = None
    """For each queue, or `*` for all others, the namespaces that it may use, as shell patterns. By default, any."""
    stuck_after_s: Seconds = 60
    """For how long a pod may meet errors in starting."""
    pending_after_s: Seconds = 900
    """For how long it may take to start, with no error."""
    followed_logs: Annotated[int, msgspec.Meta(ge=0)] = 256
    """Each is a connection through the API server. Other containers' logs are fetched now and then."""
    priority_class: str = ""
    """Kubernetes' own, for every pod."""
    ingress_class: str = ""
    ingress_domain: str = "svc"

    def check(self, queue: str, submit: pb.SubmitJob) -> None:
        """Servers refuse a submit by this, and executors a job that came to the log in another way."""
        if field := _field_in_the_way(submit.mainObject.pod_spec.pod_spec):
            raise FieldError((*rules.POD, field), f"cannot be carried to Kubernetes: {_NOT_FOR_A_BOUND_POD[field]}")
        if self.namespaces is not None:
            namespace = submit.objectMeta.namespace or pods.DEFAULT_NAMESPACE
            allowed = self.namespaces.get(queue, self.namespaces.get(_OTHER_QUEUES, []))
            if not any(fnmatchcase(namespace, pattern) for pattern in allowed):
                may_use = f"only {listed(allowed, 'namespace')}" if allowed else "no namespace"
                raise FieldError(("namespace",), f"queue {quoted(queue)} may use {may_use}, not {quoted(namespace)}")

    def check_all(self, sequences: Iterable[pb.EventSequence], *, has_kubernetes: bool) -> None:
        """Those of the submits that would become pods."""
        if not has_kubernetes and self.namespaces is None:
            return
        submits = ((sequence.queue, event.submitJob) for sequence in sequences for event in sequence.events)
        for number, (queue, submit) in enumerate(submits):
            has_images = _has_images(submit.mainObject.pod_spec.pod_spec)
            if has_images and settled(backend_of(submit), has_kubernetes=has_kubernetes) is Backend.PODS:
                try:
                    self.check(queue, submit)
                except FieldError as error:
                    raise FieldError((), f"job {number}: {error}") from None


@functools.lru_cache(maxsize=64)
def _has_images(spec: bytes) -> bool:
    return bool((pod := pods.decode_pod(spec)) and pods.has_images(pod))


@functools.lru_cache(maxsize=64)
def _field_in_the_way(spec: bytes) -> str:
    pod = pods.decode_pod(spec)
    return next(iter(pods.fields_in_use(pod, _NOT_FOR_A_BOUND_POD)), "") if pod else ""
