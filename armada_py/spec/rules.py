"""What makes a job valid. A submit is refused, and a job that came to the log another way is rejected, by these."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from google.protobuf.message import DecodeError

from armada_py.events import ids, pb
from armada_py.spec.backends import only_for_processes
from armada_py.spec.fields import FieldError, Where
from armada_py.spec.pods import Needs, decode_pod, needs_of, pod_class, text_of
from armada_py.spec.quantities import GPU, MAX_MILLI, MEMORY, PODS, format_milli
from armada_py.spec.spot import check_spot
from armada_py.spec.steps import check_steps, has_steps
from armada_py.spec.values import as_milli, check_text
from armada_py.text import quoted

if TYPE_CHECKING:
    from armada_client.k8s.io.api.core.v1.generated_pb2 import Container, PodSpec

MAX_POD_BYTES = 65_535
# With labels and annotations. Well below the size of one message on the log.
MAX_JOB_BYTES = 1 << 20
MAX_GRACE_S = 300
MIN_MEMORY_MILLI = 1000 << 20
# A gang is leased in one message.
MAX_GANG = 1000
MAX_PARENTS = 20_000
MAX_MEMORY_FACTOR = 16
MAX_ITEM_BYTES = 32 << 10

RETRY_CAUSES = ("error", "start_failed", "out_of_memory", "timeout", "evicted", "lost_node", "preempted")

FAIL_FAST = "armadaproject.io/failFast"
GANG_ID = "armadaproject.io/gangId"
GANG_CARDINALITY = "armadaproject.io/gangCardinality"
GANG_UNIFORMITY = "armadaproject.io/gangNodeUniformityLabel"

POD: Where = ("pod_spec",)
ONE_POD_ONLY = "a job has exactly one pod spec"

# The fewest and most values that each operator of a node selector takes.
_OPERAND_COUNTS = {
    "In": (1, MAX_POD_BYTES),
    "NotIn": (1, MAX_POD_BYTES),
    "Exists": (0, 0),
    "DoesNotExist": (0, 0),
    "Gt": (1, 1),
    "Lt": (1, 1),
}


def check_job(submit: pb.SubmitJob, size_bytes: int) -> Needs:
    """Raises FieldError for the first rule that a job of `size_bytes` breaks, or returns what its pod needs."""
    main = submit.mainObject
    needs = check_pod(main.pod_spec.pod_spec)
    if size_bytes > MAX_JOB_BYTES:
        raise FieldError((), f"the job has {size_bytes:,} bytes with its annotations; the limit is {MAX_JOB_BYTES:,}")
    if (objects := submit.objects) and any(other.HasField("pod_spec") for other in objects):
        raise FieldError(POD, ONE_POD_ONLY)
    _check_meta(submit.objectMeta)
    if main.HasField("objectMeta"):
        _check_meta(main.objectMeta)
    if uri := submit.external_job_uri:
        check_text(uri, ("external_job_uri",))
    if submit.concurrencySafe and check_gang(submit.objectMeta.annotations) > 1:
        raise FieldError(("concurrency_safe",), "a member of a gang cannot have two runs at once")
    if submit.HasField("options"):
        _check_options(submit.options, needs)
        if submit.options.short_form_image and (words := only_for_processes(submit)):
            raise FieldError(("image",), f"a job with {words} has to run as processes, and so cannot have an image")
    return needs


def check_pod(spec: bytes) -> Needs:
    if len(spec) > MAX_POD_BYTES:
        raise FieldError(POD, f"makes a pod spec of {len(spec):,} bytes; the limit is {MAX_POD_BYTES:,}")
    pod = decode_pod(spec)
    if pod is None:
        raise FieldError(POD, "does not decode as a Kubernetes pod spec")
    # Jobs mostly differ in their words alone. Without those, the other rules run once for all of them.
    for container, where in containers_in(pod):
        _check_words(container, where)
        for field in ("command", "args", "env", "workingDir"):
            container.ClearField(field)
    return _check_wordless_pod(pod.SerializeToString(deterministic=True))


def check_env_name(name: str, where: Where) -> None:
    check_text(name, where)
    if not name or "=" in name:
        raise FieldError(where, f'{quoted(name)} cannot name a variable: a name is not empty and has no "="')


def check_amount(resource: str, text: str, where: Where) -> int:
    if not resource:
        raise FieldError(where, "a resource needs a name")
    milli = as_milli(text, where)
    if resource == MEMORY and milli < MIN_MEMORY_MILLI:
        number = text.removesuffix("m")
        hint = f" Did you mean {number}Mi?" if milli and number.isdigit() else ""
        raise FieldError(where, f"{quoted(text)} is less than 1Mi, the least memory that a job can ask for.{hint}")
    if resource == PODS:
        raise FieldError(where, f'every job takes one of a node\'s "{PODS}", and cannot ask for another amount')
    if resource == GPU and milli % 1000:
        raise FieldError(where, f"{quoted(text)} is not a whole number of GPUs")
    return milli


def check_grace(grace_s: int, where: Where) -> None:
    if not 0 <= grace_s <= MAX_GRACE_S:
        raise FieldError(where, f"a grace period is 1 to {MAX_GRACE_S} seconds, not {grace_s}")


def check_gang(annotations: Mapping[str, str]) -> int:
    """Returns the gang's size, which is 1 for a job that is in none."""
    if annotations.get(GANG_ID) == "":
        raise FieldError(("annotations", GANG_ID), "must not be empty")
    cardinality = annotations.get(GANG_CARDINALITY)
    where = ("annotations", GANG_CARDINALITY)
    if cardinality is None:
        if GANG_ID in annotations:
            raise FieldError(where, "is missing, but the job has a gang id")
        return 1
    if not re.fullmatch(r"\+?[0-9]{1,18}", cardinality) or int(cardinality) == 0:
        raise FieldError(where, f"{quoted(cardinality)} is not a positive whole number")
    if int(cardinality) > MAX_GANG:
        raise FieldError(where, f"a gang has at most {MAX_GANG:,} members, not {int(cardinality):,}")
    if int(cardinality) > 1 and GANG_ID not in annotations:
        raise FieldError(("annotations", GANG_ID), "is missing, but the job has a gang cardinality")
    return int(cardinality)


def _check_options(options: pb.JobOptions, needs: Needs) -> None:
    if options.ingress:
        _check_ingress(options.ingress)
    check_text(options.pool, ("pool",))
    check_text(options.process_workdir, ("workdir",))
    check_item(options.array_item, ("items",))
    check_spot(options.spot)
    if has_steps(options):
        check_steps(options)
    for parent in options.after:
        if not ids.is_job_id(parent.job_id):
            raise FieldError(("after",), f"{quoted(parent.job_id)} is not a job id")
    if factor := options.retry_memory_factor:
        if not 1 < factor <= MAX_MEMORY_FACTOR:
            raise FieldError(("retry_memory_factor",), f"{factor} is not above 1 and up to {MAX_MEMORY_FACTOR}")
        if MEMORY not in dict(needs.resources):
            raise FieldError(("retry_memory_factor",), "the job asks for no memory, so there is none to grow")


def check_item(item: str, where: Where) -> None:
    check_text(item, where)
    if len(item.encode()) > MAX_ITEM_BYTES:
        raise FieldError(where, f"{quoted(item, 40)} is longer than the limit of {MAX_ITEM_BYTES:,} bytes")


def _check_meta(meta: pb.ObjectMeta) -> None:
    check_text(meta.name, ("name",))
    check_text(meta.namespace, ("namespace",))
    if labels := meta.labels:
        _check_pairs(labels, "labels")
    if annotations := meta.annotations:
        _check_pairs(annotations, "annotations")
        check_gang(annotations)


def _check_pairs(pairs: Mapping[str, str], field: str) -> None:
    # A protobuf map's order differs between processes, and every reader must find the same problem first.
    for key in sorted(pairs):
        check_text(key, (field,))
        check_text(pairs[key], (field, key))


def _check_ingress(configs: Sequence[bytes]) -> None:
    from armada_client.armada.submit_pb2 import IngressConfig

    taken: set[int] = set()
    for index, config in enumerate(configs):
        try:
            ports = IngressConfig.FromString(config).ports
        except DecodeError:
            raise FieldError(("ingress", index), "does not decode") from None
        if not ports:
            raise FieldError(("ingress", index), "has no ports")
        if repeated := taken.intersection(ports):
            raise FieldError(("ingress", index, "ports"), f"port {min(repeated)} is in an earlier ingress too")
        taken.update(ports)


def containers_in(pod: PodSpec) -> list[tuple[Container, Where]]:
    return [
        (container, (*POD, field, index))
        for field in ("containers", "initContainers")
        # Iterating over a slice is several times faster than over the field itself.
        for index, container in enumerate(getattr(pod, field)[:])
    ]


def _check_words(container: Container, where: Where) -> None:
    for field in ("command", "args"):
        for index, word in enumerate(getattr(container, field)[:]):
            check_text(word, (*where, field, index))
    for index, variable in enumerate(container.env[:]):
        check_env_name(variable.name, (*where, "env", index, "name"))
        check_text(variable.value, (*where, "env", index, "value"))
    check_text(container.workingDir, (*where, "workingDir"))


@functools.lru_cache(maxsize=512)
def _check_wordless_pod(spec: bytes) -> Needs:
    pod = pod_class().FromString(spec)
    if not pod.containers:
        raise FieldError(POD, "has no containers")
    for container, where in containers_in(pod):
        check_text(container.name, (*where, "name"))
        check_text(container.image, (*where, "image"))
        _check_resources(container, (*where, "resources"))
    check_text(pod.priorityClassName, (*POD, "priorityClassName"))
    check_grace(pod.terminationGracePeriodSeconds, (*POD, "terminationGracePeriodSeconds"))
    if pod.activeDeadlineSeconds < 0:
        raise FieldError((*POD, "activeDeadlineSeconds"), f"{pod.activeDeadlineSeconds} is negative")
    _check_ports(pod)
    _check_affinity(pod.affinity.nodeAffinity, (*POD, "affinity", "nodeAffinity"))
    needs = needs_of(pod)
    for resource, milli in needs.resources:
        if milli > MAX_MILLI:
            raise FieldError((*POD, "containers"), f"together they ask for too much {quoted(resource)}")
    return needs


def _check_resources(container: Container, where: Where) -> None:
    requests = _checked_amounts(container.resources.requests, (*where, "requests"))
    for resource, limit in _checked_amounts(container.resources.limits, (*where, "limits")).items():
        request = requests.get(resource, limit)
        # Room is given by request, so a higher limit would let jobs take more than their node has.
        if limit != request:
            raise FieldError(
                (*where, "limits", resource),
                f"the limit {format_milli(resource, limit)} is {'below' if limit < request else 'above'} the request "
                f"{format_milli(resource, request)}. Make them equal, or give only one.",
            )


def _checked_amounts(quantities: Mapping[str, Any], where: Where) -> dict[str, int]:
    amounts = {}
    for resource in sorted(quantities, key=text_of):
        check_text(resource, where)
        amounts[resource] = check_amount(resource, text_of(quantities[resource].string), (*where, resource))
    return amounts


def _check_ports(pod: PodSpec) -> None:
    taken: set[int] = set()
    for container_index, container in enumerate(pod.containers):
        for index, port in enumerate(container.ports):
            if port.containerPort in taken:
                where = (*POD, "containers", container_index, "ports", index)
                raise FieldError(where, f"port {port.containerPort} is repeated in the pod")
            taken.add(port.containerPort)


def _check_affinity(affinity: Any, where: Where) -> None:
    if affinity.preferredDuringSchedulingIgnoredDuringExecution:
        raise FieldError(
            (*where, "preferredDuringSchedulingIgnoredDuringExecution"), "preferred node affinity is not supported"
        )
    where = (*where, "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
    for term_index, term in enumerate(affinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms):
        for field in ("matchExpressions", "matchFields"):
            for index, selector in enumerate(getattr(term, field)):
                _check_selector(selector, (*where, term_index, field, index))


def _check_selector(selector: Any, where: Where) -> None:
    operator = text_of(selector.operator)
    if not selector.key:
        raise FieldError(where, "has no key")
    if operator not in _OPERAND_COUNTS:
        known = ", ".join(_OPERAND_COUNTS)
        raise FieldError((*where, "operator"), f"{quoted(operator)} is not an operator. There are {known}.")
    fewest, most = _OPERAND_COUNTS[operator]
    if not fewest <= len(selector.values) <= most:
        raise FieldError((*where, "values"), f"{operator} cannot take {len(selector.values)} values")
    if operator in ("Gt", "Lt") and not re.fullmatch("[+-]?[0-9]+", text_of(selector.values[0])):
        raise FieldError((*where, "values"), f"{operator} takes a whole number")
