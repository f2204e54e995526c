"""What the fold has done that the views do not hold yet, and the step that writes it.

While the database merges one batch, the next is folded and its rows are made. That starts only once the first is sent:
any sooner it would slow the thread that sends it, which needs the interpreter's lock for each packet.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Collection

from armada_py.errors import StorageError
from armada_py.events.message import Position
from armada_py.log.follower import Follower
from armada_py.state.fold import Folded, as_if_submitted
from armada_py.state.model import State
from armada_py.supervision import supervising
from armada_py.views.projection import Write, writes_of
from armada_py.views.store import Moves, OvertakenError, Positions, Views

MAX_SIZE = 20_000
"""In changes and KiB of messages."""
_MAX_LOCAL_SIZE = 5000
"""A file's commit is cheap, and the memory that a batch's rows took stays with the process."""

_START = Position()
_Rows = tuple[list[Write], Moves]


class Backlog:
    """It keeps a message until every projection holds it, whoever wrote it, so it can take over from any writer."""

    def __init__(self, views: Views, state: State, positions: Positions) -> None:
        self._views = views
        self._state = state
        self.positions = positions
        self._folded: list[Folded] = []
        self._size = 0
        self._sent: tuple[Positions, Collection[int]] | None = None
        """While the database merges a batch: the positions that it will lead to, and its partitions."""
        self._ahead: _Rows | None = None
        self._covers_from = [partition.ordinal for partition in state.partitions]
        self.eased = asyncio.Event()
        """Set when it may have ceased to be full."""

    def __bool__(self) -> bool:
        return bool(self._folded)

    @property
    def is_full(self) -> bool:
        most = MAX_SIZE if self._views.database.adapter.is_shared else min(MAX_SIZE, _MAX_LOCAL_SIZE)
        return self._ahead is not None or self._size >= (2 * most if self._sent else most)

    @property
    def has_gap(self) -> bool:
        """Whether some projection lacks a message that came before those kept here."""
        return self._has_gap_after(self.positions)

    @property
    def is_level(self) -> bool:
        """Whether, in each partition, every projection is at the same position."""
        needed = needed_from(self._views, self.positions, len(self._covers_from))
        return all(position.ordinal == needed[index] for index, position in self._our_positions())

    @property
    def owed(self) -> dict[int, int]:
        """For each partition of which more has been folded than written, the first ordinal that is lacking."""
        needed = needed_from(self._views, self.positions, len(self._covers_from))
        return {index: ordinal for index, ordinal in needed.items() if ordinal < self._state.partitions[index].ordinal}

    def add(self, batch: list[Folded]) -> None:
        self._folded += batch
        self._size += _size_of(batch)
        if self._sent and self.is_full and not self._has_gap_after(self._sent[0]):
            with contextlib.suppress(StorageError):  # The write that needs these rows will meet it again.
                self._ahead = self._rows_after(*self._sent)

    def drop_all(self) -> None:
        self._folded, self._size, self._ahead = [], 0, None
        self._covers_from = [partition.ordinal for partition in self._state.partitions]
        self.eased.set()

    def begin_at_base(self) -> None:
        """For views that are new, on a log that is trimmed."""
        if any(position.ordinal < self._covers_from[index] for index, position in self._our_positions()):
            raise StorageError("the log has been trimmed past what the views hold. Run `armada views rebuild`")
        self.add(as_if_submitted(self._state))
        self._covers_from = [0] * len(self._covers_from)

    async def refresh(self) -> None:
        """Learns what other writers have written."""
        self.positions = await self._views.positions()
        self._drop_written()

    async def write(self, partitions: Collection[int]) -> bool:
        """Writes what these partitions lack, and says whether there was any. This may raise `OvertakenError`."""
        ahead, self._ahead = self._ahead, None
        writes, moves = ahead or self._rows_after(self.positions, partitions)
        if moves:
            reached = {unit: position for unit, (_, position) in moves.items()}

            def on_sent() -> None:
                self._sent = (self.positions | reached, partitions)
                self.eased.set()

            try:
                await self._views.commit(writes, moves, on_sent)
            except BaseException:
                self._ahead = None
                raise
            finally:
                self._sent = None
            self.positions.update(reached)
        self._drop_written()
        return bool(moves)

    async def catch_up(self, follower: Follower) -> None:
        """Folds and writes all that the log holds now. The follower is of our state, and is not running."""
        if self.has_gap:
            self.begin_at_base()

        due, has_read = asyncio.Event(), False

        async def wait_for_room() -> None:
            due.set()
            while self.is_full:
                self.eased.clear()
                await self.eased.wait()

        def take(batch: list[Folded]) -> Awaitable[None] | None:
            self.add(batch)
            return wait_for_room() if self.is_full else None

        async def read() -> None:
            nonlocal has_read
            with follower.listening(take):
                await follower.read_to_end()
            has_read = True
            due.set()

        async with supervising() as start:
            start(read())
            while self._folded or not has_read:
                if self.is_full or has_read:
                    await self._write_all()
                else:
                    due.clear()
                    await due.wait()

    async def _write_all(self) -> None:
        if self.has_gap:  # The views were emptied under us.
            self.drop_all()
            return
        try:
            await self.write(range(len(self._covers_from)))
        except OvertakenError:
            await self.refresh()

    def _has_gap_after(self, positions: Positions) -> bool:
        needed = needed_from(self._views, positions, len(self._covers_from))
        return any(needed[index] < ordinal for index, ordinal in enumerate(self._covers_from))

    def _rows_after(self, positions: Positions, partitions: Collection[int]) -> _Rows:
        """They run to the end of what has been folded, since the jobs that we hold are as that left them."""
        writes: list[Write] = []
        moves: Moves = {}
        for projection in self._views.projections:
            starts = {index: positions.get((projection.name, index), _START).ordinal for index in partitions}
            unseen = [
                folded
                for folded in self._folded
                if (message := folded.message).partition in starts and message.ordinal >= starts[message.partition]
            ]
            if unseen:
                writes += writes_of(projection, unseen)
            for index, last in {folded.message.partition: folded.message for folded in unseen}.items():
                moves[projection.name, index] = (starts[index], last.after)
        return writes, moves

    def _our_positions(self) -> list[tuple[int, Position]]:
        ours = {projection.name for projection in self._views.projections}
        return [(index, position) for (name, index), position in self.positions.items() if name in ours]

    def _drop_written(self) -> None:
        needed = needed_from(self._views, self.positions, len(self._covers_from))
        kept = [folded for folded in self._folded if folded.message.ordinal >= needed[folded.message.partition]]
        self._folded, self._size = kept, _size_of(kept)
        self.eased.set()
        for partition in self._state.partitions:
            reached = min(needed[partition.index], partition.ordinal)
            self._covers_from[partition.index] = max(self._covers_from[partition.index], reached)


def needed_from(views: Views, positions: Positions, partitions: int) -> dict[int, int]:
    """For each partition, the first ordinal that some projection lacks."""
    return {
        index: min(positions.get((projection.name, index), _START).ordinal for projection in views.projections)
        for index in range(partitions)
    }


def _size_of(batch: list[Folded]) -> int:
    return sum(1 + len(folded.changes) + (len(folded.message.payload) >> 10) for folded in batch)
