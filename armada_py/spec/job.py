"""A job as Python callers describe it."""

from __future__ import annotations

import itertools
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from armada_py.spec import names, planning, rules, spot, steps, values
from armada_py.spec.constraints import parse_taint
from armada_py.spec.fields import FieldError, OnUnknown, Where, refuse_unknown
from armada_py.spec.messages import as_message, as_messages
from armada_py.spec.pods import pod_class
from armada_py.spec.quantities import CPU, GPU, MEMORY

if TYPE_CHECKING:
    from armada_client.armada.submit_pb2 import IngressConfig, ServiceConfig
    from armada_client.k8s.io.api.core.v1.generated_pb2 import PodSpec

_RESOURCE_FIELDS = {"cpu": CPU, "memory": MEMORY, "gpu": GPU}
# A pod spec says these for each of its containers.
_CONTAINER_FIELDS = ("command", *_RESOURCE_FIELDS, "resources", "env", "workdir", "image")
_ONLY_WITH_RETRIES = ("retry_on", "retry_delay", "retry_memory_factor")


class _Command(msgspec.Struct, frozen=True):
    # msgspec makes all of a class's fields keyword-only or none, so the positional one needs a class to itself.
    command: str | Sequence[str | os.PathLike[str]] | None = None


class JobSpec(_Command, frozen=True, kw_only=True, repr_omit_defaults=True):
    """A job: a `command` (a list of words, or a string for `sh -c`) with what it needs, or a Kubernetes `pod_spec`.

    A wrong value raises InvalidInputError. The others are kept as copies in one form: amounts as text, times as whole
    seconds, Kubernetes objects as protobuf messages.
    """

    name: str | None = None
    # With one, the job runs only on Kubernetes, and needs no command.
    image: str | None = None
    # Numbers, or quantities such as "500m" and "4Gi". By default a job takes one CPU, and its memory has no limit.
    cpu: float | str | None = None
    memory: float | str | None = None
    gpu: int | str | None = None
    resources: Mapping[str, float | str] | None = None
    env: Mapping[str, str | os.PathLike[str]] | None = None
    workdir: str | os.PathLike[str] | None = None
    # How many failed runs may be followed by another.
    retries: int = 0
    # Exit codes and causes, if only some are to be retried. The delay doubles with each retry.
    retry_on: Sequence[int | str] | int | str | None = None
    retry_delay: float | str | None = None
    retry_memory_factor: float | None = None
    requeue_if_preempted: bool = False
    # Seconds, or text such as "5m". The timeout is for each run; the lifetime counts from the submit.
    timeout: float | str | None = None
    lifetime: float | str | None = None
    # From TERM to KILL.
    grace_period: float | str | None = None
    # How many copies to run, or their numbers. Each finds its own in ARMADA_ARRAY_INDEX.
    array: int | str | Sequence[int] | None = None
    # One copy for each, which finds it in ARMADA_ARRAY_ITEM.
    items: Sequence[str | os.PathLike[str]] | None = None
    max_parallel: int | None = None
    # How many copies start together, and a node label whose value they all share.
    gang: int | None = None
    gang_uniformity: str | None = None
    # Names of jobs in the same submit, job ids, or handles: those that must first succeed, not succeed, or end.
    after: Any = None
    after_failure: Any = None
    after_any: Any = None
    not_before: datetime | timedelta | float | str | None = None
    pool: str | None = None
    node_selector: Mapping[str, str] | None = None
    # Taints, as KEY or KEY=VALUE.
    tolerations: Sequence[str] | str | None = None
    avoid_nodes: Sequence[str] | str | None = None
    # Lower runs first.
    priority: float = 0
    priority_class: str | None = None
    # A second job with the same client id in the same queue does not run.
    client_id: str | None = None
    labels: Mapping[str, str] | None = None
    annotations: Mapping[str, str] | None = None
    namespace: str | None = None
    external_job_uri: str | None = None
    at_most_once: bool = False
    concurrency_safe: bool = False
    pod_spec: Mapping[str, Any] | PodSpec | None = None
    ingress: Sequence[Mapping[str, Any] | IngressConfig] | None = None
    services: Sequence[Mapping[str, Any] | ServiceConfig] | None = None
    # The keys and texts of each, by the name that the pod spec has for it. Every pod gets its own copy.
    config_maps: Mapping[str, Mapping[str, str]] | None = None
    # Commands that are run beside the job: once it has started, and before it is told to stop.
    after_start: str | Sequence[str | os.PathLike[str]] | None = None
    before_stop: str | Sequence[str | os.PathLike[str]] | None = None
    # `#DW` lines, beside any at the head of its script.
    directives: Sequence[str] | str | None = None
    # Names. The job finds a free port for each in ARMADA_PORT_NAME.
    ports: Sequence[str] | str | None = None
    # True, or NoSpot, SpotWithPriceLimit or SpotAsPriceGo. The limit is for an hour, and implies its strategy.
    spot: bool | str | None = None
    spot_price_limit: float | None = None
    # For how long it is not reclaimed. By default an hour.
    spot_protection: float | str | None = None

    def __post_init__(self) -> None:
        given = map(operator.is_not, msgspec.structs.astuple(self), JobSpec.__struct_defaults__)
        for field, default, convert in itertools.compress(_FIELDS, given):
            value = getattr(self, field)
            msgspec.structs.force_setattr(self, field, default if value is None else convert(value, (field,)))
        self._check_form()
        self._check_combinations()
        if self.spot or self.spot_price_limit or self.spot_protection is not None:
            self._check_spot()
        if self.client_id:
            indexes = indexes_of(self)
            names.check_client_id(names.member_client_id(self.client_id, max(indexes)) if indexes else self.client_id)

    def _check_combinations(self) -> None:
        if self.retries == 0 and (self.retry_on or self.retry_delay or self.retry_memory_factor):
            field = next(field for field in _ONLY_WITH_RETRIES if getattr(self, field))
            raise FieldError((field,), "has no effect without retries")
        if self.array is not None and self.items:
            raise FieldError(("items",), "cannot stand beside array, since each item is a member of one")
        if self.gang and (self.array is not None or self.items):
            raise FieldError(("gang",), "cannot stand beside an array. Give each gang as a job of its own.")
        if self.gang and rules.GANG_ID in (self.annotations or ()):
            raise FieldError(("gang",), "is already set by annotations")
        if self.gang_uniformity and not self.gang:
            raise FieldError(("gang_uniformity",), "has no effect without gang")
        if self.config_maps and self.pod_spec is None:
            raise FieldError(("config_maps",), "has no effect without a pod spec that mounts or reads them")
        if self.max_parallel and self.array is None and not self.items:
            raise FieldError(("max_parallel",), "has no effect without an array")
        if self.max_parallel and rules.check_gang(self.annotations or {}) > 1:
            raise FieldError(("max_parallel",), "the members of a gang all run at once")

    def _check_spot(self) -> None:
        strategy = self.spot or (spot.WITH_PRICE_LIMIT if self.spot_price_limit else spot.NO_SPOT)
        if (strategy == spot.WITH_PRICE_LIMIT) != bool(self.spot_price_limit):
            cause = f"has no effect with {strategy}" if self.spot_price_limit else f"is needed for {strategy}"
            raise FieldError(("spot_price_limit",), cause)
        if strategy == spot.NO_SPOT and self.spot_protection is not None:
            raise FieldError(("spot_protection",), "has no effect without spot")

    def _check_form(self) -> None:
        if self.pod_spec is not None:
            for field in _CONTAINER_FIELDS:
                if getattr(self, field) not in (None, {}):
                    raise FieldError((field,), "cannot stand beside a pod spec. Set it on the pod's containers.")
        elif self.command is None and not self.image:
            raise FieldError((), "a job needs a command or a pod spec")
        elif self.resources:
            for field, resource in _RESOURCE_FIELDS.items():
                if resource in self.resources and getattr(self, field) is not None:
                    raise FieldError(("resources", resource), f"is already set by {field}")

    def quantities(self) -> dict[str, str]:
        """What `cpu`, `memory`, `gpu` and `resources` ask for, by resource name."""
        amounts = {CPU: self.cpu, MEMORY: self.memory, GPU: self.gpu, **(self.resources or {})}
        return {resource: str(amount) for resource, amount in amounts.items() if amount is not None}


def indexes_of(job: JobSpec) -> Sequence[int]:
    """The array index of each of the jobs that the spec stands for, or none if it is one plain job."""
    if job.array is None or isinstance(job.array, int):
        return range(job.array or job.gang or len(job.items or ()))
    assert not isinstance(job.array, str)
    return job.array


def count_of(job: JobSpec) -> int:
    return len(indexes_of(job)) or 1


def class_and_pool(job: JobSpec) -> tuple[str, str]:
    """Those that it names, which only a scheduler's settings can tell to be right."""
    return job.priority_class or getattr(job.pod_spec, "priorityClassName", ""), job.pool or ""


def rounded_priority(priority: float) -> int:
    """Armada's rule: to the nearest whole number, halves upwards, within uint32."""
    return int(min(priority + 0.5, values.MAX_UINT32)) if priority > 0 else 0


def as_ingress(value: object, where: Where, on_unknown: OnUnknown = refuse_unknown) -> tuple[IngressConfig, ...]:
    from armada_client.armada.submit_pb2 import IngressConfig

    return as_messages(IngressConfig, value, where, on_unknown)


def as_services(value: object, where: Where, on_unknown: OnUnknown = refuse_unknown) -> tuple[ServiceConfig, ...]:
    from armada_client.armada.submit_pb2 import ServiceConfig

    return as_messages(ServiceConfig, value, where, on_unknown)


def _amount(resource: str, value: object, where: Where) -> str:
    text = values.as_quantity(value, where)
    rules.check_amount(resource, text, where)
    return text


def _resources(value: object, where: Where) -> dict[str, str]:
    amounts = values.as_mapping(value, where)
    if "gpu" in amounts:
        raise FieldError((*where, "gpu"), f'here a GPU is "{GPU}". Write that, or give gpu beside resources.')
    return {name: _amount(name, amount, (*where, name)) for name, amount in amounts.items()}


def _env(value: object, where: Where) -> dict[str, str]:
    env = values.as_text_mapping(value, where)
    for name in env:
        rules.check_env_name(name, (*where, name))
    return env


def _image(value: object, where: Where) -> str:
    """An empty one is most likely a variable that is not set, and would have the job run outside any container."""
    if not (image := values.as_text(value, where)):
        raise FieldError(where, "must not be empty. Leave it out to run the job as processes")
    return image


def _workdir(value: object, where: Where) -> str | None:
    text = values.as_text(value, where)
    if not text or text.startswith("/"):
        return text or None
    try:
        return values.as_text(Path(text).expanduser().absolute(), where)
    except (OSError, RuntimeError) as error:
        raise FieldError(where, f"cannot be made absolute: {error}") from None


def _grace_period(value: object, where: Where) -> int:
    grace_s = values.as_whole_seconds(value, where)
    rules.check_grace(grace_s, where)
    return grace_s


def _priority(value: object, where: Where) -> int:
    priority = values.as_number(value, where)
    if priority < 0:
        raise FieldError(where, f"{priority:g} is negative. Lower runs first, and 0 is the lowest.")
    return rounded_priority(priority)


def _listed(value: object, where: Where) -> tuple[str, ...]:
    """Taken for one word, `a,b` would match no node or taint, and nothing would say so."""
    return planning.as_words(planning.split_commas(value), where)


def _tolerations(value: object, where: Where) -> tuple[str, ...]:
    taints = _listed(value, where)
    for index, taint in enumerate(taints):
        parse_taint(taint, (*where, index))
    return taints


def _config_maps(value: object, where: Where) -> dict[str, dict[str, str]]:
    maps = values.as_mapping(value, where)
    return {name: values.as_text_mapping(texts, (*where, name)) for name, texts in maps.items()}


def _annotations(value: object, where: Where) -> dict[str, str]:
    annotations = values.as_text_mapping(value, where)
    rules.check_gang(annotations)
    return annotations


_CONVERTERS: dict[str, Callable[[object, Where], object]] = {
    "command": values.as_command,
    "name": values.as_text,
    "image": _image,
    "cpu": lambda value, where: _amount(CPU, value, where),
    "memory": lambda value, where: _amount(MEMORY, value, where),
    "gpu": lambda value, where: _amount(GPU, value, where),
    "resources": _resources,
    "env": _env,
    "workdir": _workdir,
    "retries": lambda value, where: values.as_int(value, where, 0, values.MAX_UINT32),
    "retry_on": planning.as_retry_on,
    "retry_delay": values.as_whole_seconds,
    "retry_memory_factor": planning.as_memory_factor,
    "requeue_if_preempted": values.as_bool,
    "timeout": values.as_whole_seconds,
    "lifetime": values.as_whole_seconds,
    "grace_period": _grace_period,
    "array": planning.as_array,
    "items": planning.as_items,
    "max_parallel": lambda value, where: values.as_int(value, where, 1, planning.MAX_ARRAY),
    "gang": lambda value, where: values.as_int(value, where, 1, rules.MAX_GANG),
    "gang_uniformity": values.as_text,
    "after": planning.as_words,
    "after_failure": planning.as_words,
    "after_any": planning.as_words,
    "not_before": planning.as_moment,
    "pool": values.as_text,
    "node_selector": values.as_text_mapping,
    "tolerations": _tolerations,
    "avoid_nodes": _listed,
    "priority": _priority,
    "priority_class": values.as_text,
    "client_id": values.as_text,
    "labels": values.as_text_mapping,
    "annotations": _annotations,
    "namespace": values.as_text,
    "external_job_uri": values.as_text,
    "at_most_once": values.as_bool,
    "concurrency_safe": values.as_bool,
    "pod_spec": lambda value, where: as_message(pod_class(), value, where, refuse_unknown),
    "ingress": as_ingress,
    "services": as_services,
    "config_maps": _config_maps,
    "after_start": values.as_command,
    "before_stop": values.as_command,
    "directives": steps.as_directives,
    "ports": _listed,
    "spot": spot.as_strategy,
    "spot_price_limit": spot.as_price_limit,
    "spot_protection": spot.as_protection,
}
_FIELDS = tuple(
    (field, default, _CONVERTERS[field])
    for field, default in zip(JobSpec.__struct_fields__, JobSpec.__struct_defaults__, strict=True)
)
