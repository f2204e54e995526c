"""How control events change services, deployments, stores, quotas and the spot rate."""

import math
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from armada_py.errors import InvalidInputError
from armada_py.events import ids, pb
from armada_py.spec.names import MAX_COPIES, as_name, check_queue_name
from armada_py.spec.terms import terms_of
from armada_py.state.model import Control
from armada_py.state.standing import Deployment, Record, Role, Service, Store, Version

MAX_VERSIONS = 10
_MAX_FINISHED_DEPLOYMENTS = 256
_MAX_TEMPLATE_BYTES = 2 << 20


def _service_applied(control: Control, body: pb.ServiceApplied) -> str | None:
    roles = tuple(map(_role, body.roles))
    if problem := _fault(body.name, body.queue, *(role.template for role in roles)):
        return problem
    if len({role.name for role in roles}) < len(roles):
        return "it gives a service two roles of one name"
    # The controller would not know such a job for its own, and would submit another without end.
    if not all(terms_of(role.template).replica for role in roles):
        return "it gives a service a role whose replicas would be rejected"
    old = control.services.get(body.name)
    if body.generation != (old.generation if old else 0) + 1 or (old and old.queue != body.queue):
        return None
    earlier = [each for each in old.versions if each.number != body.version] if old else []
    service = Service(
        body.name,
        body.queue,
        body.owner,
        body.generation,
        (*earlier, Version(body.version, roles))[-MAX_VERSIONS:],
        min(body.latest_version_ratio, 100),
        min(body.min_health_capacity, 100),
        min(body.extra_ratio, 100),
        body.round_ratio_down,
        {role.name: old.records[role.name] for role in roles if old and role.name in old.records},
        old.proven if old else (),
    )
    control.services[service.name] = _with_proof(service)
    return None


def _with_proof(service: Service) -> Service:
    latest, stable = service.versions[-1], {each.stable.revision for each in service.records.values() if each.stable}
    if not all(role.revision in stable or not role.count for role in latest.roles) or not stable:
        return service
    return replace(
        service, proven=(*(each for each in service.proven if each.revisions != latest.revisions), latest)[-2:]
    )


def _role(role: pb.ServiceApplied.Role) -> Role:
    replica = role.template.options.replica
    template = role.template.SerializeToString(deterministic=True)
    return Role(replica.role, replica.revision, template, min(role.count, MAX_COPIES))


def _service_deleted(control: Control, body: pb.ServiceDeleted) -> None:
    control.services.pop(body.name, None)


def _role_reviewed(control: Control, body: pb.RoleReviewed) -> None:
    if not (service := control.services.get(body.service)):
        return
    roles = [role for version in service.versions for role in version.roles if role.name == body.role]
    record = service.records.get(body.role, Record())
    if body.stable_revision:
        stable = next((role for role in roles if role.revision == body.stable_revision), record.stable)
        record = replace(record, stable=stable)
    if body.launched_generation:
        launch = body.launched_generation, body.launched_ns, body.healthy, body.strikes, body.expected
        record = Record(record.stable, *launch)
    if roles:
        control.services[service.name] = _with_proof(replace(service, records=service.records | {body.role: record}))


def _deployment_requested(control: Control, body: pb.DeploymentRequested) -> str | None:
    template = body.template.SerializeToString(deterministic=True)
    if problem := _fault(body.name, body.queue, template):
        return problem
    if not ids.is_job_id(body.id):
        return "it requests a deployment whose id is not a ULID"
    asked = (body.name, body.queue, body.owner, template, body.strategy, body.count, body.limit)
    control.deployments.setdefault(body.id, Deployment(body.id, *asked))
    return None


def _deployment_planned(control: Control, body: pb.DeploymentPlanned) -> None:
    known = control.deployments.get(body.id)
    if known and not (known.finished or known.nodes) and ids.is_job_id(body.first_job_id):
        control.deployments[known.id] = replace(
            known, nodes=tuple(body.nodes[:MAX_COPIES]), first_job_id=body.first_job_id
        )


def _deployment_finished(control: Control, body: pb.DeploymentFinished) -> None:
    known = control.deployments.get(body.id)
    if known and not known.finished:
        control.deployments[known.id] = replace(known, template=b"", refusal=body.refusal, finished=True)
        for key in [key for key, each in control.deployments.items() if each.finished][:-_MAX_FINISHED_DEPLOYMENTS]:
            del control.deployments[key]


def _store_created(control: Control, body: pb.StoreCreated) -> None:
    place = body.executor_id, body.node_id
    store = Store(body.name, body.queue, body.type, max(body.size_bytes, 0), *place, body.created_by)
    control.stores.setdefault(store.name, store)


def _store_destroyed(control: Control, body: pb.StoreDestroyed) -> None:
    control.stores.pop(body.name, None)


def _quota_set(control: Control, body: pb.QuotaSet) -> None:
    if body.quota:
        control.quotas[body.queue] = dict(sorted(body.quota.items()))
    else:
        control.quotas.pop(body.queue, None)


def _spot_rate_set(control: Control, body: pb.SpotRateSet) -> None:
    control.spot_rate = body.rate if body.HasField("rate") and 0 <= body.rate < math.inf else None


def _fault(name: str, queue: str, *templates: bytes) -> str | None:
    """The scheduler's submits must be ones that fit in a message, and that the fold will take."""
    try:
        as_name(name, ("name",))
        check_queue_name(queue)
    except InvalidInputError as error:
        return f"it names a service or deployment wrongly: {error}"
    for template in templates:
        submit = pb.SubmitJob.FromString(template)
        if len(template) > _MAX_TEMPLATE_BYTES or submit.isDuplicate or submit.deduplication_id:
            return "it has a template that is too large, or of which no second job could be made"
    return None


STANDING_RULES: dict[str, Callable[[Control, Any], str | None]] = {
    "serviceApplied": _service_applied,
    "serviceDeleted": _service_deleted,
    "roleReviewed": _role_reviewed,
    "deploymentRequested": _deployment_requested,
    "deploymentPlanned": _deployment_planned,
    "deploymentFinished": _deployment_finished,
    "storeCreated": _store_created,
    "storeDestroyed": _store_destroyed,
    "quotaSet": _quota_set,
    "spotRateSet": _spot_rate_set,
}
