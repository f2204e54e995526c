"""What the pages show: a running cluster, or some moment of a recording."""

import contextlib
import time
from collections.abc import AsyncIterator
from typing import NamedTuple, Protocol

from armada_py.server.auth.callers import Caller
from armada_py.server.gate import Gate


class Extent(NamedTuple):
    name: str
    start_ns: int
    end_ns: int


class Scene(NamedTuple):
    gate: Gate
    now_ns: int


class Stage(Protocol):
    recording: Extent | None

    async def identify(self, authorization: str) -> Caller: ...

    def scene(self, at: str) -> contextlib.AbstractAsyncContextManager[Scene]:
        """`at` is the URL's, or empty."""
        ...


class Live:
    def __init__(self, gate: Gate) -> None:
        self.recording: Extent | None = None
        self._gate = gate

    async def identify(self, authorization: str) -> Caller:
        return await self._gate.identify(authorization)

    @contextlib.asynccontextmanager
    async def scene(self, at: str) -> AsyncIterator[Scene]:
        yield Scene(self._gate, time.time_ns())
