"""Armada's REST API: find the route, learn who is calling, read the request, and go through the gate as gRPC does."""

import asyncio
import codecs
import contextlib
import json
from collections.abc import AsyncIterator, Iterable
from http import HTTPStatus
from urllib.parse import unquote

import msgspec
from grpc import StatusCode
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from armada_py.api.statuses import too_large
from armada_py.errors import InvalidInputError, NotFoundError, UnavailableError
from armada_py.server.gate import Gate
from armada_py.server.web.bodies import read_body
from armada_py.server.web.refusals import Refusal
from armada_py.server.web.routes import ENDPOINTS, ROUTES, Endpoint
from armada_py.server.web.streaming import STOPPING, Lines
from armada_py.spec.fields import Where, dotted
from armada_py.text import quoted, suggestion

_LONG_TO_DECODE_BYTES = 1 << 16
_STOP_GRACE_S = 1
_MOST_WARNINGS = 5


class RestApi:
    """An ASGI application for all that lies under /v1."""

    def __init__(self, max_request_bytes: int) -> None:
        self._max_request_bytes = max_request_bytes
        self._gate: Gate | None = None
        self._stopped = asyncio.get_running_loop().create_future()
        self._calls: set[asyncio.Task[object]] = set()

    @contextlib.asynccontextmanager
    async def serving(self, gate: Gate) -> AsyncIterator[None]:
        self._gate = gate
        try:
            yield
        finally:
            self._gate = None
            self._stopped.set_result(None)
            if self._calls:
                await asyncio.wait(self._calls, timeout=_STOP_GRACE_S)
            for call in self._calls:
                call.cancel()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._answer(Request(scope, receive), send)
        except ClientDisconnect:
            return
        except Exception as error:
            await Refusal.of(error).as_response()(scope, receive, send)

    async def _answer(self, request: Request, send: Send) -> None:
        if (gate := self._gate) is None:
            raise UnavailableError(STOPPING if self._stopped.done() else "the server is starting")
        caller = await gate.identify(request.headers.get("authorization", ""))
        endpoint, from_path = _endpoint_for(request.method, request.scope["raw_path"].decode("latin-1"))
        if endpoint.route is None:
            raise Refusal(StatusCode.UNIMPLEMENTED, f"{endpoint.name} is not implemented")
        given = await self._body(request) if endpoint.has_body else dict(request.query_params)
        if len(given) > _LONG_TO_DECODE_BYTES:
            asked, headers = await asyncio.to_thread(_decoded, endpoint, given, from_path)
        else:
            asked, headers = _decoded(endpoint, given, from_path)
        del given  # A stream may last for days.
        if self._stopped.done():
            raise UnavailableError(STOPPING)
        if endpoint.streams:
            answers = gate.stream(endpoint.route, asked, caller)
            return await Lines(send, headers).relay(answers, endpoint.json_of, request.receive, self._stopped)
        self._calls.add(call := asyncio.create_task(gate.call(endpoint.route, asked, caller)))
        call.add_done_callback(self._calls.discard)
        await asyncio.wait([call])
        if call.cancelled():
            raise UnavailableError(STOPPING)
        body = msgspec.json.encode(endpoint.json_of(call.result())) + b"\n"
        response = Response(body, headers=headers, media_type="application/json")
        return await response(request.scope, request.receive, send)

    async def _body(self, request: Request) -> bytearray:
        return await read_body(request, self._max_request_bytes, too_large(self._max_request_bytes))


def _endpoint_for(verb: str, raw_path: str) -> tuple[Endpoint, dict[str, str]]:
    """The path is matched before it is unescaped, so that a name may hold a slash."""
    found = {each.verb: (each, match) for each in ENDPOINTS if (match := each.match(raw_path))}
    if not found:
        raise NotFoundError(f"there is no route {quoted(raw_path)}.{suggestion(raw_path, (e.path for e in ROUTES))}")
    if verb not in found:
        cause = f"{quoted(raw_path)} takes {' or '.join(found)}"
        raise Refusal(StatusCode.UNIMPLEMENTED, cause, HTTPStatus.METHOD_NOT_ALLOWED, {"Allow": ", ".join(found)})
    endpoint, match = found[verb]
    return endpoint, {name: unquote(text, errors="surrogateescape") for name, text in match.groupdict().items()}


def _decoded(
    endpoint: Endpoint, given: bytearray | dict[str, str], from_path: dict[str, str]
) -> tuple[object, dict[str, str]]:
    """The request, and the headers for its answer. As in Armada an unknown key is ignored, but it gets a warning."""
    warnings: list[str] = []

    def on_unknown(where: Where, known: Iterable[str]) -> None:
        if len(warnings) < _MOST_WARNINGS:
            warning = f"{dotted(where)[-200:]}: unknown key, ignored.{suggestion(str(where[-1]), known)}"
            warnings.append(f"299 - {json.dumps(warning)}")

    try:
        values = given if isinstance(given, dict) else _parsed(given)
        request = endpoint.request_of(values, from_path, on_unknown)
    except RecursionError:
        raise InvalidInputError("the body is nested too deeply") from None
    return request, {"Warning": ", ".join(warnings)} if warnings else {}


def _parsed(body: bytearray) -> object:
    try:
        return msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8).strip() or b"{}")
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidInputError(f"the body is not JSON: {str(error).removeprefix('JSON is malformed: ')}") from None
