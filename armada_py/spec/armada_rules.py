"""Armada's SubmitJobs request as submits, with the rules and defaults that only its API has."""

from collections.abc import Iterator, Mapping

from armada_client.armada.submit_pb2 import JobSubmitRequest, JobSubmitRequestItem
from armada_client.k8s.io.api.core.v1.generated_pb2 import PodSpec, ResourceRequirements

from armada_py.events import ids, pb
from armada_py.spec import pods, rules
from armada_py.spec.fields import FieldError
from armada_py.spec.quantities import CPU, GPU
from armada_py.spec.submit import from_armada_item
from armada_py.text import quoted

_PRICE_BAND = "armadaproject.io/priceBand"
_PRICE_BANDS = tuple("ABCDEFGH")
_CLASSES_WITH_A_TAINT = (pods.DEFAULT_CLASS, "armada-preemptible")
_STRICTLY = "under this server's strict rules"

_Gangs = dict[str, tuple[int, Mapping[str, object]]]
"""For each gang, the number of its first member, and what the others must agree with."""


def submits_of(request: JobSubmitRequest, *, strict: bool) -> Iterator[pb.SubmitJob]:
    """Each with a new id. The request's pods get their default tolerations on the way."""
    gangs: _Gangs = {}
    for number, (item, job_id) in enumerate(zip(request.job_request_items, ids.new_job_ids(), strict=False)):
        try:
            given = [item.pod_spec] if item.HasField("pod_spec") else item.pod_specs
            for pod in given:
                _add_tolerations(pod)
            submit = from_armada_item(item, job_id)
            _check_init_containers(given[0])
            if item.annotations:
                _check_price_band(item.annotations)
                _check_member(item.annotations, given[0], number, gangs)
            if strict:
                _check_strictly(item, given[0])
        except FieldError as error:
            raise FieldError((), f"job {number}: {error}") from None
        yield submit


def _add_tolerations(pod: PodSpec) -> None:
    """For the taints with which a site keeps nodes for Armada's jobs."""
    priority_class = pods.text_of(pod.priorityClassName) or pods.DEFAULT_CLASS
    names = ["armada"]
    if priority_class in _CLASSES_WITH_A_TAINT:
        names.append(f"pc-{priority_class}")
    asking = (each for each in (*pod.containers, *pod.initContainers) if _names(each.resources, GPU))
    if any(pods.requests_of(each)[GPU] for each in asking):
        names.append("gpu")
    present = {(each.key, each.value, each.effect) for each in pod.tolerations}
    for key in (f"armadaproject.io/{name}" for name in names):
        if (key, "true", "NoSchedule") not in present:
            pod.tolerations.add(key=key, operator="Equal", value="true", effect="NoSchedule")


def _names(resources: ResourceRequirements, resource: str) -> bool:
    return resource in resources.requests or resource in resources.limits


def _check_init_containers(pod: PodSpec) -> None:
    """Kubernetes would keep whole cores for them for as long as the pod lives."""
    for index, container in enumerate(pod.initContainers):
        milli = pods.requests_of(container).get(CPU, 0)
        if milli and not milli % 1000:
            raise FieldError(
                (*rules.POD, "initContainers", index, "resources"),
                f"an init container cannot ask for whole CPUs. Ask for {milli - 100}m",
            )


def _check_price_band(annotations: Mapping[str, str]) -> None:
    if (band := annotations.get(_PRICE_BAND)) is not None and band.upper() not in _PRICE_BANDS:
        raise FieldError(("annotations", _PRICE_BAND), f"{quoted(band)} is not a price band. They are A to H")


def _check_member(annotations: Mapping[str, str], pod: PodSpec, number: int, gangs: _Gangs) -> None:
    """Members that come in separate requests are compared by the scheduler."""
    if (name := annotations.get(rules.GANG_ID)) is None:
        return
    size = rules.check_gang(annotations)
    if size > 1 and annotations.get(rules.FAIL_FAST, "true") != "true":
        raise FieldError(("annotations", rules.FAIL_FAST), 'in a gang it can only be "true"')
    terms = {
        "cardinality": size,
        "priority class": pods.text_of(pod.priorityClassName) or pods.DEFAULT_CLASS,
        "uniformity label": annotations.get(rules.GANG_UNIFORMITY, ""),
    }
    first, agreed = gangs.setdefault(name, (number, terms))
    for what, value in terms.items():
        if value != agreed[what]:
            here, there = quoted(str(value)), quoted(str(agreed[what]))
            raise FieldError((), f"its {what} is {here}, but that of job {first} of gang {quoted(name)} is {there}")


def _check_strictly(item: JobSubmitRequestItem, pod: PodSpec) -> None:
    if not item.namespace:
        raise FieldError(("namespace",), f"must be given {_STRICTLY}")
    for container, where in rules.containers_in(pod):
        requests, limits = set(container.resources.requests), set(container.resources.limits)
        if not requests and not limits:
            raise FieldError((*where, "resources"), f"must be given {_STRICTLY}")
        if lone := sorted(requests ^ limits):
            has, lacks = ("request", "limit") if lone[0] in requests else ("limit", "request")
            raise FieldError((*where, "resources"), f"{quoted(lone[0])} has a {has}, so it needs a {lacks} {_STRICTLY}")
