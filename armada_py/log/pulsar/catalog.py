"""What Pulsar does not remember about a log, kept as JSON notes in a companion topic.

Every process folds the notes in order and the first valid one wins, which settles races without a lock.
"""

import asyncio
import contextlib
import uuid

import msgspec

from armada_py.errors import StorageError
from armada_py.events.message import Cursor, Position, Record
from armada_py.log.pulsar.partition import Partition

VERSION = 1


class _Versioned(msgspec.Struct):
    version: int


class _Note(msgspec.Struct, tag_field="note", tag=str.lower, kw_only=True):
    log: str
    version: int = VERSION


class Begun(_Note):
    """Written once the topic exists."""

    partitions: int


class Ended(_Note):
    """The topic was found deleted, so one of the same name will be another log."""


class Retained(_Note):
    """A process with the admin URL has set the topics' policies, so those without it need not warn."""


class Importing(_Note):
    """Until `Imported` follows, the topic holds part of a history. A scheduler would run its finished jobs again."""

    importer: str


class Imported(_Note):
    """Every message of the file is in the topic."""


class Head(_Note):
    """The first message that a partition ever had."""

    partition: int
    cursor: Cursor


class Trimmed(_Note):
    """Written once the whole snapshot is in the base topic, between `after` and `last`."""

    positions: dict[int, Position]
    snapshot_id: bytes
    after: Cursor
    last: Cursor
    sha256: str


Note = Begun | Ended | Retained | Importing | Imported | Head | Trimmed


class Catalog:
    def __init__(self, topic: Partition) -> None:
        self.topic = topic
        self.begun: Begun | None = None
        self.trimmed: Trimmed | None = None
        self.is_retained = False
        self.importer = ""
        self.heads: dict[int, Cursor] = {}
        self._seen: Cursor = b""
        self._reading = asyncio.Lock()

    async def refresh(self) -> None:
        await self._read_to(await self.topic.last())

    async def write(self, note: Note) -> None:
        """Afterwards the catalog shows whether this note won."""
        await self._read_to(await self.topic.writer.write([Record(0, msgspec.json.encode(note))]))

    async def begin(self, partitions: int) -> Begun:
        while not self.begun:
            await self.write(Begun(partitions, log=uuid.uuid4().hex))
        return self.begun

    def start(self, partition: int) -> Position:
        """Where the log now begins."""
        return self.trimmed.positions.get(partition, Position()) if self.trimmed else Position()

    async def _read_to(self, last: Cursor) -> None:
        async with self._reading, contextlib.aclosing(self.topic.between(self._seen, last)) as messages:
            async for message in messages:
                self._fold(self._decode(message.payload))
                self._seen = message.cursor

    def _fold(self, note: Note) -> None:
        if isinstance(note, Begun):
            self.begun = self.begun or note
        elif not self.begun or note.log != self.begun.log:
            return
        elif isinstance(note, Ended):
            self.begun, self.trimmed, self.is_retained, self.importer, self.heads = None, None, False, "", {}
        elif isinstance(note, Retained):
            self.is_retained = True
        elif isinstance(note, Importing):
            if not (self.importer or self.heads or self.trimmed):
                self.importer = note.importer
        elif isinstance(note, Imported):
            self.importer = ""
        elif isinstance(note, Head):
            self.heads.setdefault(note.partition, note.cursor)
        elif self._may_follow(note):
            self.trimmed = note

    def _may_follow(self, note: Trimmed) -> bool:
        """A trim frees the chunks before its own, so a snapshot that was written at the same time may be gone."""
        return not self.trimmed or (
            note.after >= self.trimmed.last
            and all(note.positions[index].ordinal >= at.ordinal for index, at in self.trimmed.positions.items())
        )

    def _decode(self, payload: bytes) -> Note:
        name = self.topic.topic
        try:
            if (version := msgspec.json.decode(payload, type=_Versioned).version) != VERSION:
                raise StorageError(f"{name} has format version {version}, and this release reads version {VERSION}")
            note: Note = msgspec.json.decode(payload, type=Note)
        except msgspec.DecodeError as error:
            raise StorageError(f"{name} holds a message that is not one of our notes: {error}") from error
        return note
