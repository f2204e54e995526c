"""Why a broker cannot be reached. The client reports a wrong host, port, scheme or certificate alike, as a timeout."""

import asyncio
import contextlib
import ssl
import struct

from armada_py.errors import ArmadaError, UnavailableError
from armada_py.log.pulsar import credentials
from armada_py.log.pulsar.address import Address

_TIMEOUT_S = 5
_SIZES = struct.Struct(">II")
"""A frame of Pulsar's protocol begins with its size, then its command's."""
_CONNECT = b"\x08\x02\x12\x0b\x0a\x09armada-py"
"""The command that opens a connection, with no credentials. A broker answers it, if only to refuse."""


async def probe(address: Address, context: ssl.SSLContext | None, *, greet: bool = False) -> None:
    """Raises unless some host takes a connection and, if greeted, answers as a broker does."""
    probes = [asyncio.create_task(_probe(host, port, context, greet)) for host, port in address.hosts]
    try:
        for each in asyncio.as_completed(probes):
            if (failure := await each) is None:
                return
    finally:
        for task in probes:
            task.cancel()
    assert failure
    raise failure


async def _probe(host: str, port: int, context: ssl.SSLContext | None, greet: bool) -> ArmadaError | None:
    where = f"Pulsar at {host}:{port}"
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            reader, writer = await asyncio.open_connection(host.strip("[]"), port, ssl=context)
            try:
                if greet and not await _is_broker(reader, writer):
                    return UnavailableError(f"cannot reach {where}: {credentials.OTHER_PROTOCOL}")
            finally:
                writer.transport.abort()
    except OSError as error:
        return credentials.connection_failure(where, error)
    return None


async def _is_broker(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
    writer.write(_SIZES.pack(len(_CONNECT) + 4, len(_CONNECT)) + _CONNECT)
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        frame_bytes, command_bytes = _SIZES.unpack(await reader.readexactly(_SIZES.size))
        return bool(frame_bytes == command_bytes + 4)
    return False
