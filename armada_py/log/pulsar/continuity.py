"""Proof that no message is missing between a position and what the broker delivers next.

A reader whose place has been deleted moves on silently. But the broker deletes whole ledgers, oldest first, and a trim
keeps the message at the base. So nothing is missing if the next message is in the same ledger, or if the one at the
position is still there. A partition's first message has none before it, and is compared with the catalog.
"""

import asyncio
import collections

from armada_py.errors import StorageError
from armada_py.events.message import Cursor, Message, Position
from armada_py.log.pulsar import native
from armada_py.log.pulsar.address import Address
from armada_py.log.pulsar.catalog import Catalog, Head
from armada_py.log.pulsar.partition import Partition


class Continuity:
    def __init__(self, address: Address, log_id: str, catalog: Catalog) -> None:
        self._address = address
        self._log_id = log_id
        self._catalog = catalog
        self._noting: dict[int, asyncio.Lock] = collections.defaultdict(asyncio.Lock)

    async def refresh(self) -> None:
        await self._catalog.refresh()
        if not self._catalog.begun or self._catalog.begun.log != self._log_id:
            raise StorageError(f"{self._address.topic} was deleted and made again while this process had it open")

    def expected_ends(self) -> dict[int, Cursor]:
        """The least that the partitions' ends can be from now on."""
        return dict(self._catalog.heads)

    def starting_point(self, index: int, wanted: Position, end: Cursor, expected_end: Cursor) -> Position:
        """Where to read from. A position without a cursor is found by counting from the log's start."""
        start = self._catalog.start(index)
        if wanted.ordinal < start.ordinal:
            raise self._trimmed_away(index, wanted)
        if not native.is_cursor(wanted.cursor):
            raise StorageError(f"a position in partition {index} belongs to another log than {self._address.topic}")
        position = wanted if wanted.cursor else start
        if end < max(position.cursor, expected_end):
            raise self._gone(index, position)
        return position

    async def check(self, partition: Partition, before: Position, messages: list[Message]) -> None:
        known = before.cursor or await self._head(partition, messages[0].cursor)
        is_whole = bool(before.cursor) or known == messages[0].cursor
        if is_whole and not native.in_one_ledger(known, messages[-1].cursor):
            is_whole = b"" < await partition.oldest() <= known
        if not is_whole:
            await self.refresh()
        # A head that was noted after a trim is not the partition's first message.
        if (not is_whole or not before.cursor) and before.ordinal < self._catalog.start(partition.index).ordinal:
            raise self._trimmed_away(partition.index, before)
        if not is_whole:
            raise self._gone(partition.index, before)

    async def note_head(self, partition: Partition) -> None:
        """For after an append, so that the loss of messages shows even if nobody had read them."""
        await self._head(partition, None)

    async def _head(self, partition: Partition, first: Cursor | None) -> Cursor:
        index = partition.index
        async with self._noting[index]:
            if index not in self._catalog.heads:
                await self.refresh()
            if index not in self._catalog.heads and (first := first or await partition.oldest()):
                await self._catalog.write(Head(index, first, log=self._log_id))
        return self._catalog.heads.get(index, b"")

    def _trimmed_away(self, index: int, position: Position) -> StorageError:
        last = self._catalog.start(index).ordinal - 1
        return StorageError(
            f"{self._address.topic}: messages {position.ordinal} to {last} of partition {index} are gone:"
            " the log was trimmed, and must be read from its base"
        )

    def _gone(self, index: int, position: Position) -> StorageError:
        return StorageError(
            f"{self._address.topic}: messages from {position.ordinal} on of partition {index} are gone, and no snapshot"
            f" covers them. If the topic was made again on purpose, delete {self._address.catalog_topic} too"
        )
