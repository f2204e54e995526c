"""The executor's dealings with the cluster: joining, heartbeats, following its leases, and leaving."""

import asyncio
import contextlib
import socket
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from armada_py import logs
from armada_py.api import calls
from armada_py.api.executor_calls import FollowLeases, Identity, Join, Orders, Renew
from armada_py.errors import NotFoundError, UnavailableError
from armada_py.executor.backend import Backend
from armada_py.executor.functions import FunctionFiles
from armada_py.executor.launches import Launches
from armada_py.executor.notices import Notices
from armada_py.executor.reports import Outbox
from armada_py.executor.runs import Runs
from armada_py.executor.settings import ExecutorSettings
from armada_py.executor.steps.courses import Courses
from armada_py.executor.uploads import Uploads
from armada_py.log.retrying import persistently
from armada_py.spec.rules import MAX_GRACE_S
from armada_py.supervision import supervising

# Parts of a lease term, counted from when a heartbeat was sent.
_RENEW_AFTER = 0.1
_LAUNCH_UNTIL = 0.6
_KILL_BY = 0.9
_LONGEST_PAUSE_S = 5
_HEARTBEAT_BOUND_S = 12
_FAREWELL_S = 2
_LAST_REPORTS_S = 10


class Agent:
    def __init__(
        self,
        api: calls.Api,
        who: Identity,
        folder: Path,
        settings: ExecutorSettings,
        on_output: Callable[[str], None] | None = None,
    ) -> None:
        """With `on_output`, output stays in the folder, and that is told of more. Otherwise it is uploaded."""
        self._api = api
        self.who = who
        self.offer = settings.offer(folder.parent)
        address = settings.address or socket.gethostname()
        place = settings.pool, settings.labels, settings.taints, address
        self._join = Join(who, self.offer.capacity_milli, *place, takes_leases_ahead=True)
        self._outbox = Outbox(api, who)
        self._uploads = Uploads(api, who, folder)
        self._runs = self._backend(folder, settings, on_output)
        self._notices = Notices(self._runs.obey)
        self._is_member = False
        self._term_s = 0.0
        self._launch_until_s = 0.0
        self._leases_are_current = False
        self._is_leaving = False
        self._said_farewell = False
        self._renew_now = asyncio.Event()
        self._has_last_leases = asyncio.Event()

    @property
    def problem(self) -> str:
        """Why it can start no run just now."""
        return "" if self._may_launch() or not self._is_member else "no scheduler has renewed this executor's leases"

    async def join(self) -> None:
        """Offers the machine, and adopts or kills what an earlier executor left before it takes any work."""
        leases = await self._api.call(self._join)
        if leases is not None:
            self._is_member = True
            await self._runs.adopt(self._notices.softened(Orders(leases)).leases)

    async def run(self) -> None:
        """Returns only if the cluster has no use for us."""
        if not self._is_member:
            return
        async with supervising() as start:
            start(_while_known(self._outbox.run))
            start(_while_known(self._uploads.run))
            start(self._runs.run())
            try:
                await self._keep_leases()
            except NotFoundError as error:
                logs.warning("stopping every job, and leaving the cluster", cause=str(error))
                self._is_leaving = True
                start(self._keep_last_leases())
                await self.leave(everything=True)
                self._is_member = False

    async def leave(self, *, everything: bool) -> None:
        """Stops the runs that may not outlive us, or `everything`. What is left undone, the next start finishes."""
        if not self._is_member:
            return
        self._is_leaving = True
        self._renew_now.set()
        if survivors := self._runs.begin_leaving(everything=everything):
            logs.warning("at-most-once and concurrency-safe jobs go on, for the next start to adopt", jobs=survivors)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._has_last_leases.wait(), _FAREWELL_S)
        try:
            await asyncio.wait_for(self._runs.until_stopped(), MAX_GRACE_S * 2)
            await asyncio.wait_for(self._runs.until_reported(), _LAST_REPORTS_S)
        except TimeoutError:
            logs.warning("leaving before the end of every run is on the log")

    async def aclose(self) -> None:
        self._notices.forget()
        await self._runs.close()

    def _backend(self, folder: Path, settings: ExecutorSettings, on_output: Callable[[str], None] | None) -> Backend:
        launches, files = Launches(settings, self.offer.gpus), FunctionFiles(self._api, self.who, folder)
        courses = Courses(self._api, self.who, folder, settings, self._outbox, self._may_launch)
        return Runs(folder, launches, files, courses, self._outbox, on_output or self._uploads, self._may_launch)

    def _may_launch(self) -> bool:
        return self._leases_are_current and time.monotonic() < self._launch_until_s

    async def _keep_leases(self) -> None:
        while True:
            async with supervising() as start:
                start(persistently("follow its leases", self._follow))
                await self._renew_until_lapse()

    async def _keep_last_leases(self) -> None:
        """A removed executor may still hand its runs back. One whose name has been taken has none on the log."""
        await _while_known(self._keep_leases)
        self._has_last_leases.set()
        await self._runs.until_stopped()
        self._runs.obey(Orders([], is_complete=True))

    async def _follow(self) -> None:
        async with contextlib.aclosing(self._api.stream(FollowLeases(self.who))) as stream:
            async for orders in stream:
                self._leases_are_current = True
                self._runs.obey(self._notices.softened(orders))
                if self._said_farewell:
                    self._has_last_leases.set()
        raise UnavailableError("the server has ended the stream of leases")

    async def _renew_until_lapse(self) -> None:
        """Returns when the leases must be fetched anew.

        After a renewal that came late, some may have expired. After the farewell, none may be missed.
        """
        while True:
            if self._term_s and self._is_leaving == self._said_farewell:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._renew_now.wait(), min(self._term_s * _RENEW_AFTER, _LONGEST_PAUSE_S))
            self._renew_now.clear()
            sent_s, leaving = await persistently("renew its leases", self._heartbeat)
            has_lapsed = time.monotonic() >= self._launch_until_s or leaving != self._said_farewell
            self._said_farewell = leaving
            self._launch_until_s = sent_s + self._term_s * _LAUNCH_UNTIL
            self._runs.renew(sent_s + self._term_s * _KILL_BY)
            if has_lapsed:
                self._leases_are_current = False
                return

    async def _heartbeat(self) -> tuple[float, bool]:
        """Returns when it was sent, and whether it said that we are leaving."""
        sent_s, leaving = time.monotonic(), self._is_leaving
        try:
            async with asyncio.timeout(min(_HEARTBEAT_BOUND_S, self._term_s * _LAUNCH_UNTIL / 2 or _HEARTBEAT_BOUND_S)):
                self._term_s = await self._api.call(Renew(self.who, leaving))
        except TimeoutError:
            raise UnavailableError("neither the server nor a scheduler answers") from None
        return sent_s, leaving


async def _while_known(endless: Callable[[], Awaitable[None]]) -> None:
    """The next heartbeat is refused too, and that is where we act on it."""
    with contextlib.suppress(NotFoundError):
        await endless()
