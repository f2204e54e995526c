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
from armada_py.scheduler.waves import CALLS_S, Waves
from armada_py.supervision import supervising

_BEAT_S = 0.5
_TICK_S = 0.25
_SILENT_TICKS = 11
"""Counted rather than timed, so that a standby that was itself paused does not mistake that for silence."""
_RESEND_S = 0.25
_MOST_RESENT_PER_S = 400
"""Or the repeats of many waiting heartbeats would keep the leader from answering any."""
_NOBODY = ""
"""No executor can join under this name."""


class Candidate:
    def __init__(self, follower: Follower, index: Index, config: SchedulerConfig, signals: Signals) -> None:
        self._follower = follower
        self._index = index
        self._config = config
        self._signals = signals
        self._silent_ticks = 0
        self._watched_epoch = (0, "")
        """Of the leader whose silence is being counted."""
        self.leader: Scheduler | None = None
        """Ours, while we lead."""

    async def take_over(self) -> None:
        scheduler = Scheduler(self._follower, self._index, self._config)
        with contextlib.suppress(DeposedError):
            await scheduler.lead()
            self.leader = scheduler

    async def run(self) -> None:
        with self._signals.hearing(LeaderBeat, self._on_beat):
            while True:
                await (self._lead(self.leader) if self.leader else self._stand_by())

    async def _lead(self, scheduler: Scheduler) -> None:
        heartbeats = _Heartbeats(scheduler, self._signals, Waves(self._follower.state, CALLS_S))
        try:
            # Before any wait, since an executor in this process is about to send its first.
            with self._signals.hearing(Heartbeat, heartbeats.hear):
                async with supervising() as start:
                    start(self._beat(scheduler))
                    start(heartbeats.answer())
                    await scheduler.run()
        except DeposedError as error:
            logs.warning("standing by", cause=str(error))
        finally:
            self.leader = None
            self._signals.send(LeaderBeat(scheduler.epoch, resigning=True))

    async def _stand_by(self) -> None:
        """Returns as the leader."""
        if counter := self._follower.state.epoch[0]:
            logs.info("standing by", epoch=counter)
        self._watched_epoch, self._silent_ticks = (0, ""), _SILENT_TICKS
        while not self.leader:
            if self._is_vacant():
                try:
                    await self._follower.catch_up()
                    if self._is_vacant():  # A beat may have come while the log was slow to answer.
                        await self.take_over()
                        continue
                except (StorageError, UnavailableError) as error:
                    logs.warning("cannot take over", cause=str(error))
                    self._silent_ticks = 0  # The leader was most likely cut off too, and needs as long to return.
            await asyncio.sleep(_TICK_S * random.uniform(0.9, 1.1))  # Two standbys should not wake as one.
            self._silent_ticks += 1

    def _is_vacant(self) -> bool:
        if self._follower.state.epoch > self._watched_epoch:  # A marker is as good as a beat.
            self._watched_epoch, self._silent_ticks = self._follower.state.epoch, 0
        return self._silent_ticks >= _SILENT_TICKS

    async def _beat(self, scheduler: Scheduler) -> None:
        while True:
            self._signals.send(LeaderBeat(scheduler.epoch))
            await asyncio.sleep(_BEAT_S)

    def _on_beat(self, beat: LeaderBeat) -> None:
        if beat.epoch >= self._follower.state.epoch:
            self._watched_epoch, self._silent_ticks = beat.epoch, _SILENT_TICKS if beat.resigning else 0


class _Heartbeats:
    """Each executor's newest is answered, and each by itself, so that one that waits for a round holds up no other."""

    def __init__(self, scheduler: Scheduler, signals: Signals, waves: Waves) -> None:
        self._scheduler = scheduler
        self._signals = signals
        self._waves = waves
        self._newest: dict[str, Heartbeat] = {}
        self._unanswered: asyncio.Queue[str] = asyncio.Queue()

    def hear(self, heartbeat: Heartbeat) -> None:
        if heartbeat.executor not in self._newest:
            self._unanswered.put_nowait(heartbeat.executor)
        self._newest[heartbeat.executor] = heartbeat

    async def answer(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                group.create_task(self._answer_one(await self._unanswered.get()))

    async def _answer_one(self, executor: str) -> None:
        while True:
            await self._waves.join()
            heartbeat = self._newest[executor]
            with contextlib.suppress(StorageError, UnavailableError, DeposedError):
                term_s = await self._scheduler.heartbeat(executor, heartbeat.leaving)
                self._signals.send(Renewal(heartbeat.nonce, term_s))
            if self._newest[executor] == heartbeat:
                del self._newest[executor]
                return


async def until_decided(signals: Signals) -> None:
    """Waits until the leader has read what the log holds now, and all that it decided before is on the log."""
    await renew(signals, _NOBODY, leaving=True)


async def renew(signals: Signals, executor: str, leaving: bool) -> float:
    """Asks the leader, wherever it runs, to renew an executor's leases, until it answers. Returns the term."""
    heartbeat = Heartbeat(os.urandom(12), executor, leaving)
    answer: asyncio.Future[float] = asyncio.get_running_loop().create_future()

    def hear(renewal: Renewal) -> None:
        if not answer.done():
            answer.set_result(renewal.term_s)

    with signals.hearing(Renewal, hear, about=heartbeat.nonce):
        while not answer.done():
            signals.send(heartbeat)
            await asyncio.wait([answer], timeout=max(_RESEND_S, signals.subjects(Renewal) / _MOST_RESENT_PER_S))
    return answer.result()
