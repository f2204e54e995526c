"""From a leased job to its pod."""

import functools
from collections.abc import Collection, Mapping
from typing import Any

from armada_client.k8s.io.api.core.v1.generated_pb2 import Pod

from armada_py.api.executor_calls import Lease
from armada_py.events import pb
from armada_py.executor.keeper.messages import RUN_ID_VARIABLE
from armada_py.executor.kubernetes import naming
from armada_py.executor.launches import program_for
from armada_py.executor.variables import variables_of
from armada_py.spec import pods, rules
from armada_py.spec.kubernetes import KubernetesSettings
from armada_py.spec.quantities import CPU, DISK, MEMORY

submit_in = functools.lru_cache(maxsize=256)(pb.SubmitJob.FromString)
"""What it returns is shared, and not to be changed."""


def pod_for(
    lease: Lease, settings: KubernetesSettings, labels: Mapping[str, str], on_node: Collection[str], hosts: list[str]
) -> Any:
    """`on_node` are the resources that its node has, and `hosts` the addresses of its gang by rank."""
    submit, program = submit_in(lease.shape), program_for(lease.shape)
    pod = Pod()
    pod.MergeFromString(_template(lease.shape))
    meta, spec = pod.metadata, pod.spec
    meta.name, meta.namespace = naming.pod_name(lease), program.namespace
    meta.labels.update(labels)
    meta.labels.update(
        {
            naming.JOB_LABEL: lease.job_id,
            naming.RUN_LABEL: lease.run_id,
            "armada_queue_id": naming.label_value(lease.queue),
            "armada_preemptible": str(lease.preemptible).lower(),
        }
    )
    meta.annotations.update(
        {"armada_jobset_id": lease.job_set, "armada_owner": lease.owner, "armadaproject.io/pool": lease.pool}
    )
    spec.nodeName, spec.priorityClassName = lease.node, settings.priority_class
    variables = variables_of(lease, program) | {RUN_ID_VARIABLE: lease.run_id}
    if hosts:
        variables["ARMADA_GANG_LEADER"] = hosts[0]
        if "ARMADA_GANG_HOSTS" in variables:
            variables["ARMADA_GANG_HOSTS"] = ",".join(hosts)
    asked_milli = dict(pods.needs_of(pods.pod_in(submit)).resources).get(MEMORY) if lease.memory_milli else None
    for container in (*spec.initContainers, *spec.containers):
        _add_variables(container, variables)
        for amounts in (container.resources.requests, container.resources.limits):
            # The scheduler has found room for the others in the pool: they are floating resources.
            for resource in [each for each in amounts if each not in on_node and each not in (CPU, MEMORY, DISK)]:
                del amounts[resource]
            if asked_milli and MEMORY in amounts:
                grown_milli = pods.amounts_in(amounts)[MEMORY] * lease.memory_milli // asked_milli
                amounts[MEMORY].string = str(grown_milli // 1000)
    return pod


@functools.lru_cache(maxsize=256)
def _template(shape: bytes) -> bytes:
    """What the pods of equal jobs share."""
    submit, pod = submit_in(shape), Pod()
    meta, spec = pod.metadata, pod.spec
    for given in (submit.objectMeta, submit.mainObject.objectMeta):
        meta.labels.update(given.labels)
        meta.annotations.update(given.annotations)
    meta.annotations.pop(naming.OBJECTS_ANNOTATION, None)
    meta.labels.update({"armada_pod_number": "0", "armada_pod_count": "1"})
    if gang := meta.annotations.get(rules.GANG_ID):
        meta.labels[rules.GANG_ID] = naming.label_value(gang)
    spec.MergeFromString(submit.mainObject.pod_spec.pod_spec)
    spec.restartPolicy = "Never"
    spec.terminationGracePeriodSeconds = program_for(shape).grace_s
    if not spec.activeDeadlineSeconds:
        spec.ClearField("activeDeadlineSeconds")
    for container in spec.containers if submit.options.short_form_image else ():
        container.command[:] = map(_literal, container.command[:])
        for variable in container.env:
            variable.value = _literal(variable.value)
    return pod.SerializeToString()


def _add_variables(container: Any, variables: Mapping[str, str]) -> None:
    """Ours come first, so that the job's own can refer to them."""
    own = container.env[:]
    named = {variable.name for variable in own}
    container.ClearField("env")
    for name, value in variables.items():
        if name not in named:
            container.env.add(name=name, value=_literal(value))
    container.env.extend(own)


def _literal(text: str) -> str:
    """Kubernetes would put a variable's value for `$(NAME)`, and one dollar sign for two."""
    return text.replace("$", "$$") if "$$" in text or "$(" in text else text
