"""A whole cluster inside a script or a test."""

import asyncio
import contextlib
import os
import tempfile
import threading
from collections.abc import AsyncGenerator, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from armada_py.api import calls
from armada_py.api.folder import DataFolder
from armada_py.client import home
from armada_py.client.arguments import check_folder
from armada_py.client.asynchronous import AsyncClient
from armada_py.client.blocking import Client
from armada_py.client.operations import Operations
from armada_py.errors import UnavailableError
from armada_py.executor.settings import ExecutorSettings
from armada_py.policy.config import SchedulerConfig
from armada_py.server.roles import Parting, run_roles
from armada_py.server.settings import Settings
from armada_py.spec.fields import refuse_unknown
from armada_py.spec.settings import as_setting
from armada_py.spec.values import as_int, as_mapping, as_quantity

R = TypeVar("R")

_MAX_GPUS = 1024
_TRIES = 3
_serving: dict[asyncio.Task[None], asyncio.Event] = {}
"""Every cluster that is starting, running or stopping, with the event that stops it."""


class LocalCluster:
    """Runs every role in this process. `with` gives a `Client`, and `async with` an `AsyncClient`.

    Jobs run in the current folder. Without `data` the log is temporary, and leaving the block stops every job. With
    it, leaving the block is like stopping `armada up` there. By default jobs may use all that the machine has.
    `scheduler` is that section of a config file.
    """

    def __init__(
        self,
        data: str | os.PathLike[str] | None = None,
        *,
        cpus: float | str | None = None,
        memory: float | str | None = None,
        gpus: int | None = None,
        resources: Mapping[str, float | str] | None = None,
        scheduler: Mapping[str, Any] | None = None,
    ) -> None:
        check_folder(data)
        named = as_mapping({} if resources is None else resources, ("resources",))
        executor = ExecutorSettings(
            cpus=None if cpus is None else as_quantity(cpus, ("cpus",)),
            memory=None if memory is None else as_quantity(memory, ("memory",)),
            gpus=None if gpus is None else as_int(gpus, ("gpus",), 0, _MAX_GPUS),
            resources={name: as_quantity(amount, ("resources", name)) for name, amount in named.items()},
        )
        config = as_setting(SchedulerConfig, {} if scheduler is None else scheduler, ("scheduler",), refuse_unknown)
        self._settings = Settings(port=0, executor=executor, scheduler=config)
        self._data = data
        self._open: tuple[asyncio.Task[None], asyncio.Event] | None = None

    def __enter__(self) -> Client:
        return Client._over(home.wait(self._start()))

    def __exit__(self, *_: object) -> None:
        home.wait(self._stop())

    async def __aenter__(self) -> AsyncClient:
        return AsyncClient._over(await home.run(self._start()))

    async def __aexit__(self, *_: object) -> None:
        await home.run(self._stop())

    async def _start(self) -> Operations:
        if self._open:
            raise RuntimeError("this cluster is already running")
        started: asyncio.Future[Operations] = asyncio.get_running_loop().create_future()
        stop = asyncio.Event()
        task = asyncio.create_task(self._serve(started, stop))
        _serving[task] = stop
        task.add_done_callback(_serving.pop)
        try:
            either: list[asyncio.Future[Any]] = [task, started]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            stop.set()
            raise
        if task.done():
            task.result()
        self._open = task, stop
        return started.result()

    async def _stop(self) -> None:
        if self._open:
            (task, stop), self._open = self._open, None
            stop.set()
            await asyncio.shield(task)

    async def _serve(self, started: asyncio.Future[Operations], stop: asyncio.Event) -> None:
        with (
            contextlib.nullcontext(self._data) if self._data else tempfile.TemporaryDirectory(prefix="armada-") as path
        ):
            async with run_roles(DataFolder(path), self._settings) as running:
                running.parting = Parting.REQUEUE if self._data else Parting.STOP_ALL
                api = _WhileRunning(running.api)
                started.set_result(Operations(api, None, str(Path.cwd())))
                try:
                    await stop.wait()
                finally:
                    api.has_stopped = True


class _WhileRunning:
    """The service as a remote one behaves: a call is repeated through a short outage, and fails once it has stopped."""

    def __init__(self, api: calls.Api) -> None:
        self._api = api
        self.has_stopped = False

    async def call(self, request: calls.Call[R]) -> R:
        with self._unless_stopped():
            for _ in range(_TRIES - 1):
                with contextlib.suppress(UnavailableError):
                    return await self._api.call(request)
            return await self._api.call(request)

    async def stream(self, request: calls.Stream[R]) -> AsyncGenerator[R]:
        with self._unless_stopped():
            async with contextlib.aclosing(self._api.stream(request)) as answers:
                async for answer in answers:
                    yield answer

    @contextlib.contextmanager
    def _unless_stopped(self) -> Iterator[None]:
        try:
            if not self.has_stopped:
                yield
                return
        except Exception:
            if not self.has_stopped:  # Otherwise the log or the views were closed under the call.
                raise
        raise UnavailableError("this LocalCluster has stopped") from None


def _stop_forgotten() -> None:
    """A script that never leaves the block would leave its jobs running until their leases ran out."""

    async def stop_all() -> None:
        for stop in _serving.values():
            stop.set()
        await asyncio.gather(*_serving, return_exceptions=True)

    if _serving:
        home.wait(stop_all())


# `atexit` is too late: by then the thread pools that write the log refuse work. This is how they learn of the exit.
threading._register_atexit(_stop_forgotten)  # type: ignore[attr-defined]
os.register_at_fork(after_in_child=_serving.clear)
