"""Calls from one process to the real service in another, in place of gRPC."""

import asyncio
import contextlib
from collections import deque

from armada_py.errors import ArmadaError, UnavailableError
from armada_py.server.service import DirectApi
from tests.simulation.kernel import settle
from tests.simulation.weather import Link

_END = object()


class Network:
    def __init__(self, world):
        self._world = world
        self._servers = {}

    @contextlib.asynccontextmanager
    async def serve(self, gate, _folder, _settings):
        process = asyncio.get_running_loop()
        self._servers[process] = DirectApi(gate._core)
        try:
            yield process.name, process.name
        finally:
            del self._servers[process]

    async def call(self, request):
        async def answer(api, send):
            send(await api.call(request))

        with self._connection(answer) as connection:
            return await connection.receive()

    async def stream(self, request):
        async def answer(api, send):
            async with contextlib.aclosing(api.stream(request)) as answers:
                async for each in answers:
                    send(each)
            send(_END)

        with self._connection(answer) as connection:
            while (each := await connection.receive()) is not _END:
                yield each

    def _connection(self, answer):
        """Each goes to any server, as through a load balancer."""
        if not asyncio.get_running_loop().is_alive:
            raise asyncio.CancelledError
        if not self._servers:
            raise UnavailableError("no server is up")
        server = self._world.rng.choice(list(self._servers))
        return contextlib.closing(_Connection(self._world, server, self._servers[server], answer))


class _Connection:
    def __init__(self, world, server, api, answer):
        self._world, self._kernel, self._weather = world, world.kernel, world.weather
        self._caller, self._server = asyncio.get_running_loop(), server
        self._arrived = deque()
        self._waiting = self._task = None
        self._last_arrival_s = 0
        self._is_broken = False
        if self._weather.brings("a broken call"):
            self._break()
        else:
            self._kernel.after(self._delay_s(), self._begin, api, answer)

    async def receive(self):
        if not self._arrived:
            self._waiting = self._caller.create_future()
            await self._waiting
        if isinstance(answer := self._arrived.popleft(), Exception):
            raise answer
        return answer

    def close(self):
        """A request that is still on its way is carried out all the same."""
        self._is_broken = True
        if self._task and not self._task.done():
            self._server.after(self._delay_s(), self._task.cancel)

    def _begin(self, api, answer):
        if self._server.is_alive:
            self._task = self._server.create_task(answer(api, self._send))
            self._task.add_done_callback(self._on_done)
        else:
            self._break()

    def _on_done(self, task):
        if task.cancelled() or not self._server.is_alive:
            self._break()
        elif isinstance(error := task.exception(), ArmadaError):
            self._send(error)
        elif error:
            self._kernel.fail(error)

    def _send(self, answer):
        if not self._server.is_alive or self._weather.brings("a broken call"):
            self._break()
        else:
            self._transmit(answer)

    def _break(self):
        self._transmit(UnavailableError("the connection broke"))
        self._is_broken = True

    def _transmit(self, answer):
        if not self._is_broken:
            now_s = self._kernel.now_s
            self._last_arrival_s = max(self._last_arrival_s + 1e-6, now_s + self._delay_s())
            self._caller.after(self._last_arrival_s - now_s, self._arrive, answer)

    def _arrive(self, answer):
        self._arrived.append(answer)
        if self._waiting:
            settle(self._waiting)

    def _delay_s(self):
        cut_s = self._weather.cut_for_s(self._server.host, Link.CALLS)
        return self._weather.delay_s(self._caller.host, Link.CALLS) + cut_s
