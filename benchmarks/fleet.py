"""Executors that run nothing. Each has its own token and connection, and makes the calls that a real one makes."""

import asyncio
import collections
import random
import time
from collections.abc import Callable, Coroutine

from armada_py.api import token_calls
from armada_py.api.executor_calls import FollowLeases, Identity, Join, Lease, Renew
from armada_py.client.remote import RemoteApi, Target
from armada_py.events import Event, build, pb
from armada_py.executor import reports
from armada_py.log.retrying import persistently

RENEW_EVERY_S = 5
_JOINING_AT_ONCE = 250
_RESULT = pb.RunResult(exit_code=0, peak_memory_bytes=1 << 30, cpu_ms=60_000)


class Fleet:
    def __init__(self, url: str, slots: int) -> None:
        self._url = url
        self._slots = slots
        self._random = random.Random(0)
        self._executors: list[_Executor] = []
        self.running: list[tuple[_Executor, Lease]] = []
        self.refills_s: list[float] = []
        """For each slot that was freed and is taken again, how long that took."""

    @property
    def free_slots(self) -> int:
        return len(self._executors) * self._slots - len(self.running)

    def enrol(self, name: str) -> Event:
        """Returns the making of its token, for the log."""
        token = token_calls.new_token()
        api = RemoteApi(Target(self._url, token, None, is_executor=True))
        self._executors.append(_Executor(self, api, Identity(name, name)))
        digest = token_calls.digest_of(token)
        return Event(tokenIssued=pb.TokenIssued(digest=digest, name=name, user=name, executor_id=name))

    async def join(self, start: Callable[[Coroutine[None, None, None]], None]) -> None:
        """Their heartbeats are spread evenly from then on."""
        joining = asyncio.Semaphore(_JOINING_AT_ONCE)

        async def join_one(executor: _Executor) -> None:
            async with joining:
                await executor.api.call(Join(executor.who, {"cpu": 1000 * self._slots, "memory": 1000 << 40}))
                await executor.api.call(Renew(executor.who))
            start(executor.renew(self._random.uniform(0, RENEW_EVERY_S)))
            start(executor.follow())
            start(executor.outbox.run())

        await asyncio.gather(*map(join_one, self._executors))

    def end_runs(self, count: int) -> None:
        """Picks them at random, so few share an executor, a call or a job set."""
        running = self.running
        for _ in range(count):
            at = self._random.randrange(len(running))
            running[at], running[-1] = running[-1], running[at]
            executor, lease = running.pop()
            executor.outbox.put(build.run_succeeded(lease.job_id, lease.run_id, _RESULT))
            executor.freed_s.append(time.monotonic())

    async def aclose(self) -> None:
        await asyncio.gather(*(each.api.aclose() for each in self._executors))


class _Executor:
    def __init__(self, fleet: Fleet, api: RemoteApi, who: Identity) -> None:
        self._fleet = fleet
        self.api = api
        self.who = who
        self.outbox = reports.Outbox(api, who)
        self.freed_s: collections.deque[float] = collections.deque()

    async def renew(self, first_s: float) -> None:
        await asyncio.sleep(first_s)
        while True:
            await persistently("renew its leases", lambda: self.api.call(Renew(self.who)))
            await asyncio.sleep(RENEW_EVERY_S)

    async def follow(self) -> None:
        known: set[str] = set()
        async for orders in self.api.stream(FollowLeases(self.who)):
            known.difference_update(orders.ended)
            for lease in orders.leases:
                if lease.stop:
                    raise RuntimeError(f"a run on {self.who.name} was stopped: {lease.stop.message}")
                if lease.run_id not in known:
                    known.add(lease.run_id)
                    self._start(lease)

    def _start(self, lease: Lease) -> None:
        self.outbox.put(reports.assigned(lease), urgent=False)
        self.outbox.put(reports.running(lease), urgent=False)
        self._fleet.running.append((self, lease))
        if self.freed_s:
            self._fleet.refills_s.append(time.monotonic() - self.freed_s.popleft())
