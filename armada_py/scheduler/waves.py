"""Serving many executors in waves, so that they share each look at the log's ends, each append and each round."""

import asyncio

from armada_py.state.model import State

CALLS_S = 0.05
JOINS_S = 0.5
"""Every process arranges all the nodes anew for each batch of joins."""

_MANY_EXECUTORS = 1000
_FEW_EXECUTORS = 20


class Waves:
    def __init__(self, state: State, period_s: float) -> None:
        """The period is that of a cluster with many executors. It shrinks with fewer, and a few never wait."""
        self._state = state
        self._period_s = period_s
        self._due_s = 0.0
        self._next: asyncio.Event | None = None

    async def join(self) -> None:
        """Returns with the next wave, which is at once if the last was a period ago."""
        if len(self._state.control.executors) <= _FEW_EXECUTORS:
            return
        if self._next is None:
            self._next = asyncio.Event()
            asyncio.get_running_loop().call_at(self._due_s, self._release, self._next)
        await self._next.wait()

    def _release(self, wave: asyncio.Event) -> None:
        period_s = self._period_s * min(len(self._state.control.executors) / _MANY_EXECUTORS, 1)
        self._due_s, self._next = asyncio.get_running_loop().time() + period_s, None
        wave.set()
