"""The settings that decisions depend on. A scheduler writes them to the log, and rounds read them from there."""

import functools
from typing import Annotated

import msgspec

from armada_py.spec.fields import FieldError
from armada_py.spec.limits import parse_limits
from armada_py.spec.pods import DEFAULT_CLASS
from armada_py.spec.prices import MAX_SPOT_RATE, check_prices
from armada_py.spec.quantities import CPU, GPU, MEMORY, PODS
from armada_py.spec.values import as_milli
from armada_py.text import quoted, suggestion

DEFAULT_POOL = "default"

Count = Annotated[int, msgspec.Meta(ge=0, le=10_000)]
_TEN_YEARS_S = 10 * 365 * 86400


class PriorityClass(msgspec.Struct, frozen=True):
    priority: Annotated[int, msgspec.Meta(ge=-(1 << 31), lt=1 << 31)] = 1000
    """Higher goes first, and may preempt lower."""
    preemptible: bool = False
    limits: dict[str, str] = {}
    """The most that each queue may hold in this class."""

    def __post_init__(self) -> None:
        parse_limits(self.limits, ("limits",))


class Pool(msgspec.Struct, frozen=True):
    autoscaling: bool = False
    """If so, a job that none of its nodes could hold waits for one that can."""
    borrows_from: list[str] = []
    floating: dict[str, str] = {}
    """Resources that belong to the pool and to none of its nodes, such as licences."""

    def __post_init__(self) -> None:
        for resource, text in self.floating.items():
            if resource in ("", CPU, MEMORY, GPU, "gpu", PODS):
                raise FieldError(("floating", resource), f"{quoted(resource)} cannot float, since nodes have it")
            as_milli(text, ("floating", resource))


class RateLimit(msgspec.Struct, frozen=True):
    jobs_per_s: Annotated[float, msgspec.Meta(ge=1e-5, le=1e9)]
    burst: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 1


_BUILT_IN_CLASSES = {
    DEFAULT_CLASS: PriorityClass(),
    "armada-preemptible": PriorityClass(preemptible=True),
    "armada-resilient": PriorityClass(),
}


class SchedulerConfig(msgspec.Struct, frozen=True):
    lease_timeout_s: Annotated[float, msgspec.Meta(ge=1, le=_TEN_YEARS_S)] = 300.0
    """How long an executor may be silent before its runs are given up."""
    retention_s: Annotated[float, msgspec.Meta(ge=60, le=_TEN_YEARS_S)] = 7 * 86400.0
    """How long a finished job's id and client id are remembered."""
    max_returned_runs: Count = 3
    """How often a job is queued again after an executor could not run it."""
    max_lost_runs: Count = 100
    """The same after a restart or an expired lease. That is rarely the job's fault, but it can be."""
    priority_classes: dict[str, PriorityClass] = {}
    """Beside Armada's three, or in their place."""
    pools: dict[str, Pool] = {}
    """Beside the default one."""
    protected_fraction: Annotated[float, msgspec.Meta(ge=0, le=1e6)] = 1.0
    """A queue that holds no more than this times its fair share is not preempted for another's share."""
    usage_half_life_s: Annotated[float, msgspec.Meta(ge=1, le=_TEN_YEARS_S)] | None = None
    max_reservations: Count = 4
    """For how many large jobs of a pool nodes are drained at once."""
    backfill: bool = True
    """Whether other jobs may start on those nodes where they would not delay them."""
    rate_limit: RateLimit | None = None
    queue_rate_limit: RateLimit | None = None
    lease_ahead: bool = True
    """Whether very short jobs that compete with no others are leased before their room is free."""
    prices: dict[str, float] = {}
    """For an hour of a CPU, of a GPU, or of a gibibyte."""
    spot_rate: Annotated[float, msgspec.Meta(ge=0, le=MAX_SPOT_RATE)] = 0.3
    """The spot price as a fraction of the regular one, until `armada set spot-rate` says otherwise."""
    spot_notice_s: Annotated[float, msgspec.Meta(ge=0, le=86400)] = 180.0

    def __post_init__(self) -> None:
        check_prices(self.prices, ("prices",))
        for field in ("priority_classes", "pools"):
            if "" in getattr(self, field):
                raise FieldError((field,), "a name must not be empty")
        pools = self.all_pools
        for name, pool in self.pools.items():
            for index, lender in enumerate(pool.borrows_from):
                where = ("pools", name, "borrows_from", index)
                if lender not in pools:
                    raise FieldError(where, f"no pool is named {quoted(lender)}.{suggestion(lender, pools)}")
                if lender == name:
                    raise FieldError(where, "a pool cannot borrow from itself")

    @property
    def all_classes(self) -> dict[str, PriorityClass]:
        return _BUILT_IN_CLASSES | self.priority_classes

    @property
    def all_pools(self) -> dict[str, Pool]:
        return dict(sorted(({DEFAULT_POOL: Pool()} | self.pools).items()))

    def class_of(self, name: str) -> PriorityClass:
        """Jobs can outlast their class."""
        classes = self.all_classes
        return classes.get(name) or classes[DEFAULT_CLASS]

    def unknown(self, priority_class: str, pool: str) -> str:
        """What is wrong with a job that names these, if anything."""
        for name, kind, known in ((priority_class, "priority class", self.all_classes), (pool, "pool", self.all_pools)):
            if name and name not in known:
                listed = f" The scheduler's settings name {', '.join(map(quoted, list(known)[:20]))}."
                return f"{quoted(name)} is not a {kind}.{suggestion(name, known) or listed}"
        return ""


@functools.lru_cache(maxsize=4)
def config_from(config_json: str) -> SchedulerConfig:
    try:
        return msgspec.json.decode(config_json, type=SchedulerConfig)
    except (msgspec.DecodeError, RecursionError):
        return SchedulerConfig()  # Anyone who can write to the log can write this, and rounds must go on.
