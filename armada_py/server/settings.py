"""The settings of every role, as a config file spells them."""

import contextlib
from collections.abc import Iterator
from typing import Annotated

import msgspec

from armada_py.errors import InvalidInputError
from armada_py.executor.settings import ExecutorSettings
from armada_py.log.opening import file_of
from armada_py.log.protocol import MAX_PARTITIONS
from armada_py.log.pulsar.address import Address
from armada_py.log.pulsar_settings import PulsarSettings
from armada_py.policy.config import SchedulerConfig
from armada_py.server.auth.settings import AuthSettings, is_loopback
from armada_py.server.limits import Limits
from armada_py.spec.fields import FieldError
from armada_py.spec.kubernetes import KubernetesSettings
from armada_py.spec.site import JobSettings
from armada_py.views.database import adapter_for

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
    auth: AuthSettings = msgspec.field(default_factory=AuthSettings)
    jobs: JobSettings = msgspec.field(default_factory=JobSettings)
    kubernetes: KubernetesSettings = msgspec.field(default_factory=KubernetesSettings)
    limits: Limits = msgspec.field(default_factory=Limits)
    pulsar: PulsarSettings = msgspec.field(default_factory=PulsarSettings)
    scheduler: SchedulerConfig = msgspec.field(default_factory=SchedulerConfig)
    executor: ExecutorSettings = msgspec.field(default_factory=ExecutorSettings)

    def __post_init__(self) -> None:
        token = self.server_token
        if token is not None and not (len(token) >= _MIN_TOKEN_LENGTH and token.isascii() and token.split() == [token]):
            raise FieldError(("server_token",), f"it needs {_MIN_TOKEN_LENGTH} or more ASCII characters, and no spaces")
        if not self.host.strip():  # To a socket this would mean every interface.
            raise FieldError(("host",), "it is empty")
        with _about("log"):
            if self.log is not None and not file_of(self.log):
                Address.parse(self.log)
        with _about("db"):
            if self.db is not None:
                adapter_for(self.db)

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls_cert or self.tls_key or not self.is_loopback) if self.tls is None else self.tls


@contextlib.contextmanager
def _about(key: str) -> Iterator[None]:
    """Ties an error to its key, so that it gets the file and line, the variable or the flag that set it."""
    try:
        yield
    except InvalidInputError as error:
        raise FieldError((key,), str(error).removeprefix(f"{key}: ")) from None
