"""Applying, scaling, rolling back, deleting and watching services. The scheduler's controller does the rest."""

import time
from collections.abc import AsyncGenerator, Callable

from google.protobuf.message import DecodeError
from msgspec.structs import replace

from armada_py.api import workload_calls as calls
from armada_py.api.executor_calls import LOCAL_EXECUTOR
from armada_py.errors import InvalidInputError, NotFoundError, UnavailableError
from armada_py.events import Event, pb
from armada_py.executor.variables import LOOPBACK
from armada_py.policy.service_checks import check_possible
from armada_py.policy.service_status import is_failing, service_info
from armada_py.server.core import Core
from armada_py.server.submitting import check_templates
from armada_py.spec.services import PERCENTAGES, as_count, as_percentage, check_service, stamp_revision
from armada_py.state.model import Control
from armada_py.state.standing import Role, Service
from armada_py.state.standing_rules import STANDING_RULES
from armada_py.state.states import JobState
from armada_py.text import quoted, suggestion
from armada_py.views.info import fate, job_info
from armada_py.views.queries import JobFilter
from armada_py.views.workloads import ServiceInfo

_ATTEMPTS = 5
_ENDED = tuple(state for state in JobState if state.ended)
_CONTROL_EVENTS = ("", "")


async def apply(core: Core, request: calls.ApplyService, user: str) -> ServiceInfo:
    try:
        applied = pb.ServiceApplied.FromString(request.service)
    except DecodeError as error:
        raise InvalidInputError(f"the service does not decode: {error}") from None
    applied.name, applied.queue, applied.owner = request.name, request.queue, user
    check_service(applied)
    await check_templates(core, applied.queue, applied.name, [role.template for role in applied.roles])
    for role in applied.roles:
        stamp_revision(role.template)
    return await _change(core, request.name, user, lambda: applied)


async def scale(core: Core, request: calls.ScaleService, user: str) -> ServiceInfo:
    def scaled() -> pb.ServiceApplied:
        service = known(core, request.name)
        counts = {role.name: role.count for role in service.roles}
        for name, count in request.counts.items():
            role = name or (service.roles[0].name if len(counts) == 1 else "")
            if role not in counts:
                wrong = f"has no role {quoted(name)}" if name else "has several roles, so say which"
                raise InvalidInputError(f"service {quoted(service.name)} {wrong}: {', '.join(counts)}")
            counts[role] = as_count(count, (role,))
        if request.latest_version_ratio is not None:
            ratio = as_percentage(request.latest_version_ratio, ("latest_version_ratio",))
            service = replace(service, latest_version_ratio=ratio)
        return _message(service, [replace(role, count=counts[role.name]) for role in service.roles])

    return await _change(core, request.name, user, scaled)


async def roll_back(core: Core, request: calls.RollBackService, user: str) -> ServiceInfo:
    def earlier() -> pb.ServiceApplied:
        service = known(core, request.name)
        if service.versions[-1].number != request.away_from:
            return _message(service, list(service.roles))
        counts = {role.name: role.count for role in service.roles}
        roles = [
            replace(role, count=counts.get(role.name, role.count)) for role in _roles_to_return_to(service, request.to)
        ]
        return _message(replace(service, latest_version_ratio=100), roles)

    return await _change(core, request.name, user, earlier, is_checked=False)


async def delete(core: Core, request: calls.DeleteService, user: str) -> None:
    await core.fresh_state()
    await core.publish_control(Event(serviceDeleted=pb.ServiceDeleted(name=known(core, request.name).name)), user)


async def get(core: Core, request: calls.GetService, _user: str) -> ServiceInfo:
    await core.fresh_state()
    return await _info(core, known(core, request.name))


async def list_services(core: Core, _request: calls.ListServices, _user: str) -> list[ServiceInfo]:
    await core.fresh_state()
    return [await _info(core, service) for _, service in sorted(core.state.control.services.items())]


async def follow(core: Core, request: calls.FollowService, _user: str) -> AsyncGenerator[ServiceInfo]:
    await core.fresh_state()
    queue, last = known(core, request.name).queue, None
    with core.watchers.watching([(queue, request.name), _CONTROL_EVENTS]) as watcher:
        while (service := core.state.control.services.get(request.name)) and service.queue == queue:
            if (info := await _info(core, service)) != last:
                yield (last := info)
            await watcher.changes()
    raise NotFoundError(f"service {quoted(request.name)} has been deleted")


def known(core: Core, name: str, visible: Callable[[str], bool] = lambda _: True) -> Service:
    """A spelling is suggested only from the services whose queues are `visible`."""
    services = core.state.control.services
    if name not in services:
        advice = suggestion(name, (each.name for each in services.values() if visible(each.queue)))
        raise NotFoundError(f"service {quoted(name)} does not exist.{advice or ' `armada get services` lists them.'}")
    return services[name]


async def _change(
    core: Core, name: str, user: str, wanted: Callable[[], pb.ServiceApplied], *, is_checked: bool = True
) -> ServiceInfo:
    """Of two changes made from one generation, the fold takes the first. The other is worked out again."""
    for _ in range(_ATTEMPTS):
        await core.fresh_state()
        applied, old = wanted(), core.state.control.services.get(name)
        if old and old.queue != applied.queue:
            raise InvalidInputError(f"service {quoted(name)} is in queue {quoted(old.queue)}. To move it, delete it")
        revisions = {role.template.options.replica.revision for role in applied.roles}
        is_new = not old or revisions != old.versions[-1].revisions
        applied.generation = old.generation + 1 if old else 1
        applied.version = (old.versions[-1].number if old else 0) + is_new
        new = _folded(applied, old)
        # To apply a stalled version again is to give it another chance.
        if old and _settings(new) == _settings(old) and (info := await _info(core, old)).status != "stalled":
            return info
        if is_checked:
            check_possible(core.index, new)
        await core.publish_control(Event(serviceApplied=applied), user)
        if (now := core.state.control.services.get(name)) and _settings(now) == _settings(new):
            return await _info(core, now)
    raise UnavailableError(f"others keep changing service {quoted(name)}; try again")


def _folded(applied: pb.ServiceApplied, old: Service | None) -> Service:
    control = Control(services={old.name: old} if old else {})
    if problem := STANDING_RULES["serviceApplied"](control, applied):
        raise InvalidInputError(problem)
    return control.services[applied.name]


def _settings(service: Service) -> Service:
    return replace(service, owner="", generation=0, versions=service.versions[-1:], records={}, proven=())


def _message(service: Service, roles: list[Role]) -> pb.ServiceApplied:
    fields = {name: getattr(service, name) for name in ("name", "queue", "owner", "round_ratio_down", *PERCENTAGES)}
    listed = [
        pb.ServiceApplied.Role(count=role.count, template=pb.SubmitJob.FromString(role.template)) for role in roles
    ]
    return pb.ServiceApplied(roles=listed, **fields)


def _roles_to_return_to(service: Service, number: int | None) -> tuple[Role, ...]:
    versions = {version.number: version.roles for version in service.versions}
    if number is not None:
        if number not in versions:
            raise NotFoundError(f"service {quoted(service.name)} has only the versions {', '.join(map(str, versions))}")
        return versions[number]
    for version in service.proven[::-1]:
        if version.revisions != service.versions[-1].revisions:
            return version.roles
    advice = " Name one with --to." * (len(versions) > 1)
    raise InvalidInputError(
        f"service {quoted(service.name)} has no other version that has been wholly healthy.{advice}"
    )


async def _info(core: Core, service: Service) -> ServiceInfo:
    info = service_info(core.index, service, time.time_ns())
    if list(core.state.control.executors) == [LOCAL_EXECUTOR]:  # A laptop's own name often does not resolve.
        info = replace(info, endpoints=[replace(each, host=LOOPBACK) for each in info.endpoints])
    if info.status == "ready" or info.message or not is_failing(core.index, service):
        return info
    await core.fresh_views()
    async for page in core.queries.list_jobs(JobFilter(service.queue, service.name, _ENDED), 1):
        last = job_info(*page[-1])
        return replace(info, message=f"replica {last.job_id} {fate(replace(last, ended_by=None))}")
    return info
