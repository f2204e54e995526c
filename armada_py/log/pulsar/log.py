"""The log in a partitioned Pulsar topic, whose messages are exactly Armada's. Our own records lie in companions."""

import asyncio
import collections
import contextlib
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence

from armada_py.errors import InvalidInputError, StorageError, UnavailableError
from armada_py.events.message import Cursor, Message, Position, Record
from armada_py.log.protocol import Base, check_base, check_partitions, check_records
from armada_py.log.pulsar import provision, snapshots
from armada_py.log.pulsar.address import Address
from armada_py.log.pulsar.admin import Admin
from armada_py.log.pulsar.catalog import Catalog, Imported, Importing
from armada_py.log.pulsar.connection import Connection, together
from armada_py.log.pulsar.continuity import Continuity
from armada_py.log.pulsar.ends import Ends
from armada_py.log.pulsar.opening import open_topics, unfinished_import
from armada_py.log.pulsar.partition import Partition
from armada_py.log.pulsar.scan import Scan
from armada_py.log.pulsar.signals import Signals
from armada_py.log.pulsar_settings import PulsarSettings


class PulsarLog:
    """It belongs to the event loop that opened it."""

    def __init__(
        self,
        connection: Connection,
        address: Address,
        admin: Admin | None,
        log_id: str,
        catalog: Catalog,
        partitions: list[Partition],
    ) -> None:
        self.id = log_id
        self.partitions = len(partitions)
        self._connection = connection
        self._address = address
        self._admin = admin
        self._catalog = catalog
        self._partitions = partitions
        self._base_topic: Partition | None = None
        self._ends = Ends(connection, partitions)
        self._continuity = Continuity(address, log_id, catalog)
        self._signals = Signals(connection, address.signals_topic)

    @classmethod
    async def open(cls, url: str, settings: PulsarSettings, partitions: int | None, create: bool) -> "PulsarLog":
        """Creating the topic takes the admin URL."""
        address = Address.parse(url)
        admin = Admin(settings.admin, settings) if settings.admin else None
        check_partitions(partitions)
        connection = await Connection.open(address, settings)
        try:
            begun, catalog, opened = await open_topics(connection, address, admin, partitions, create)
        except BaseException:
            await connection.close()
            raise
        return cls(connection, address, admin, begun.log, catalog, opened)

    async def append(self, records: Sequence[Record]) -> dict[int, Cursor]:
        check_records(records, self.partitions)
        groups = collections.defaultdict(list)
        for record in records:
            groups[record.partition].append(record)
        writes = [self._partitions[index].writer.write(group) for index, group in groups.items()]
        try:
            cursors = await asyncio.gather(*writes)
        finally:
            for write in writes:
                write.cancel()
        if new := groups.keys() - self._catalog.heads.keys():
            await together(self._continuity.note_head(self._partitions[index]) for index in new)
        return dict(zip(groups, cursors, strict=True))

    async def ends(self) -> dict[int, Cursor]:
        return await self._ends.fetch()

    def read(self, after: Mapping[int, Position]) -> AsyncGenerator[list[Message]]:
        return self._scan().read(dict(after))

    def follow(self, after: Mapping[int, Position]) -> AsyncGenerator[list[Message]]:
        return self._scan().follow(dict(after))

    async def base(self) -> Base | None:
        await self._continuity.refresh()
        while note := self._catalog.trimmed:
            try:
                return await snapshots.load(await self._open_base_topic(), note)
            except StorageError:
                await self._continuity.refresh()
                if self._catalog.trimmed is note:  # Or else a newer trim freed it while we read.
                    raise
        return None

    async def trim(self, base: Base) -> None:
        await self._continuity.refresh()
        ends = await self.ends()
        check_base(base, {index: self._catalog.start(index) for index in ends}, ends)
        if self._admin:
            await provision.create(self._admin, self._address.base_topic, 1)
            await provision.keep(self._admin, self._address.base_topic)
        elif any(ends.values()):
            raise InvalidInputError(f"trimming {self._address.topic} takes Pulsar's admin URL (--pulsar-admin)")
        base_topic = await self._open_base_topic()
        note, first_chunk = await snapshots.store(base_topic, base, self.id)
        await self._catalog.write(note)
        if self._catalog.trimmed != note:
            raise UnavailableError(f"another trim of {self._address.topic} ran at the same time, and took its place")
        if self._admin:
            kept = {self._partitions[index].topic: at.cursor for index, at in base.positions.items() if at.cursor}
            await provision.release(self._admin, self._address.topic, kept)
            await provision.release(self._admin, self._address.base_topic, {base_topic.topic: first_chunk})

    @contextlib.asynccontextmanager
    async def importing(self) -> AsyncIterator[None]:
        """Nobody else can open the log until the block has ended well."""
        await self._catalog.write(note := Importing(uuid.uuid4().hex, log=self.id))
        if self._catalog.importer != note.importer:
            raise unfinished_import(self._address)
        yield
        await self._catalog.write(Imported(log=self.id))

    def broadcast(self, signal: bytes) -> None:
        self._signals.broadcast(signal)

    async def listen(self, hear: Callable[[bytes], None]) -> None:
        await self._signals.listen(hear)

    async def close(self) -> None:
        try:
            await asyncio.gather(self._signals.close(), *(each.writer.finish() for each in self._partitions))
        finally:
            await self._connection.close()

    def _scan(self) -> Scan:
        return Scan(self._connection, self._partitions, self._ends, self._continuity)

    async def _open_base_topic(self) -> Partition:
        if self._base_topic is None:
            self._base_topic = await Partition.of_companion(self._connection, self._address.base_topic)
        return self._base_topic
