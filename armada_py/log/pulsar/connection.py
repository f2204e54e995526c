"""The connection to a cluster: bounded calls, errors that name their cause, and handles that come back quickly."""

import asyncio
import atexit
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

from armada_py.errors import ArmadaError, AuthenticationError, InvalidInputError, StorageError, UnavailableError
from armada_py.log.pulsar import credentials, native
from armada_py.log.pulsar.address import Address
from armada_py.log.pulsar.native import Handle, pulsar
from armada_py.log.pulsar.probe import probe
from armada_py.log.pulsar_settings import PulsarSettings

T = TypeVar("T")

PATIENCE_S = 7
"""How long a caller waits in an outage."""
RETRY_DELAY_S = 0.1
_ATTEMPT_S = 2
"""The client's backoff doubles for as long as an attempt lasts and cannot be set, so attempts are kept short."""


class TopicMissingError(StorageError):
    """The broker does not have the topic, and will not make it."""


class Connection:
    def __init__(self, address: Address, settings: PulsarSettings) -> None:
        self.is_closed = False
        self._address = address
        self._settings = settings
        self._refusal = ""
        self._probing: asyncio.Task[None] | None = None
        self._where = f"Pulsar at {address.service_url}"
        self.client = pulsar.Client(address.service_url, _configuration(address, settings))
        # The client's threads abort the process if they call into an interpreter that is shutting down.
        atexit.register(self._close_client)

    @classmethod
    async def open(cls, address: Address, settings: PulsarSettings) -> "Connection":
        """Shows a wrong host, port, certificate or token before anything is created."""
        await probe(address, settings)
        return cls(address, settings)

    async def call(self, topic: str, method: Callable[..., None], *arguments: object) -> Any:
        """One attempt at one of the client's asynchronous methods."""
        if self.is_closed:
            raise UnavailableError(f"the connection to {self._where} has been closed")
        outcome, callback = native.expect()
        method(*arguments, callback)
        return self.value_of(topic, await outcome)

    def value_of(self, topic: str, outcome: native.Outcome) -> Any:
        result, value = outcome
        if result != native.OK:
            raise self._error(topic, result.name.replace("???", f"result {result.value}"))
        self._refusal = ""
        return value

    @contextlib.asynccontextmanager
    async def bounded(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(PATIENCE_S):
                yield
        except TimeoutError:
            raise self.silence() from None

    def silence(self) -> UnavailableError:
        """Retryable even if the token has expired, since its file may be about to be replaced."""
        return UnavailableError(self._refusal or f"{self._where} has not answered for {PATIENCE_S} s")

    async def insist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Tries until it works or our patience ends."""
        async with self.bounded():
            while True:
                try:
                    return await attempt()
                except UnavailableError:
                    if self.is_closed:
                        raise
                self._probing = self._probing or asyncio.create_task(self._look_for_refusal())
                await asyncio.sleep(RETRY_DELAY_S)

    async def partitions_of(self, topic: str) -> list[str]:
        """The topic's own name if it is unpartitioned, or if the broker would make it so."""
        return list(await self.insist(lambda: self.call(topic, self.client.get_topic_partitions_async, topic)))

    async def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            if self._probing:
                self._probing.cancel()
            await asyncio.to_thread(self._close_client)

    async def _look_for_refusal(self) -> None:
        try:
            await probe(self._address, self._settings)
        except ArmadaError as error:
            self._refusal = "" if isinstance(error, UnavailableError) else str(error)
        else:
            self._refusal = ""
        await asyncio.sleep(_ATTEMPT_S)
        self._probing = None

    def _close_client(self) -> None:
        with contextlib.suppress(pulsar.PulsarException):
            self.client.close()
        atexit.unregister(self._close_client)

    def _error(self, topic: str, result: str) -> ArmadaError:
        match result:
            case "AuthenticationError" | "ErrorGettingAuthenticationData":
                return credentials.refusal(self._where, self._settings)
            case "AuthorizationError":
                return AuthenticationError(f"the token's role needs `produce` and `consume` on {topic}")
            case "TopicNotFound":
                return TopicMissingError(f"{self._where} has no topic {topic}")
            case "MessageTooBig":
                return InvalidInputError(f"a message is too large for {self._where}: raise its maxMessageSize")
            case "TopicTerminated" | "IncompatibleSchema" | "NotAllowedError" | "ProducerFenced":
                return StorageError(f"{self._where} refuses the use of {topic}: {result}")
            case "ProducerBlockedQuotaExceededError" | "ProducerBlockedQuotaExceededException":
                return StorageError(f"{topic} is over its backlog quota: lift the quota, or trim the log")
        return UnavailableError(f"{self._where} is unavailable: {result}")


class Kept:
    """A handle that is made when first needed, and made anew when it has lost its connection.

    Left to itself it would reconnect too, but as much as a minute after the broker came back.
    """

    def __init__(self, make: Callable[[], Awaitable[Handle]]) -> None:
        self._make = make
        self._making = asyncio.Lock()
        self._handle: Handle | None = None

    @property
    def connected(self) -> Handle | None:
        return self._handle if self._handle is not None and self._handle.is_connected() else None

    async def get(self) -> Handle:
        async with self._making:
            if self.connected is None:
                self.drop()
                self._handle = await self._make()
            return self._handle

    def drop(self) -> None:
        handle, self._handle = self._handle, None
        if handle is not None:
            native.discard(handle)


async def together(calls: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Like `gather`, but the first error ends the others."""
    tasks = [asyncio.create_task(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def _configuration(address: Address, settings: PulsarSettings) -> Any:
    configuration = pulsar.ClientConfiguration()
    configuration.set_file_logger(pulsar.LoggerLevel.Warn, native.log_file())
    configuration.operation_timeout_seconds(_ATTEMPT_S)
    configuration.connection_timeout(_ATTEMPT_S * 1000)
    configuration.stats_interval_in_seconds(0)
    if address.uses_tls:
        configuration.tls_trust_certs_file_path(credentials.authorities_file(settings))
        configuration.tls_validate_hostname(True)
    if settings.token or settings.token_file:
        configuration.authentication(pulsar.AuthenticationToken.create(lambda: _token_or_nothing(settings)))
    return configuration


def _token_or_nothing(settings: PulsarSettings) -> str:
    """This runs on the client's thread, where an exception would go unheard. The broker refuses an empty token."""
    try:
        return credentials.read_token(settings) or ""
    except InvalidInputError:
        return ""
