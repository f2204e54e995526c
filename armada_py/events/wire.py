"""Submits written straight in protobuf's wire format, which is three times as quick as through its objects."""

import functools
import itertools
import struct
from collections.abc import Iterable, Iterator, Sequence

from armada_py.events import Event, EventSequence, ids, pb

_FIXED_64, _BYTES = 1, 2
_IDS = struct.Struct("<3sQcQ2s26s")
_LOW_HALF = (1 << 64) - 1


def submit_events(job_ids: Sequence[str], templates: Iterable[bytes]) -> Iterator[bytes]:
    """Each is a sequence of one event, so they can be joined. The ids are ULIDs that count up; templates have none."""
    for number, job_id, template in zip(itertools.count(ids.ulid_number(job_ids[0])), job_ids, templates):
        both = _IDS.pack(_BEFORE_HIGH, number >> 64, _BEFORE_LOW, number & _LOW_HALF, _BEFORE_TEXT, job_id.encode())
        yield b"".join((_before_submit(len(template)), both, template))


def texts(field: int, values: Iterable[str]) -> bytes:
    """A repeated field."""
    return b"".join([_before(field, len(value)) + value for value in map(str.encode, values)])


@functools.lru_cache(maxsize=256)
def _before_submit(template_size: int) -> bytes:
    size = template_size + _IDS.size
    inner = _before(Event.SUBMITJOB_FIELD_NUMBER, size)
    return _before(EventSequence.EVENTS_FIELD_NUMBER, len(inner) + size) + inner


@functools.lru_cache(maxsize=256)
def _before(field: int, size: int) -> bytes:
    return _varint(field << 3 | _BYTES) + _varint(size)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


_BEFORE_HIGH = _before(pb.SubmitJob.JOB_UUID_FIELD_NUMBER, 18) + _varint(pb.Uuid.HIGH64_FIELD_NUMBER << 3 | _FIXED_64)
_BEFORE_LOW = _varint(pb.Uuid.LOW64_FIELD_NUMBER << 3 | _FIXED_64)
_BEFORE_TEXT = _before(pb.SubmitJob.JOB_ID_FIELD_NUMBER, 26)
