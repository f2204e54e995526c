"""The rules for a deployment: copies of a job, spread over nodes by a strategy."""

from armada_py.events import pb
from armada_py.spec import values
from armada_py.spec.fields import FieldError, Where
from armada_py.spec.job import JobSpec
from armada_py.spec.names import MAX_COPIES, as_name, check_queue_name
from armada_py.spec.standing import check_template, template_of

STRATEGIES = ("AUTO", "FILL", "EACH", "GLOBAL", "DRAINED")


def as_strategy(value: object, where: Where) -> str:
    if not isinstance(value, str) or value.upper() not in STRATEGIES:
        raise values.wrong_type(value, where, f"one of {', '.join(STRATEGIES)}")
    return value.upper()


def deployment_message(
    name: object, job: JobSpec, count: object, strategy: object, limit: object, queue: str, default_workdir: str = ""
) -> pb.DeploymentRequested:
    check_queue_name(queue)
    if not isinstance(job, JobSpec):
        raise values.wrong_type(job, ("job",), "a JobSpec")
    return pb.DeploymentRequested(
        name=as_name(name, ("name",)),
        queue=queue,
        template=template_of(job, default_workdir),
        strategy=as_strategy(strategy, ("strategy",)),
        count=values.as_int(count, ("count",), 1, MAX_COPIES),
        limit=values.as_int(limit, ("limit",), 0, values.MAX_UINT32),
    )


def check_deployment(request: pb.DeploymentRequested) -> None:
    as_name(request.name, ("name",))
    request.strategy = as_strategy(request.strategy, ("strategy",))
    values.as_int(request.count, ("count",), 1, MAX_COPIES)
    check_template(request.template)
    if request.template.options.HasField("replica"):
        raise FieldError((), "an instance of a deployment is no replica of a service")
