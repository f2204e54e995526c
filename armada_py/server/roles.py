"""Every role in one process, on one event loop and one fold: how they start, and how they stop."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from enum import Enum, auto

from armada_py import logs
from armada_py.api.folder import DataFolder
from armada_py.errors import UnavailableError
from armada_py.executor.agent import Agent
from armada_py.executor.settings import Offer
from armada_py.scheduler.loop import Scheduler
from armada_py.server.core import Core, holding_views, open_core, within_bound
from armada_py.server.grpc_server import serve_grpc
from armada_py.server.service import DirectApi
from armada_py.server.settings import Settings
from armada_py.spec.rules import MAX_GRACE_S
from armada_py.supervision import supervising

LOCAL_EXECUTOR = "local"


class Parting(Enum):
    """What becomes of running jobs when the roles stop."""

    REQUEUE = auto()
    """They are stopped and queued again, but for those that may outlive an outage."""
    STOP_ALL = auto()
    LEAVE_RUNNING = auto()
    """They go on for a lease term, for the next server to adopt."""


class Running:
    def __init__(self, core: Core, url: str, offer: Offer) -> None:
        self.api = DirectApi(core)
        self.url = url
        self.offer = offer
        self.parting = Parting.REQUEUE


@contextlib.asynccontextmanager
async def run_roles(folder: DataFolder, settings: Settings) -> AsyncIterator[Running]:
    """If a role fails, the body is cancelled and the role's error is raised."""
    async with contextlib.AsyncExitStack() as stack:
        folder.create()
        stack.enter_context(folder.held())
        await stack.enter_async_context(holding_views(folder))
        core = await stack.enter_async_context(open_core(folder, settings.partitions))
        follower = core.follower
        scheduler = Scheduler(follower, core.index, settings.scheduler)
        agent = Agent(
            LOCAL_EXECUTOR, folder.executor, settings.executor, follower, scheduler.heartbeat, core.watchers.tell
        )
        for listener in (core.index.update, agent.on_batch, core.ingester.take, core.watchers.on_batch):
            stack.enter_context(follower.listening(listener))
        stack.push_async_callback(follower.save_snapshot)
        stack.push_async_callback(agent.close)
        url = await stack.enter_async_context(
            serve_grpc(core, settings.port, folder.ensure_token(), settings.allow_anonymous)
        )
        stack.callback(core.watchers.close, f"the server on {folder} has stopped")

        start = await stack.enter_async_context(supervising())
        start(follower.run())
        start(core.ingester.run())
        await scheduler.lead()
        await agent.start()
        start(scheduler.run())
        start(agent.run())
        folder.announce(url)
        running = Running(core, url, agent.offer)
        try:
            yield running
        except asyncio.CancelledError:
            running.parting = Parting.LEAVE_RUNNING  # A role has failed, so it may be no use waiting for the others.
            raise
        finally:
            if running.parting is not Parting.LEAVE_RUNNING:
                await _part(core, scheduler, agent, everything=running.parting is Parting.STOP_ALL)


async def _part(core: Core, scheduler: Scheduler, agent: Agent, *, everything: bool) -> None:
    """Whatever is left undone here, the next start finishes from the log, as it would after a crash."""
    if survivors := agent.begin_leaving(everything=everything):
        logs.warning("at-most-once and concurrency-safe jobs go on, for the next server", jobs=len(survivors))
    try:
        async with asyncio.timeout(MAX_GRACE_S * 2):
            await agent.until_stopped()
        async with within_bound("the last events are not on the log"):
            await agent.finish_leaving()
            await scheduler.settle()
            await core.fresh_views()
    except (TimeoutError, UnavailableError) as error:
        logs.warning("stopping with work left for the next start", cause=str(error) or "a process will not die")
