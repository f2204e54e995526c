"""What the rest of the system may assume of a log. It promises no more than a partitioned Pulsar topic can."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable, Iterator, Mapping, Sequence
from typing import Protocol

import msgspec

from armada_py.errors import InvalidInputError, StorageError
from armada_py.events.message import Cursor, Message, Position, Record

DEFAULT_PARTITIONS = 8
MAX_PARTITIONS = 1024
MAX_PAYLOAD_BYTES = 5 << 20
BATCH_MESSAGES = 1000
BATCH_BYTES = 256 << 10
"""A batch that is read ends with the message that takes it past this."""
MAX_SIGNAL_BYTES = 500
"""A pipe takes this much in one piece on every system."""


class Base(msgspec.Struct, frozen=True):
    """Where a trimmed log begins, and the state that its earlier messages had built."""

    positions: dict[int, Position]
    snapshot: bytes


class Log(Protocol):
    """Messages are ordered within a partition, and not across partitions."""

    id: str
    """Tells this log from any other, a copy included, so that caches of another log are never trusted."""
    partitions: int

    async def append(self, records: Sequence[Record]) -> dict[int, Cursor]:
        """Returns once every record is durable, with the cursor of the last one in each partition.

        One message is the unit of atomicity. If this raises or is cancelled, any of the records may still have been
        stored, though none ahead of an earlier one for its partition. The fold makes it safe to append them again.
        """
        ...

    async def ends(self) -> dict[int, Cursor]:
        """The cursor of each partition's last message; empty for a partition that has none."""
        ...

    def read(self, after: Mapping[int, Position]) -> AsyncGenerator[list[Message]]:
        """The messages of the given partitions, from those positions up to where the log ends when reading begins."""
        ...

    def follow(self, after: Mapping[int, Position]) -> AsyncGenerator[list[Message]]:
        """The same without end: it waits for more, from this process or another."""
        ...

    async def base(self) -> Base | None:
        """The last one given to `trim`, by any process. Reading from before it raises `StorageError`."""
        ...

    async def trim(self, base: Base) -> None:
        """Stores `base` durably, and only then lets go of the messages before it.

        On a log with no messages, positions with empty cursors say where its ordinals are to begin.
        """
        ...

    def broadcast(self, signal: bytes) -> None:
        """Tells whoever else listens at this moment, off the log. It never blocks or raises, and may be lost."""
        ...

    async def listen(self, hear: Callable[[bytes], None]) -> None:
        """From its return until the log is closed, calls `hear` on the event loop with signals, perhaps our own too."""
        ...

    async def close(self) -> None: ...


def start_of(log: Log) -> dict[int, Position]:
    return dict.fromkeys(range(log.partitions), Position())


class Recorded(msgspec.Struct, frozen=True):
    """A whole log, to be read once from front to back, wherever it is kept."""

    partitions: int
    base: Base | None
    batches: AsyncIterable[list[Message]]


async def whole(log: Log, *, follow: bool = False) -> Recorded:
    base = await log.base()
    return Recorded(
        log.partitions, base, (log.follow if follow else log.read)(base.positions if base else start_of(log))
    )


def check_not_trimmed(after: Mapping[int, Position], first: Mapping[int, Position], name: str) -> None:
    for partition, position in after.items():
        if partition in first and position.ordinal < first[partition].ordinal:
            raise StorageError(f"{name}: partition {partition} has been trimmed past message {position.ordinal}")


def check_base(base: Base, first: Mapping[int, Position], ends: Mapping[int, Cursor]) -> None:
    """That a log which begins at `first` and ends at `ends` can be trimmed to `base`."""
    if base.positions.keys() != ends.keys():
        raise InvalidInputError(f"a base needs a position in each of the log's {len(ends)} partitions")
    for partition, position in base.positions.items():
        start = first.get(partition, Position())
        if position.ordinal < start.ordinal:
            raise InvalidInputError(f"partition {partition} has already been trimmed past message {position.ordinal}")
        if position.cursor > ends[partition] or (ends[partition] and not position.cursor and position != start):
            raise InvalidInputError(f"partition {partition} has no such position to be trimmed to")


def check_partitions(partitions: int | None) -> None:
    if partitions is not None and not 1 <= partitions <= MAX_PARTITIONS:
        raise InvalidInputError(f"a log has from 1 to {MAX_PARTITIONS} partitions, not {partitions}")


def in_batches(messages: Iterable[Message]) -> Iterator[list[Message]]:
    batch: list[Message] = []
    size = 0
    for message in messages:
        batch.append(message)
        size += len(message.payload)
        if size > BATCH_BYTES or len(batch) == BATCH_MESSAGES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def check_records(records: Sequence[Record], partitions: int) -> None:
    for record in records:
        if not 0 <= record.partition < partitions:
            raise InvalidInputError(f"there is no partition {record.partition}: the log has {partitions}")
        if len(record.payload) > MAX_PAYLOAD_BYTES:
            raise InvalidInputError(f"a message of {len(record.payload):,} bytes is over {MAX_PAYLOAD_BYTES:,}")
