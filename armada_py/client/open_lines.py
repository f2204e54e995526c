"""Calls that are made again and again, each kind over a gRPC stream that stays open.

A gRPC server in Python takes up one new call in every few turns of its loop, so many executors would stand in line
there. On the wire a call is a stream of one, so a server that answers once and hangs up is served too.
"""

import asyncio
import contextlib
from typing import Any

import grpc

from armada_py.api.statuses import SERVED


class OpenLines:
    """Of one channel."""

    def __init__(self, channel: Any, metadata: tuple[tuple[str, str], ...]) -> None:
        self._channel = channel
        self._metadata = metadata
        self._idle: dict[str, Any] = {}

    async def call(self, path: str, data: bytes) -> bytes:
        """The request may be sent twice."""
        line = self._idle.pop(path, None)
        if line is None or line.done():
            line = self._channel.stream_stream(path)(metadata=self._metadata)
        answer = b""
        try:
            answer = await _ask(line, data)
        finally:
            if not answer or self._idle.setdefault(path, line) is not line:
                line.cancel()
        return answer or await self._channel.unary_unary(path)(data, metadata=self._metadata)


async def _ask(line: Any, data: bytes) -> bytes:
    """Empty if the stream has ended and does not say why. A write that meets its end makes gRPC forget the cause."""
    try:
        with contextlib.suppress(asyncio.InvalidStateError):
            await line.write(data)
        return await line.read() or b""
    except grpc.aio.AioRpcError as error:
        if error.code() is grpc.StatusCode.INTERNAL and SERVED not in tuple(error.trailing_metadata() or ()):
            return b""
        raise
