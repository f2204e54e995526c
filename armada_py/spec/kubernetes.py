"""The settings for running jobs as pods, and what keeps a job from becoming one."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated

import msgspec

from armada_py.events import pb
from armada_py.spec import pods, rules
from armada_py.spec.backends import Backend, backend_of, only_for_processes, settled
from armada_py.spec.fields import FieldError, Where
from armada_py.text import listed, quoted

Seconds = Annotated[float, msgspec.Meta(gt=0, le=10**7)]

_OTHER_QUEUES = "*"
_NAMESPACE = re.compile("[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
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
        namespace = submit.objectMeta.namespace or pods.DEFAULT_NAMESPACE
        if not _NAMESPACE.fullmatch(namespace):
            rule = '1 to 63 lower-case letters, digits and "-", with no "-" at either end'
            raise FieldError(("namespace",), f"{quoted(namespace)} is not {rule}")
        if self.namespaces is not None:
            allowed = self.namespaces.get(queue, self.namespaces.get(_OTHER_QUEUES, []))
            if not any(fnmatchcase(namespace, pattern) for pattern in allowed):
                may_use = f"only {listed(allowed, 'namespace')}" if allowed else "no namespace"
                raise FieldError(("namespace",), f"queue {quoted(queue)} may use {may_use}, not {quoted(namespace)}")

    def check_all(self, sequences: Iterable[pb.EventSequence], *, has_kubernetes: bool) -> None:
        """Those of the submits that name an image."""
        if not has_kubernetes and self.namespaces is None:
            return
        submits = ((sequence.queue, event.submitJob) for sequence in sequences for event in sequence.events)
        for number, (queue, submit) in enumerate(submits):
            has_any, lacking = _images_in(submit.mainObject.pod_spec.pod_spec)
            if not has_any:
                continue
            try:
                if has_kubernetes:
                    _check_is_a_pod(submit, lacking)
                if not lacking and settled(backend_of(submit), has_kubernetes=has_kubernetes) is Backend.PODS:
                    self.check(queue, submit)
            except FieldError as error:
                raise FieldError((), f"job {number}: {error}") from None


def _check_is_a_pod(submit: pb.SubmitJob, lacking: Where) -> None:
    """Where images are honoured, a job that names one must not run on some host without it."""
    if lacking:
        raise FieldError(lacking, "has no image, and another container has. Give one to each, or to none")
    if words := only_for_processes(submit):
        raise FieldError(rules.POD, f"a job with {words} has to run as processes, and so cannot have an image")


@functools.lru_cache(maxsize=64)
def _images_in(spec: bytes) -> tuple[bool, Where]:
    """Whether any container has an image, and the first that has none."""
    containers = rules.containers_in(pod) if (pod := pods.decode_pod(spec)) else []
    return any(each.image for each, _ in containers), next((where for each, where in containers if not each.image), ())


@functools.lru_cache(maxsize=64)
def _field_in_the_way(spec: bytes) -> str:
    pod = pods.decode_pod(spec)
    return next(iter(pods.fields_in_use(pod, _NOT_FOR_A_BOUND_POD)), "") if pod else ""
