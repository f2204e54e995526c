"""A stream's answers as lines of JSON. It is read no faster than its client reads, so nothing piles up here."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Any

import msgspec
from starlette.datastructures import Headers
from starlette.types import Receive, Send

from armada_py.errors import UnavailableError
from armada_py.server.watchers import before_waiting
from armada_py.server.web.refusals import Refusal

MEDIA_TYPE = "application/x-ndjson"
STOPPING = "the server is stopping"

_CHUNK_BYTES = 1 << 15
_HEADERS = {"Content-Type": MEDIA_TYPE, "Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class Lines:
    """The status is held back until there is a chunk to send or nothing to wait for but news, so errors can set it."""

    def __init__(self, send: Send, headers: Mapping[str, str]) -> None:
        self._send = send
        self._headers = Headers(_HEADERS | dict(headers))
        self._unsent = bytearray()
        self._has_begun = False

    async def relay(
        self,
        answers: AsyncGenerator[Any],
        json_of: Callable[[Any], object],
        receive: Receive,
        stopped: asyncio.Future[None],
    ) -> None:
        """Raises an error that comes before anything was sent."""
        writing, gone = asyncio.create_task(self._write(answers, json_of)), asyncio.create_task(_until_gone(receive))
        try:
            done, _ = await asyncio.wait([writing, gone, stopped], return_when=asyncio.FIRST_COMPLETED)
        finally:
            writing.cancel()
            gone.cancel()
            await asyncio.wait([writing, gone])
        error = UnavailableError(STOPPING) if writing.cancelled() else writing.exception()
        if gone in done or error is None:
            return
        if not (self._has_begun and isinstance(error, Exception)):
            raise error
        self._unsent += Refusal.of(error).as_last_line()
        await self._flush(is_last=True)

    async def _write(self, answers: AsyncGenerator[Any], json_of: Callable[[Any], object]) -> None:
        before_waiting.set(self._flush)
        async with contextlib.aclosing(answers):
            async for answer in answers:
                self._unsent += msgspec.json.encode({"result": json_of(answer)}) + b"\n"
                if len(self._unsent) >= _CHUNK_BYTES:
                    await self._flush()
                    await asyncio.sleep(0)  # A reader that keeps up must not keep the loop to itself.
        await self._flush(is_last=True)

    async def _flush(self, *, is_last: bool = False) -> None:
        if not self._has_begun:
            await self._send({"type": "http.response.start", "status": 200, "headers": self._headers.raw})
            self._has_begun = True
        if self._unsent or is_last:
            await self._send({"type": "http.response.body", "body": bytes(self._unsent), "more_body": not is_last})
            self._unsent.clear()


async def _until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
