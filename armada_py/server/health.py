"""The HTTP port. It answers `GET /health` as Armada does, with 204 while the server runs, and tells nothing else."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from armada_py.server.grpc_server import HOST, usable_port

USUAL_PORT = 8080
_PATIENCE_S = 5


@contextlib.asynccontextmanager
async def serve_health(port: int | None) -> AsyncIterator[str]:
    """Yields the address."""
    try:
        server = await asyncio.start_server(_answer, HOST, usable_port(port, USUAL_PORT))
    except OSError:
        if port:
            raise
        server = await asyncio.start_server(_answer, HOST, 0)  # Another server has just taken the usual one.
    try:
        yield f"http://{HOST}:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
        request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _PATIENCE_S)
        is_health = request.startswith((b"GET /health ", b"HEAD /health "))
        status = b"204 No Content" if is_health else b"404 Not Found\r\nContent-Length: 0"
        writer.write(b"HTTP/1.1 " + status + b"\r\nConnection: close\r\n\r\n")
