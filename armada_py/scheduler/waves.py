"""Serving many executors in waves, so that they share each look at the log's ends, each append and each round."""

import asyncio
from collections.abc import Callable

from armada_py.state.model import State

CALLS_S = 0.05
HEARTBEATS_S = 0.25
JOINS_S = 0.5
"""Every process arranges all the nodes anew for each batch of joins."""
ENDS_S = 0.5
"""News that a run has ended waits this long for the lease that takes its place, to share its message."""

_MANY_EXECUTORS = 1000
_FEW_EXECUTORS = 20


def _fitted_s(wait_s: float, state: State) -> float:
    """Each wait here is that of a cluster with many executors. It shrinks with fewer, and a few never wait."""
    count = len(state.control.executors)
    return wait_s * min(count / _MANY_EXECUTORS, 1) if count > _FEW_EXECUTORS else 0


class Waves:
    def __init__(self, state: State, period_s: float) -> None:
        self._state = state
        self._period_s = period_s
        self._due_s = 0.0
        self._next: asyncio.Event | None = None

    async def join(self) -> None:
        """Returns with the next wave, which is at once if the last was a period ago."""
        if not _fitted_s(self._period_s, self._state):
            return
        if self._next is None:
            self._next = asyncio.Event()
            asyncio.get_running_loop().call_at(self._due_s, self._release, self._next)
        await self._next.wait()

    def _release(self, wave: asyncio.Event) -> None:
        self._due_s, self._next = asyncio.get_running_loop().time() + _fitted_s(self._period_s, self._state), None
        wave.set()


class Hold:
    """A wait that begins when it is first asked about, and calls `wake` when it is over."""

    def __init__(self, state: State, wait_s: float, wake: Callable[[], None]) -> None:
        self._state = state
        self._wait_s = wait_s
        self._wake = wake
        self._timer: asyncio.TimerHandle | None = None
        self._has_rung = False

    def is_over(self) -> bool:
        if self._timer is None and (wait_s := _fitted_s(self._wait_s, self._state)):
            self._timer = asyncio.get_running_loop().call_later(wait_s, self._ring)
        return self._timer is None or self._has_rung

    def reset(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._has_rung = None, False

    def _ring(self) -> None:
        self._has_rung = True
        self._wake()
