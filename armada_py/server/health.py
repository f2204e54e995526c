"""Every role's HTTP port: `/health` answers 204 while the process lives, and `/ready` 200 or 503 with its status."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator

import msgspec

from armada_py.server.ports import address_of, usable_port
from armada_py.server.vitals import Vitals

USUAL_PORT = 8080
_PATIENCE_S = 5


@contextlib.asynccontextmanager
async def serve_health(host: str, port: int | None, vitals: Vitals) -> AsyncIterator[str]:
    """Yields the address."""
    answer = functools.partial(_answer, vitals)
    try:
        server = await asyncio.start_server(answer, host, usable_port(host, port, USUAL_PORT))
    except OSError:
        if port:
            raise
        server = await asyncio.start_server(answer, host, 0)  # Another role has just taken the usual one.
    try:
        yield f"http://{address_of(host, server.sockets[0].getsockname()[1])}"
    finally:
        server.close()


async def _answer(vitals: Vitals, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
        request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _PATIENCE_S)
        method, _, rest = request.partition(b" ")
        path = rest.partition(b" ")[0].partition(b"?")[0] if method in (b"GET", b"HEAD") else b""
        head, body = b"204 No Content", b""
        if path == b"/ready":
            status = await vitals.status()
            body = msgspec.json.encode(status) + b"\n"
            head = b"200 OK" if status.ready else b"503 Service Unavailable"
            head += b"\r\nContent-Type: application/json\r\nContent-Length: %d" % len(body)
        elif path != b"/health":
            head = b"404 Not Found\r\nContent-Length: 0"
        writer.write(b"HTTP/1.1 " + head + b"\r\nConnection: close\r\n\r\n" + (body if method == b"GET" else b""))
