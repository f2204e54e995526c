"""gRPC: Armada's services and ours on one port. Every call passes through the gate."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from typing import Any

import grpc
import msgspec
from google.protobuf import message_factory
from google.protobuf.message import DecodeError

from armada_py import logs
from armada_py.api import calls
from armada_py.api.executor_calls import FREQUENT
from armada_py.api.folder import DataFolder
from armada_py.api.statuses import BUG, SERVED, code_for, metadata_for
from armada_py.errors import ArmadaError, InvalidInputError
from armada_py.server import service
from armada_py.server.armada_routes import ARMADA_METHODS, ARMADA_SERVICES
from armada_py.server.gate import Gate, Route
from armada_py.server.ports import address_of, usable_port
from armada_py.server.settings import LOOPBACK, Settings
from armada_py.server.tls import Certificate, certificate_for

USUAL_PORT = 50051

_MOST_WAITING_CALLS = 20_000
_OPTIONS = (
    ("grpc.so_reuseport", 0),  # Or a second server would share the port, and get half of the calls.
    # Clients ping to find out that a connection has been cut, and so do we.
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.keepalive_time_ms", 60_000),
    # To size its windows gRPC would ping for every call of every executor. A large message opens its own window.
    ("grpc.http2.bdp_probe", 0),
    # After a restart every executor calls at once. By default gRPC drops calls once 1,000 wait to be taken up.
    ("grpc.server.max_pending_requests", _MOST_WAITING_CALLS),
    ("grpc.server.max_pending_requests_hard_limit", _MOST_WAITING_CALLS),
)
_MAX_STATUS_BYTES = 2000  # Escaped, it must fit in 8 KiB of headers.
_STOP_GRACE_S = 1


@contextlib.asynccontextmanager
async def serve_grpc(gate: Gate, folder: DataFolder, settings: Settings) -> AsyncIterator[tuple[str, str]]:
    """Yields the URL for other hosts, and the address for clients that find the server through its data folder."""
    options = (*_OPTIONS, ("grpc.max_receive_message_length", settings.limits.request_bytes))
    idle_lines: set[asyncio.Timeout] = set()
    server = grpc.aio.server(handlers=list(_services(gate, idle_lines)), options=options)
    certificate = certificate_for(folder, settings) if settings.uses_tls else None
    port = _listen(server, settings.host, settings.port, certificate)
    url = local = address_of(socket.gethostname() if settings.host in ("0.0.0.0", "::") else settings.host, port)
    if certificate:
        url = f"tls://{url}/{certificate.fingerprint}".rstrip("/")
    if certificate or not settings.is_loopback:
        local = address_of(LOOPBACK, _listen(server, LOOPBACK, 0, None))
    await server.start()
    try:
        yield url, local
    finally:
        for line in idle_lines:  # Or each would use up the grace.
            line.reschedule(0)
        await server.stop(_STOP_GRACE_S)


def _listen(server: grpc.aio.Server, host: str, port: int | None, certificate: Certificate | None) -> int:
    address = address_of(host, usable_port(host, port, USUAL_PORT))
    try:
        if certificate:
            return server.add_secure_port(address, grpc.ssl_server_credentials([(certificate.key, certificate.chain)]))
        return server.add_insecure_port(address)
    except RuntimeError:
        if port is not None:
            raise InvalidInputError(f"cannot listen on port {port} of {host}") from None
        return _listen(server, host, 0, certificate)  # Another server has just taken the usual one.


def _services(gate: Gate, idle_lines: set[asyncio.Timeout]) -> Iterator[grpc.GenericRpcHandler]:
    for described in ARMADA_SERVICES:
        handlers = {
            method.name: _handler(
                gate,
                ARMADA_METHODS[method.name],
                method.server_streaming,
                message_factory.GetMessageClass(method.input_type).FromString,
                message_factory.GetMessageClass(method.output_type).SerializeToString,
            )
            for method in described.methods
            if method.name in ARMADA_METHODS
        }
        yield grpc.method_handlers_generic_handler(described.full_name, handlers)
    ours = {
        kind.__name__: _handler(
            gate, route, kind in service.STREAMS, msgspec.msgpack.Decoder(kind).decode, msgspec.msgpack.encode
        )
        for kind, route in (service.CALLS | service.STREAMS).items()
    }
    ours |= {kind.__name__: _repeating_handler(gate, kind, idle_lines) for kind in FREQUENT}
    yield grpc.method_handlers_generic_handler(calls.SERVICE, ours)


def _handler(
    gate: Gate, route: Route, streams: bool, decode: Callable[[bytes], Any], encode: Callable[[Any], bytes]
) -> Any:
    async def answer(data: bytes, context: Any) -> bytes:
        async with _reporting_errors(context):
            caller = await gate.identify(_authorization(context))
            return encode(await gate.call(route, _decoded(decode, data), caller))

    async def stream(data: bytes, context: Any) -> AsyncGenerator[bytes]:
        async with _reporting_errors(context):
            caller = await gate.identify(_authorization(context))
            await context.send_initial_metadata((SERVED,))
            async with contextlib.aclosing(gate.stream(route, _decoded(decode, data), caller)) as answers:
                async for each in answers:
                    yield encode(each)

    return grpc.unary_stream_rpc_method_handler(stream) if streams else grpc.unary_unary_rpc_method_handler(answer)


def _repeating_handler(gate: Gate, kind: type[Any], idle_lines: set[asyncio.Timeout]) -> Any:
    """Each request passes the gate as a call of its own, and an error ends the stream."""
    route, decode = service.CALLS[kind], msgspec.msgpack.Decoder(kind).decode

    async def next_request(context: Any) -> Any:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None) as line:
                idle_lines.add(line)
                try:
                    return await context.read()
                finally:
                    idle_lines.remove(line)
        return grpc.aio.EOF

    async def answer_each(_requests: object, context: Any) -> None:
        async with _reporting_errors(context):
            await gate.identify(authorization := _authorization(context))
            with contextlib.suppress(grpc.aio.BaseError):  # The caller has gone, or the server is stopping.
                while (data := await next_request(context)) is not grpc.aio.EOF:
                    caller = await gate.identify(authorization)
                    await context.write(msgspec.msgpack.encode(await gate.call(route, _decoded(decode, data), caller)))

    return grpc.stream_stream_rpc_method_handler(answer_each)


def _authorization(context: Any) -> str:
    return next((value for key, value in context.invocation_metadata() if key == "authorization"), "")


def _decoded(decode: Callable[[bytes], Any], data: bytes) -> Any:
    try:
        return decode(data)
    except (DecodeError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidInputError(f"the request does not decode: {error}") from None


@contextlib.asynccontextmanager
async def _reporting_errors(context: Any) -> AsyncIterator[None]:
    try:
        yield
    except ArmadaError as error:
        details = str(error).encode(errors="replace")[:_MAX_STATUS_BYTES].decode(errors="ignore")
        await context.abort(code_for(error), details, metadata_for(error))
    except Exception as error:
        logs.error("a call failed", exc_info=error)
        await context.abort(grpc.StatusCode.UNKNOWN, BUG)
