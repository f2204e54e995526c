"""The one event loop, on a thread of its own, where a process's clients and embedded clusters do their work.

gRPC's asyncio layer is only sound on a single loop, and a caller's own loop may be busy, blocked or absent.
"""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, Coroutine, Generator
from typing import Any, TypeVar

from armada_py.errors import ArmadaError

T = TypeVar("T")

_lock = threading.Lock()
_home: tuple[asyncio.AbstractEventLoop, int] | None = None
"""The loop, and the process that runs it."""
_END: Any = object()


def wait(work: Coroutine[Any, Any, T]) -> T:
    """Runs `work` at home and blocks until it is done. Ctrl-C cancels it."""
    future = asyncio.run_coroutine_threadsafe(work, _loop_for(work))
    try:
        return future.result()
    finally:
        future.cancel()


async def run(work: Coroutine[Any, Any, T]) -> T:
    """The same from any event loop."""
    home = _loop_for(work)
    if asyncio.get_running_loop() is home:
        return await work
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, home))


def iterate(items: AsyncGenerator[T]) -> Generator[T]:
    try:
        while (item := wait(_next(items))) is not _END:
            yield item
    finally:
        _abandon(items)


async def iterate_async(items: AsyncGenerator[T]) -> AsyncGenerator[T]:
    try:
        while (item := await run(_next(items))) is not _END:
            yield item
    finally:
        _abandon(items)


async def _next(items: AsyncGenerator[T]) -> T:
    return await anext(items, _END)


def _abandon(items: AsyncGenerator[Any]) -> None:
    """Closes it without waiting, since this can run while the interpreter shuts down."""

    def close() -> None:
        if not items.ag_running:  # type: ignore[attr-defined]  # Otherwise a cancellation is ending it.
            asyncio.ensure_future(items.aclose())  # noqa: RUF006

    if _home and _home[1] == os.getpid():
        _home[0].call_soon_threadsafe(close)


def _loop_for(work: Coroutine[Any, Any, Any]) -> asyncio.AbstractEventLoop:
    global _home
    if _home is None:
        with _lock:
            if _home is None:
                loop = asyncio.new_event_loop()
                threading.Thread(target=loop.run_forever, name="armada-client", daemon=True).start()
                _home = loop, os.getpid()
    if _home[1] != os.getpid():
        # A forked child has gRPC's state but not its threads, so a call would hang for ever.
        work.close()
        raise ArmadaError('this process was forked after a client was used. Start it with the method "spawn"')
    return _home[0]
