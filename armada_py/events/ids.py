"""Ids. A job's is a lower-case ULID and a run's is a UUID; on the wire either is text or a `Uuid` message."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ulid import ULID

from armada_py.events import Event, pb

_CROCKFORD = "0123456789abcdefghjkmnpqrstvwxyz"
_TO_BASE_32 = bytes.maketrans(_CROCKFORD.encode(), b"0123456789abcdefghijklmnopqrstuv")
_PAIRS = [first + second for first in _CROCKFORD for second in _CROCKFORD]
_LOW_HALF = (1 << 64) - 1
_JOB_ID = re.compile(f"[0-7][{_CROCKFORD}]{{25}}")
_JOB_IDS = re.compile(f"(?:{_JOB_ID.pattern} )*+")
_RUN_ID = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")

# The text and `Uuid` fields that name an event's job, for the kinds that do not use `job_id` and `job_uuid`.
_JOB_FIELDS = {
    "jobRunPreempted": ("preempted_job_id", "preempted_job_uuid"),
    "jobDuplicateDetected": ("new_job_id", "new_job_uuid"),
}


def is_job_id(text: str) -> bool:
    return _JOB_ID.fullmatch(text) is not None


def are_job_ids(texts: Sequence[str]) -> bool:
    """Five times as quick as asking for each."""
    joined = " ".join([*texts, ""])
    return joined.count(" ") == len(texts) and _JOB_IDS.fullmatch(joined) is not None


def is_run_id(text: str) -> bool:
    return _RUN_ID.fullmatch(text) is not None


def ulid_text(number: int) -> str:
    return "".join([_PAIRS[number >> shift & 1023] for shift in range(120, -1, -10)])


def ulid_number(job_id: str) -> int:
    return int(job_id.encode().translate(_TO_BASE_32), 32)


def uuid_text(number: int) -> str:
    digits = f"{number:032x}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def uuid_number(run_id: str) -> int:
    return int(run_id.replace("-", ""), 16)


def to_message(number: int) -> pb.Uuid:
    return pb.Uuid(high64=number >> 64, low64=number & _LOW_HALF)


def from_message(message: pb.Uuid) -> int:
    return message.high64 << 64 | message.low64


def job_id_from(message: pb.Uuid) -> str:
    """The job id that `message` holds, or "" if it is unset."""
    number = from_message(message)
    return ulid_text(number) if number else ""


def run_id_from(message: pb.Uuid) -> str:
    """The run id that `message` holds, or "" if it is unset."""
    number = from_message(message)
    return uuid_text(number) if number else ""


def set_job_id(body: Any, job_id: str, prefix: str = "") -> None:
    """Writes a job id in both forms. Only a ULID has the older one."""
    setattr(body, prefix + "job_id", job_id)
    if is_job_id(job_id) and (message := getattr(body, prefix + "job_uuid", None)) is not None:
        message.high64, message.low64 = divmod(ulid_number(job_id), 1 << 64)


def set_run_id(body: Any, run_id: str, prefix: str = "") -> None:
    """Writes a run id in both forms. Only a UUID has the older one."""
    setattr(body, prefix + "run_id", run_id)
    if is_run_id(run_id) and (message := getattr(body, prefix + "run_uuid", None)) is not None:
        message.high64, message.low64 = divmod(uuid_number(run_id), 1 << 64)


def set_run_number(body: Any, number: int) -> None:
    """The same, for the id that stands for this number."""
    message, body.run_id = body.run_uuid, uuid_text(number)
    message.high64, message.low64 = divmod(number, 1 << 64)


def job_id_in(kind: str, body: Any) -> str:
    """The job that the body of an event of `kind` is about, in either generation, or "" if there is none."""
    text_field, uuid_field = _JOB_FIELDS.get(kind, ("job_id", "job_uuid"))
    if text := getattr(body, text_field, ""):
        return str(text)
    message = getattr(body, uuid_field, None)
    return "" if message is None else job_id_from(message)


def job_id_of(event: Event) -> str:
    """The job that `event` is about, or "" for events of a whole set and control events."""
    kind = event.WhichOneof("event")
    return job_id_in(kind, getattr(event, kind)) if kind else ""


def new_job_ids() -> Iterator[str]:
    """Fresh job ids in ascending order. Drawing a ULID is slow, so one is drawn and the rest count up from it."""
    # python-ulid itself counts up within a millisecond, so two of its ids would start ranges that overlap.
    first = ULID.from_bytes(ULID().bytes[:6] + os.urandom(10))
    for block in itertools.count(int(first) // len(_PAIRS)):
        yield from map(ulid_text(block * len(_PAIRS))[:-2].__add__, _PAIRS)


def job_ids_from(now_ns: int, seed: bytes) -> Iterator[str]:
    """For a round, which may draw nothing at random: its time, then the end of its first run id, counted up."""
    return map(ulid_text, itertools.count((now_ns // 1_000_000) << 80 | int.from_bytes(seed) & (1 << 79) - 1))


def new_run_seed() -> bytes:
    """A random version 4 UUID, with room in its low bytes for a round's run ids to count up."""
    seed = bytearray(os.urandom(16))
    seed[6] = seed[6] & 0x0F | 0x40
    seed[8] = seed[8] & 0x3F | 0x80
    seed[9] &= 0x7F
    return bytes(seed)
