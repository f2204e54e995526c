"""What both clients and the command line do for services, deployments, quotas and usage."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Mapping
from datetime import UTC, date, datetime

from armada_py.api import workload_calls as calls
from armada_py.api.calls import Api
from armada_py.client.arguments import checked, seconds_of
from armada_py.events import ids, pb
from armada_py.spec import values
from armada_py.spec.job import JobSpec
from armada_py.spec.services import ServiceSpec, as_count, as_percentage, service_message
from armada_py.spec.submit import templates
from armada_py.text import quoted
from armada_py.views.workloads import Endpoint, ServiceInfo

_EPOCH = date(1970, 1, 1)

Day = date | str | None


def applying(spec: ServiceSpec, default_workdir: str = "") -> calls.ApplyService:
    if not isinstance(spec, ServiceSpec):
        raise values.wrong_type(spec, ("service",), "a ServiceSpec")
    return calls.ApplyService(spec.name, spec.queue, service_message(spec, default_workdir).SerializeToString())


def scaling(name: str, count: int | str | Mapping[str, int | str] | None, ratio: object) -> calls.ScaleService:
    counts = count if isinstance(count, Mapping) else {} if count is None else {"": count}
    return calls.ScaleService(
        name,
        {role: as_count(each, (role or "count",)) for role, each in counts.items()},
        None if ratio is None else as_percentage(ratio, ("latest_version_ratio",)),
    )


def deploying(request: pb.DeploymentRequested) -> calls.Deploy:
    """The id is minted here, once, so a repeated call makes no second deployment."""
    request.id = next(ids.new_job_ids())
    return calls.Deploy(request.queue, request.SerializeToString())


def measuring(job: JobSpec, queue: str) -> calls.GetCapacity:
    if not isinstance(job, JobSpec):
        raise values.wrong_type(job, ("job",), "a JobSpec")
    return calls.GetCapacity(queue, next(templates(job)).SerializeToString())


def asking_for_usage(since: Day, until: Day, queue: str | None, owner: str | None) -> calls.GetUsage:
    whole = calls.GetUsage()
    first, last = _day(since, "since", whole.first_day), _day(until, "until", whole.last_day)
    if last < first:
        raise values.wrong_type(str(until), ("until",), f"a day from {since} on")
    return calls.GetUsage(first, last, queue, owner)


async def roll_back(api: Api, name: str, to: int | None) -> ServiceInfo:
    latest = (await api.call(checked(calls.GetService(name)))).version
    return await api.call(checked(calls.RollBackService(name, latest, to)))


async def settled(api: Api, name: str, timeout: float | None) -> ServiceInfo:
    """Once it is ready or has stalled."""
    async with contextlib.aclosing(api.stream(checked(calls.FollowService(name)))) as updates:
        limit_s, info = seconds_of(timeout), await anext(updates)
        try:
            async with asyncio.timeout(limit_s):
                while info.status not in ("ready", "stalled"):
                    info = await anext(updates)
        except TimeoutError:
            raise TimeoutError(f"service {quoted(name)} is still {info.status}: {info.message}".rstrip(": ")) from None
    return info


async def endpoints(api: Api, name: str, role: str | None) -> AsyncGenerator[list[Endpoint]]:
    last = None
    async with contextlib.aclosing(api.stream(checked(calls.FollowService(name)))) as updates:
        async for info in updates:
            if last is None and role is not None and role not in info.roles:
                raise values.wrong_type(role, ("role",), f"one of {', '.join(info.roles)}")
            if (found := [each for each in info.endpoints if role in (None, each.role)]) != last:
                yield (last := found)


def _day(value: Day, name: str, default: int) -> int:
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            value = datetime.now(UTC).date() if value.strip().lower() == "today" else date.fromisoformat(value.strip())
    if value is None:
        return default
    if isinstance(value, datetime) or not isinstance(value, date):
        raise values.wrong_type(value, (name,), "a day such as 2027-03-01, or today")
    return (value - _EPOCH).days
