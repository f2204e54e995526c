"""Jobs that the scheduler itself submits, from a template: a service's replicas and a deployment's instances."""

from armada_py.events import pb
from armada_py.spec import rules
from armada_py.spec.directives import parse_directives
from armada_py.spec.fields import FieldError
from armada_py.spec.job import JobSpec
from armada_py.spec.submit import templates

_NOT_FOR_COPIES = ("array", "items", "gang", "after", "after_failure", "after_any", "client_id", "not_before")


def template_of(job: JobSpec, default_workdir: str = "") -> pb.SubmitJob:
    for field in _NOT_FOR_COPIES:
        if getattr(job, field):
            raise FieldError((field,), "cannot be used here, where the scheduler makes the copies")
    template = next(templates(job, default_workdir=default_workdir))
    check_template(template)
    return template


def check_template(template: pb.SubmitJob) -> None:
    rules.check_job(template, template.ByteSize())
    options = template.options
    is_one_of_a_kind = template.job_id or template.HasField("job_uuid") or template.deduplication_id
    if is_one_of_a_kind or template.isDuplicate or options.after or options.max_parallel or options.node:
        raise FieldError((), "a template has no id, client id, dependencies or node of its own")
    if rules.GANG_ID in template.objectMeta.annotations:
        raise FieldError(("annotations", rules.GANG_ID), "copies cannot be members of a gang")
    staging = parse_directives(tuple(options.directives))
    if staging.creates or staging.destroys:
        raise FieldError(("directives",), "copies cannot create or destroy a store. Do that in a job of its own")
