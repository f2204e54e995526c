"""A log in memory, for tests and simulations."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence

from armada_py.events.message import Cursor, Message, Position, Record
from armada_py.log.protocol import (
    DEFAULT_PARTITIONS,
    Base,
    check_base,
    check_not_trimmed,
    check_records,
    in_batches,
    start_of,
)


class MemoryLog:
    def __init__(self, partitions: int = DEFAULT_PARTITIONS) -> None:
        self.id = uuid.uuid4().hex
        self.partitions = partitions
        self._messages: list[list[Message]] = [[] for _ in range(partitions)]
        self._first = start_of(self)
        self._base: Base | None = None
        self._listeners: list[Callable[[bytes], None]] = []
        self._grown = asyncio.Event()

    async def append(self, records: Sequence[Record]) -> dict[int, Cursor]:
        check_records(records, self.partitions)
        cursors = {}
        for record in records:
            messages = self._messages[record.partition]
            ordinal = self._first[record.partition].ordinal + len(messages)
            cursor = cursors[record.partition] = ordinal.to_bytes(8)
            messages.append(Message(record.partition, ordinal, record.payload, cursor))
        self._grown.set()
        self._grown = asyncio.Event()
        return cursors

    async def ends(self) -> dict[int, Cursor]:
        return {index: (kept[-1] if kept else self._first[index]).cursor for index, kept in enumerate(self._messages)}

    async def read(self, after: Mapping[int, Position]) -> AsyncGenerator[list[Message]]:
        check_not_trimmed(after, self._first, "the log")
        unread = [message for index, start in after.items() for message in self._from(index, start)]
        for batch in in_batches(unread):
            yield batch

    async def follow(self, after: Mapping[int, Position]) -> AsyncGenerator[list[Message]]:
        positions = dict(after)
        while True:
            grown = self._grown
            async for batch in self.read(positions):
                positions.update((message.partition, message.after) for message in batch)
                yield batch
            await grown.wait()

    async def base(self) -> Base | None:
        return self._base

    async def trim(self, base: Base) -> None:
        check_base(base, self._first, await self.ends())
        self._messages = [self._from(index, base.positions[index]) for index in range(self.partitions)]
        self._base, self._first = base, base.positions

    def broadcast(self, signal: bytes) -> None:
        for hear in self._listeners:
            asyncio.get_running_loop().call_soon(hear, signal)

    async def listen(self, hear: Callable[[bytes], None]) -> None:
        self._listeners.append(hear)

    async def close(self) -> None:
        self._listeners.clear()

    def _from(self, partition: int, start: Position) -> list[Message]:
        return self._messages[partition][start.ordinal - self._first[partition].ordinal :]
