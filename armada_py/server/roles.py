"""Any of the roles in one process, on one event loop and one fold: how they start, and how they stop."""

import asyncio
import contextlib
import importlib.util
from collections.abc import AsyncIterator, Callable, Collection, Coroutine
from enum import Enum, StrEnum, auto

from armada_py import logs
from armada_py.api import calls
from armada_py.api.executor_calls import LOCAL_EXECUTOR, Identity
from armada_py.api.folder import DataFolder
from armada_py.errors import ArmadaError, InvalidInputError
from armada_py.executor.agent import Agent
from armada_py.executor.home import claim
from armada_py.log.follower import Follower
from armada_py.log.signals import OutputGrew, Signals
from armada_py.policy.index import Index
from armada_py.scheduler.candidate import Candidate
from armada_py.server.backends import Backends
from armada_py.server.core import Core, within_bound
from armada_py.server.gate import Gate
from armada_py.server.grpc_server import serve_grpc
from armada_py.server.service import DirectApi
from armada_py.server.settings import Settings
from armada_py.server.vitals import Vitals
from armada_py.supervision import supervising
from armada_py.views.ingester import Ingester, catch_up
from armada_py.views.progress import QUERIED
from armada_py.views.projection import installed_projections

Start = Callable[[Coroutine[None, None, None]], None]


class Role(StrEnum):
    SERVER = auto()
    SCHEDULER = auto()
    INGESTER = auto()
    EXECUTOR = auto()


class Parting(Enum):
    """What becomes of running jobs when an executor stops."""

    REQUEUE = auto()
    """They are stopped and queued again, but for those that may outlive an outage."""
    STOP_ALL = auto()
    LEAVE_RUNNING = auto()
    """They go on for a lease term, for the next start to adopt."""


class Running:
    api: calls.Api
    """With a server or an executor."""

    def __init__(self, vitals: Vitals) -> None:
        self.vitals = vitals
        self.url = ""
        self.parting = Parting.REQUEUE
        self.dismissed = asyncio.Event()
        """Set when the executor has nothing more to do, as once it has been removed."""


@contextlib.asynccontextmanager
async def run_roles(
    folder: DataFolder,
    settings: Settings,
    roles: Collection[Role] = tuple(Role),
    projections: Collection[str] = (),
    vitals: Vitals | None = None,
) -> AsyncIterator[Running]:
    """If a role fails, the body is cancelled and the role's error is raised."""
    running = Running(vitals or Vitals(list(roles)))
    async with contextlib.AsyncExitStack() as stack:
        assembly = _Assembly(Backends(folder, settings), roles, running, stack)
        await assembly.open(projections)
        async with supervising() as start:
            await assembly.start(start)
            async with _parting(running):
                yield running


@contextlib.asynccontextmanager
async def run_remote_executor(
    api: calls.Api, folder: DataFolder, settings: Settings, vitals: Vitals
) -> AsyncIterator[Running]:
    """An executor that knows only a server."""
    running = Running(vitals)
    folder.create()
    async with _named_agent(api, folder, settings) as agent, contextlib.aclosing(agent), supervising() as start:
        vitals.agent = agent
        await agent.join()
        start(_execute(agent, running))
        async with _parting(running):
            yield running


class _Assembly:
    def __init__(
        self, backends: Backends, roles: Collection[Role], running: Running, stack: contextlib.AsyncExitStack
    ) -> None:
        self._backends = backends
        self._folder = backends.folder
        self._settings = backends.settings
        self._roles = roles
        self._running = running
        self._vitals = running.vitals
        self._stack = stack
        self._local_url = ""

    async def open(self, projections: Collection[str]) -> None:
        """Reads the log to its end, and sets every role up to hear of what comes after."""
        stack, vitals = self._stack, self._vitals
        self._folder.create()
        if Role.SERVER in self._roles:
            stack.enter_context(self._folder.held())
        log = await stack.enter_async_context(self._backends.log())
        signals = Signals(log)
        await signals.listen()
        snapshots = self._backends.snapshots(log)
        if set(self._roles) != {Role.SCHEDULER}:
            wanted = installed_projections(projections if Role.INGESTER in self._roles else QUERIED)
            await stack.enter_async_context(self._folder.using_views())
            vitals.views = await stack.enter_async_context(self._backends.views(log, wanted))
        if vitals.views and Role.INGESTER in self._roles:
            follower, backlog = await catch_up(vitals.views, log, snapshots)
            vitals.ingester = Ingester(vitals.views, follower, backlog, signals)
            stack.enter_context(follower.listening(vitals.ingester.take))
        else:
            follower = await Follower.restore(log, snapshots)
            await follower.read_to_end()
        vitals.follower = follower
        stack.push_async_callback(follower.save_snapshot)
        if set(self._roles) != {Role.INGESTER}:
            await self._open_deciders(follower, signals)

    async def start(self, start: Start) -> None:
        vitals = self._vitals
        assert vitals.follower
        start(vitals.follower.run())
        if vitals.ingester:
            start(vitals.ingester.run())
        # With every role in one process there is most likely no other scheduler, and none to wait for.
        if vitals.candidate and Role.SERVER in self._roles:
            await vitals.candidate.take_over()
        if vitals.agent:
            await vitals.agent.join()
        if vitals.candidate:
            start(vitals.candidate.run())
        if vitals.agent:
            start(_execute(vitals.agent, self._running))
        if Role.SERVER in self._roles:
            self._folder.remember(self._backends.elsewhere)
            self._folder.announce(self._local_url)

    async def _open_deciders(self, follower: Follower, signals: Signals) -> None:
        stack, vitals = self._stack, self._vitals
        index = Index(follower.state)
        stack.enter_context(follower.listening(index.update))
        if Role.SCHEDULER in self._roles:
            vitals.candidate = Candidate(follower, index, self._settings.scheduler, signals)
        if vitals.views is None:
            return
        await vitals.views.positions()  # The views of another log are refused now, not at the first query.
        outputs = await stack.enter_async_context(self._backends.outputs())
        blobs = await stack.enter_async_context(self._backends.blobs())
        core = Core(self._backends, follower, vitals.views, outputs, blobs, signals, vitals.status, index)
        stack.enter_context(core.listening())
        self._running.api = DirectApi(core)
        if Role.EXECUTOR in self._roles:
            vitals.agent = await stack.enter_async_context(contextlib.aclosing(await self._agent(signals)))
        if Role.SERVER in self._roles:
            vitals.gate = Gate(core, self._settings)
            serving = serve_grpc(vitals.gate, self._folder, self._settings)
            self._running.url, self._local_url = await stack.enter_async_context(serving)
        stack.callback(core.watchers.close, f"the server on {self._folder} has stopped")

    async def _agent(self, signals: Signals) -> Agent:
        api, settings = self._running.api, self._settings.executor
        is_named = settings.name or self._settings.kubernetes.enabled
        if Role.SERVER in self._roles and self._backends.are_the_folders_own and not is_named:
            who = Identity(LOCAL_EXECUTOR)
            return Agent(api, who, self._folder.executor, settings, lambda run_id: signals.send(OutputGrew(run_id)))
        return await self._stack.enter_async_context(_named_agent(api, self._folder, self._settings))


@contextlib.asynccontextmanager
async def _named_agent(api: calls.Api, folder: DataFolder, settings: Settings) -> AsyncIterator[Agent]:
    if not settings.kubernetes.enabled:
        with claim(folder.executors, settings.executor.name) as (home, who):
            yield Agent(api, who, home, settings.executor)
        return
    if not importlib.util.find_spec("kubernetes_asyncio"):
        raise InvalidInputError("--kubernetes needs the package's `kubernetes` extra: install armada-py[kubernetes]")
    from armada_py.executor.kubernetes.agent import open_agent

    async with open_agent(api, folder.executors, settings.executor, settings.kubernetes) as agent:
        yield agent


async def _execute(agent: Agent, running: Running) -> None:
    await agent.run()
    running.dismissed.set()


@contextlib.asynccontextmanager
async def _parting(running: Running) -> AsyncIterator[None]:
    running.vitals.phase = ""
    try:
        yield
    except asyncio.CancelledError:
        running.parting = Parting.LEAVE_RUNNING  # A role has failed, so it may be no use waiting for the others.
        raise
    finally:
        running.vitals.phase = "stopping"
        if running.parting is not Parting.LEAVE_RUNNING:
            await _part(running.vitals, everything=running.parting is Parting.STOP_ALL)


async def _part(vitals: Vitals, *, everything: bool) -> None:
    """Whatever is left undone here, the next start finishes from the log, as it would after a crash."""
    if vitals.agent:
        await vitals.agent.leave(everything=everything)
    try:
        async with within_bound("the last events are not written"):
            if vitals.agent and vitals.candidate and vitals.candidate.leader:
                await vitals.candidate.leader.settle()
            if vitals.ingester:
                await vitals.ingester.flush()
    except ArmadaError as error:
        logs.warning("stopping with work left for the next start", cause=str(error))
