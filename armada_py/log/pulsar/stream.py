"""Reading one partition in order, each message once, whatever happens to the connection."""

import asyncio
import contextlib
from typing import Any

from armada_py.events.message import Message, Position
from armada_py.log.protocol import BATCH_BYTES, MAX_PAYLOAD_BYTES
from armada_py.log.pulsar import native
from armada_py.log.pulsar.connection import PATIENCE_S, Connection, Kept
from armada_py.log.pulsar.native import Handle, pulsar

CHECK_INTERVAL_S = 0.25
"""How soon a waiting reader sees that it has lost its connection."""
_MESSAGES_PER_TAKE = 128
"""The client's objects for them are all alive at once, and a full batch of those is slower."""
_READ_AHEAD_BYTES = 8 << 20
_FIRST_READ_AHEAD = 16
_LEAST_READ_AHEAD = 4
_MOST_READ_AHEAD = 4000
_TOO_LARGE = b"\x07 in place of a message of %d bytes"
"""Compression and chunking let a producer past the broker's limit, with a message that no other log or export could
hold. This stands in for it, and does not decode: 7 is no wire type."""


class Stream:
    """Counts ordinals on from `after`. It cannot see that the broker has dropped messages: `Scan` checks that."""

    def __init__(self, connection: Connection, topic: str, partition: int, after: Position) -> None:
        self.position = after
        self._connection = connection
        self._topic = topic
        self._partition = partition
        self._reader = Kept(self._make_reader)
        self._next: asyncio.Future[native.Outcome] | None = None
        self._read_ahead = _FIRST_READ_AHEAD
        self._sampled_messages = self._sampled_bytes = 0

    async def take(self) -> list[Message]:
        """The next messages, or none if a short wait brought none."""
        if (reader := self._reader.connected) is None:
            self._next = None
            reader = await self._connection.insist(self._reader.get)
        if self._next is None:
            self._next, callback = native.expect()
            reader.read_next_async(callback)
        # Unlike `wait_for`, this leaves the read pending, so that its message is not lost.
        await asyncio.wait([self._next], timeout=CHECK_INTERVAL_S)
        if not self._next.done():
            return []
        (result, first), self._next = self._next.result(), None
        if result != native.OK:
            self.close()
            return []
        return self._drain(reader, first)

    async def take_promised(self) -> list[Message]:
        """The same when there is known to be more. It counts waits, not seconds, since the loop may have been busy."""
        for _ in range(int(PATIENCE_S / CHECK_INTERVAL_S)):
            if messages := await self.take():
                return messages
        raise self._connection.silence()

    def close(self) -> None:
        self._next = None
        self._reader.drop()

    async def _make_reader(self) -> Handle:
        configuration = pulsar.ReaderConfiguration()
        configuration.receiver_queue_size(self._read_ahead)
        configuration.subscription_role_prefix("armada-py")
        # We pass over what we have seen ourselves, which also covers what the client repeats when it reconnects.
        configuration.start_message_id_inclusive(True)
        # Bytes that do not decode are reported and passed over. A message withheld would stall every reader.
        configuration.crypto_failure_action(pulsar.ConsumerCryptoFailureAction.CONSUME)
        cursor = self.position.cursor
        start = pulsar.MessageId(-1, *native.entry_of(cursor), -1) if cursor else pulsar.MessageId.earliest
        create = self._connection.client.create_reader_async
        return await self._connection.call(self._topic, create, self._topic, start, configuration)

    def _drain(self, reader: Handle, first: Any) -> list[Message]:
        messages: list[Message] = []
        partition, ordinal, last = self._partition, self.position.ordinal, self.position.cursor
        received, payloads = arrived(reader, [first])
        while True:
            for cursor, payload in zip(native.cursors_of(received), payloads, strict=True):
                if cursor > last:
                    messages.append(Message(partition, ordinal, payload, cursor))
                    ordinal, last = ordinal + 1, cursor
            if messages or not received:
                break
            received, payloads = arrived(reader, [])  # Those had all been seen.
        self.position = Position(ordinal, last)
        self._fit_read_ahead(len(payloads), sum(map(len, payloads)))
        return messages

    def _fit_read_ahead(self, messages: int, size_bytes: int) -> None:
        """The client counts read-ahead in messages, whose sizes vary 100,000-fold, and fixes it for a reader's life."""
        self._sampled_messages += messages
        self._sampled_bytes += size_bytes
        if self._sampled_messages < 8 * self._read_ahead and self._sampled_bytes < _READ_AHEAD_BYTES:
            return
        fitting = _READ_AHEAD_BYTES * self._sampled_messages // max(self._sampled_bytes, 1)
        fitting = min(max(fitting, _LEAST_READ_AHEAD), _MOST_READ_AHEAD)
        self._sampled_messages = self._sampled_bytes = 0
        if not self._read_ahead / 2 <= fitting <= self._read_ahead * 4:
            self._read_ahead = fitting
            self.close()


def arrived(reader: Handle, received: list[Any]) -> tuple[list[Any], list[bytes]]:
    """Adds what can be read without waiting, up to a batch. Returns the client's messages, and their payloads."""
    payloads = [each.data() for each in received]
    room_bytes, read_next = BATCH_BYTES - sum(map(len, payloads)), reader.read_next
    # Nothing more has arrived. If the reader has failed, the next `take` finds that.
    with contextlib.suppress(pulsar.PulsarException):
        for _ in range(_MESSAGES_PER_TAKE - len(received)):
            if room_bytes < 0:
                break
            received.append(message := read_next(0))
            payloads.append(payload := message.data())
            room_bytes -= len(payload)
    if payloads and len(payloads[-1]) > MAX_PAYLOAD_BYTES:  # Such a one ends its batch.
        payloads[-1] = _TOO_LARGE % len(payloads[-1])
    return received, payloads
