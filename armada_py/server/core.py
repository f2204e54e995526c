"""What every call is answered from: the log, its fold and the views, opened on a data folder."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable

from armada_py.api.folder import DataFolder
from armada_py.errors import NotFoundError, UnavailableError
from armada_py.events import EventSequence
from armada_py.events.batching import records_of
from armada_py.events.message import Cursor, partition_of
from armada_py.log.follower import Follower
from armada_py.log.sqlite import SqliteLog
from armada_py.policy.index import Index
from armada_py.server.watchers import Watchers
from armada_py.spec.names import no_such_queue
from armada_py.state.model import JobSet, Queue
from armada_py.state.snapshot_folder import SnapshotFolder
from armada_py.views.ingester import Ingester
from armada_py.views.projection import installed_projections
from armada_py.views.queries import Queries
from armada_py.views.sqlite import SqliteViews

LAG_BOUND_S = 10
"""A call that would wait longer than this for the fold, the views or a verdict fails as retryable."""
_VIEWS_RETRY_S = 0.02


class Core:
    def __init__(self, folder: DataFolder, follower: Follower, ingester: Ingester, queries: Queries) -> None:
        self.folder = folder
        self.follower = follower
        self.state = follower.state
        self.ingester = ingester
        self.queries = queries
        self.watchers = Watchers()
        self.client_id_lock = asyncio.Lock()
        self._index: Index | None = None

    @property
    def index(self) -> Index:
        """Built on first use, since reading a folder rarely needs it. Whoever runs the follower keeps it up."""
        if self._index is None:
            self._index = Index(self.state)
        return self._index

    @property
    def is_live(self) -> bool:
        """Whether the log is being followed. If not, answers are as of when the folder was opened."""
        return not self.watchers.closed_because

    async def fresh_state(self) -> None:
        """Waits until the state holds all that was acknowledged before this call."""
        if self.is_live:
            async with within_bound("the log is still being read"):
                await self.follower.catch_up()

    async def fresh_views(self) -> None:
        """The same for the state and the views."""
        if self.is_live:
            ends = await self.follower.log.ends()
            async with within_bound("the views are behind the log"):
                await self.follower.reach(ends)
                await self.ingester.reach(ends)

    async def publish(self, sequences: Iterable[EventSequence]) -> dict[int, Cursor]:
        """Returns once they are durable."""
        if not self.is_live:
            raise UnavailableError(self.watchers.closed_because)
        records = records_of(sequences, self.follower.log.partitions)
        return await self.follower.log.append(records) if records else {}

    def queue(self, name: str) -> Queue:
        queues = self.state.control.queues
        if name not in queues:
            raise NotFoundError(no_such_queue(name, queues))
        return queues[name]

    def partition_of(self, job_set: str) -> int:
        return partition_of(job_set, len(self.state.partitions))

    def live_job_set(self, queue: str, job_set: str) -> JobSet | None:
        return self.state.partitions[self.partition_of(job_set)].job_sets.get((queue, job_set))


@contextlib.asynccontextmanager
async def within_bound(what: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(LAG_BOUND_S):
            yield
    except TimeoutError:
        raise UnavailableError(f"{what} after {LAG_BOUND_S} s; try again") from None


@contextlib.asynccontextmanager
async def open_core(folder: DataFolder, partitions: int | None = None) -> AsyncIterator[Core]:
    """Folds the log to its end and brings the views up to it. The caller holds the views while this does so."""
    async with contextlib.AsyncExitStack() as stack:
        log = SqliteLog(folder.log, partitions)
        stack.push_async_callback(log.close)
        views = SqliteViews(folder.views, log.id, installed_projections())
        stack.callback(views.close)
        ingester = await Ingester.open(views, log)
        follower = await Follower.restore(log, SnapshotFolder(folder.snapshots, log.id), ingester.needed_from)
        await ingester.catch_up(follower)
        yield Core(folder, follower, ingester, Queries(views))


@contextlib.asynccontextmanager
async def read_folder(folder: DataFolder) -> AsyncIterator[Core | None]:
    """The core of a folder that has no server, as of now and for reading only; or None if a server has it."""
    folder.require_log()
    async with contextlib.AsyncExitStack() as stack:
        core = None
        while core is None and not folder.address():
            with folder.views_held() as ours:
                if ours:
                    core = await stack.enter_async_context(open_core(folder))
                    core.watchers.close(f"no server is running on {folder}, so nothing more will happen there")
            await asyncio.sleep(0 if core else _VIEWS_RETRY_S)
        yield core


@contextlib.asynccontextmanager
async def holding_views(folder: DataFolder) -> AsyncIterator[None]:
    """A command that reads the folder may be bringing the views up to date."""
    while True:
        with folder.views_held() as ours:
            if ours:
                yield
                return
        await asyncio.sleep(_VIEWS_RETRY_S)
