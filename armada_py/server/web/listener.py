"""Accepts connections and hands them to uvicorn. One port takes TLS and plain HTTP, told apart by the first byte."""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections.abc import AsyncIterator

from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from armada_py import logs
from armada_py.server.ports import family_of, usable_port

USUAL_PORT = 8080
PATIENCE_S = 10
"""A connection with no request under way is closed after this long."""

_TLS_HANDSHAKE = b"\x16"
_BACKLOG = 1024
_ACCEPT_AGAIN_S = 0.5
_STOP_GRACE_S = 0.25
_SILENCE_BEFORE_PROBES_S = 60


class Listener:
    def __init__(self, app: ASGIApp, listening: socket.socket) -> None:
        self.port: int = listening.getsockname()[1]
        self.tls: ssl.SSLContext | None = None
        self._app = app
        self._listening = listening
        self._state = ServerState()
        self._openings: set[asyncio.Task[None]] = set()
        self._config = Config(
            self._answer,
            http=H11Protocol,
            ws="none",
            interface="asgi3",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
        )

    async def accept(self) -> None:
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(self._listening)
            except ConnectionError:
                continue
            except OSError as error:  # Most likely, we are out of file descriptors.
                logs.warning("the HTTP port cannot take a connection", cause=error.strerror)
                await asyncio.sleep(_ACCEPT_AGAIN_S)
                continue
            self._openings.add(opening := asyncio.create_task(self._open(connection)))
            opening.add_done_callback(self._openings.discard)

    async def hang_up(self) -> None:
        for opening in self._openings:
            opening.cancel()
        await _briefly(self._openings | self._state.tasks)
        for connection in list(self._state.connections):
            connection.transport.abort()
        await asyncio.sleep(0)
        await _briefly(self._state.tasks)

    async def _open(self, connection: socket.socket) -> None:
        with contextlib.ExitStack() as unless_opened, contextlib.suppress(OSError):
            unless_opened.enter_context(connection)
            _tune(connection)
            async with asyncio.timeout(PATIENCE_S):
                tls = self.tls if await _first_byte(connection) == _TLS_HANDSHAKE else None
                unless_opened.pop_all()
                await asyncio.get_running_loop().connect_accepted_socket(self._protocol, connection, ssl=tls)

    def _protocol(self) -> H11Protocol:
        state: dict[str, object] = {}
        protocol = H11Protocol(self._config, self._state, state)
        state["idleness"] = _Idleness(protocol)
        return protocol

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        with scope["state"]["idleness"]:
            await self._app(scope, receive, send)


class _Idleness:
    """Entered for each request. By itself, uvicorn would wait for ever for the rest of a request's headers."""

    def __init__(self, protocol: H11Protocol) -> None:
        self._protocol = protocol
        self._requests = 0
        self._timer = asyncio.get_running_loop().call_later(PATIENCE_S, self._close)

    def __enter__(self) -> None:
        self._requests += 1
        self._timer.cancel()

    def __exit__(self, *_: object) -> None:
        self._requests -= 1
        if not self._requests:
            self._timer = asyncio.get_running_loop().call_later(PATIENCE_S, self._close)

    def _close(self) -> None:
        if self._protocol.transport:
            self._protocol.transport.close()


class _IntoOurLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        """Its warnings are of malformed requests, with which anyone could fill the log."""
        write = logs.error if record.levelno >= logging.ERROR else logs.debug
        write(record.getMessage().strip(), exc_info=record.exc_info)


@contextlib.asynccontextmanager
async def listen(app: ASGIApp, host: str, port: int | None) -> AsyncIterator[Listener]:
    logging.getLogger("uvicorn").handlers = [_IntoOurLog()]
    with _bound(host, port) as listening:
        listening.setblocking(False)
        listener = Listener(app, listening)
        accepting = asyncio.create_task(listener.accept())
        try:
            yield listener
        finally:
            accepting.cancel()
            await asyncio.wait([accepting])
            await listener.hang_up()


def _bound(host: str, port: int | None) -> socket.socket:
    def on(number: int) -> socket.socket:
        family = family_of(host)
        return socket.create_server((host, number), family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::")

    try:
        return on(usable_port(host, port, USUAL_PORT))
    except OSError:
        if port:
            raise
        return on(0)  # Another role has just taken the usual one.


def _tune(connection: socket.socket) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # A watcher whose host has vanished would otherwise keep its stream for good.
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if option := getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE", None):
        connection.setsockopt(socket.IPPROTO_TCP, option, _SILENCE_BEFORE_PROBES_S)


async def _first_byte(connection: socket.socket) -> bytes:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(connection)
    return connection.recv(1, socket.MSG_PEEK)


async def _briefly(tasks: set[asyncio.Task[None]]) -> None:
    if tasks:
        await asyncio.wait(tasks, timeout=_STOP_GRACE_S)
