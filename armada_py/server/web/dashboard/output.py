"""A run's output: its end for the job's page, what has come since for a page that is open, and all of it as a file."""

import contextlib
import itertools
import re
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from typing import NamedTuple

import msgspec
from starlette.responses import Response, StreamingResponse

from armada_py.api import calls
from armada_py.errors import InvalidInputError
from armada_py.executor.output import STDERR
from armada_py.server.service import STREAMS
from armada_py.server.web.dashboard.visits import Visit
from armada_py.text import printable

TAIL_BYTES = 1 << 17
_COLOUR_OR_MOVE = re.compile(r"\x1b\[[0-9;?]{0,32}[A-Za-z]")
_BEYOND_PLAIN = re.compile(r"[^\n\r\t -~]+")
_UNFINISHED = re.compile(rb"(\x1b(\[[0-9;?]{0,32})?|[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})?\Z")
_LONGEST_UNFINISHED = 34


class Tail(NamedTuple):
    pieces: list[tuple[bool, str]]
    """Each with whether it was written to standard error."""
    offset: int
    skipped_bytes: int
    held: str = "."
    """Half a character or colour at the end of each stream, in hexadecimal. A page sends it back with the offset."""

    @property
    def settled(self) -> list[tuple[bool, str]]:
        """As a terminal would leave it: a carriage return starts its line again."""
        return [
            (is_error, "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n")))
            for is_error, text in self.pieces
        ]


async def tail(visit: Visit, job_id: str, attempt: int, offset: int, held: tuple[bytes, bytes] = (b"", b"")) -> Tail:
    frames, kept, skipped = deque[tuple[int, bytes]](), 0, 0
    async with contextlib.aclosing(_pages(visit, job_id, attempt, offset)) as pages:
        async for page in pages:
            frames += page.frames
            kept, offset = kept + sum(len(data) for _, data in page.frames), page.next_offset
            while kept - len(frames[0][1]) >= TAIL_BYTES:
                dropped = len(frames.popleft()[1])
                kept, skipped = kept - dropped, skipped + dropped
    pieces, rests = [], [b"", b""] if skipped else list(held)
    for is_error, run in itertools.groupby(frames, lambda frame: frame[0] == STDERR):
        written = rests[is_error] + b"".join(data for _, data in run)
        rest = rests[is_error] = next(_UNFINISHED.finditer(written[-_LONGEST_UNFINISHED:]))[0]
        pieces.append((is_error, _shown(written.removesuffix(rest))))
    return Tail(pieces, offset, skipped, ".".join(map(bytes.hex, rests)))


async def answer(visit: Visit) -> Response:
    job_id, attempt = visit.request.path_params["job_id"], visit.number("run", 1)
    if "offset" in visit.parameters:
        news = await tail(visit, job_id, attempt, visit.number("offset", 0), _held(visit))
        return Response(msgspec.json.encode(news._asdict()), media_type="application/json")
    pages = _pages(visit, job_id, attempt, 0)
    first = await anext(pages, None)  # A refusal comes now, while it can still be the answer.

    async def content(page: calls.OutputPage | None) -> AsyncIterator[bytes]:
        async with contextlib.aclosing(pages):
            while page:
                yield b"".join(data for _, data in page.frames)
                page = await anext(pages, None)

    name = re.sub(r"\W", "_", job_id, flags=re.ASCII)
    headers = {"Content-Disposition": f'attachment; filename="{name}-{attempt}.txt"'}
    return StreamingResponse(content(first), 200, headers, "text/plain")


def _held(visit: Visit) -> tuple[bytes, bytes]:
    of_output, _, of_errors = visit.parameters.get("held", "").partition(".")
    try:
        return bytes.fromhex(of_output), bytes.fromhex(of_errors)
    except ValueError:
        raise InvalidInputError("held: this is not what the last answer gave") from None


def _pages(visit: Visit, job_id: str, attempt: int, offset: int) -> AsyncGenerator[calls.OutputPage]:
    return visit.scene.gate.stream(STREAMS[calls.ReadOutput], calls.ReadOutput(job_id, attempt, offset), visit.caller)


def _shown(data: bytes) -> str:
    text = _COLOUR_OR_MOVE.sub("", data.decode(errors="replace"))
    return _BEYOND_PLAIN.sub(lambda match: printable(match[0]), text)
