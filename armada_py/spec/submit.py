"""Jobs on their way to the log: our `JobSpec` and Armada's request item both become a checked `SubmitJob`."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec.structs import astuple

from armada_py.events import ids, pb, wire
from armada_py.spec import names, planning, pods, rules, scripts, spot
from armada_py.spec.constraints import parse_taint
from armada_py.spec.directives import parse_directives
from armada_py.spec.fields import FieldError
from armada_py.spec.job import JobSpec, indexes_of, rounded_priority
from armada_py.spec.values import argv_of, as_text
from armada_py.text import quoted

if TYPE_CHECKING:
    from armada_client.armada.submit_pb2 import JobSubmitRequestItem
    from armada_client.k8s.io.api.core.v1.generated_pb2 import Container, PodSpec

SHORT_FORM_GRACE_S = 10

_EXTERNAL_JOB_URI = "armadaproject.io/externalJobUri"
_OWN_FIELDS = ("command", "name", "env", "client_id")
_common_fields = operator.itemgetter(
    *(at for at, name in enumerate(JobSpec.__struct_fields__) if name not in _OWN_FIELDS)
)
_COMMAND_FIELD = 3
"""In Kubernetes' `Container`."""


def templates(job: JobSpec, *, default_workdir: str = "", first_id: str = "unnamed") -> Iterator[pb.SubmitJob]:
    """One message for `job`, or one for each member of its array, without job ids. A wrong job raises at the call.

    An array's members are one message, changed between steps. Copy each before taking the next, and change the copy.
    The id that the first will get names the array or gang. Dependencies are left out: see `graph`.
    """
    submit = _without_pod(job)
    if job.name:
        submit.objectMeta.name = job.name
    _set_retries(submit, job)
    _set_planning(submit, job, first_id)
    _set_steps(submit, job, default_workdir)
    _set_spot(submit, job)
    submit.lifetime = int(job.lifetime or 0)
    submit.atMostOnce = job.at_most_once
    submit.concurrencySafe = job.concurrency_safe
    if job.image:
        submit.options.short_form_image = True
    if job.config_maps:
        _add_config_maps(submit, job.config_maps)
    try:
        _finish(submit, _pod_of(job), default_workdir and as_text(default_workdir, ("workdir",)))
    except FieldError as error:
        if job.pod_spec is None and error.where == rules.POD:
            raise FieldError(("command",), error.cause) from None
        raise
    return _members(submit, indexes, job.items) if (indexes := indexes_of(job)) else iter((submit,))


class Lookalikes:
    """Serialises jobs that have no members. One that is like the last, but for its `_OWN_FIELDS`, costs a fifth."""

    def __init__(self, default_workdir: str) -> None:
        self._default_workdir = default_workdir
        self._last: JobSpec | None = None
        self._common: object = None
        self._data = b""
        self._but_command: object = None
        self._around_command: tuple[int, list[bytes]] | None = None
        """The size of the last job's command, and the bytes before and after it."""
        self._submit = pb.SubmitJob()
        self._pod: PodSpec | None = None

    def serialised(self, job: JobSpec) -> bytes:
        """Its message without a job id. A wrong job raises."""
        if job == self._last:
            return self._data
        fields, script = astuple(job), scripts.script_of(job.command)
        but_command = fields[1:], script
        if but_command == self._but_command and (data := self._with_command(job)):
            return data
        common = _common_fields(fields), script
        data = self._varied(job) if common == self._common and job.pod_spec is None else b""
        if not 0 < len(data) <= rules.MAX_POD_BYTES:  # Only by its size can one be wrong where its like was right.
            self._common = None
            self._submit, self._pod = next(templates(job, default_workdir=self._default_workdir)), None
            data = self._submit.SerializeToString()
        self._last, self._common, self._data = job, common, data
        self._but_command, self._around_command = but_command, None
        return data

    def _with_command(self, job: JobSpec) -> bytes:
        """The last job's bytes with this one's command, if that is as long: no length around it then changes."""
        if self._around_command is None:
            assert self._last
            old = wire.texts(_COMMAND_FIELD, argv_of(self._last.command))
            self._around_command = len(old), self._data.split(old) if old else []
        size, around = self._around_command
        new = wire.texts(_COMMAND_FIELD, argv_of(job.command))
        return new.join(around) if len(new) == size and len(around) == 2 else b""

    def _varied(self, job: JobSpec) -> bytes:
        submit, last = self._submit, self._last
        assert last
        if self._pod is None:
            self._pod = pods.pod_in(submit)
            self._container, self._holder = self._pod.containers[0], submit.mainObject.pod_spec
        if job.env != last.env:
            self._container.ClearField("env")
            _add_env(self._container, job)
        if job.name != last.name:
            submit.objectMeta.name = job.name or ""
        submit.deduplication_id = job.client_id or ""
        self._container.command[:] = argv_of(job.command)
        self._holder.pod_spec = self._pod.SerializeToString(deterministic=True)
        return submit.SerializeToString()


def from_armada_item(item: JobSubmitRequestItem, job_id: str) -> pb.SubmitJob:
    """The message for one item of Armada's SubmitJobs call."""
    given = [item.pod_spec, *item.pod_specs] if item.HasField("pod_spec") else item.pod_specs
    if len(given) != 1:
        raise FieldError(rules.POD, f"{rules.ONE_POD_ONLY}, but this one has {len(given)}")
    if item.client_id:
        names.check_client_id(item.client_id)
    submit = _without_pod(item)
    submit.scheduler = item.scheduler
    expand_job_id(submit, job_id)
    _finish(submit, _checked_copy(given[0]), "")
    ids.set_job_id(submit, job_id)
    return submit


def expand_job_id(submit: pb.SubmitJob, job_id: str) -> None:
    """In the values of labels and annotations, turns `{JobId}` into the id and `{{JobId}}` into `JobId`."""
    meta = submit.objectMeta
    for pairs in (meta.labels, meta.annotations):
        if pairs:
            for key in [key for key in pairs if "{JobId}" in pairs[key]]:
                pairs[key] = "JobId".join(part.replace("{JobId}", job_id) for part in pairs[key].split("{{JobId}}"))


def _without_pod(job: Any) -> pb.SubmitJob:
    """What a JobSpec and Armada's request item say under the same names."""
    submit = pb.SubmitJob(deduplication_id=job.client_id, priority=rounded_priority(job.priority))
    meta = submit.objectMeta
    meta.namespace = job.namespace or pods.DEFAULT_NAMESPACE
    if job.labels:
        meta.labels.update(job.labels)
    if job.annotations:
        meta.annotations.update(job.annotations)
        submit.external_job_uri = job.annotations.get(_EXTERNAL_JOB_URI, "")
    if job.external_job_uri:
        submit.external_job_uri = job.external_job_uri
    for config in job.ingress or ():
        submit.options.ingress.append(config.SerializeToString(deterministic=True))
    for config in job.services or ():
        submit.options.services.append(config.SerializeToString(deterministic=True))
    return submit


def _set_retries(submit: pb.SubmitJob, job: Any) -> None:
    if job.requeue_if_preempted:
        submit.options.requeue_if_preempted = True
    if job.retries:
        options = submit.options
        options.retries, options.retry_delay_s = job.retries, job.retry_delay or 0
        options.retry_memory_factor = job.retry_memory_factor or 0
        options.retry_causes.extend(each for each in job.retry_on or () if isinstance(each, str))
        options.retry_exit_codes.extend(each for each in job.retry_on or () if isinstance(each, int))


def _set_planning(submit: pb.SubmitJob, job: JobSpec, first_id: str) -> None:
    if job.pool:
        submit.options.pool = job.pool
    if isinstance(job.not_before, datetime):
        submit.options.not_before_ns = planning.nanoseconds_of(job.not_before)
    if job.max_parallel:
        submit.options.array_id, submit.options.max_parallel = first_id, job.max_parallel
    if job.avoid_nodes:
        submit.mainObject.pod_spec.node_avoidlist.extend(job.avoid_nodes)
    if job.gang:
        submit.objectMeta.annotations.update({rules.GANG_ID: first_id, rules.GANG_CARDINALITY: str(job.gang)})
    if job.gang_uniformity:
        submit.objectMeta.annotations[rules.GANG_UNIFORMITY] = job.gang_uniformity


def _add_config_maps(submit: pb.SubmitJob, maps: Mapping[str, Mapping[str, str]]) -> None:
    """With `generateName` in place of a name, the executor gives each pod its own."""
    from armada_client.k8s.io.api.core.v1.generated_pb2 import ConfigMap

    for name in sorted(maps):
        config_map = ConfigMap(data=maps[name])
        config_map.metadata.generateName = name
        submit.objects.add(configMap=config_map.SerializeToString(deterministic=True))


def _set_steps(submit: pb.SubmitJob, job: Any, default_workdir: str) -> None:
    for field in ("after_start", "before_stop"):
        if command := getattr(job, field):
            getattr(submit.options, field).extend(argv_of(command))
    if job.ports:
        submit.options.ports.extend(job.ports)
    own = job.directives or ()
    in_script = scripts.directives_of(job.command, None if job.image else job.workdir or default_workdir)
    if not (lines := (*own, *(line for line in in_script if line not in own))):
        return
    try:
        staging = parse_directives(lines)
    except FieldError as error:
        if isinstance(index := error.where[-1], int) and index >= len(own):
            raise FieldError(("command",), f"in the script's line {quoted(lines[index])}: {error.cause}") from None
        raise
    if (staging.creates or staging.destroys) and len(indexes_of(job)) > 1:
        raise FieldError(("directives",), "an array or a gang cannot create or destroy a store. Use a job of its own")
    submit.options.directives.extend(lines)


def _set_spot(submit: pb.SubmitJob, job: Any) -> None:
    if job.spot_price_limit or job.spot == spot.AS_PRICE_GO:
        terms = submit.options.spot
        terms.SetInParent()
        terms.price_limit = job.spot_price_limit or 0
        terms.protection_s = spot.DEFAULT_PROTECTION_S if job.spot_protection is None else job.spot_protection


def _pod_of(job: JobSpec) -> PodSpec:
    pod = _short_form_pod(job) if job.pod_spec is None else _checked_copy(job.pod_spec)
    if job.timeout:
        pod.activeDeadlineSeconds = int(job.timeout)
    if job.grace_period:
        pod.terminationGracePeriodSeconds = int(job.grace_period)
    if job.priority_class:
        pod.priorityClassName = job.priority_class
    if job.node_selector:
        pod.nodeSelector.update(job.node_selector)
    for text in job.tolerations or ():
        key, value, effect = parse_taint(text, ("tolerations",))
        operator = "Equal" if "=" in text else "Exists"
        pod.tolerations.add(key=key, operator=operator, value=value, effect=effect if ":" in text else "")
    return pod


def _short_form_pod(job: JobSpec) -> PodSpec:
    pod = pods.pod_class()(terminationGracePeriodSeconds=SHORT_FORM_GRACE_S)
    container = pod.containers.add(name="main", command=argv_of(job.command), workingDir=job.workdir, image=job.image)
    _add_env(container, job)
    for resource, text in job.quantities().items():
        container.resources.requests[resource].string = text
    return pod


def _add_env(container: Container, job: JobSpec) -> None:
    for name, value in sorted((job.env or {}).items()):
        container.env.add(name=name, value=value)


def _checked_copy(pod: Any) -> PodSpec:
    """Checks a pod before defaults are filled in, so that an error names a field that its author wrote."""
    spec = pod.SerializeToString()
    rules.check_pod(spec)
    return pods.pod_class().FromString(spec)


def _finish(submit: pb.SubmitJob, pod: PodSpec, default_workdir: str) -> None:
    if default_workdir and pods.has_images(pod):
        submit.options.process_workdir, default_workdir = default_workdir, ""
    pods.fill_defaults(pod, default_workdir)
    # Equal jobs share a shape only if their bytes are equal.
    submit.mainObject.pod_spec.pod_spec = pod.SerializeToString(deterministic=True)
    rules.check_job(submit, submit.ByteSize())


def _members(submit: pb.SubmitJob, indexes: Sequence[int], items: Any) -> Iterator[pb.SubmitJob]:
    client_id = submit.deduplication_id
    for index in indexes:
        submit.array_index = index
        if items:
            submit.options.array_item = items[index]
        if client_id:
            submit.deduplication_id = names.member_client_id(client_id, index)
        yield submit
