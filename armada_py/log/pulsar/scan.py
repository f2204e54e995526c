"""One reader's walk through several partitions, taking from whichever has messages."""

import asyncio
import contextlib
import functools
import itertools
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from armada_py import logs
from armada_py.errors import AuthenticationError, UnavailableError
from armada_py.events.message import Cursor, Message, Position
from armada_py.log.protocol import BATCH_MESSAGES, in_batches
from armada_py.log.pulsar.connection import RETRY_DELAY_S, Connection
from armada_py.log.pulsar.continuity import Continuity
from armada_py.log.pulsar.ends import Ends
from armada_py.log.pulsar.partition import Partition
from armada_py.log.pulsar.stream import Stream

T = TypeVar("T")

_REFUSED_DELAY_S = 1


class Scan:
    def __init__(
        self, connection: Connection, partitions: Sequence[Partition], ends: Ends, continuity: Continuity
    ) -> None:
        self._connection = connection
        self._partitions = partitions
        self._ends = ends
        self._continuity = continuity
        self._is_cut_off = False

    async def read(self, after: Mapping[int, Position]) -> AsyncGenerator[list[Message]]:
        starts, ends = await self._prepare(after)
        unread = {index: start for index, start in starts.items() if start.cursor < ends[index]}
        async with contextlib.aclosing(self._merge(unread, after, functools.partial(self._up_to, ends))) as batches:
            async for batch in batches:
                yield batch

    async def follow(self, after: Mapping[int, Position]) -> AsyncGenerator[list[Message]]:
        starts, _ = await self._outlast(lambda: self._prepare(after))
        async with contextlib.aclosing(self._merge(starts, after, self._when_there_is_more)) as batches:
            async for batch in batches:
                yield batch
        await asyncio.Event().wait()  # There were no partitions to follow.

    async def _prepare(self, after: Mapping[int, Position]) -> tuple[dict[int, Position], dict[int, Cursor]]:
        # In this order, so that the catalog tells of no message past the ends.
        await self._continuity.refresh()
        expected = self._continuity.expected_ends()
        ends = await self._ends.fetch()
        starts = {
            index: self._continuity.starting_point(index, wanted, ends[index], expected.get(index, b""))
            for index, wanted in after.items()
        }
        return starts, ends

    async def _merge(
        self,
        starts: Mapping[int, Position],
        wanted: Mapping[int, Position],
        take: Callable[[Partition, Stream], Awaitable[list[Message]]],
    ) -> AsyncGenerator[list[Message]]:
        """Holds one batch of each partition at most. A partition is finished when `take` gives nothing."""
        streams = {index: self._partitions[index].stream(start) for index, start in starts.items()}

        def ask(index: int) -> asyncio.Future[list[Message]]:
            return asyncio.ensure_future(take(self._partitions[index], streams[index]))

        pending = {index: ask(index) for index in streams}
        try:
            while pending:
                await asyncio.wait(pending.values(), return_when=asyncio.FIRST_COMPLETED)
                ready: list[list[Message]] = []
                for index in [index for index, task in pending.items() if task.done()]:
                    if messages := pending.pop(index).result():
                        pending[index] = ask(index)
                        ready.append(messages[max(wanted[index].ordinal - messages[0].ordinal, 0) :])
                for batch in _joined_if_few(ready):
                    yield batch
        finally:
            for task in pending.values():
                if not task.cancel() and not task.cancelled():
                    task.exception()  # One error has been raised, and the rest need not be logged.
            for stream in streams.values():
                stream.close()

    async def _up_to(self, ends: Mapping[int, Cursor], partition: Partition, stream: Stream) -> list[Message]:
        before, end = stream.position, ends[partition.index]
        if before.cursor >= end:
            return []
        messages = await stream.take_promised()
        await self._continuity.check(partition, before, messages)
        return messages if messages[-1].cursor <= end else [each for each in messages if each.cursor <= end]

    async def _when_there_is_more(self, partition: Partition, stream: Stream) -> list[Message]:
        before = stream.position
        while not (messages := await self._outlast(stream.take)):
            pass
        await self._outlast(lambda: self._continuity.check(partition, before, messages))
        return messages

    async def _outlast(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """A refused token is outlasted too, since its file may be about to be replaced."""
        while True:
            try:
                result = await attempt()
            except (UnavailableError, AuthenticationError) as error:
                if self._connection.is_closed:
                    raise
                if not self._is_cut_off:
                    logs.warning("cannot read the log; trying until it works", cause=str(error))
                self._is_cut_off = True
                await asyncio.sleep(RETRY_DELAY_S if isinstance(error, UnavailableError) else _REFUSED_DELAY_S)
            else:
                self._is_cut_off = False
                return result


def _joined_if_few(batches: list[list[Message]]) -> Iterable[list[Message]]:
    if sum(map(len, batches)) < BATCH_MESSAGES:
        return in_batches(itertools.chain.from_iterable(batches))
    return filter(None, batches)
