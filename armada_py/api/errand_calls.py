"""The calls behind `exec` and `cp`. An errand is a command that an executor runs beside one of its runs.

None of it is on the log. The server of the caller and that of the executor meet in the store of blobs.
"""

from typing import Annotated

import msgspec

from armada_py.api.blob_calls import Piece
from armada_py.api.calls import Call, Stream
from armada_py.api.executor_calls import Identity

MAX_OUTPUT_BYTES = 256 << 20
OFFER_EVERY_S = 0.5
"""An errand is offered again and again while its caller waits, and is stopped once that has ceased."""

ErrandId = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{32}\Z")]


class Errand(msgspec.Struct, frozen=True):
    words: Annotated[list[Annotated[str, msgspec.Meta(max_length=1 << 17)]], msgspec.Meta(min_length=1)]
    is_copying: bool = False
    """If so, the words are the arguments of `copying`."""
    input_pieces: int = 0


class ErrandPage(msgspec.Struct, frozen=True):
    frames: list[tuple[int, bytes]] = []
    exit_code: int | None = None
    problem: str = ""
    """Why it did not come to an end by itself."""


class PutErrandInput(Call[None], frozen=True):
    job_id: str
    errand_id: ErrandId
    piece: Piece


class RunErrand(Stream[ErrandPage], frozen=True):
    """The first page is empty, and the last has the exit code."""

    job_id: str
    errand_id: ErrandId
    errand: Errand

    def after(self, _answer: ErrandPage) -> None:
        return None


class TakeErrand(Call[Errand | None], frozen=True):
    """Only the first to ask gets it, so it never runs twice."""

    who: Identity
    job_id: str
    run_id: str
    errand_id: ErrandId


class GetErrandInput(Call[bytes | None], frozen=True):
    who: Identity
    job_id: str
    run_id: str
    errand_id: ErrandId
    number: Annotated[int, msgspec.Meta(ge=0, le=1 << 20)]


class PutErrandOutput(Call[bool], frozen=True):
    """Pages count from 1. Answers whether the caller is still there."""

    who: Identity
    job_id: str
    run_id: str
    errand_id: ErrandId
    number: Annotated[int, msgspec.Meta(ge=0, le=1 << 30)]
    page: ErrandPage
