"""The one event loop, on a thread of its own, where a process's clients and embedded clusters do their work.

gRPC's asyncio layer is only sound on a single loop, and a caller's own loop may be busy, blocked or absent.
"""

import asyncio
import functools
import os
import threading
from collections.abc import AsyncGenerator, Coroutine, Generator
from typing import Any, TypeVar

T = TypeVar("T")

_lock = threading.Lock()
_END: Any = object()


def wait(work: Coroutine[Any, Any, T]) -> T:
    """Runs `work` at home and blocks until it is done. Ctrl-C cancels it."""
    future = asyncio.run_coroutine_threadsafe(work, _loop())
    try:
        return future.result()
    finally:
        future.cancel()


async def run(work: Coroutine[Any, Any, T]) -> T:
    """The same from any event loop."""
    home = _loop()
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

    _loop().call_soon_threadsafe(close)


def _loop() -> asyncio.AbstractEventLoop:
    with _lock:
        return _loop_of(os.getpid())  # A forked child has its parent's loop, but not the thread that runs it.


@functools.cache
def _loop_of(_pid: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="armada-client", daemon=True).start()
    return loop
