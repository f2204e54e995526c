"""One partition of a topic, or a companion topic: its two ends, its writer, and the subscription that holds it."""

import contextlib
from collections.abc import AsyncGenerator

from armada_py.events.message import Cursor, Message, Position
from armada_py.log.pulsar import native
from armada_py.log.pulsar.connection import Connection, Kept
from armada_py.log.pulsar.native import Handle, pulsar
from armada_py.log.pulsar.stream import Stream
from armada_py.log.pulsar.writer import Writer

SUBSCRIPTION = "armada-py"
"""Durable, and shared by every process. Only a consumer can ask where a topic ends. It receives and acknowledges
nothing, so it also keeps the broker from dropping messages, whatever the retention, until a trim moves it."""


class Partition:
    def __init__(self, connection: Connection, topic: str, index: int = 0) -> None:
        self.topic = topic
        self.index = index
        self.writer = Writer(connection, topic)
        self._connection = connection
        self._consumer = Kept(self._subscribe)

    @classmethod
    async def of_companion(cls, connection: Connection, topic: str) -> "Partition":
        """A broker that made the topic by itself may or may not have partitioned it."""
        return cls(connection, (await connection.partitions_of(topic))[0])

    @property
    def consumer(self) -> Handle | None:
        """While it is connected."""
        return self._consumer.connected

    async def last(self) -> Cursor:
        return await self._connection.insist(self._ask_for_last)

    async def oldest(self) -> Cursor:
        """The first message that the broker still has."""
        if not await self.last():
            return b""
        with contextlib.closing(self.stream(Position())) as stream:
            return (await stream.take_promised())[0].cursor

    def stream(self, after: Position) -> Stream:
        return Stream(self._connection, self.topic, self.index, after)

    async def between(self, after: Cursor, last: Cursor) -> AsyncGenerator[Message]:
        with contextlib.closing(self.stream(Position(0, after))) as stream:
            while stream.position.cursor < last:
                for message in await stream.take_promised():
                    if message.cursor <= last:
                        yield message

    async def _ask_for_last(self) -> Cursor:
        consumer = await self._consumer.get()
        return native.cursor_of(await self._connection.call(self.topic, consumer.get_last_message_id_async))

    async def _subscribe(self) -> Handle:
        configuration = pulsar.ConsumerConfiguration()
        configuration.consumer_type(pulsar.ConsumerType.Shared)
        configuration.subscription_initial_position(pulsar.InitialPosition.Earliest)
        configuration.receiver_queue_size(0)
        subscribe = self._connection.client.subscribe_async
        return await self._connection.call(self.topic, subscribe, self.topic, SUBSCRIPTION, configuration)
