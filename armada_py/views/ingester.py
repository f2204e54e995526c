"""The loop that carries what the fold did into the views, in batches and off the scheduler's path."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Mapping

from armada_py import logs
from armada_py.events.message import Cursor, Position
from armada_py.log.follower import Follower
from armada_py.log.protocol import Log, start_of
from armada_py.log.retrying import until_stored
from armada_py.state.fold import Folded
from armada_py.views.projection import Write
from armada_py.views.sqlite import Positions, SqliteViews

_LINGER_S = 0.25
"""How long changes are gathered while nobody waits for them. A short job then costs one row, not one for each step."""
_MAX_BACKLOG = 20_000
"""At this many unwritten changes the fold waits for the views."""
_REST_PER_WRITE = 4
"""Even for a waiting query, the loop rests this many times as long as its last write took, so queries cannot hog it."""


class Ingester:
    def __init__(self, views: SqliteViews, positions: Positions) -> None:
        self._views = views
        self._positions = positions
        self._backlog: list[Folded] = []
        self._backlog_size = 0
        self._behind = asyncio.Event()
        self._wanted = asyncio.Event()
        self._taken = asyncio.Event()
        self._written = asyncio.Event()
        self._writing = asyncio.Lock()

    @classmethod
    async def open(cls, views: SqliteViews, log: Log) -> "Ingester":
        stored, ends = await views.positions(), await log.ends()
        if any(position.cursor > ends[index] for each in stored.values() for index, position in each.items()):
            logs.warning("rebuilding the views, which are ahead of the log")
            async with views.replacing():
                stored = {name: {} for name in stored}
        return cls(views, {name: start_of(log) | positions for name, positions in stored.items()})

    @property
    def needed_from(self) -> dict[int, int]:
        """For each partition, the first ordinal that some projection lacks. The fold must start no later."""
        everyone = list(self._positions.values())
        return {partition: min(each[partition].ordinal for each in everyone) for partition in everyone[0]}

    def take(self, batch: list[Folded]) -> Awaitable[None] | None:
        """The follower's listener."""
        self._behind.set()
        if not self._add_and_is_full(batch):
            return None
        self._wanted.set()
        self._taken.clear()
        return self._until_taken()

    async def run(self) -> None:
        while True:
            await self._behind.wait()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_S):
                    await self._wanted.wait()
            began, was_full = time.monotonic(), self._backlog_size >= _MAX_BACKLOG
            async with self._writing:
                await self._write_backlog()
            if not was_full and self._backlog_size < _MAX_BACKLOG:
                await asyncio.sleep(min(_LINGER_S, _REST_PER_WRITE * (time.monotonic() - began)))

    async def reach(self, cursors: Mapping[int, Cursor]) -> None:
        """Waits until every view holds these messages."""
        while any(
            each[index].cursor < cursor for each in self._positions.values() for index, cursor in cursors.items()
        ):
            self._wanted.set()
            await self._written.wait()

    async def catch_up(self, follower: Follower) -> None:
        """Folds and writes what the log holds now, in place of running the follower and this loop."""

        def write_when_full(batch: list[Folded]) -> Awaitable[None] | None:
            return self._write_backlog(patient=False) if self._add_and_is_full(batch) else None

        with follower.listening(write_when_full):
            await follower.read_to_end()
        await self._write_backlog(patient=False)

    async def rebuild(self, log: Log) -> None:
        """Makes every row again, with a fold of its own from the start of the log, while this loop stands by."""
        async with self._writing:
            fresh = Ingester(self._views, {name: start_of(log) for name in self._positions})
            async with self._views.replacing():
                await fresh.catch_up(Follower(log))
            self._positions = fresh._positions
            self._announce_written()

    def _add_and_is_full(self, batch: list[Folded]) -> bool:
        self._backlog += batch
        self._backlog_size += sum(1 + len(folded.changes) + (len(folded.message.payload) >> 10) for folded in batch)
        return self._backlog_size >= _MAX_BACKLOG

    async def _until_taken(self) -> None:
        await self._taken.wait()

    async def _write_backlog(self, *, patient: bool = True) -> None:
        # No await may come before the rows are made: the jobs in the backlog change with the next fold.
        writes, positions = self._project(self._backlog)
        self._backlog, self._backlog_size = [], 0
        self._behind.clear()
        self._wanted.clear()
        self._taken.set()
        if positions and patient:
            await until_stored("the views", lambda: self._views.commit(writes, positions))
        elif positions:
            await self._views.commit(writes, positions)
        for name, moved in positions.items():
            self._positions[name].update(moved)
        self._announce_written()

    def _announce_written(self) -> None:
        self._written.set()
        self._written = asyncio.Event()

    def _project(self, backlog: list[Folded]) -> tuple[list[Write], Positions]:
        writes: list[Write] = []
        positions: Positions = {}
        for projection in self._views.projections:
            start: dict[int, Position] = self._positions[projection.name]
            unseen = [each for each in backlog if each.message.ordinal >= start[each.message.partition].ordinal]
            if unseen:
                writes += projection.project(unseen)
                last = {folded.message.partition: folded.message for folded in unseen}
                positions[projection.name] = {partition: message.after for partition, message in last.items()}
        return writes, positions
