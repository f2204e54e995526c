"""The state as bytes: a header with a version and a checksum, then MessagePack.

b"ARMADA-SNAPSHOT\\n" | version: u16 | CRC-32 of the body: u32 | body
"""

import struct
import zlib
from typing import Any

import msgspec

from armada_py.errors import StorageError
from armada_py.events.message import Position
from armada_py.state.model import Control, Job, JobSet, Partition, State, Tombstone
from armada_py.state.shapes import Shape

VERSION = 1
_MAGIC = b"ARMADA-SNAPSHOT\n"
_HEADER = struct.Struct(f">{len(_MAGIC)}sHI")


class _StoredPartition(msgspec.Struct):
    position: Position
    epoch: tuple[int, str]
    undecodable: int
    horizon_ns: int
    oldest_ns: int
    job_sets: list[tuple[str, str]]
    shapes: list[tuple[bytes, bool, bool]]
    jobs: msgspec.Raw
    """A job names its set and its shape by their indexes in the lists above."""
    tombstones: dict[str, Tombstone]
    claims: dict[tuple[str, str], str]
    requests: dict[bytes, int]


class _Stored(msgspec.Struct):
    log_id: str
    control: Control
    partitions: list[_StoredPartition]


def encode(state: State, log_id: str) -> bytes:
    """Equal states give equal bytes."""
    body = msgspec.msgpack.encode(_Stored(log_id, state.control, [_store(each) for each in state.partitions]))
    return _HEADER.pack(_MAGIC, VERSION, zlib.crc32(body)) + body


def decode(data: bytes) -> tuple[State, str]:
    """The state, and the id of the log that it was folded from."""
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise StorageError("it is not a snapshot")
    _, version, checksum = _HEADER.unpack_from(data)
    if version != VERSION:
        raise StorageError(f"it has format version {version}, and this release reads version {VERSION}")
    body = memoryview(data)[_HEADER.size :]
    if zlib.crc32(body) != checksum:
        raise StorageError("its checksum does not match")
    try:
        stored = msgspec.msgpack.decode(body, type=_Stored)
        state = State(len(stored.partitions))
        state.control = stored.control
        for partition, stored_partition in zip(state.partitions, stored.partitions, strict=True):
            _restore(partition, stored_partition)
    except (msgspec.DecodeError, IndexError) as error:
        raise StorageError(f"it does not decode: {error}") from error
    return state, stored.log_id


def _store(partition: Partition) -> _StoredPartition:
    job_sets: dict[JobSet, int] = {}
    shapes: dict[tuple[bytes, bool, bool], int] = {}

    def index_of(shared: JobSet | Shape) -> int:
        if isinstance(shared, JobSet):
            return job_sets.setdefault(shared, len(job_sets))
        return shapes.setdefault((shared.data, shared.at_most_once, shared.concurrency_safe), len(shapes))

    jobs = msgspec.msgpack.encode(list(partition.jobs.values()), enc_hook=index_of)
    return _StoredPartition(
        partition.position,
        partition.epoch,
        partition.undecodable,
        partition.horizon_ns,
        partition.oldest_ns,
        [(job_set.queue, job_set.name) for job_set in job_sets],
        list(shapes),
        msgspec.Raw(jobs),
        partition.tombstones,
        partition.claims,
        partition.requests,
    )


def _restore(partition: Partition, stored: _StoredPartition) -> None:
    partition.ordinal, partition.cursor = stored.position.ordinal, stored.position.cursor
    partition.epoch, partition.undecodable = stored.epoch, stored.undecodable
    partition.horizon_ns, partition.oldest_ns = stored.horizon_ns, stored.oldest_ns
    partition.tombstones, partition.claims, partition.requests = stored.tombstones, stored.claims, stored.requests
    partition.job_sets = {key: JobSet(partition.index, *key) for key in stored.job_sets}
    shared: dict[type, list[Any]] = {
        JobSet: list(partition.job_sets.values()),
        Shape: [Shape(*fields) for fields in stored.shapes],
    }
    previous = None
    for job in msgspec.msgpack.decode(stored.jobs, type=list[Job], dec_hook=lambda kind, index: shared[kind][index]):
        if previous is not None and previous.ordinal == job.ordinal:
            _share_objects(job, previous)
        partition.jobs[job.id] = job.job_set.jobs[job.id] = previous = job
        if job.seat:
            job.job_set.gangs.setdefault(job.seat.gang, {})[job.id] = job


def _share_objects(job: Job, sibling: Job) -> None:
    """Jobs of one message share these when they are folded. Without it a restart would cost a third more memory."""
    job.ordinal, job.owner = sibling.ordinal, sibling.owner
    if job.submitted_ns == job.changed_ns == sibling.submitted_ns:
        job.submitted_ns = job.changed_ns = sibling.submitted_ns
