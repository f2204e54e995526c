"""For the roles that must outlast an outage: trying until it succeeds."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from armada_py import logs
from armada_py.errors import StorageError, UnavailableError

T = TypeVar("T")

_FIRST_DELAY_S = 0.05
_LONGEST_DELAY_S = 1.0


async def persistently(
    what: str,
    attempt: Callable[[], Awaitable[T]],
    despite: tuple[type[Exception], ...] = (StorageError, UnavailableError),
) -> T:
    delay_s = _FIRST_DELAY_S
    while True:
        try:
            return await attempt()
        except despite as error:
            if delay_s == _FIRST_DELAY_S:
                logs.warning(f"cannot {what}; trying until it works", cause=str(error))
        await asyncio.sleep(delay_s)
        delay_s = min(delay_s * 2, _LONGEST_DELAY_S)
