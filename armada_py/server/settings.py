"""The settings of `armada up`, as its config file spells them."""

from typing import Annotated

import msgspec

from armada_py.executor.settings import ExecutorSettings
from armada_py.log.protocol import MAX_PARTITIONS
from armada_py.policy.config import SchedulerConfig

Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]


class Settings(msgspec.Struct, frozen=True):
    port: Port | None = None
    """By default the usual one, or any free one if that is taken. 0 is any free one."""
    http_port: Port | None = None
    allow_anonymous: bool = False
    partitions: Annotated[int, msgspec.Meta(ge=1, le=MAX_PARTITIONS)] | None = None
    """For a new log."""
    scheduler: SchedulerConfig = msgspec.field(default_factory=SchedulerConfig)
    executor: ExecutorSettings = msgspec.field(default_factory=ExecutorSettings)
