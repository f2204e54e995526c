"""The settings of every role, as a config file spells them."""

from typing import Annotated

import msgspec

from armada_py.errors import InvalidInputError
from armada_py.executor.settings import ExecutorSettings
from armada_py.log.protocol import MAX_PARTITIONS
from armada_py.log.pulsar_settings import PulsarSettings
from armada_py.policy.config import SchedulerConfig

Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]

LOOPBACK = "127.0.0.1"
_MIN_TOKEN_LENGTH = 16


class Settings(msgspec.Struct, frozen=True):
    log: str | None = None
    db: str | None = None
    """By default, both are SQLite files in the data folder."""
    partitions: Annotated[int, msgspec.Meta(ge=1, le=MAX_PARTITIONS)] | None = None
    """For a new log."""
    host: str = LOOPBACK
    port: Port | None = None
    """By default the usual one, or any free one if that is taken. 0 is any free one."""
    http_port: Port | None = None
    tls: bool | None = None
    """By default it is on if there is a certificate, or if `host` is not loopback."""
    tls_cert: str | None = None
    tls_key: str | None = None
    server_token: str | None = None
    """For several servers that are to take the same one. By default each makes its own."""
    allow_anonymous: bool = False
    pulsar: PulsarSettings = msgspec.field(default_factory=PulsarSettings)
    scheduler: SchedulerConfig = msgspec.field(default_factory=SchedulerConfig)
    executor: ExecutorSettings = msgspec.field(default_factory=ExecutorSettings)

    def __post_init__(self) -> None:
        token = self.server_token
        if token is not None and not (len(token) >= _MIN_TOKEN_LENGTH and token.isascii() and token.split() == [token]):
            raise InvalidInputError(
                f"server_token: it needs {_MIN_TOKEN_LENGTH} or more ASCII characters, and no spaces"
            )

    @property
    def is_loopback(self) -> bool:
        return self.host in ("localhost", "::1") or self.host.startswith("127.")

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls_cert or self.tls_key or not self.is_loopback) if self.tls is None else self.tls
