"""A base's snapshot, in chunks on a companion topic. It counts only once the catalog tells of it."""

import asyncio
import contextlib
import hashlib
import uuid

from armada_py.errors import StorageError
from armada_py.events.message import Cursor, Record
from armada_py.log.protocol import Base
from armada_py.log.pulsar.catalog import Trimmed
from armada_py.log.pulsar.partition import Partition

_CHUNK_BYTES = 512 << 10
_CHUNKS_PER_WRITE = 8
_NUMBER_BYTES = 4


async def store(topic: Partition, base: Base, log_id: str) -> tuple[Trimmed, Cursor]:
    """The note that makes it count, and the cursor of its first chunk."""
    snapshot_id, content = uuid.uuid4().bytes, memoryview(base.snapshot)

    def chunk(number: int) -> Record:
        part = content[number * _CHUNK_BYTES : (number + 1) * _CHUNK_BYTES]
        return Record(0, snapshot_id + number.to_bytes(_NUMBER_BYTES) + part)

    after = await topic.last()  # This also makes the subscription that holds the chunks.
    first = last = await topic.writer.write([chunk(0)])
    others = range(1, -(-len(content) // _CHUNK_BYTES))
    for start in range(0, len(others), _CHUNKS_PER_WRITE):
        last = await topic.writer.write([chunk(number) for number in others[start : start + _CHUNKS_PER_WRITE]])
    digest = await asyncio.to_thread(_digest, base.snapshot)
    return Trimmed(base.positions, snapshot_id, after, last, digest, log=log_id), first


async def load(topic: Partition, note: Trimmed) -> Base:
    """Chunks are numbered and marked, since a reconnect may repeat some and another writer's may lie between."""
    chunks: list[memoryview] = []
    if await topic.last() >= note.last:
        async with contextlib.aclosing(topic.between(note.after, note.last)) as messages:
            async for message in messages:
                if message.payload.startswith(prefix := note.snapshot_id + len(chunks).to_bytes(_NUMBER_BYTES)):
                    chunks.append(memoryview(message.payload)[len(prefix) :])
    snapshot = await asyncio.to_thread(b"".join, chunks)
    if await asyncio.to_thread(_digest, snapshot) != note.sha256:
        raise StorageError(f"the snapshot that the log was trimmed to is gone from {topic.topic}, or damaged")
    return Base(dict(note.positions), snapshot)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
