"""A scheduler among others: it stands by, takes over when the leader falls silent, and stands by again if deposed.

This only keeps two leaders from wasting effort. What makes a deposed one harmless is the epoch on the log.
"""

import asyncio
import contextlib
import os
import random

from armada_py import logs
from armada_py.errors import StorageError, UnavailableError
from armada_py.log.follower import Follower
from armada_py.log.signals import Heartbeat, LeaderBeat, Renewal, Signals
from armada_py.policy.config import SchedulerConfig
from armada_py.policy.index import Index
from armada_py.scheduler.loop import DeposedError, Scheduler
from armada_py.supervision import supervising

_BEAT_S = 0.5
_TICK_S = 0.25
_SILENT_TICKS = 11
"""Counted rather than timed, so that a standby that was itself paused does not mistake that for silence."""
_RESEND_S = 0.25


class Candidate:
    def __init__(self, follower: Follower, index: Index, config: SchedulerConfig, signals: Signals) -> None:
        self._follower = follower
        self._index = index
        self._config = config
        self._signals = signals
        self._silent_ticks = 0
        self._heartbeats: dict[str, Heartbeat] = {}
        self._heartbeats_waiting = asyncio.Event()
        self.leader: Scheduler | None = None
        """Ours, while we lead."""

    async def take_over(self) -> None:
        scheduler = Scheduler(self._follower, self._index, self._config)
        with contextlib.suppress(DeposedError):
            await scheduler.lead()
            self.leader = scheduler

    async def run(self) -> None:
        with self._signals.hearing(LeaderBeat, self._on_beat), self._signals.hearing(Heartbeat, self._on_heartbeat):
            while True:
                await (self._lead(self.leader) if self.leader else self._stand_by())

    async def _lead(self, scheduler: Scheduler) -> None:
        try:
            async with supervising() as start:
                start(self._beat(scheduler))
                start(self._renew_leases(scheduler))
                await scheduler.run()
        except DeposedError as error:
            logs.warning("standing by", cause=str(error))
        finally:
            self.leader = None
            self._signals.send(LeaderBeat(scheduler.epoch, resigning=True))

    async def _stand_by(self) -> None:
        epoch = self._follower.state.epoch
        self._silent_ticks = 0 if epoch[0] else _SILENT_TICKS
        if epoch[0]:
            logs.info("standing by", epoch=epoch[0])
        while self._silent_ticks < _SILENT_TICKS:
            await asyncio.sleep(_TICK_S * random.uniform(0.9, 1.1))  # Two standbys should not wake as one.
            self._silent_ticks += 1
        try:
            await self._follower.catch_up()
            # A marker is as good as a beat, and so is a beat that came while the log was slow to answer.
            if self._follower.state.epoch == epoch and self._silent_ticks >= _SILENT_TICKS:
                await self.take_over()
        except (StorageError, UnavailableError) as error:
            logs.warning("cannot take over", cause=str(error))
            await asyncio.sleep(_BEAT_S)

    async def _beat(self, scheduler: Scheduler) -> None:
        while True:
            self._signals.send(LeaderBeat(scheduler.epoch))
            await asyncio.sleep(_BEAT_S)

    async def _renew_leases(self, scheduler: Scheduler) -> None:
        async def answer(heartbeat: Heartbeat) -> None:
            with contextlib.suppress(StorageError, UnavailableError, DeposedError):
                term_s = await scheduler.heartbeat(heartbeat.executor, heartbeat.leaving)
                self._signals.send(Renewal(heartbeat.nonce, term_s))

        while True:
            await self._heartbeats_waiting.wait()
            self._heartbeats_waiting.clear()
            heartbeats, self._heartbeats = self._heartbeats, {}
            await asyncio.gather(*map(answer, heartbeats.values()))

    def _on_beat(self, beat: LeaderBeat) -> None:
        if beat.epoch >= self._follower.state.epoch:
            self._silent_ticks = _SILENT_TICKS - 1 if beat.resigning else 0

    def _on_heartbeat(self, heartbeat: Heartbeat) -> None:
        if self.leader:
            self._heartbeats[heartbeat.executor] = heartbeat
            self._heartbeats_waiting.set()


async def renew(signals: Signals, executor: str, leaving: bool) -> float:
    """Asks the leader, wherever it runs, to renew an executor's leases, until it answers. Returns the term."""
    heartbeat = Heartbeat(os.urandom(12), executor, leaving)
    answer: asyncio.Future[float] = asyncio.get_running_loop().create_future()

    def hear(renewal: Renewal) -> None:
        if renewal.nonce == heartbeat.nonce and not answer.done():
            answer.set_result(renewal.term_s)

    with signals.hearing(Renewal, hear):
        while not answer.done():
            signals.send(heartbeat)
            await asyncio.wait([answer], timeout=_RESEND_S)
    return answer.result()
