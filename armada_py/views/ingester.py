"""The loop that carries what the fold did into the views, in batches and off the scheduler's path."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable

from armada_py import logs
from armada_py.errors import AuthenticationError, StorageError, UnavailableError
from armada_py.log.follower import Follower
from armada_py.log.protocol import Log
from armada_py.log.signals import Signals, ViewsWanted, ViewsWritten
from armada_py.state.fold import Folded
from armada_py.state.snapshot_folder import SnapshotFolder
from armada_py.supervision import return_free_memory, supervising
from armada_py.views.backlog import Backlog, needed_from
from armada_py.views.crew import Crew
from armada_py.views.store import ForeignViewsError, OvertakenError, Views

_LINGER_S = 0.25
"""How long changes are gathered while nobody waits for them. A short job then costs one row, not one for each step."""
_REST_PER_WRITE = 4
"""Even for a waiting query, the loop rests this many times as long as its last write took, so queries cannot hog it."""
_RETRY_S = 0.5
_PATIENCE_S = 5
"""For how long another ingester may seem stuck before we write its partitions too."""
_FOLD_WAIT_S = 10
"""The longest that a full backlog holds up the fold, which a scheduler in this process may share."""


async def catch_up(views: Views, log: Log, snapshots: SnapshotFolder | None = None) -> tuple[Follower, Backlog]:
    """Folds the log to its end, from a point early enough for every projection, and writes what they lack."""
    try:
        positions = await views.positions()
        ends = await log.ends()
        if any(position.cursor > ends[index] for (_, index), position in positions.items()):
            raise ForeignViewsError(f"{views.database.adapter.name} is ahead of the log. Run `armada views rebuild`")
    except ForeignViewsError:
        if views.database.adapter.is_shared:
            raise  # A mistyped --log must not wipe the views of a cluster.
        logs.warning("rebuilding the views, which were made from another log")
        await views.clear()
        positions = {}
    follower = await Follower.restore(log, snapshots, needed_from(views, positions, log.partitions))
    backlog = Backlog(views, follower.state, positions)
    await backlog.catch_up(follower)
    return follower, backlog


async def rebuild(views: Views, log: Log) -> None:
    """Replaces every row at once. Readers see the old ones until then, and running ingesters carry on after."""
    async with views.database.one_transaction():
        await views.clear()
        follower = await Follower.restore(log)
        await Backlog(views, follower.state, {}).catch_up(follower)


class Ingester:
    def __init__(self, views: Views, follower: Follower, backlog: Backlog, signals: Signals) -> None:
        """`follower` and `backlog` are as `catch_up` left them. Make `take` the follower's listener."""
        self._views = views
        self._follower = follower
        self._backlog = backlog
        self._signals = signals
        work = [views.id, *(projection.name for projection in views.projections)]
        self.crew = Crew(signals, follower.log.partitions, work)
        self.problem = ""
        """Why the views cannot be written just now."""
        self._is_stale = False
        self._is_in_burst = False
        self._hurry_until_s = 0.0
        self._owed_since_s: dict[tuple[int, int], float] = {}
        self._news = asyncio.Event()
        self._hurry = asyncio.Event()
        self._passed = asyncio.Event()

    def take(self, batch: list[Folded]) -> Awaitable[None] | None:
        """With a full backlog the fold waits for slow views. It does not wait for views that are down."""
        self._backlog.add(batch)
        self._news.set()
        if self._backlog.is_full or time.monotonic() < self._hurry_until_s:
            self._hurry.set()
        return self._make_room() if self._backlog.is_full else None

    async def run(self) -> None:
        async with supervising() as start:
            start(self.crew.run(lambda: not self.problem))
            with self._signals.hearing(ViewsWanted, self._on_wanted):
                while True:
                    await self._news.wait()
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(_LINGER_S):
                            await self._hurry.wait()
                    await asyncio.sleep(await self._pass())

    async def flush(self) -> None:
        """Waits until our share of what has been folded so far is written, or cannot be."""
        for _ in range(2):  # A pass that is under way may have begun too early.
            self._on_wanted(ViewsWanted())
            await self._passed.wait()

    async def _pass(self) -> float:
        """Returns for how long to rest."""
        self._news.clear()
        self._hurry.clear()
        began_s, wrote, was_full = time.monotonic(), False, self._backlog.is_full
        try:
            wrote = await self._write()
            self.problem = ""
        except OvertakenError:
            self._is_stale = True
            self._hurry.set()
        except (StorageError, UnavailableError, AuthenticationError) as error:
            if not self.problem:
                logs.warning("cannot write the views; trying until it works", cause=str(error))
            self.problem, self._is_stale = str(error), True
            self._backlog.eased.set()
        if self._backlog or self._is_stale:
            self._news.set()
        if self._backlog.is_full:
            self._hurry.set()
        self._is_in_burst |= was_full
        if self._is_in_burst and not self._backlog:
            self._is_in_burst = False
            return_free_memory()
        self._passed.set()
        self._passed = asyncio.Event()
        if wrote:
            self._signals.send(ViewsWritten())
        if self.problem:
            return _RETRY_S
        return 0 if was_full and wrote else min(_LINGER_S, _REST_PER_WRITE * (time.monotonic() - began_s))

    async def _write(self) -> bool:
        if self._is_stale or not self.crew.is_alone or not self._backlog:
            await self._backlog.refresh()
            self._is_stale = False
        if self._backlog.has_gap:
            logs.info("the views lack earlier events; folding those again")
            await catch_up(self._views, self._follower.log, self._follower.snapshots)
            await self._backlog.refresh()
            return True
        return await self._backlog.write({*self.crew.share, *self._neglected()})

    def _neglected(self) -> set[int]:
        """The partitions that have stood still for too long. An ingester may beat and yet write nothing."""
        now_s = time.monotonic()
        self._owed_since_s = {owed: self._owed_since_s.get(owed, now_s) for owed in self._backlog.owed.items()}
        return {index for (index, _), since_s in self._owed_since_s.items() if now_s - since_s > _PATIENCE_S}

    async def _make_room(self) -> None:
        """What is dropped here is folded again, from a snapshot, once the views can be written."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FOLD_WAIT_S):
                while self._backlog.is_full and not self.problem:
                    self._backlog.eased.clear()
                    await self._backlog.eased.wait()
        if self._backlog.is_full:
            self._backlog.drop_all()

    def _on_wanted(self, _: ViewsWanted) -> None:
        self._hurry_until_s = time.monotonic() + _LINGER_S  # We may not have read what is wanted yet.
        self._news.set()
        self._hurry.set()
