"""Signals between processes, on a non-persistent topic: the broker passes them on and stores nothing."""

import asyncio
import collections
import contextlib
import itertools
from collections.abc import Callable

from armada_py import logs
from armada_py.errors import ArmadaError
from armada_py.log.pulsar import native
from armada_py.log.pulsar.connection import Connection, Kept
from armada_py.log.pulsar.native import Handle, pulsar
from armada_py.log.pulsar.stream import CHECK_INTERVAL_S, arrived

_MOST_UNSENT = 100
_MOST_IN_FLIGHT = 10_000
"""To the broker, and from it. Past that it drops them."""
_LAST_WORDS_S = 1


class Signals:
    def __init__(self, connection: Connection, topic: str) -> None:
        self._connection = connection
        self._topic = topic
        self._loop = asyncio.get_running_loop()
        self._producer = Kept(self._make_producer)
        self._reader = Kept(self._make_reader)
        self._unsent: collections.deque[bytes] = collections.deque(maxlen=_MOST_UNSENT)
        self._hearers: list[Callable[[bytes], None]] = []
        self._connecting: asyncio.Task[None] | None = None
        self._listening: asyncio.Task[None] | None = None
        self._flushing: asyncio.Handle | None = None

    def broadcast(self, signal: bytes) -> None:
        if self._connection.is_closed or self._loop.is_closed():
            return
        if self._connecting is None and (producer := self._producer.connected):
            self._send(producer, signal)
            return
        self._unsent.append(signal)
        self._connecting = self._connecting or self._loop.create_task(self._connect_and_send())

    async def listen(self, hear: Callable[[bytes], None]) -> None:
        await self._connection.insist(self._reader.get)
        self._hearers.append(hear)
        self._listening = self._listening or asyncio.create_task(self._listen())

    async def close(self) -> None:
        self._hearers.clear()
        if self._connecting:
            await asyncio.wait([self._connecting], timeout=_LAST_WORDS_S)
        self._flush()
        for task in (self._connecting, self._listening):
            if task:
                task.cancel()

    def _send(self, producer: Handle, signal: bytes) -> None:
        """The signals of one turn of the loop travel as one batch."""
        builder = pulsar.MessageBuilder()
        builder.content(signal)
        producer.send_async(builder.build(), None)
        self._flushing = self._flushing or self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        if self._flushing and (producer := self._producer.connected):
            producer.flush_async(native.ignore)
        self._flushing = None

    async def _connect_and_send(self) -> None:
        """One short attempt, since a late heartbeat is worse than a lost one."""
        try:
            with contextlib.suppress(ArmadaError):
                producer = await self._producer.get()
                for signal in self._unsent:
                    self._send(producer, signal)
        finally:
            self._unsent.clear()
            self._connecting = None

    async def _listen(self) -> None:
        while True:
            try:
                await self._hear_until_cut_off(await self._reader.get())
            except ArmadaError as error:
                logs.debug("cannot listen for signals", cause=str(error))
                await asyncio.sleep(CHECK_INTERVAL_S)
            self._reader.drop()

    async def _hear_until_cut_off(self, reader: Handle) -> None:
        while True:
            received, callback = native.expect()
            reader.read_next_async(callback)
            while not received.done():
                if not reader.is_connected():
                    return
                await asyncio.wait([received], timeout=CHECK_INTERVAL_S)
            first = self._connection.value_of(self._topic, received.result())
            self._loop.call_soon(self._deliver, arrived(reader, [first])[1])

    def _deliver(self, signals: list[bytes]) -> None:
        for signal, hear in itertools.product(signals, self._hearers):
            try:
                hear(signal)
            except Exception as error:
                logs.error("a listener failed on a signal", exc_info=error)

    async def _make_producer(self) -> Handle:
        configuration = pulsar.ProducerConfiguration()
        configuration.batching_enabled(True)
        configuration.block_if_queue_full(False)
        configuration.max_pending_messages(_MOST_IN_FLIGHT)
        configuration.send_timeout_millis(2000)
        create = self._connection.client.create_producer_async
        return await self._connection.call(self._topic, create, await self._resolve(), configuration)

    async def _make_reader(self) -> Handle:
        create, start = self._connection.client.create_reader_async, pulsar.MessageId.latest
        configuration = pulsar.ReaderConfiguration()
        configuration.receiver_queue_size(_MOST_IN_FLIGHT)
        configuration.subscription_role_prefix("armada-py")
        return await self._connection.call(self._topic, create, await self._resolve(), start, configuration)

    async def _resolve(self) -> str:
        """Asked each time: an unpartitioned one vanishes with its broker, and may come back partitioned."""
        lookup = self._connection.client.get_topic_partitions_async
        return str((await self._connection.call(self._topic, lookup, self._topic))[0])
