"""The settings that decisions depend on. A scheduler writes them to the log, and rounds read them from there."""

import functools
from typing import Annotated

import msgspec

Count = Annotated[int, msgspec.Meta(ge=0, le=10_000)]
_TEN_YEARS_S = 10 * 365 * 86400


class SchedulerConfig(msgspec.Struct, frozen=True):
    lease_timeout_s: Annotated[float, msgspec.Meta(ge=1, le=_TEN_YEARS_S)] = 300.0
    """How long an executor may be silent before its runs are given up."""
    retention_s: Annotated[float, msgspec.Meta(ge=60, le=_TEN_YEARS_S)] = 7 * 86400.0
    """How long a finished job's id and client id are remembered."""
    max_returned_runs: Count = 3
    """How often a job is queued again after an executor could not run it."""
    max_lost_runs: Count = 100
    """The same after a restart or an expired lease. That is rarely the job's fault, but it can be."""


@functools.lru_cache(maxsize=4)
def config_from(config_json: str) -> SchedulerConfig:
    try:
        return msgspec.json.decode(config_json, type=SchedulerConfig)
    except (msgspec.DecodeError, RecursionError):
        return SchedulerConfig()  # Anyone who can write to the log can write this, and rounds must go on.
