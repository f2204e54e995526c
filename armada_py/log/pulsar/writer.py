"""Appending to one partition, in order, with a bounded amount in flight."""

import asyncio
import collections
from collections.abc import Callable, Sequence

import msgspec

from armada_py.errors import InvalidInputError
from armada_py.events.message import Cursor, Record
from armada_py.log.pulsar import native
from armada_py.log.pulsar.connection import Connection, Kept
from armada_py.log.pulsar.native import Handle, pulsar

_ENTRY_RECORDS = 1000
_ENTRY_BYTES = 128 << 10
"""Compressing this much holds the loop for a few milliseconds. A larger record goes alone, from a thread."""
_RECORD_OVERHEAD_BYTES = 16
_ROUND_ENTRIES = 16
_ROUND_BYTES = 2 << 20


class _Append(msgspec.Struct):
    records: Sequence[Record]
    stored: asyncio.Future[Cursor]
    taken: int = 0


class _Entry(msgspec.Struct):
    """Records that the broker stores as one batch, so all or none."""

    records: list[Record] = []
    size_bytes: int = 0
    appends: list[tuple[_Append, int | None]] = []
    """Each with the index here of its last record, if it ends here."""


class Writer:
    """Sends in rounds. Appends that arrive while one is under way share the next, and so share its fsync."""

    def __init__(self, connection: Connection, topic: str) -> None:
        self._connection = connection
        self._topic = topic
        self._producer = Kept(self._make_producer)
        self._waiting: collections.deque[_Append] = collections.deque()
        self._sender: asyncio.Task[None] | None = None

    def write(self, records: Sequence[Record]) -> asyncio.Future[Cursor]:
        """The cursor of the last record. Cancelling holds back those that have not been sent."""
        append = _Append(records, asyncio.get_running_loop().create_future())
        self._waiting.append(append)
        if self._sender is None:
            self._sender = asyncio.create_task(self._send_waiting())
        return append.stored

    async def finish(self) -> None:
        if self._sender:
            await asyncio.shield(self._sender)

    async def _make_producer(self) -> Handle:
        configuration = pulsar.ProducerConfiguration()
        configuration.compression_type(pulsar.CompressionType.ZLib)
        # The client must never drop a message by itself, or later ones would pass it. We give up by closing it.
        configuration.send_timeout_millis(0)
        configuration.max_pending_messages(0)
        # Out of reach, so that a batch ends exactly where we flush.
        configuration.batching_enabled(True)
        configuration.batching_max_messages(2 * _ENTRY_RECORDS)
        configuration.batching_max_allowed_size_in_bytes(1 << 30)
        configuration.batching_max_publish_delay_ms(3_600_000)
        create = self._connection.client.create_producer_async
        return await self._connection.call(self._topic, create, self._topic, configuration)

    async def _send_waiting(self) -> None:
        try:
            while self._waiting:
                entries: list[_Entry] = []
                try:
                    async with self._connection.bounded():
                        await self._send_round(entries)
                except Exception as error:
                    self._producer.drop()
                    _fail([append for entry in entries for append, _ in entry.appends], error)
                    _fail(self._waiting, error)
                    self._waiting.clear()
        finally:
            self._sender = None

    async def _send_round(self, entries: list[_Entry]) -> None:
        producer = self._producer.connected or await self._connection.insist(self._producer.get)
        receipts = []
        size_bytes = 0
        while size_bytes < _ROUND_BYTES and len(entries) < _ROUND_ENTRIES and (entry := self._take_entry()).records:
            entries.append(entry)
            size_bytes += entry.size_bytes
            receipt, callback = native.expect()
            receipts.append(receipt)
            if entry.size_bytes > _ENTRY_BYTES:
                await asyncio.to_thread(_send, producer, entry.records, callback)
            else:
                _send(producer, entry.records, callback)
                await asyncio.sleep(0)
            if receipt.done() and receipt.result()[0] != native.OK:
                break  # The client refuses a batch that is too large on the spot, and would send the next.
        for entry, receipt in zip(entries, receipts, strict=True):
            self._settle(entry, await receipt)

    def _take_entry(self) -> _Entry:
        entry = _Entry()
        while self._waiting:
            append = self._waiting[0]
            if not append.stored.done() and not _fill(entry, append):
                break
            self._waiting.popleft()
        return entry

    def _settle(self, entry: _Entry, outcome: native.Outcome) -> None:
        try:
            message_id = self._connection.value_of(self._topic, outcome)
        except InvalidInputError as error:
            refusal = InvalidInputError(f"cannot append {entry.size_bytes:,} bytes: {error}")
            _fail([append for append, _ in entry.appends], refusal)
            return
        for append, index in entry.appends:
            if index is not None and not append.stored.done():
                append.stored.set_result(native.cursor_in_batch(message_id, index))


def _fill(entry: _Entry, append: _Append) -> bool:
    """Moves records into the entry. Says whether that was all of them."""
    first, size_bytes = append.taken, entry.size_bytes
    for record in append.records[first : first + _ENTRY_RECORDS - len(entry.records)]:
        grown_bytes = size_bytes + len(record.payload) + len(record.key) + _RECORD_OVERHEAD_BYTES
        if grown_bytes > _ENTRY_BYTES and size_bytes:
            break
        size_bytes = grown_bytes
        append.taken += 1
    is_whole = append.taken == len(append.records)
    if append.taken > first:
        entry.records += append.records[first : append.taken]
        entry.size_bytes = size_bytes
        entry.appends.append((append, len(entry.records) - 1 if is_whole else None))
    return is_whole


def _send(producer: Handle, records: list[Record], callback: Callable[..., None] | None) -> None:
    """One callback for the whole batch: each one waits its turn for the interpreter, which a busy loop makes slow."""
    for record in records:
        builder = pulsar.MessageBuilder()
        builder.content(record.payload)
        if record.key:
            builder.partition_key(record.key)
        producer.send_async(builder.build(), callback)
        callback = None
    producer.flush_async(native.ignore)


def _fail(appends: Sequence[_Append], error: Exception) -> None:
    for append in appends:
        if not append.stored.done():
            append.stored.set_exception(error)
