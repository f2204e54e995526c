"""gRPC: Armada's services and ours on one port. Every call passes through `_Gate`, which checks the token."""

import contextlib
import hmac
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from typing import Any

import grpc
import msgspec
from armada_client.armada import event_pb2, health_pb2, job_pb2, submit_pb2
from google.protobuf import message_factory
from google.protobuf.message import DecodeError

from armada_py import logs
from armada_py.api import calls
from armada_py.api.folder import owner_name
from armada_py.api.statuses import SERVED, code_for
from armada_py.errors import ArmadaError, AuthenticationError, InvalidInputError
from armada_py.server import armada_jobs, armada_queues, armada_submit, service
from armada_py.server.core import Core
from armada_py.server.ports import address_of, usable_port
from armada_py.server.settings import LOOPBACK, Settings
from armada_py.server.tls import Certificate, certificate_for

USUAL_PORT = 50051
ANONYMOUS = "anonymous"

_OPTIONS = (
    ("grpc.so_reuseport", 0),  # Or a second server would share the port, and get half of the calls.
    ("grpc.max_receive_message_length", calls.MAX_REQUEST_BYTES),
    # Clients ping to find out that a connection has been cut, and so do we.
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.keepalive_time_ms", 60_000),
)
_MAX_STATUS_BYTES = 2000  # Escaped, it must fit in 8 KiB of headers.
_STOP_GRACE_S = 1


async def _health(_core: Core, _request: object, _user: str) -> health_pb2.HealthCheckResponse:
    return health_pb2.HealthCheckResponse(status=health_pb2.HealthCheckResponse.SERVING)


# By method name, which no two of Armada's services use for different things.
ARMADA_METHODS: dict[str, service.Answerer | service.Streamer] = {
    "SubmitJobs": armada_submit.submit_jobs,
    "CancelJobs": armada_submit.cancel_jobs,
    "CancelJobSet": armada_submit.cancel_job_set,
    "ReprioritizeJobs": armada_submit.reprioritize_jobs,
    "PreemptJobs": armada_submit.preempt_jobs,
    "CreateQueue": armada_queues.put_queue,
    "UpdateQueue": armada_queues.put_queue,
    "CreateQueues": armada_queues.create_queues,
    "UpdateQueues": armada_queues.update_queues,
    "DeleteQueue": armada_queues.delete_queue,
    "GetQueue": armada_queues.get_queue,
    "GetQueues": armada_queues.get_queues,
    "CordonQueue": armada_queues.cordon_queue,
    "UncordonQueue": armada_queues.uncordon_queue,
    "CancelOnQueue": armada_queues.cancel_on_queue,
    "PreemptOnQueue": armada_queues.preempt_on_queue,
    "GetJobSetEvents": armada_jobs.get_job_set_events,
    "Watch": armada_jobs.watch,
    "GetJobStatus": armada_jobs.get_job_status,
    "GetJobStatusUsingExternalJobUri": armada_jobs.get_job_status_by_uri,
    "GetJobDetails": armada_jobs.get_job_details,
    "GetJobErrors": armada_jobs.get_job_errors,
    "GetJobRunDetails": armada_jobs.get_run_details,
    "GetActiveQueues": armada_jobs.get_active_queues,
    "Health": _health,
}
ARMADA_SERVICES = (
    submit_pb2.DESCRIPTOR.services_by_name["Submit"],
    submit_pb2.DESCRIPTOR.services_by_name["QueueService"],
    event_pb2.DESCRIPTOR.services_by_name["Event"],
    job_pb2.DESCRIPTOR.services_by_name["Jobs"],
)


class _Gate:
    def __init__(self, core: Core, token: str, allow_anonymous: bool) -> None:
        self._core = core
        self._credential = f"bearer {token}".encode()
        self._allow_anonymous = allow_anonymous
        self._owner = owner_name()

    def handler(
        self, function: Any, streams: bool, decode: Callable[[bytes], Any], encode: Callable[[Any], bytes]
    ) -> Any:
        async def answer(data: bytes, context: Any) -> bytes:
            async with _reporting_errors(context):
                user = self._caller(context)
                return encode(await function(self._core, _decoded(decode, data), user))

        async def stream(data: bytes, context: Any) -> AsyncGenerator[bytes]:
            async with _reporting_errors(context):
                user = self._caller(context)
                await context.send_initial_metadata((SERVED,))
                async with contextlib.aclosing(function(self._core, _decoded(decode, data), user)) as answers:
                    async for each in answers:
                        yield encode(each)

        return grpc.unary_stream_rpc_method_handler(stream) if streams else grpc.unary_unary_rpc_method_handler(answer)

    def _caller(self, context: Any) -> str:
        header = next((value for key, value in context.invocation_metadata() if key == "authorization"), "")
        scheme, _, secret = header.partition(" ")
        if hmac.compare_digest(f"{scheme.lower()} {secret.strip()}".encode(), self._credential):
            return self._owner
        if self._allow_anonymous:
            return ANONYMOUS
        what = "the token is wrong" if header else "a token is needed"
        raise AuthenticationError(f"{what}: set ARMADA_TOKEN from the file `token` in the server's data folder")


@contextlib.asynccontextmanager
async def serve_grpc(core: Core, settings: Settings) -> AsyncIterator[tuple[str, str]]:
    """Yields the URL for other hosts, and the address for clients that find the server through its data folder."""
    gate = _Gate(core, core.folder.ensure_token(settings.server_token), settings.allow_anonymous)
    server = grpc.aio.server(handlers=list(_services(gate)), options=_OPTIONS)
    certificate = certificate_for(core.folder, settings) if settings.uses_tls else None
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


def _services(gate: _Gate) -> Iterator[grpc.GenericRpcHandler]:
    for described in ARMADA_SERVICES:
        handlers = {
            method.name: gate.handler(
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
        kind.__name__: gate.handler(
            function, kind in service.STREAMS, msgspec.msgpack.Decoder(kind).decode, msgspec.msgpack.encode
        )
        for kind, function in (service.CALLS | service.STREAMS).items()
    }
    yield grpc.method_handlers_generic_handler(calls.SERVICE, ours)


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
        await context.abort(code_for(error), details, (SERVED,))
    except Exception as error:
        logs.error("a call failed", exc_info=error)
        await context.abort(grpc.StatusCode.UNKNOWN, "the server hit a bug; its log has the details")
