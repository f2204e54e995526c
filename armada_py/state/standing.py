"""What outlasts single jobs: services, deployments and persistent stores."""

import msgspec


class Role(msgspec.Struct, frozen=True):
    name: str
    revision: str
    template: bytes
    """A serialised `SubmitJob` without ids."""
    count: int


class Version(msgspec.Struct, frozen=True):
    number: int
    roles: tuple[Role, ...]

    @property
    def revisions(self) -> set[str]:
        return {role.revision for role in self.roles}


class Record(msgspec.Struct, frozen=True):
    """What the scheduler has noted of a role. See `RoleReviewed` in the schema."""

    stable: Role | None = None
    launched_generation: int = 0
    launched_ns: int = 0
    healthy: int = 0
    strikes: int = 0
    expected: int = 0


class Service(msgspec.Struct, frozen=True):
    name: str
    queue: str
    owner: str
    generation: int
    versions: tuple[Version, ...]
    """The last is the latest."""
    latest_version_ratio: int
    min_health_capacity: int
    extra_ratio: int
    round_ratio_down: bool
    records: dict[str, Record] = {}
    proven: tuple[Version, ...] = ()
    """The last two different versions of which every role has been wholly healthy."""

    @property
    def roles(self) -> tuple[Role, ...]:
        return self.versions[-1].roles


class Deployment(msgspec.Struct, frozen=True):
    id: str
    name: str
    queue: str
    owner: str
    template: bytes
    strategy: str
    count: int
    limit: int
    nodes: tuple[str, ...] = ()
    """For each new job, once there is a plan."""
    first_job_id: str = ""
    refusal: str = ""
    finished: bool = False


class Store(msgspec.Struct, frozen=True):
    name: str
    queue: str
    type: str
    size_bytes: int
    executor: str
    node: str
    job_id: str
    """Of the job that created it."""
