"""A service as Python callers describe it, and the rules for one."""

import hashlib
from collections.abc import Mapping

import msgspec

from armada_py.events import pb
from armada_py.spec import values
from armada_py.spec.fields import FieldError, Where
from armada_py.spec.health import HealthCheck, health_message
from armada_py.spec.job import JobSpec
from armada_py.spec.names import MAX_COPIES, as_name, check_queue_name
from armada_py.spec.standing import check_template, template_of

MAX_ROLES = 32
PERCENTAGES = ("latest_version_ratio", "min_health_capacity", "extra_ratio")


class Role(msgspec.Struct, frozen=True, repr_omit_defaults=True):
    """`count` replicas of one job. With no `health` check, a replica is healthy once it has run for two seconds."""

    job: JobSpec
    count: int = 1
    health: HealthCheck | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.job, JobSpec):
            raise values.wrong_type(self.job, ("job",), "a JobSpec")
        if not isinstance(self.health, HealthCheck | None):
            raise values.wrong_type(self.health, ("health",), "a HealthCheck")
        msgspec.structs.force_setattr(self, "count", as_count(self.count, ("count",)))
        for field in ("retries", "concurrency_safe"):
            if getattr(self.job, field):
                raise FieldError((field,), "cannot be used in a service, which replaces a replica by itself")
        _template("role", self, "")


class ServiceSpec(msgspec.Struct, frozen=True, repr_omit_defaults=True):
    """Roles whose replicas are kept alive. The ratios are percentages of each role's count."""

    name: str
    roles: Mapping[str, Role]
    queue: str = "default"
    # Where a rollout stops.
    latest_version_ratio: int = 100
    # How much stays healthy on the way.
    min_health_capacity: int = 80
    # How many more replicas there may be on the way.
    extra_ratio: int = 10
    round_ratio_down: bool = False

    def __post_init__(self) -> None:
        as_name(self.name, ("name",))
        check_queue_name(self.queue)
        for field in PERCENTAGES:
            msgspec.structs.force_setattr(self, field, as_percentage(getattr(self, field), (field,)))
        rounds_down = values.as_bool(self.round_ratio_down, ("round_ratio_down",))
        msgspec.structs.force_setattr(self, "round_ratio_down", rounds_down)
        _check_role_count(len(values.as_mapping(self.roles, ("roles",), "a mapping from names to roles")))
        for name, role in self.roles.items():
            as_name(name, ("roles", name))
            if not isinstance(role, Role):
                raise values.wrong_type(role, ("roles", name), "a Role")


def as_count(value: object, where: Where) -> int:
    return values.as_int(value, where, 0, MAX_COPIES)


def as_percentage(value: object, where: Where) -> int:
    return values.as_int(value.removesuffix("%") if isinstance(value, str) else value, where, 0, 100)


def service_message(spec: ServiceSpec, default_workdir: str = "") -> pb.ServiceApplied:
    applied = pb.ServiceApplied(name=spec.name, queue=spec.queue, round_ratio_down=spec.round_ratio_down)
    for field in PERCENTAGES:
        setattr(applied, field, getattr(spec, field))
    for name, role in spec.roles.items():
        applied.roles.add(count=role.count, template=_template(name, role, default_workdir))
    return applied


def check_service(applied: pb.ServiceApplied) -> None:
    as_name(applied.name, ("name",))
    for field in PERCENTAGES:
        as_percentage(getattr(applied, field), (field,))
    _check_role_count(len(applied.roles))
    names = [role.template.options.replica.role for role in applied.roles]
    for name, role in zip(names, applied.roles, strict=True):
        as_name(name, ("roles",))
        if names.count(name) > 1:
            raise FieldError(("roles", name), "is given twice")
        try:
            as_count(role.count, ("count",))
            check_template(role.template)
        except FieldError as error:
            raise FieldError(("roles", name, *error.where), error.cause) from None


def stamp_revision(template: pb.SubmitJob) -> None:
    """Equal templates get equal revisions, so going back to one finds its replicas still current."""
    template.options.replica.revision = ""
    data = template.SerializeToString(deterministic=True)
    template.options.replica.revision = hashlib.blake2b(data, digest_size=8).hexdigest()


def _check_role_count(count: int) -> None:
    if not 0 < count <= MAX_ROLES:
        raise FieldError(("roles",), f"a service has 1 to {MAX_ROLES} roles, not {count:,}")


def _template(name: str, role: Role, default_workdir: str) -> pb.SubmitJob:
    template = template_of(role.job, default_workdir)
    template.objectMeta.name = template.objectMeta.name or name
    template.options.replica.role = name
    if role.health:
        template.options.replica.health.CopyFrom(health_message(role.health, template.options.ports))
    check_template(template)
    return template
