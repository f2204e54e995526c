"""Lead, then: wait for a change, decide, publish, and wait until the decisions have been folded."""

import asyncio
import math
import time
import uuid
from collections.abc import Sequence

import msgspec

from armada_py import logs
from armada_py.errors import ArmadaError
from armada_py.events import Event, EventSequence, build, ids, pb
from armada_py.events.message import CONTROL_PARTITION, Record
from armada_py.log.follower import Follower
from armada_py.log.retrying import persistently
from armada_py.policy.config import SchedulerConfig, config_from
from armada_py.policy.index import Index
from armada_py.policy.rounds import Facts, decide, next_deadline_ns
from armada_py.scheduler.liveness import Liveness
from armada_py.state.fold import Folded

_LONGEST_SLEEP_S = 60
"""Deadlines are by the wall clock, which can jump while we sleep."""


class DeposedError(ArmadaError):
    """A scheduler with a higher epoch has written to the log."""


class Scheduler:
    def __init__(self, follower: Follower, index: Index, config: SchedulerConfig) -> None:
        """`index` is of the follower's state, and is kept up to date by the caller."""
        self._follower = follower
        self._state = follower.state
        self._index = index
        self._config = config
        self._loop = asyncio.get_running_loop()
        self._liveness = Liveness(config.lease_timeout_s, self._loop.time())
        self._epoch = pb.Epoch()
        self._rounds = 0
        self._settled = (0,) * len(self._state.partitions)
        self._changed = asyncio.Event()
        self._idle = asyncio.Event()
        self._round_over = asyncio.Event()
        self._alarm: asyncio.TimerHandle | None = None

    @property
    def epoch(self) -> tuple[int, str]:
        return self._epoch.counter, self._epoch.leader

    async def lead(self) -> None:
        """Fences off every earlier leader. Nothing is decided until all the markers have been read back."""
        await self._follower.catch_up()
        counter = self._state.epoch[0] + 1
        # An earlier leader may have promised longer leases than we do.
        promised_s = config_from(self._state.control.config_json).lease_timeout_s if counter > 1 else 0
        self._liveness = Liveness(self._config.lease_timeout_s, self._loop.time(), promised_s)
        self._epoch = pb.Epoch(counter=counter, leader=str(uuid.uuid4()))
        now_ns = time.time_ns()
        sequences = [(each.index, build.marker(each.index, self._epoch, now_ns)) for each in self._state.partitions]
        config_json = msgspec.json.encode(self._config).decode()
        if config_json != self._state.control.config_json:
            configured = Event(schedulerConfigured=pb.SchedulerConfigured(config_json=config_json))
            sequences.append((CONTROL_PARTITION, build.control([configured], now_ns)))
        await self._follower.reach(await self._follower.log.append(self._records(sequences)))
        self._check_leading()
        logs.info("leading", epoch=counter)

    async def run(self) -> None:
        try:
            with self._follower.listening(self._on_batch):
                while True:
                    self._changed.clear()
                    is_busy = await self._round()
                    self._round_over.set()
                    self._round_over.clear()
                    if not is_busy:
                        self._set_alarm()
                        self._idle.set()
                        await self._changed.wait()
        finally:
            if self._alarm:
                self._alarm.cancel()

    async def heartbeat(self, executor: str, leaving: bool) -> float:
        """Renews the executor's leases. Returns for how many seconds, counted from when it sent the heartbeat."""
        # A leader that was paused must find out that it is deposed before it promises anything.
        await self._follower.catch_up()
        self._check_leading()
        self._liveness.heard(executor, self._loop.time(), leaving=leaving)
        known = self._state.control.executors.get(executor)
        if known and known.status != (pb.EXECUTOR_SILENT if leaving else pb.EXECUTOR_READY):
            self._liveness.check_soon(self._loop.time())
            self._wake()
        # Its runs may be being given up at this moment, and it must learn of that before it starts any of them.
        while (known := self._state.control.executors.get(executor)) and known.status == pb.EXECUTOR_LOST:
            await self._round_over.wait()
        return self._config.lease_timeout_s

    async def settle(self) -> None:
        """Waits until there is nothing left to decide about what the log holds now."""
        await self._follower.catch_up()
        await self._idle.wait()

    async def _round(self) -> bool:
        """Returns whether there may be more to do at once."""
        self._check_leading()
        verdicts = self._liveness.verdicts(self._state.control.executors, self._loop.time())
        plan = decide(self._index, Facts(self._rounds + 1, time.time_ns(), self._settled, ids.new_run_seed(), verdicts))
        seen = tuple(partition.ordinal for partition in self._state.partitions) if plan.unsettled else None
        if plan.sequences:
            self._rounds += 1
            records = self._records(plan.sequences)
            await self._follower.reach(
                await persistently("store decisions", lambda: self._follower.log.append(records))
            )
        if seen:
            await persistently("read the log", self._follower.catch_up)
            self._settled = seen
        return bool(plan.sequences or seen)

    def _records(self, sequences: Sequence[tuple[int, EventSequence]]) -> list[Record]:
        for _, sequence in sequences:
            sequence.epoch.CopyFrom(self._epoch)
        return [Record(partition, each.SerializeToString(), each.job_set_name) for partition, each in sequences]

    def _check_leading(self) -> None:
        if self._epoch.counter and self._state.epoch > self.epoch:
            raise DeposedError(f"another scheduler has taken over this log, with epoch {self._state.epoch[0]}")

    def _on_batch(self, batch: list[Folded]) -> None:
        if any(folded.control for folded in batch):
            self._liveness.check_soon(self._loop.time())
        self._wake()

    def _wake(self) -> None:
        self._idle.clear()
        self._changed.set()

    def _set_alarm(self) -> None:
        now_s = self._loop.time()
        when_s = self._liveness.next_check_s
        if (deadline_ns := next_deadline_ns(self._index)) is not None:
            when_s = min(when_s, now_s + min((deadline_ns - time.time_ns()) / build.NS_PER_S, _LONGEST_SLEEP_S))
        # An alarm that rings early only costs an empty round, and is cheaper than setting one after every round.
        if self._alarm and now_s < self._alarm.when() <= when_s:
            return
        if self._alarm:
            self._alarm.cancel()
        self._alarm = self._loop.call_at(when_s, self._wake) if when_s < math.inf else None
