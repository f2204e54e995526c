"""The calls that carry functions, arguments and results, none of which goes on the log.

To servers and executors a blob is only bytes. It belongs to the user who submitted its job, and travels in pieces.
"""

import contextlib
import re
from collections.abc import Iterator
from typing import Annotated

import msgspec
from google.protobuf.message import DecodeError

from armada_py.api.calls import Call
from armada_py.api.executor_calls import Identity
from armada_py.events import pb
from armada_py.spec.backends import FUNCTION_INPUTS

PIECE_BYTES = 1 << 20
MAX_BLOB_BYTES = 256 << 20
NAMES_PER_CALL = 500

INPUTS = FUNCTION_INPUTS
"""The annotation that makes a job a function's: the SHA-256 of each of its inputs, with commas between."""
ANY_PYTHON = "armada-py/any-python"
"""With this annotation, an executor that lacks the job's interpreter uses its own."""

_DIGEST = "[0-9a-f]{64}"

InputName = Annotated[str, msgspec.Meta(pattern=rf"\A{_DIGEST}\Z")]
Name = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-z.]{1,64}\Z")]
Number = Annotated[int, msgspec.Meta(ge=0, lt=MAX_BLOB_BYTES // PIECE_BYTES)]


class Piece(msgspec.Struct, frozen=True):
    number: Number
    last: Number
    data: Annotated[bytes, msgspec.Meta(max_length=PIECE_BYTES)]


class PutInputs(Call[None], frozen=True):
    """For jobs that the caller is about to submit to this queue. A piece that is there already stays as it is."""

    queue: str
    pieces: Annotated[list[tuple[InputName, Piece]], msgspec.Meta(max_length=NAMES_PER_CALL)]


class GetBlob(Call[Piece | None], frozen=True):
    """One of the caller's own."""

    name: Name
    number: Number


class DeleteBlobs(Call[None], frozen=True):
    names: Annotated[list[Name], msgspec.Meta(max_length=NAMES_PER_CALL)]


class GetInput(Call[Piece | None], frozen=True):
    """An executor asks for an input of one of its own live runs."""

    who: Identity
    job_id: str
    run_id: str
    name: InputName
    number: Number


class PutResult(Call[None], frozen=True):
    """An executor stores the result of one of its own live runs."""

    who: Identity
    job_id: str
    run_id: str
    piece: Piece


def result_name(job_id: str, attempt: int) -> str:
    return f"{job_id}.{attempt}"


def job_of_result(name: str) -> str:
    return name.partition(".")[0]


def last_piece(size_bytes: int) -> int:
    return max(size_bytes - 1, 0) // PIECE_BYTES


def pieces_of(data: bytes) -> Iterator[Piece]:
    last = last_piece(len(data))
    for number in range(last + 1):
        yield Piece(number, last, data[number * PIECE_BYTES : (number + 1) * PIECE_BYTES])


def inputs_of(shape: bytes) -> list[str]:
    """Empty for any job but a function's."""
    return re.findall(_DIGEST, _annotation(shape, INPUTS))


def takes_any_python(shape: bytes) -> bool:
    return bool(_annotation(shape, ANY_PYTHON))


def too_large(what: str, size_bytes: int) -> str:
    return (
        f"{what} would take {size_bytes:,} bytes; the limit is {MAX_BLOB_BYTES >> 20}Mi. Use a file, and pass its path"
    )


def _annotation(shape: bytes, key: str) -> str:
    if key.encode() in shape:  # This spares every other job the decoding.
        with contextlib.suppress(DecodeError):
            return pb.SubmitJob.FromString(shape).objectMeta.annotations.get(key, "")
    return ""
