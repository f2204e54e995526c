"""What a pod spec asks for, defaults included. Nothing here judges it: an amount that does not parse counts as none."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from google.protobuf.message import DecodeError

from armada_py.errors import InvalidInputError
from armada_py.events import pb
from armada_py.spec.backends import Backend
from armada_py.spec.constraints import NODE_NAME, Constraints, Selector, Toleration
from armada_py.spec.quantities import CPU, parse_milli

if TYPE_CHECKING:
    from armada_client.k8s.io.api.core.v1.generated_pb2 import Container, PodSpec

DEFAULT_CLASS = "armada-default"
DEFAULT_CPU = "1"
DEFAULT_GRACE_S = 1
DEFAULT_NAMESPACE = "default"


class Needs(NamedTuple):
    resources: tuple[tuple[str, int], ...]
    priority_class: str
    constraints: Constraints
    timeout_s: int


@functools.cache
def pod_class() -> type[PodSpec]:
    """Kubernetes' messages are slow to import, and many commands never meet a pod spec."""
    from armada_client.k8s.io.api.core.v1.generated_pb2 import PodSpec

    return PodSpec


def decode_pod(spec: bytes) -> PodSpec | None:
    try:
        return pod_class().FromString(spec)
    except DecodeError:
        return None


def pod_in(submit: pb.SubmitJob) -> PodSpec:
    """An empty one if it does not decode."""
    return decode_pod(submit.mainObject.pod_spec.pod_spec) or pod_class()()


def classes_in(specs: Iterable[bytes]) -> Iterator[str]:
    """The priority class that each serialised pod names, if any.

    The class comes after the containers, so a pod that ends as the last did is taken to name the same. Only bytes
    made for the purpose could deceive this, and the scheduler reads every job for itself.
    """
    name, ending = "", None
    for spec in specs:
        if ending is None or not spec.endswith(ending):
            name = text_of(pod.priorityClassName) if (pod := decode_pod(spec)) else ""
            field = pod_class()(priorityClassName=name).SerializeToString()
            ending = spec[spec.rfind(field) :] if field in spec else None
        yield name


def text_of(value: str | bytes) -> str:
    """A text field of a Kubernetes message, which protobuf hands over as bytes if it is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")


def is_sidecar(init_container: Container) -> bool:
    return bool(init_container.restartPolicy == "Always")


def has_images(pod: PodSpec) -> bool:
    return all(container.image for container in pod.containers[:] + pod.initContainers[:])


def fields_in_use(message: PodSpec | Container, names: Collection[str]) -> list[str]:
    # Go writes empty strings and structs too, so that a field is present does not mean that someone set it.
    return [
        field.name
        for field, value in message.ListFields()
        if field.name in names and (value.ByteSize() if hasattr(value, "ByteSize") else value)
    ]


def amounts_in(quantities: Mapping[str, Any]) -> dict[str, int]:
    return {name: _milli_or_zero(quantities[name].string) for name in quantities if isinstance(name, str)}


def _milli_or_zero(text: str | bytes) -> int:
    try:
        return parse_milli(text_of(text))
    except InvalidInputError:
        return 0


def requests_of(container: Container) -> dict[str, int]:
    """A limit stands in for a missing request."""
    return amounts_in(container.resources.limits) | amounts_in(container.resources.requests)


def limits_of(container: Container) -> dict[str, int]:
    """A request stands in for a missing limit."""
    return amounts_in(container.resources.requests) | amounts_in(container.resources.limits)


def needs_of(pod: PodSpec) -> Needs:
    """Containers and sidecars run together, so they add up. Other init containers run alone, before them."""
    together: Counter[str] = Counter()
    alone: Counter[str] = Counter()
    for container in pod.containers:
        together.update({CPU: parse_milli(DEFAULT_CPU)} | requests_of(container))
    for container in pod.initContainers:
        if is_sidecar(container):
            together.update(requests_of(container))
        else:
            alone |= Counter(requests_of(container))
    # A union of counters keeps the larger amount, and drops zeros.
    resources = tuple(sorted((together | alone).items()))
    priority_class = text_of(pod.priorityClassName) or DEFAULT_CLASS
    return Needs(resources, priority_class, _constraints_of(pod), max(pod.activeDeadlineSeconds, 0))


def _constraints_of(pod: PodSpec) -> Constraints:
    required = [Selector(text_of(key), "In", (text_of(pod.nodeSelector[key]),)) for key in pod.nodeSelector]
    if pod.nodeName:
        required.append(Selector(NODE_NAME, "In", (text_of(pod.nodeName),)))
    alternatives = tuple(
        tuple(
            Selector(text_of(each.key), text_of(each.operator), tuple(map(text_of, each.values)))
            for each in (*term.matchExpressions, *term.matchFields)
        )
        for term in pod.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms
    )
    tolerations = tuple(
        Toleration(text_of(each.key), None if each.operator == "Exists" else text_of(each.value), text_of(each.effect))
        for each in pod.tolerations
    )
    backend = Backend.EITHER if has_images(pod) else Backend.PROCESSES
    return Constraints(tuple(sorted(required)), alternatives, tolerations, backend)


def fill_defaults(pod: PodSpec, workdir: str) -> None:
    """Writes out what the readers above assume, so that a stored job keeps its meaning if a default changes."""
    pod.priorityClassName = pod.priorityClassName or DEFAULT_CLASS
    pod.terminationGracePeriodSeconds = pod.terminationGracePeriodSeconds or DEFAULT_GRACE_S
    for container in pod.containers:
        _fill_container(container, workdir, default_cpu=DEFAULT_CPU)
    for container in pod.initContainers:
        _fill_container(container, workdir, default_cpu="")


def _fill_container(container: Container, workdir: str, default_cpu: str) -> None:
    if workdir and not container.workingDir:
        container.workingDir = workdir
    requests, limits = container.resources.requests, container.resources.limits
    if default_cpu and CPU not in requests and CPU not in limits:
        requests[CPU].string = default_cpu
    for given, missing in ((requests, limits), (limits, requests)):
        for name in given:
            if name not in missing:
                missing[name].string = given[name].string
