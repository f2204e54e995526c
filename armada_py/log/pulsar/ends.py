"""Where the partitions end, asked of all at once, and once for all who are waiting."""

import asyncio
import functools
from collections.abc import Sequence

from armada_py.events.message import Cursor
from armada_py.log.pulsar import native
from armada_py.log.pulsar.connection import Connection, together
from armada_py.log.pulsar.partition import Partition


class Ends:
    def __init__(self, connection: Connection, partitions: Sequence[Partition]) -> None:
        self._connection = connection
        self._partitions = partitions
        self._waiting: list[asyncio.Future[dict[int, Cursor]]] = []
        self._fetcher: asyncio.Task[None] | None = None

    def fetch(self) -> asyncio.Future[dict[int, Cursor]]:
        """The answer is to a request made after this call, since an earlier one may miss the caller's own write."""
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append(answer)
        if self._fetcher is None:
            self._fetcher = asyncio.create_task(self._answer_waiting())
        return answer

    async def _ask_once(self) -> list[Cursor] | None:
        """While all is well, this spares a task and a timer for each partition."""
        consumers = [consumer for each in self._partitions if (consumer := each.consumer) is not None]
        if len(consumers) < len(self._partitions):
            return None
        outcome, callback = native.expect_all(len(consumers))
        for number, consumer in enumerate(consumers):
            consumer.get_last_message_id_async(functools.partial(callback, number))
        result, message_ids = await outcome
        return list(map(native.cursor_of, message_ids)) if result == native.OK else None

    async def _answer_waiting(self) -> None:
        asked: list[asyncio.Future[dict[int, Cursor]]] = []
        try:
            while self._waiting:
                asked, self._waiting = self._waiting, []
                async with self._connection.bounded():
                    cursors = await self._ask_once() or await together(each.last() for each in self._partitions)
                for answer in asked:
                    if not answer.done():
                        answer.set_result(dict(enumerate(cursors)))
        except Exception as error:
            # Latecomers fail too, or they would wait out the outage twice.
            asked, self._waiting = asked + self._waiting, []
            for answer in asked:
                if not answer.done():
                    answer.set_exception(error)
        finally:
            self._fetcher = None
