"""The methods of `AsyncClient` for services, deployments, stores, quotas and costs."""

from collections.abc import AsyncGenerator, Iterable, Mapping

from armada_py.api import workload_calls as calls
from armada_py.client import home, workloads
from armada_py.client.arguments import list_of
from armada_py.client.operations import Operations
from armada_py.client.submitting import Submission, check_quotas
from armada_py.spec.deployments import deployment_message
from armada_py.spec.job import JobSpec
from armada_py.spec.limits import as_quota
from armada_py.spec.services import ServiceSpec
from armada_py.state.model import DEFAULT_QUEUE
from armada_py.views.workloads import (
    Capacity,
    DeploymentInfo,
    Endpoint,
    Prices,
    QuotaInfo,
    ServiceInfo,
    StoreInfo,
    UsageInfo,
)


class AsyncWorkloads:
    _do: Operations

    async def apply_service(self, service: ServiceSpec) -> ServiceInfo:
        """Creates the service, or rolls it to this. One that could never get there is refused."""
        return await home.run(self._do.call(workloads.applying(service, self._do.default_workdir)))

    async def scale_service(
        self, name: str, count: int | Mapping[str, int] | None = None, *, latest_version_ratio: int | None = None
    ) -> ServiceInfo:
        """Sets the count of its only role, or of the roles that are named; or moves where its rollout stops."""
        return await home.run(self._do.call(workloads.scaling(name, count, latest_version_ratio)))

    async def roll_back_service(self, name: str, *, to: int | None = None) -> ServiceInfo:
        """To that version, or to the last one that was wholly healthy."""
        return await home.run(workloads.roll_back(self._do, name, to))

    async def delete_service(self, name: str) -> None:
        """Its replicas are cancelled."""
        await home.run(self._do.call(calls.DeleteService(name)))

    async def service(self, name: str) -> ServiceInfo:
        return await home.run(self._do.call(calls.GetService(name)))

    async def services(self) -> list[ServiceInfo]:
        return await home.run(self._do.call(calls.ListServices()))

    async def wait_for_service(self, name: str, timeout: float | None = None) -> ServiceInfo:
        """The service, once its status is `ready` or `stalled`. Raises `TimeoutError`."""
        return await home.run(workloads.settled(self._do, name, timeout))

    def watch_endpoints(self, name: str, *, role: str | None = None) -> AsyncGenerator[list[Endpoint]]:
        """Its healthy replicas now, and again each time that they change."""
        return home.iterate_async(workloads.endpoints(self._do, name, role))

    async def deploy(
        self,
        name: str,
        job: JobSpec,
        count: int = 1,
        *,
        strategy: str = "AUTO",
        limit: int = 0,
        queue: str = DEFAULT_QUEUE,
    ) -> DeploymentInfo:
        """Spreads copies of the job over the nodes, in the job set `name`. If not all fit now, none is submitted."""
        request = deployment_message(name, job, count, strategy, limit, queue, self._do.default_workdir)
        return await home.run(self._do.call(workloads.deploying(request)))

    async def capacity(self, job: JobSpec, *, queue: str = DEFAULT_QUEUE) -> Capacity:
        """How many such jobs there is room for now, and where."""
        return await home.run(self._do.call(workloads.measuring(job, queue)))

    async def stores(self) -> list[StoreInfo]:
        return await home.run(self._do.call(calls.ListStores()))

    async def quotas(self) -> list[QuotaInfo]:
        return await home.run(self._do.call(calls.ListQuotas()))

    async def set_quota(self, queue: str, quota: Mapping[str, float | str]) -> None:
        """The most that its live jobs may ask for together, by resource or as `jobs`. An empty one is none."""
        await home.run(self._do.call(calls.SetQuota(queue, as_quota(quota, ("quota",)))))

    async def check_quota(self, jobs: Iterable[JobSpec], *, queue: str = DEFAULT_QUEUE) -> None:
        """Raises the `LimitError` that a submit of these jobs would."""
        await home.run(check_quotas(self._do, [Submission(queue, "default", list_of(jobs, "jobs"))]))

    async def prices(self) -> Prices:
        return await home.run(self._do.call(calls.GetPrices()))

    async def set_spot_rate(self, rate: float | None) -> None:
        """The spot price as a fraction of the regular one. None goes back to the scheduler's settings."""
        await home.run(self._do.call(calls.SetSpotRate(rate)))

    async def usage(
        self,
        *,
        since: workloads.Day = None,
        until: workloads.Day = None,
        queue: str | None = None,
        owner: str | None = None,
    ) -> list[UsageInfo]:
        """Resource time and cost by queue and owner, from the first day through the last, in UTC."""
        return await home.run(self._do.call(workloads.asking_for_usage(since, until, queue, owner)))
