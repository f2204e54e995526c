"""What a shape means to the scheduler and to an executor.

A shape is a serialised `SubmitJob` without the fields that tell equal jobs apart: the ids and the array index. Anyone
who can write to the log can make one, so nothing here raises, and every process reads the same from the same bytes.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import msgspec
from google.protobuf.message import DecodeError

from armada_py.events import pb
from armada_py.spec import pods, rules
from armada_py.spec.fields import FieldError
from armada_py.spec.pods import text_of
from armada_py.spec.quantities import GPU, MEMORY

if TYPE_CHECKING:
    from armada_client.k8s.io.api.core.v1 import generated_pb2 as k8s

# What only a container runtime or a cluster can provide, by the names that a pod spec has for it.
_POD_ONLY_FIELDS = (
    "volumes",
    "nodeSelector",
    "nodeName",
    "affinity",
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


class Requirements(msgspec.Struct, frozen=True, order=True, cache_hash=True):
    """All that placing a job depends on."""

    # Sorted by name, in thousandths of each unit, without zeros.
    resources: tuple[tuple[str, int], ...]
    priority_class: str
    class_priority: int
    preemptible: bool


class Terms(msgspec.Struct, frozen=True):
    """All that the scheduler needs from a shape."""

    requirements: Requirements
    retries: int
    fail_fast: bool
    lifetime_s: int
    # Why the job must be rejected, or "" if it is valid.
    problem: str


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


def terms_of(shape: bytes) -> Terms:
    """The terms of a job. Equal terms are one object, so a million different commands cost no more than one."""
    try:
        submit = pb.SubmitJob.FromString(shape)
    except DecodeError:
        return _terms(pods.Needs((), pods.DEFAULT_CLASS), False, 0, False, 0, "the job does not decode")
    try:
        needs, problem = rules.check_job(submit, len(shape)), ""
    except FieldError as error:
        # Another scheduler's log may go on to run this job, and then it takes up room all the same.
        needs, problem = pods.needs_of(_pod_in(submit)), str(error)
    fail_fast = _fails_fast(submit)
    retries = 0 if fail_fast else submit.options.retries
    return _terms(needs, submit.preemptible, retries, fail_fast, submit.lifetime, problem)


def _fails_fast(submit: pb.SubmitJob) -> bool:
    annotations = submit.objectMeta.annotations
    return bool(annotations) and annotations.get(rules.FAIL_FAST) == "true"


@functools.lru_cache(maxsize=4096)
def _terms(needs: pods.Needs, preemptible: bool, retries: int, fail_fast: bool, lifetime_s: int, problem: str) -> Terms:
    known = pods.PRIORITY_CLASSES.get(needs.priority_class, pods.PRIORITY_CLASSES[pods.DEFAULT_CLASS])
    requirements = Requirements(needs.resources, needs.priority_class, known.priority, known.preemptible or preemptible)
    return Terms(_interned(requirements), retries, fail_fast, lifetime_s, problem)


@functools.lru_cache(maxsize=4096)
def _interned(requirements: Requirements) -> Requirements:
    return requirements


def program_of(shape: bytes) -> Program:
    """What to run for a job. A shape that does not decode has no containers."""
    try:
        submit = pb.SubmitJob.FromString(shape)
    except DecodeError:
        submit = pb.SubmitJob()
    pod = _pod_in(submit)
    return Program(
        name=submit.objectMeta.name,
        namespace=submit.objectMeta.namespace or pods.DEFAULT_NAMESPACE,
        init=tuple(_container(each, sidecar=pods.is_sidecar(each)) for each in pod.initContainers),
        main=tuple(_container(each, sidecar=False) for each in pod.containers),
        timeout_s=max(pod.activeDeadlineSeconds, 0),
        grace_s=max(pod.terminationGracePeriodSeconds, 0) or pods.DEFAULT_GRACE_S,
        gpus=dict(pods.needs_of(pod).resources).get(GPU, 0) // 1000,
        ignored=_ignored(submit, pod),
    )


def _pod_in(submit: pb.SubmitJob) -> k8s.PodSpec:
    return pods.decode_pod(submit.mainObject.pod_spec.pod_spec) or pods.pod_class()()


def _container(container: k8s.Container, *, sidecar: bool) -> Container:
    return Container(
        name=text_of(container.name),
        image=text_of(container.image),
        argv=tuple(map(text_of, container.command[:] + container.args[:])),
        env=tuple((text_of(var.name), text_of(var.value)) for var in container.env if not var.HasField("valueFrom")),
        workdir=text_of(container.workingDir),
        memory_limit_bytes=pods.limits_of(container).get(MEMORY, 0) // 1000,
        sidecar=sidecar,
    )


def _ignored(submit: pb.SubmitJob, pod: k8s.PodSpec) -> tuple[str, ...]:
    names = _in_use(pod, _POD_ONLY_FIELDS)
    for container in pod.initContainers[:] + pod.containers[:]:
        names += _in_use(container, _CONTAINER_ONLY_FIELDS)
        if any(variable.HasField("valueFrom") for variable in container.env):
            names.append("env valueFrom")
    objects = {each.WhichOneof("object") for each in submit.objects}
    if submit.options.services or "service" in objects:
        names.append("services")
    if submit.options.ingress or "ingress" in objects:
        names.append("ingress")
    if "configMap" in objects:
        names.append("configMap")
    return tuple(dict.fromkeys(names))


def _in_use(message: k8s.PodSpec | k8s.Container, names: tuple[str, ...]) -> list[str]:
    # Go writes empty strings and structs too, so that a field is present does not mean that someone set it.
    return [
        field.name
        for field, value in message.ListFields()
        if field.name in names and (value.ByteSize() if hasattr(value, "ByteSize") else value)
    ]
