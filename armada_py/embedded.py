"""A whole cluster inside a script or a test."""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from armada_py.api.folder import DataFolder
from armada_py.client import home
from armada_py.client.asynchronous import AsyncClient
from armada_py.client.blocking import Client
from armada_py.client.operations import Operations
from armada_py.executor.settings import ExecutorSettings
from armada_py.server.roles import Parting, run_roles
from armada_py.server.settings import Settings


class LocalCluster:
    """Runs every role in this process. `with` gives a `Client`, and `async with` an `AsyncClient`.

    Jobs run in the current folder. Without `data` the log is temporary, and leaving the block stops every job. With
    it, leaving the block is like stopping `armada up` there. By default jobs may use all that the machine has.
    """

    def __init__(
        self,
        data: str | os.PathLike[str] | None = None,
        *,
        cpus: float | str | None = None,
        memory: float | str | None = None,
        gpus: int | None = None,
        resources: Mapping[str, float | str] | None = None,
    ) -> None:
        executor = ExecutorSettings(
            cpus=None if cpus is None else str(cpus),
            memory=None if memory is None else str(memory),
            gpus=gpus,
            resources={name: str(amount) for name, amount in (resources or {}).items()},
        )
        self._settings = Settings(port=0, executor=executor)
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
                started.set_result(Operations(running.api, None, str(Path.cwd())))
                await stop.wait()
