"""What every call is answered from: the log, its fold and the views."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence

from armada_py.api.calls import Status
from armada_py.errors import NotFoundError, UnavailableError
from armada_py.events import Event, EventSequence, build
from armada_py.events.batching import records_of
from armada_py.events.message import Cursor, partition_of
from armada_py.log.follower import Follower
from armada_py.log.signals import OutputGrew, Signals, ViewsWritten
from armada_py.policy.index import Index
from armada_py.server.backends import Backends
from armada_py.server.limits import Limiter
from armada_py.server.watchers import Watchers
from armada_py.spec.names import no_such_queue
from armada_py.state.model import JobSet, Queue
from armada_py.views.blobs import Blobs
from armada_py.views.ingester import catch_up
from armada_py.views.outputs import Outputs
from armada_py.views.progress import QUERIED, Progress
from armada_py.views.projection import installed_projections
from armada_py.views.queries import Queries
from armada_py.views.store import Views

LAG_BOUND_S = 10
"""A call that would wait longer than this for the log, the fold, the views or a verdict fails as retryable."""


class Core:
    def __init__(
        self,
        backends: Backends,
        follower: Follower,
        views: Views,
        outputs: Outputs,
        blobs: Blobs,
        signals: Signals,
        status: Callable[[], Awaitable[Status]] | None = None,
        index: Index | None = None,
    ) -> None:
        self.backends = backends
        self.folder = backends.folder
        self.follower = follower
        self.state = follower.state
        self.queries = Queries(views.database)
        self.outputs = outputs
        self.blobs = blobs
        self.signals = signals
        self.status = status
        """None where a folder is only being read."""
        self.watchers = Watchers()
        self.limiter = Limiter(backends.settings.limits, follower)
        self.client_id_lock = asyncio.Lock()
        self.quota_lock = asyncio.Lock()
        self.dry_run_lock = asyncio.Lock()
        self._progress = Progress(views, signals)
        self._index = index

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        with (
            self.follower.listening(self.watchers.on_batch),
            self.follower.listening(self.limiter.on_batch),
            self.signals.hearing(ViewsWritten, self._progress.on_written),
            self.signals.hearing(OutputGrew, lambda signal: self.watchers.tell(signal.run_id)),
        ):
            yield

    @property
    def index(self) -> Index:
        """A core that follows the log is given one that is kept up. Reading a folder rarely needs any."""
        if self._index is None:
            self._index = Index(self.state)
        return self._index

    @property
    def is_live(self) -> bool:
        """Whether the log is being followed. If not, answers are as of when the folder was opened."""
        return not self.watchers.closed_because

    async def fresh_state(self) -> None:
        """Waits until the state holds all that was acknowledged before this call."""
        if self._must_wait():
            async with within_bound("the log is still being read"):
                await self.follower.catch_up()

    async def fresh_views(self, names: Sequence[str] = QUERIED) -> None:
        """The same for the state and the views."""
        if self._must_wait():
            deadline = asyncio.get_running_loop().time() + LAG_BOUND_S
            async with within_bound("the log is still being read", deadline):
                ends = await self.follower.log.ends()
                await self.follower.reach(ends)
            async with within_bound("no ingester has brought the views up to the log", deadline):
                await self._progress.reach(ends, names)

    def _must_wait(self) -> bool:
        """A server that is stopping no longer follows the log, and must not answer from what it last knew."""
        if not self.is_live and self.status:
            raise UnavailableError(self.watchers.closed_because)
        return self.is_live

    async def publish(self, sequences: Iterable[EventSequence]) -> dict[int, Cursor]:
        """Returns once they are durable."""
        if not self.is_live:
            raise UnavailableError(self.watchers.closed_because)
        records = records_of(map(self._past_the_horizon, sequences), self.follower.log.partitions)
        async with within_bound("the log has not answered"):
            return await self.follower.log.append(records) if records else {}

    def _past_the_horizon(self, sequence: EventSequence) -> EventSequence:
        """A scheduler whose clock ran ahead may have set the horizon past ours. The fold would drop what we dated."""
        horizon_ns, now_ns = self.state.partitions[self.partition_of(sequence.job_set_name)].horizon_ns, time.time_ns()
        for event in sequence.events if now_ns < horizon_ns else ():
            build.dated(event, horizon_ns + now_ns % build.NS_PER_S)  # With one date, two equal requests would be one.
        return sequence

    async def publish_control(self, event: Event, user: str) -> None:
        """Returns once it has been folded."""
        await self.publish([build.control([event], time.time_ns(), user)])
        await self.fresh_state()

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
async def within_bound(what: str, deadline: float | None = None) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout_at(deadline or asyncio.get_running_loop().time() + LAG_BOUND_S):
            yield
    except TimeoutError:
        raise UnavailableError(f"{what} after {LAG_BOUND_S} s; try again") from None


@contextlib.asynccontextmanager
async def read_stored(backends: Backends) -> AsyncIterator[Core]:
    """For reading with no server: the log is folded to its end and the views brought up to it, once."""
    async with contextlib.AsyncExitStack() as stack:
        log = await stack.enter_async_context(backends.log())
        if backends.folder.path.exists():
            await stack.enter_async_context(backends.folder.using_views())
        views = await stack.enter_async_context(backends.views(log, installed_projections()))
        follower, _ = await catch_up(views, log, backends.snapshots(log))
        outputs = await stack.enter_async_context(backends.outputs())
        blobs = await stack.enter_async_context(backends.blobs())
        core = Core(backends, follower, views, outputs, blobs, Signals(log))
        core.watchers.close(f"no server is running on {backends.folder}, so nothing more will happen there")
        yield core
