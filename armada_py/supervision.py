"""Running tasks together, so that the failure of one stops the rest and comes out as itself."""

import asyncio
import contextlib
import gc
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator


@contextlib.contextmanager
def bare_errors() -> Iterator[None]:
    """Raises a task group's first error in place of the group, so that callers can catch it by its type."""
    try:
        yield
    except BaseExceptionGroup as errors:
        error: BaseException = errors
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from error.__cause__


@contextlib.asynccontextmanager
async def supervising() -> AsyncIterator[Callable[[Coroutine[None, None, None]], None]]:
    """A task group for endless tasks: they are cancelled when the block ends."""
    tasks: list[asyncio.Task[None]] = []
    with bare_errors():
        async with asyncio.TaskGroup() as group:
            yield lambda endless: tasks.append(group.create_task(endless))
            for task in tasks:
                task.cancel()


def collect_garbage_rarely() -> None:
    """For a process that is ours alone. By default the collector takes a seventh of a busy scheduler's time."""
    gc.set_threshold(100_000, 10, 10)


def return_free_memory() -> None:
    """glibc keeps what a burst of work has freed, unless it is asked."""
    if sys.platform == "linux":
        import ctypes

        with contextlib.suppress(AttributeError, OSError):
            ctypes.CDLL(None).malloc_trim(0)
