"""Our own service, over gRPC. A call that loses its server is repeated, so a restart goes unnoticed."""

import asyncio
import base64
import contextlib
import functools
import math
import os
import re
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator
from pathlib import Path
from typing import Any, TypeVar

import grpc
import msgspec

from armada_py import logs
from armada_py.api import calls
from armada_py.api.executor_calls import FREQUENT
from armada_py.api.folder import DataFolder
from armada_py.api.statuses import SERVED, error_for, too_large
from armada_py.api.token_calls import WhoAmI
from armada_py.client.arguments import check_folder, check_optional_text
from armada_py.client.open_lines import OpenLines
from armada_py.errors import ArmadaError, AuthenticationError, InvalidInputError, LimitError, UnavailableError
from armada_py.text import printable, quoted

R = TypeVar("R")

PATIENCE_S = 30.0
"""How long a server that has answered before may be away. One that never has is reported at once."""
_NEW_OUTAGE_S = 30.0
"""No try takes this long to fail, so a stream that lasted so long was working."""
_NOTICEABLE_WAIT_S = 5
_FIRST_DELAY_S = 0.02
_LONGEST_DELAY_S = 0.5
_URL = re.compile(
    r"(?:(?:grpc|http|(?P<tls>tls|grpcs|https))://)?(?P<address>(?:[\w.-]+|\[[0-9a-f:]+\]):[0-9]{1,5})"
    r"(?:/|(?(tls)/(?P<fingerprint>[0-9a-f]{32})))?",
    re.ASCII | re.IGNORECASE,
)
_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),  # The token must not travel through a proxy that the shell happens to name.
    ("grpc.use_local_subchannel_pool", 1),  # Or a new channel would inherit a failed one's backoff.
    # A connection that is cut says nothing, so a call on it would wait for ever.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.min_reconnect_backoff_ms", 10_000),  # This is how gRPC spells a connect timeout.
)
_FOR_EXECUTORS = (("grpc.http2.bdp_probe", 0),)  # Or each message brings a ping, which a server of many must answer.
_BROKEN = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
_TOO_LARGE = re.compile(r"larger than max \(\d+ vs\. (\d+)\)")
_AS_PRINTED = "the tls:// URL that the server printed"
_UNTRUSTED = {
    "CERTIFICATE_VERIFY_FAILED": f"is not trusted. Use {_AS_PRINTED}, or name its authority in ARMADA_TLS_CA",
    "Hostname Verification": "is made out to another name",
}
_WRONG_PROTOCOL = {
    "WRONG_VERSION_NUMBER": "it does not speak TLS",
    "Failed parsing HTTP/2": "it does not speak gRPC. Is this the server's HTTP port?",
}
"""Both by what gRPC says, which has no codes for these."""


class Target:
    """Where the server is: arguments first, then the environment, then the user's own data folder."""

    def __init__(
        self, url: str | None, token: str | None, data: str | os.PathLike[str] | None, *, is_executor: bool = False
    ) -> None:
        check_optional_text(url, "url")
        check_optional_text(token, "token")
        check_folder(data)
        url = url or (None if data else os.environ.get("ARMADA_URL"))
        self._url = _parsed(url) if url else {}
        self.address = self._url.get("address")
        self.uses_tls = bool(self._url.get("tls"))
        self.is_named = bool(url or data or os.environ.get("ARMADA_DATA"))
        self._token = token or (_from_environment() if url else None)
        self._data = data
        self._options = _OPTIONS + _FOR_EXECUTORS * is_executor

    @functools.cached_property
    def folder(self) -> DataFolder:
        return DataFolder(self._data)

    async def channel(self, address: str) -> grpc.aio.Channel:
        if not self.uses_tls:
            return grpc.aio.insecure_channel(address, self._options)
        if fingerprint := self._url["fingerprint"]:
            from armada_py.api.pinning import PINNED_NAME, pinned_certificate

            trusted = grpc.ssl_channel_credentials(
                await asyncio.to_thread(pinned_certificate, address, fingerprint.lower())
            )
            return grpc.aio.secure_channel(
                address, trusted, (*self._options, ("grpc.ssl_target_name_override", PINNED_NAME))
            )
        return grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(_authorities()), self._options)

    def resolve(self) -> tuple[str, str]:
        """The address and the token. A folder's token goes to that folder's server only."""
        if self.address and self._token:
            return self.address, _checked_token(self._token)
        local = self.folder.address()
        if self.address:
            is_local = local and self.address.replace("localhost:", "127.0.0.1:") == local.url
            return self.address, _checked_token(self.folder.token()) if is_local else ""
        if local is None:
            raise UnavailableError(f"no server is running on {self.folder}. Start one with `armada up`")
        return local.url, _checked_token(self._token or self.folder.token())


class RemoteApi:
    _lines: OpenLines

    def __init__(self, target: Target) -> None:
        self._target = target
        self._channel: grpc.aio.Channel | None = None
        self._address = ""
        self._metadata: tuple[tuple[str, str], ...] = ()
        self._has_answered = False
        self._retired: list[grpc.aio.Channel] = []
        self._in_flight = 0

    async def call(self, request: calls.Call[R]) -> R:
        if isinstance(request, calls.Submit) and not self._has_answered:
            # Only we can repeat a submit under the same ids, so learn first that there is a server to wait for.
            await self.call(WhoAmI())
        data, outage = _encode(request), _Outage()
        while True:
            try:
                async with self._using() as channel:
                    if isinstance(request, FREQUENT):
                        answer = await self._lines.call(_path(request), data)
                    else:
                        answer = await channel.unary_unary(_path(request))(data, metadata=self._metadata)
            except UnavailableError as error:
                await outage.wait(error, self._has_answered)
            except LimitError as error:
                if error.retry_after_s is None:
                    raise
                if error.retry_after_s > _NOTICEABLE_WAIT_S:
                    logs.warning("waiting to submit", cause=str(error))
                await asyncio.sleep(error.retry_after_s)
            else:
                self._has_answered = True
                result: R = _decoder(type(request)).decode(answer)
                return result

    async def stream(self, request: calls.Stream[R]) -> AsyncGenerator[R]:
        rest: calls.Stream[R] | None = request
        outage, last_channel = _Outage(), None
        while rest is not None:
            try:
                async with self._using() as channel:
                    call = channel.unary_stream(_path(request))(_encode(rest), metadata=self._metadata)
                    try:
                        # A stream may be silent for hours, so its headers are what shows that the server is there.
                        if SERVED in tuple(await call.initial_metadata() or ()):
                            self._has_answered = True
                            if channel is not last_channel:  # One that was there all along may only fail again.
                                outage, last_channel = _Outage(), channel
                        async for data in call:
                            answer = _decoder(type(request)).decode(data)
                            rest = rest and rest.after(answer)
                            yield answer
                    finally:
                        call.cancel()
                    return
            except UnavailableError as error:
                if rest is None:
                    raise
                await outage.wait(error, self._has_answered)

    async def aclose(self) -> None:
        self._retire()
        await self._close_retired()

    def _retire(self) -> None:
        if self._channel:
            self._retired.append(self._channel)
        self._channel = None

    async def _close_retired(self) -> None:
        while self._retired:
            await self._retired.pop().close()

    @contextlib.asynccontextmanager
    async def _using(self) -> AsyncIterator[Any]:
        if self._channel is None:
            self._address, token = self._target.resolve()
            self._metadata = (("authorization", _header_for(token)),) if token else ()
            opened = await self._target.channel(self._address)
            self._retire()  # Another call may have opened one meanwhile.
            self._channel, self._lines = opened, OpenLines(opened, self._metadata)
        channel = self._channel
        self._in_flight += 1
        try:
            yield channel
        except grpc.aio.AioRpcError as error:
            if error.code() in _BROKEN and channel is self._channel and not _is_the_servers_word(error):
                self._retire()  # The server may come back at another address.
            raise self._named(error) from None
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and not task.cancelling():  # gRPC says so when its channel is closed.
                raise ArmadaError("the client was closed during this call") from None
            raise
        finally:
            self._in_flight -= 1
            if not self._in_flight:  # Closing a channel would cancel the calls that are still on it.
                await self._close_retired()

    def _named(self, error: grpc.aio.AioRpcError) -> ArmadaError:
        details = printable(error.details() or "")
        if _is_the_servers_word(error):
            self._has_answered = True
            return error_for(error.code(), details, tuple(error.trailing_metadata()))
        if error.code() in _BROKEN:
            return self._unreachable(details)
        if most := _TOO_LARGE.search(details):
            return LimitError(too_large(int(most[1])))
        if error.code() is grpc.StatusCode.UNIMPLEMENTED:
            return ArmadaError(f"the server at {self._address} is not armada-py, or is too old for this call")
        return error_for(error.code(), f"{self._address}: {details}")

    def _unreachable(self, details: str) -> ArmadaError:
        if fault := next((fault for sign, fault in _UNTRUSTED.items() if sign in details), None):
            return AuthenticationError(f"the certificate of {self._address} {fault}")
        cause = next((cause for sign, cause in _WRONG_PROTOCOL.items() if sign in details), None)
        cause = cause or details.removesuffix(": OK").rpartition(": ")[2]
        was_hung_up_on = "Socket closed" in details or "reset by peer" in details
        if was_hung_up_on and self._target.address and not (self._target.uses_tls or self._has_answered):
            cause += f". If it uses TLS, give {_AS_PRINTED}"
        return UnavailableError(f"cannot reach a server at {self._address}: {cause}")


class _Outage:
    def __init__(self) -> None:
        self._deadline_s = 0.0
        self._last_failure_s = -math.inf
        self._delay_s = _FIRST_DELAY_S

    async def wait(self, error: UnavailableError, has_answered: bool) -> None:
        """Pauses before the next try, or raises `error` if there is to be none."""
        now_s = time.monotonic()
        if now_s - self._last_failure_s > _NEW_OUTAGE_S:
            self._deadline_s = now_s + PATIENCE_S
        self._last_failure_s = now_s
        if not has_answered or now_s > self._deadline_s:
            raise error
        await asyncio.sleep(self._delay_s)
        self._delay_s = min(self._delay_s * 2, _LONGEST_DELAY_S)


def _is_the_servers_word(error: grpc.aio.AioRpcError) -> bool:
    return SERVED in tuple(error.trailing_metadata() or ())


def _parsed(url: str) -> dict[str, str | None]:
    if (match := _URL.fullmatch(url.strip())) and int(match["address"].rpartition(":")[2]) <= 0xFFFF:
        return match.groupdict()
    shown = quoted(url.rpartition("@")[2])
    raise InvalidInputError(f"{shown} is not a server's address. Write it as HOST:PORT, or as the server printed it")


def _authorities() -> bytes | None:
    """None stands for the public ones."""
    if not (path := os.environ.get("ARMADA_TLS_CA")):
        return None
    try:
        ssl.create_default_context(cafile=path)  # gRPC would only say that it has no "security handshaker".
        return Path(path).read_bytes()
    except ssl.SSLError:
        raise InvalidInputError(f"ARMADA_TLS_CA: {path} holds no PEM certificate") from None
    except OSError as error:
        raise InvalidInputError(f"ARMADA_TLS_CA: {path}: {error.strerror}") from None


def _from_environment() -> str | None:
    token, user, password = (os.environ.get(f"ARMADA_{name}") for name in ("TOKEN", "USER", "PASSWORD"))
    if token or not password:
        return token
    if not user:
        raise InvalidInputError("ARMADA_PASSWORD is set, and ARMADA_USER is not")
    return f"Basic {base64.b64encode(os.fsencode(f'{user}:{password}')).decode()}"


def _header_for(token: str) -> str:
    return token if token.lower().startswith(("basic ", "bearer ")) else f"Bearer {token}"


def _checked_token(token: str) -> str:
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise InvalidInputError("the token has characters that no token has")
    return token


def _path(request: object) -> str:
    return f"/{calls.SERVICE}/{type(request).__name__}"


def _encode(request: object) -> bytes:
    try:
        return msgspec.msgpack.encode(request)
    except (TypeError, UnicodeEncodeError, OverflowError) as error:
        raise InvalidInputError(f"an argument cannot be sent: {error}") from None


@functools.cache
def _decoder(request_type: type) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(calls.answer_type(request_type))
