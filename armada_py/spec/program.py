"""What a shape means to a process executor. Nothing here raises."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec
from google.protobuf.message import DecodeError

from armada_py.events import pb
from armada_py.spec import pods, rules
from armada_py.spec.pods import text_of
from armada_py.spec.quantities import GPU, MEMORY

if TYPE_CHECKING:
    from armada_client.k8s.io.api.core.v1 import generated_pb2 as k8s

# What only a container runtime or a cluster can provide, by the names that a pod spec has for it.
_POD_ONLY_FIELDS = (
    "volumes",
    "securityContext",
    "serviceAccountName",
    "hostAliases",
    "resources",
    "resourceClaims",
    "ephemeralContainers",
)
_CONTAINER_ONLY_FIELDS = (
    "volumeMounts",
    "volumeDevices",
    "envFrom",
    "securityContext",
    "lifecycle",
    "livenessProbe",
    "startupProbe",
)


class Container(msgspec.Struct, frozen=True):
    name: str
    image: str
    argv: tuple[str, ...]
    env: tuple[tuple[str, str], ...]
    workdir: str
    # 0 for no limit.
    memory_limit_bytes: int
    # An init container that keeps running beside the main ones.
    sidecar: bool


class Program(msgspec.Struct, frozen=True):
    """All that a process executor needs from a shape."""

    name: str
    namespace: str
    init: tuple[Container, ...]
    main: tuple[Container, ...]
    # 0 for no limit.
    timeout_s: int
    grace_s: int
    gpus: int
    # What the job asks for and a local process cannot have.
    ignored: tuple[str, ...]
    array_item: str | None = None
    gang_id: str = ""
    uniformity_label: str = ""
    has_directives: bool = False


def program_of(shape: bytes) -> Program:
    """What to run for a job. A shape that does not decode has no containers."""
    try:
        submit = pb.SubmitJob.FromString(shape)
    except DecodeError:
        submit = pb.SubmitJob()
    pod, workdir = pods.pod_in(submit), submit.options.process_workdir
    return Program(
        name=submit.objectMeta.name,
        namespace=submit.objectMeta.namespace or pods.DEFAULT_NAMESPACE,
        init=tuple(_container(each, workdir, sidecar=pods.is_sidecar(each)) for each in pod.initContainers),
        main=tuple(_container(each, workdir, sidecar=False) for each in pod.containers),
        timeout_s=max(pod.activeDeadlineSeconds, 0),
        grace_s=max(pod.terminationGracePeriodSeconds, 0) or pods.DEFAULT_GRACE_S,
        gpus=dict(pods.needs_of(pod).resources).get(GPU, 0) // 1000,
        ignored=_ignored(submit, pod),
        array_item=submit.options.array_item if submit.options.HasField("array_item") else None,
        gang_id=submit.objectMeta.annotations.get(rules.GANG_ID, ""),
        uniformity_label=submit.objectMeta.annotations.get(rules.GANG_UNIFORMITY, ""),
        has_directives=bool(submit.options.directives),
    )


def _container(container: k8s.Container, default_workdir: str, *, sidecar: bool) -> Container:
    return Container(
        name=text_of(container.name),
        image=text_of(container.image),
        argv=tuple(map(text_of, container.command[:] + container.args[:])),
        env=tuple((text_of(var.name), text_of(var.value)) for var in container.env if not var.HasField("valueFrom")),
        workdir=text_of(container.workingDir) or default_workdir,
        memory_limit_bytes=pods.limits_of(container).get(MEMORY, 0) // 1000,
        sidecar=sidecar,
    )


def _ignored(submit: pb.SubmitJob, pod: k8s.PodSpec) -> tuple[str, ...]:
    names = pods.fields_in_use(pod, _POD_ONLY_FIELDS)
    for container in pod.initContainers[:] + pod.containers[:]:
        names += pods.fields_in_use(container, _CONTAINER_ONLY_FIELDS)
        if any(variable.HasField("valueFrom") for variable in container.env):
            names.append("env valueFrom")
    objects = {each.WhichOneof("object") for each in submit.objects}
    if submit.options.services or "service" in objects:
        names.append("services")
    if submit.options.ingress or "ingress" in objects:
        names.append("ingress")
    if "configMap" in objects:
        names.append("configMap")
    if pod.affinity.podAffinity.ByteSize() or pod.affinity.podAntiAffinity.ByteSize():
        names.append("pod affinity")
    return tuple(dict.fromkeys(names))
