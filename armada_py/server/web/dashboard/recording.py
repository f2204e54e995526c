"""A recording as a stage: the server's own fold, views and gate, on a log that ends at the moment that is asked for."""

import asyncio
import contextlib
import itertools
import re
import shutil
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from armada_py.api.folder import DataFolder
from armada_py.errors import InvalidInputError
from armada_py.events.build import NS_PER_S
from armada_py.events.message import Cursor, Message, Position
from armada_py.log.follower import Follower, state_at
from armada_py.log.memory import MemoryLog
from armada_py.log.protocol import BATCH_MESSAGES, Base
from armada_py.log.signals import Signals
from armada_py.replay import cuts
from armada_py.replay.tape import Tape, Timed
from armada_py.server.auth.callers import Caller
from armada_py.server.backends import Backends
from armada_py.server.core import Core
from armada_py.server.gate import Gate
from armada_py.server.settings import Settings
from armada_py.server.web.dashboard.stages import Extent, Scene
from armada_py.state import snapshot
from armada_py.state.model import State
from armada_py.text import quoted
from armada_py.views.backlog import Backlog
from armada_py.views.progress import QUERIED
from armada_py.views.projection import installed_projections
from armada_py.views.sqlite import Sqlite
from armada_py.views.store import Views

_SECONDS = re.compile(r"[0-9]{1,12}(\.[0-9]{1,20})?")
_BOOKMARKS = 8
_LEAST_BYTES_PER_BOOKMARK = 1 << 20


class _Bookmark(NamedTuple):
    """A state and its views, from which to go forward again."""

    at_ns: int
    snapshot: Path
    views: Path


class _Unreeling(MemoryLog):
    """Gives a tape's messages once, in the order of time, up to `until_ns`."""

    def __init__(self, tape: Tape, state: State, log_id: str) -> None:
        super().__init__(tape.partitions)
        self.id = log_id
        self.until_ns = 0
        self._ends = {each.index: each.cursor for each in state.partitions}
        starts = [each.ordinal for each in state.partitions]
        self._rest = (each for each in tape.in_time_order() if each.message.ordinal >= starts[each.partition])
        self._next: Timed | None = None

    async def ends(self) -> dict[int, Cursor]:
        return dict(self._ends)

    async def read(self, after: Mapping[int, Position]) -> AsyncGenerator[list[Message]]:
        while batch := list(itertools.islice(self._due(), BATCH_MESSAGES // 10)):
            yield batch
            await asyncio.sleep(0)

    def _due(self) -> Iterator[Message]:
        while (due := self._next or next(self._rest, None)) and due.at_ns <= self.until_ns:
            self._next, ordinal = None, due.message.ordinal
            self._ends[due.partition] = _cursor_after(ordinal + 1)
            yield Message(due.partition, ordinal, due.message.payload, self._ends[due.partition])
        self._next = due


class Recording:
    """It shows one moment at a time. Forward it folds on, and backward it starts from the nearest bookmark."""

    def __init__(self, tape: Tape, name: str, backends: Backends, core: Core) -> None:
        self._tape = tape
        self._extent = Extent(name, cuts.start_ns(tape), cuts.end_ns(tape))
        self.recording: Extent | None = self._extent
        self._backends = backends
        self._empty = core
        # The tokens that the recording itself holds are somebody else's, so they are checked against no log.
        self._door = Gate(core, backends.settings)
        self._turn = asyncio.Lock()
        self._open = contextlib.AsyncExitStack()
        self._bookmarks: list[_Bookmark] = []
        self._gate: Gate | None = None

    @classmethod
    @contextlib.asynccontextmanager
    async def of(cls, tape: Tape, name: str) -> AsyncIterator["Recording"]:
        async with contextlib.AsyncExitStack() as stack:
            folder = DataFolder(stack.enter_context(tempfile.TemporaryDirectory(prefix="armada-replay-")))
            backends, log = Backends(folder, Settings()), MemoryLog(tape.partitions)
            views = await stack.enter_async_context(backends.views(log, []))
            outputs = await stack.enter_async_context(backends.outputs())
            blobs = await stack.enter_async_context(backends.blobs())
            recording = cls(tape, name, backends, Core(backends, Follower(log), views, outputs, blobs, Signals(log)))
            stack.push_async_callback(recording._open.aclose)
            await recording._read_through()
            yield recording

    @property
    def token(self) -> str:
        return self._backends.folder.token()

    def path_to(self, at_ns: int) -> str:
        return f"/?at={max(0, at_ns - self._extent.start_ns) / Decimal(NS_PER_S):f}"

    async def identify(self, authorization: str) -> Caller:
        return await self._door.identify(authorization)

    @contextlib.asynccontextmanager
    async def scene(self, at: str) -> AsyncIterator[Scene]:
        if at and not _SECONDS.fullmatch(at):
            raise InvalidInputError(f"at: {quoted(at)} is not a number of seconds from the recording's start")
        _, start_ns, end_ns = self._extent
        at_ns = min(start_ns + int(Decimal(at) * NS_PER_S), end_ns) if at else end_ns
        async with self._turn:
            yield Scene(await self._go_to(at_ns), at_ns)

    async def _read_through(self) -> None:
        total = sum(len(message.payload) for message in self._tape.messages())
        due, read = (stride := max(total // _BOOKMARKS, _LEAST_BYTES_PER_BOOKMARK)), 0
        for at_ns, _, message in self._tape.in_time_order():
            if (read := read + len(message.payload)) > due:
                await self._go_to(at_ns)
                await self._bookmark(at_ns)
                due = read + stride
        await self._go_to(self._extent.end_ns)

    async def _bookmark(self, at_ns: int) -> None:
        stem = self._backends.folder.path / str(len(self._bookmarks))
        bookmark = _Bookmark(at_ns, stem.with_suffix(".snapshot"), stem.with_suffix(".db"))
        bookmark.snapshot.write_bytes(snapshot.encode(self._follower.state, self._log.id))
        await self._views.database.call(lambda connection: connection.change("VACUUM INTO ?", [str(bookmark.views)]))
        self._bookmarks.append(bookmark)

    async def _go_to(self, at_ns: int) -> Gate:
        if self._gate and self._log.until_ns == at_ns:
            return self._gate
        bookmark = next((each for each in reversed(self._bookmarks) if each.at_ns <= at_ns), None)
        is_on_the_way = self._gate and (bookmark.at_ns if bookmark else 0) <= self._log.until_ns < at_ns
        self._gate = None  # If this is cut short, the next begins again.
        if not is_on_the_way:
            await self._begin_at(bookmark)
        self._log.until_ns = at_ns
        await self._backlog.catch_up(self._follower)
        outputs, blobs = self._empty.outputs, self._empty.blobs
        core = Core(self._backends, self._follower, self._views, outputs, blobs, Signals(self._log))
        self._gate = Gate(core, self._backends.settings)
        return self._gate

    async def _begin_at(self, bookmark: _Bookmark | None) -> None:
        await self._open.aclose()
        path = Path(self._open.enter_context(tempfile.TemporaryDirectory(dir=self._backends.folder.path)), "views.db")
        if bookmark:
            await asyncio.to_thread(shutil.copyfile, bookmark.views, path)
        state = self._state_at(bookmark)
        self._log = _Unreeling(self._tape, state, self._empty.follower.log.id)
        opening = Views.open(Sqlite(path), self._log.id, installed_projections([*QUERIED, "timeline"]))
        self._views = await self._open.enter_async_context(opening)
        self._follower = Follower(self._log, state)
        self._backlog = Backlog(self._views, state, await self._views.positions())

    def _state_at(self, bookmark: _Bookmark | None) -> State:
        if bookmark:
            return snapshot.decode(bookmark.snapshot.read_bytes())[0]
        positions = {index: Position(start, _cursor_after(start)) for index, start in enumerate(self._tape.starts)}
        return state_at(self._tape.base and Base(positions, self._tape.base.snapshot), self._tape.partitions)


def _cursor_after(messages: int) -> Cursor:
    return messages.to_bytes(8) if messages else b""
