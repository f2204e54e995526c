"""What users see of services, deployments, stores, quotas and costs. These names and keys are public."""

import msgspec


class Endpoint(msgspec.Struct, frozen=True, kw_only=True):
    """A healthy replica."""

    role: str
    version: int | None
    """None if the service no longer remembers it."""
    job_id: str
    node: str
    host: str
    ports: dict[str, int]


class RoleInfo(msgspec.Struct, frozen=True, kw_only=True):
    count: int
    healthy: int
    latest: int
    """How many of the healthy ones are of the latest version."""
    starting: int
    unhealthy: int
    stopping: int


class ServiceInfo(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    queue: str
    owner: str
    version: int
    versions: list[int]
    """Those that it can go back to."""
    status: str
    """`ready`, `starting`, `rolling`, `degraded`, or `stalled` if replicas of a new version keep failing."""
    message: str
    """What keeps it from being ready, if that is known."""
    latest_version_ratio: int
    min_health_capacity: int
    extra_ratio: int
    roles: dict[str, RoleInfo]
    endpoints: list[Endpoint]


class DeploymentInfo(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    queue: str
    strategy: str
    nodes: dict[str, int]
    """How many new instances each has."""
    job_ids: list[str]


class Capacity(msgspec.Struct, frozen=True, kw_only=True):
    """How many more of a job could start now."""

    total: int
    nodes: dict[str, int]
    """For each open node that the job may use."""
    limit: str | None
    """The limit or quota, if one makes the total less than that of the nodes."""


class StoreInfo(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    queue: str
    type: str
    capacity_bytes: int
    node: str
    created_by: str


class QuotaInfo(msgspec.Struct, frozen=True, kw_only=True):
    queue: str
    quota: dict[str, str]
    used: dict[str, str]


class Prices(msgspec.Struct, frozen=True, kw_only=True):
    regular: dict[str, float]
    """For an hour of a CPU, of a GPU, or of a gibibyte."""
    spot_rate: float
    spot_notice_seconds: float


class UsageInfo(msgspec.Struct, frozen=True, kw_only=True):
    """What runs held, whether or not they used it."""

    queue: str
    owner: str
    runs: int
    cpu_hours: float
    memory_gib_hours: float
    gpu_hours: float
    cost: float
