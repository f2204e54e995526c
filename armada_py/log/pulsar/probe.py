"""Why a broker cannot be reached. The client reports a wrong host, port, scheme, certificate or token as a timeout."""

import asyncio
import contextlib
import ssl
import struct
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from google.protobuf.wrappers_pb2 import BytesValue

from armada_py.errors import ArmadaError, AuthenticationError, UnavailableError
from armada_py.log.pulsar import credentials
from armada_py.log.pulsar.address import Address
from armada_py.log.pulsar_settings import PulsarSettings

_TIMEOUT_S = 5
_SIZES = struct.Struct(">II")
"""A frame of Pulsar's protocol begins with its size, then its command's."""
_MOST_ANSWER_BYTES = 1 << 16

# Field numbers and values of PulsarApi.proto.
_IS_CONNECT = b"\x08\x02"
_PROTOCOL_VERSION_19 = b"\x20\x13"
_CONNECT, _ERROR = 2, 14
_CLIENT_VERSION, _AUTH_DATA, _AUTH_METHOD = 1, 3, 5
_ERROR_CODE, _AUTHENTICATION_ERROR = 2, 3


async def probe(address: Address, settings: PulsarSettings) -> None:
    """Raises unless some host answers as a broker does, and takes our credentials."""
    token = await asyncio.to_thread(credentials.read_token, settings)
    context = await asyncio.to_thread(credentials.tls_context, settings) if address.uses_tls else None

    async def failure_at(host: str, port: int) -> ArmadaError | None:
        where = f"Pulsar at {host}:{port}"
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                answer = await _exchange(host, port, context, _greeting(token))
        except OSError as error:
            return credentials.connection_failure(where, error)
        if not answer:
            return UnavailableError(f"cannot reach {where}: {credentials.OTHER_PROTOCOL}")
        is_refused = _fields(answer.get(_ERROR)).get(_ERROR_CODE) == _AUTHENTICATION_ERROR
        return credentials.refusal(where, settings) if is_refused else None

    probes, failures = [asyncio.create_task(failure_at(*each)) for each in address.hosts], []
    try:
        for each in asyncio.as_completed(probes):
            if (failure := await each) is None:
                return
            failures.append(failure)
    finally:
        for task in probes:
            task.cancel()
    raise max(failures, key=lambda failure: isinstance(failure, AuthenticationError))


async def _exchange(host: str, port: int, context: ssl.SSLContext | None, command: bytes) -> dict[int, Any]:
    """The fields of the answer, or none if it is not a command."""
    reader, writer = await asyncio.open_connection(host.strip("[]"), port, ssl=context)
    try:
        writer.write(_SIZES.pack(len(command) + 4, len(command)) + command)
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            frame_bytes, command_bytes = _SIZES.unpack(await reader.readexactly(_SIZES.size))
            if frame_bytes == command_bytes + 4 and command_bytes <= _MOST_ANSWER_BYTES:
                return _fields(await reader.readexactly(command_bytes))
        return {}
    finally:
        writer.transport.abort()


def _greeting(token: str | None) -> bytes:
    """The command that opens a connection."""
    login = _field(_AUTH_METHOD, b"token") + _field(_AUTH_DATA, token.encode()) if token else b""
    return _IS_CONNECT + _field(_CONNECT, _field(_CLIENT_VERSION, b"armada-py") + _PROTOCOL_VERSION_19 + login)


def _field(number: int, value: bytes) -> bytes:
    return bytes([number << 3 | 2]) + BytesValue(value=value).SerializeToString()[1:]


def _fields(message: object) -> dict[int, Any]:
    if isinstance(message, bytes):
        with contextlib.suppress(DecodeError):
            fields: Any = UnknownFieldSet(Empty.FromString(message))
            return {field.field_number: field.data for field in fields}
    return {}
