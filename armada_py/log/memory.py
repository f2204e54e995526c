"""A log in memory, for tests and simulations."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, Mapping, Sequence

from armada_py.events.message import Cursor, Message, Position, Record
from armada_py.log.protocol import DEFAULT_PARTITIONS, check_records, in_batches


class MemoryLog:
    def __init__(self, partitions: int = DEFAULT_PARTITIONS) -> None:
        self.id = uuid.uuid4().hex
        self.partitions = partitions
        self._messages: list[list[Message]] = [[] for _ in range(partitions)]
        self._grown = asyncio.Event()

    async def append(self, records: Sequence[Record]) -> dict[int, Cursor]:
        check_records(records, self.partitions)
        cursors = {}
        for record in records:
            messages = self._messages[record.partition]
            cursor = cursors[record.partition] = len(messages).to_bytes(8)
            messages.append(Message(record.partition, len(messages), record.payload, cursor))
        self._grown.set()
        self._grown = asyncio.Event()
        return cursors

    async def ends(self) -> dict[int, Cursor]:
        return {index: messages[-1].cursor if messages else b"" for index, messages in enumerate(self._messages)}

    async def read(self, after: Mapping[int, Position]) -> AsyncGenerator[list[Message]]:
        unread = [message for index, start in after.items() for message in self._messages[index][start.ordinal :]]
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

    async def close(self) -> None:
        return
