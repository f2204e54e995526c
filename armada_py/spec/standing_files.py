"""The files that describe services and deployments."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from armada_py.errors import InvalidInputError
from armada_py.events import pb
from armada_py.spec import values
from armada_py.spec.deployments import deployment_message
from armada_py.spec.document import Document, Warnings, read_documents
from armada_py.spec.fields import FieldError, Keys, Table, Where, camel_case, folded
from armada_py.spec.files import job_from, refuse_other_kind
from armada_py.spec.health import HealthCheck
from armada_py.spec.job import JobSpec
from armada_py.spec.services import Role, ServiceSpec
from armada_py.spec.source import source_name

T = TypeVar("T")

_SERVICE_KEYS = Keys((name for name in ServiceSpec.__struct_fields__ if name != "name"), aliases={"service": "name"})
_HEALTH_KEYS = Keys(HealthCheck.__struct_fields__)


def load_service_file(path: str | os.PathLike[str]) -> tuple[ServiceSpec, list[str]]:
    """The service, and the warnings about the file. `-` is standard input."""
    return _load(path, "service", _service)


def load_deployment_file(
    path: str | os.PathLike[str], overrides: Mapping[str, object]
) -> tuple[pb.DeploymentRequested, list[str]]:
    """`overrides` stand in place of the file's queue, count, strategy and limit."""
    return _load(path, "deployment", lambda document: _deployment(document, overrides))


def _load(path: str | os.PathLike[str], kind: str, build: Callable[[Document], T]) -> tuple[T, list[str]]:
    warnings = Warnings()
    documents = read_documents(path, warnings)
    if not documents:
        raise InvalidInputError(f'{source_name(path)}:1: the file is empty. It needs a name under "{kind}".')
    if len(documents) > 1:
        raise InvalidInputError(f"{documents[1].place(())}: a file holds only one {kind}")
    with documents[0].placing_errors():
        refuse_other_kind(documents[0].value, kind)
        return build(documents[0]), warnings.listed(source_name(path))


def _service(document: Document) -> ServiceSpec:
    top = values.as_mapping(document.value, (), 'a mapping with "service" and "roles"')
    arguments = {name: value for name, (value, _) in _SERVICE_KEYS.match(top, (), document.on_unknown).items()}
    for name, key in (("name", "service"), ("roles", "roles")):
        if name not in arguments:
            raise FieldError((), f'"{key}" is missing')
    roles = values.as_mapping(arguments["roles"], ("roles",), "a mapping from names to roles")
    arguments["roles"] = {name: _role(document, role, ("roles", name)) for name, role in roles.items()}
    return _placed(lambda: ServiceSpec(**arguments), (), "service")


def _role(document: Document, value: object, where: Where) -> Role:
    own, job = _job_beside(document, value, where, ("count", "replicas", "health"))
    if "replicas" in own:
        raise FieldError((*where, "replicas"), 'write the number of replicas as "count"')
    if "health" in own:
        place = (*where, "health")
        found = _HEALTH_KEYS.match(values.as_mapping(own["health"], place), place, document.on_unknown)
        own["health"] = _placed(lambda: HealthCheck(**{name: each for name, (each, _) in found.items()}), place)
    return _placed(lambda: Role(job, **own), where)


def _deployment(document: Document, overrides: Mapping[str, object]) -> pb.DeploymentRequested:
    own, job = _job_beside(document, document.value, (), ("deployment", "queue", "count", "strategy", "limit"))
    if "deployment" not in own:
        raise FieldError((), 'its name, under "deployment", is missing')
    given: dict[str, Any] = {"queue": "default", "count": 1, "strategy": "AUTO", "limit": 0, **own, **overrides}
    return _placed(lambda: deployment_message(given.pop("deployment"), job, **given), (), "deployment")


def _job_beside(document: Document, value: object, where: Where, keys: Iterable[str]) -> tuple[dict[str, Any], JobSpec]:
    """The values of `keys`, and the job that the mapping's other keys describe."""
    mapping = values.as_mapping(value, where, 'a mapping with a "command"')
    found = Keys(keys).match(mapping, where, lambda *_: None)
    rest = Table()
    rest.update((key, each) for key, each in mapping.items() if folded(key) not in keys)
    rest.merged_from = mapping.merged_from if isinstance(mapping, Table) else {}
    job = job_from(document, rest, where, {}, other_keys=list(map(camel_case, keys)))
    return {name: each for name, (each, _) in found.items()}, job


def _placed(build: Callable[[], T], where: Where, name_key: str = "name") -> T:
    try:
        return build()
    except FieldError as error:
        raise FieldError((*where, *((name_key,) if error.where == ("name",) else error.where)), error.cause) from None
