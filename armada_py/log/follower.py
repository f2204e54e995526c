"""The one loop that folds the log. The roles in a process share its state, and hear from it what changed."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping

from armada_py import logs
from armada_py.errors import StorageError
from armada_py.events.message import Cursor, Message
from armada_py.log.protocol import Base, Log, start_of
from armada_py.state import snapshot
from armada_py.state.fold import Folded, fold
from armada_py.state.model import State
from armada_py.state.snapshot_folder import SnapshotFolder

Listener = Callable[[list[Folded]], Awaitable[None] | None]
"""Called with the state exactly as the batch left it. The fold pauses for as long as what it returns is pending."""

_MIN_CHANGES_PER_SNAPSHOT = 50_000


def state_at(base: Base | None, partitions: int) -> State:
    """The state where a log begins."""
    if base is None:
        return State(partitions)
    try:
        state, _ = snapshot.decode(base.snapshot)
    except StorageError as error:
        raise StorageError(f"the snapshot that this trimmed log begins with cannot be used: {error}") from error
    for partition in state.partitions:
        partition.cursor = base.positions[partition.index].cursor  # It may have been taken from another copy.
    return state


def fold_and_report(state: State, messages: list[Message]) -> list[Folded]:
    batch = [fold(state, message) for message in messages]
    for folded in batch:
        if folded.problem:
            where = folded.message
            logs.warning(
                "passing over a message", partition=where.partition, ordinal=where.ordinal, cause=folded.problem
            )
    return batch


class Follower:
    def __init__(self, log: Log, state: State | None = None, snapshots: SnapshotFolder | None = None) -> None:
        self.log = log
        self.state = state or State(log.partitions)
        self.snapshots = snapshots
        self._unsaved_changes = 0
        self._saving: asyncio.Future[None] | None = None
        self._listeners: list[Listener] = []
        self._waiters: list[tuple[Mapping[int, Cursor], asyncio.Future[None]]] = []

    @classmethod
    async def restore(
        cls, log: Log, snapshots: SnapshotFolder | None = None, not_past: Mapping[int, int] | None = None
    ) -> "Follower":
        """Starts from the newest snapshot that skips no ordinal from `not_past` on, or else where the log begins."""
        base = await log.base()
        first = base.positions if base else start_of(log)

        def usable(state: State) -> bool:
            return all(
                first[each.index].ordinal <= each.ordinal <= (not_past or {}).get(each.index, each.ordinal)
                for each in state.partitions
            )

        state = snapshots.load(await log.ends(), usable) if snapshots else None
        return cls(log, state or state_at(base, log.partitions), snapshots)

    @contextlib.contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    async def read_to_end(self) -> None:
        """Folds what the log holds now. This is for before `run`, or in place of it."""
        async for messages in self.log.read(self.state.positions):
            await self._fold(messages)

    async def run(self) -> None:
        async with contextlib.aclosing(self.log.follow(self.state.positions)) as batches:
            async for messages in batches:
                await self._fold(messages)
                if self._is_snapshot_due():
                    self._begin_snapshot()

    async def reach(self, cursors: Mapping[int, Cursor]) -> None:
        """Waits until these messages have been folded, and every listener has heard of them."""
        if not self._has_reached(cursors):
            reached = asyncio.get_running_loop().create_future()
            self._waiters.append((cursors, reached))
            await reached

    async def catch_up(self) -> None:
        """Waits until all that the log holds now has been folded."""
        await self.reach(await self.log.ends())

    async def save_snapshot(self) -> None:
        if self._saving:
            await self._saving
        if self._unsaved_changes:
            self._begin_snapshot()
        if self._saving:
            await self._saving

    async def _fold(self, messages: list[Message]) -> None:
        batch = fold_and_report(self.state, messages)
        self._unsaved_changes += len(batch) + sum([len(folded.changes) for folded in batch])
        pauses = [pause for listener in tuple(self._listeners) if (pause := listener(batch))]
        waiters, self._waiters = self._waiters, []
        for cursors, reached in waiters:
            if reached.done():
                continue
            if self._has_reached(cursors):
                reached.set_result(None)
            else:
                self._waiters.append((cursors, reached))
        for pause in pauses:
            await pause

    def _has_reached(self, cursors: Mapping[int, Cursor]) -> bool:
        partitions = self.state.partitions
        return all(partitions[index].cursor >= cursor for index, cursor in cursors.items())

    def _is_snapshot_due(self) -> bool:
        """A snapshot costs as much as the state is large, so one is taken per that many changes."""
        if self._unsaved_changes < _MIN_CHANGES_PER_SNAPSHOT or (self._saving and not self._saving.done()):
            return False
        return self._unsaved_changes > 3 * sum(len(each.jobs) + len(each.tombstones) for each in self.state.partitions)

    def _begin_snapshot(self) -> None:
        self._unsaved_changes = 0
        if self.snapshots:
            name, content = self.snapshots.encode(self.state)
            self._saving = asyncio.get_running_loop().run_in_executor(None, self.snapshots.save, name, content)
