"""The calls for services, deployments, stores, quotas and costs, and those that change a live job."""

from typing import Annotated

import msgspec

from armada_py.api.calls import Call, Outcome, Stream
from armada_py.views.workloads import Capacity, DeploymentInfo, Prices, QuotaInfo, ServiceInfo, StoreInfo, UsageInfo

Day = Annotated[int, msgspec.Meta(ge=-(1 << 32), le=1 << 32)]
"""Since 1970, in UTC."""


class ApplyService(Call[ServiceInfo], frozen=True):
    name: str
    queue: str
    service: bytes
    """A serialised `ServiceApplied`."""


class ScaleService(Call[ServiceInfo], frozen=True):
    name: str
    counts: dict[str, int] = msgspec.field(default_factory=dict)
    """By role. An empty name stands for the only one."""
    latest_version_ratio: int | None = None


class RollBackService(Call[ServiceInfo], frozen=True):
    name: str
    away_from: int
    """If that is no longer the latest version, this is a repeat, and changes nothing."""
    to: int | None = None


class DeleteService(Call[None], frozen=True):
    name: str


class GetService(Call[ServiceInfo], frozen=True):
    name: str


class ListServices(Call[list[ServiceInfo]], frozen=True):
    pass


class FollowService(Stream[ServiceInfo], frozen=True):
    """As it is, and then at each change."""

    name: str


class Deploy(Call[DeploymentInfo], frozen=True):
    queue: str
    deployment: bytes
    """A serialised `DeploymentRequested` with an id."""


class GetCapacity(Call[Capacity], frozen=True):
    queue: str
    template: bytes


class ListStores(Call[list[StoreInfo]], frozen=True):
    pass


class Restart(Call[Outcome], frozen=True):
    job_ids: list[str]


class Resize(Call[None], frozen=True):
    job_id: str
    resources: dict[str, str]


class SetQuota(Call[None], frozen=True):
    queue: str
    quota: dict[str, str]


class ListQuotas(Call[list[QuotaInfo]], frozen=True):
    pass


class CheckQuota(Call[bool], frozen=True):
    """Fails as a submit of so much would, in thousandths. Answers whether the queue is under any quota."""

    queue: str
    amounts: dict[str, float] = msgspec.field(default_factory=dict)


class SetSpotRate(Call[None], frozen=True):
    rate: float | None


class GetPrices(Call[Prices], frozen=True):
    pass


class GetUsage(Call[list[UsageInfo]], frozen=True):
    first_day: Day = 0
    last_day: Day = 1 << 32
    queue: str | None = None
    owner: str | None = None
