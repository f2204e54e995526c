"""Deployments, capacity and persistent stores."""

from collections import Counter

from google.protobuf.message import DecodeError

from armada_py.api import workload_calls as calls
from armada_py.errors import InvalidInputError
from armada_py.events import Event, ids, pb
from armada_py.policy.deployments import allowed, job_ids_of, sites_for
from armada_py.server.core import Core, within_bound
from armada_py.server.submitting import check_templates
from armada_py.spec.deployments import check_deployment
from armada_py.spec.terms import terms_of
from armada_py.text import quoted
from armada_py.views.workloads import Capacity, DeploymentInfo, StoreInfo

_CONTROL_EVENTS = ("", "")


async def deploy(core: Core, request: calls.Deploy, user: str) -> DeploymentInfo:
    try:
        asked = pb.DeploymentRequested.FromString(request.deployment)
    except DecodeError as error:
        raise InvalidInputError(f"the deployment does not decode: {error}") from None
    if not ids.is_job_id(asked.id):
        raise InvalidInputError("a deployment needs a ULID for its id")
    asked.queue, asked.owner = request.queue, user
    check_deployment(asked)
    await check_templates(core, asked.queue, asked.name, [asked.template])
    if asked.id not in core.state.control.deployments:
        await core.publish_control(Event(deploymentRequested=asked), user)
    async with within_bound("no scheduler has ruled on the deployment, which stays requested,"):
        with core.watchers.watching([_CONTROL_EVENTS]) as watcher:
            while not ((done := core.state.control.deployments.get(asked.id)) and done.finished):
                await watcher.changes()
    if (done.queue, done.name) != (asked.queue, asked.name):
        raise InvalidInputError("another deployment has this id")
    if not done.nodes:
        raise InvalidInputError(f"deployment {quoted(done.name)} by {done.strategy}: {done.refusal}")
    nodes = dict(Counter(done.nodes))
    return DeploymentInfo(
        name=done.name, queue=done.queue, strategy=done.strategy, nodes=nodes, job_ids=job_ids_of(done)
    )


async def capacity(core: Core, request: calls.GetCapacity, _user: str) -> Capacity:
    if problem := terms_of(request.template).problem:
        raise InvalidInputError(problem)
    await check_templates(core, request.queue, "capacity", [template := pb.SubmitJob.FromString(request.template)])
    terms = terms_of(template.SerializeToString())
    nodes = {site.name: site.capacity for site in sites_for(core.index, request.queue, terms)}
    total, most = sum(nodes.values()), allowed(core.index, request.queue, terms)
    return (
        Capacity(total=most[0], nodes=nodes, limit=most[1])
        if most and most[0] < total
        else Capacity(total=total, nodes=nodes, limit=None)
    )


async def list_stores(core: Core, _request: calls.ListStores, _user: str) -> list[StoreInfo]:
    await core.fresh_state()
    return [
        StoreInfo(
            name=name,
            queue=each.queue,
            type=each.type,
            capacity_bytes=each.size_bytes,
            node=each.node,
            created_by=each.job_id,
        )
        for name, each in sorted(core.state.control.stores.items())
    ]
