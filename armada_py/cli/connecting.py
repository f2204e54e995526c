"""How a command reaches the service: through a server, or straight from a data folder that has none."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from armada_py.api import calls
from armada_py.client.remote import RemoteApi, Target

R = TypeVar("R")

_STARTING_RETRY_S = 0.05


@contextlib.asynccontextmanager
async def connected(target: Target, *, only_reads: bool = False) -> AsyncIterator[calls.Api]:
    if not target.address:
        await until_not_starting(target)
    if only_reads and not target.address and not target.folder.address():
        from armada_py.cli.settings import settings_from
        from armada_py.server.backends import Backends
        from armada_py.server.core import read_stored
        from armada_py.server.service import DirectApi

        async with read_stored(Backends.of_existing(target.folder, settings_from(None, {}))) as core:
            yield DirectApi(core)
    else:
        async with contextlib.aclosing(RemoteApi(target)) as api:
            yield api


async def until_not_starting(target: Target) -> None:
    """A server holds its folder while it reads the log, and has an address only after."""
    while target.folder.is_held() and not target.folder.address():  # noqa: ASYNC110 - another process's state
        await asyncio.sleep(_STARTING_RETRY_S)


def with_api(
    url: str | None, data: str | None, work: Callable[[calls.Api], Awaitable[R]], *, only_reads: bool = False
) -> R:
    async def connect_and_work() -> R:
        async with connected(Target(url, None, data), only_reads=only_reads) as api:
            return await work(api)

    return asyncio.run(connect_and_work())


def call(url: str | None, data: str | None, request: calls.Call[R], *, only_reads: bool = False) -> R:
    return with_api(url, data, lambda api: api.call(request), only_reads=only_reads)
