"""What a site's settings add to every job that its servers take."""

import functools
from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec

from armada_py.events import EventSequence, pb
from armada_py.spec import pods, rules
from armada_py.spec.fields import FieldError
from armada_py.spec.quantities import DISK, GPU, MEMORY
from armada_py.spec.values import MAX_UINT32

Seconds = Annotated[int, msgspec.Meta(ge=1, le=MAX_UINT32)]


class JobSettings(msgspec.Struct, frozen=True):
    strict: bool = False
    """Whether Armada's API refuses a missing namespace, request or limit, which is otherwise filled in."""
    default_memory: str | None = None
    default_disk: str | None = None
    """Both for each container."""
    default_deadline_s: Seconds | None = None
    default_gpu_deadline_s: Seconds | None = None
    """In place of the other, for a job with a GPU."""
    default_gang_uniformity: str = ""
    restricted_tolerations: tuple[str, ...] = ()
    """The keys of taints that no job may tolerate."""

    def __post_init__(self) -> None:
        for field, resource in (("default_memory", MEMORY), ("default_disk", DISK)):
            if (text := getattr(self, field)) is not None:
                rules.check_amount(resource, text, (field,))


_UNSET = (JobSettings(), JobSettings(strict=True))


def apply_settings(settings: JobSettings, sequences: Sequence[EventSequence]) -> None:
    """Fills the defaults into submits, in place, and refuses one that the settings forbid."""
    if settings in _UNSET:
        return
    for number, submit in enumerate(_submits(sequences)):
        try:
            _apply(settings, submit)
        except FieldError as error:
            raise FieldError((), f"job {number}: {error}") from None


def _submits(sequences: Sequence[EventSequence]) -> Iterable[pb.SubmitJob]:
    return (event.submitJob for sequence in sequences for event in sequence.events)


def _apply(settings: JobSettings, submit: pb.SubmitJob) -> None:
    holder, annotations = submit.mainObject.pod_spec, submit.objectMeta.annotations
    holder.pod_spec = _with_defaults(settings, holder.pod_spec)
    if settings.default_gang_uniformity and rules.GANG_ID in annotations and not annotations.get(rules.GANG_UNIFORMITY):
        annotations[rules.GANG_UNIFORMITY] = settings.default_gang_uniformity


@functools.lru_cache(maxsize=64)
def _with_defaults(settings: JobSettings, spec: bytes) -> bytes:
    needs = rules.check_pod(spec)
    pod = pods.pod_class().FromString(spec)
    for index, toleration in enumerate(needs.constraints.tolerations):
        # An empty key tolerates every taint.
        for key in (key for key in settings.restricted_tolerations if toleration.key in ("", key)):
            raise FieldError((*rules.POD, "tolerations", index), f'no job may tolerate the taint "{key}" here')
    for container in (*pod.containers, *pod.initContainers):
        requests, limits = container.resources.requests, container.resources.limits
        for resource, text in ((MEMORY, settings.default_memory), (DISK, settings.default_disk)):
            if text and resource not in requests and resource not in limits:
                requests[resource].string = limits[resource].string = text.strip()
    for_gpu = settings.default_gpu_deadline_s if GPU in dict(needs.resources) else None
    if not pod.activeDeadlineSeconds and (deadline_s := for_gpu or settings.default_deadline_s):
        pod.activeDeadlineSeconds = deadline_s
    filled = pod.SerializeToString(deterministic=True)
    rules.check_pod(filled)
    return filled
