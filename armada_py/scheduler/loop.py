"""Lead, then: wait for a change, decide, publish, and wait until the decisions have been folded."""

import asyncio
import math
import time
from collections.abc import Sequence

import msgspec

from armada_py import logs
from armada_py.errors import ArmadaError
from armada_py.events import Event, EventSequence, build, ids, pb
from armada_py.events.message import CONTROL_PARTITION, Record
from armada_py.histogram import Histogram
from armada_py.log.follower import Follower
from armada_py.log.protocol import MAX_PAYLOAD_BYTES
from armada_py.log.retrying import persistently
from armada_py.policy.config import SchedulerConfig, config_from
from armada_py.policy.index import Index
from armada_py.policy.rounds import Facts, decide
from armada_py.scheduler.epochs import epoch_after
from armada_py.scheduler.liveness import Liveness
from armada_py.state.fold import Folded
from armada_py.state.model import Control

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
        self._next_round_over = asyncio.Event()
        self._verdicts: dict[str, pb.ExecutorStatus] = {}
        """Those of the round under way, which may not have been folded yet."""
        self._promise_ends_s = math.inf
        """When the longer leases of an earlier leader are over, if there are any."""
        self._strangers: set[str] = set()
        self._wake_ns: int | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self.deciding, self.publishing = Histogram(), Histogram()

    @property
    def epoch(self) -> tuple[int, str]:
        return self._epoch.counter, self._epoch.leader

    async def lead(self) -> None:
        """Fences off every earlier leader. Nothing is decided until all the markers have been read back."""
        await self._follower.catch_up()
        counter, leader = epoch_after(*self._state.epoch)
        self._epoch = pb.Epoch(counter=counter, leader=leader)
        now_ns = time.time_ns()
        markers = [(each.index, build.marker(each.index, self._epoch, now_ns)) for each in self._state.partitions]
        await self._follower.reach(await self._follower.log.append(self._records(markers)))
        self._check_leading()
        # Until this moment an earlier leader could renew leases, and for longer than we do. The log goes on showing
        # that term while they last, for the sake of whoever leads after us.
        term_s, now_s = self._config.lease_timeout_s, self._loop.time()
        config_json = self._state.control.config_json
        has_renewed = config_json != Control().config_json  # None does before it has written its term.
        promised_s = config_from(config_json).lease_timeout_s if has_renewed else 0
        self._liveness = Liveness(term_s, now_s, promised_s)
        self._promise_ends_s = now_s + promised_s if promised_s > term_s else math.inf
        await self._configure(max(term_s, promised_s))
        self._check_leading()
        logs.info("leading", epoch=counter)

    async def run(self) -> None:
        try:
            with self._follower.listening(self._on_batch):
                while True:
                    self._changed.clear()
                    round_over, self._next_round_over = self._next_round_over, asyncio.Event()
                    await self._keep_house()
                    is_busy = await self._round()
                    round_over.set()
                    if not is_busy:
                        self._set_alarm()
                        self._idle.set()
                        await self._changed.wait()
        finally:
            if self._alarm:
                self._alarm.cancel()

    async def heartbeat(self, executor: str, leaving: bool) -> float:
        """Renews the executor's leases. Returns for how many seconds, counted from when it sent the heartbeat.

        One that is `leaving` is answered once every lease that it will get is on the log.
        """
        # A leader that was paused must find out that it is deposed before it promises anything.
        await self._follower.catch_up()
        self._check_leading()
        while True:
            self._liveness.heard(executor, self._loop.time(), leaving=leaving)
            if leaving or self._statuses(executor) - {pb.EXECUTOR_READY}:
                self._liveness.check_soon(self._loop.time())
                self._wake()
            if leaving or pb.EXECUTOR_LOST in self._statuses(executor):
                await self._next_round_over.wait()
            # While the log calls it lost, any leader may give up its runs, so it must not start them.
            if pb.EXECUTOR_LOST not in self._statuses(executor):
                return self._config.lease_timeout_s

    async def settle(self) -> None:
        """Waits until there is nothing left to decide about what the log holds now."""
        await self._follower.catch_up()
        await self._idle.wait()

    async def _round(self) -> bool:
        """Returns whether there may be more to do at once."""
        self._check_leading()
        began_s = self._loop.time()
        verdicts = self._verdicts = self._liveness.verdicts(self._state.control.executors, began_s)
        plan = decide(self._index, Facts(self._rounds + 1, time.time_ns(), self._settled, ids.new_run_seed(), verdicts))
        self.deciding.add((decided_s := self._loop.time()) - began_s)
        self._wake_ns = plan.wake_ns
        seen = tuple(partition.ordinal for partition in self._state.partitions) if plan.unsettled else None
        if plan.sequences:
            self._rounds += 1
            await self._publish(plan.sequences)
            self.publishing.add(self._loop.time() - decided_s)
        self._verdicts = {}
        if seen:
            await persistently("read the log", self._follower.catch_up)
            self._settled = seen
        return bool(plan.sequences or seen)

    async def _keep_house(self) -> None:
        if self._loop.time() >= self._promise_ends_s:
            self._promise_ends_s = math.inf
            await self._configure(self._config.lease_timeout_s)
        # Another system's log can hold runs of executors that never joined us. Once registered, they can be lost.
        for name in sorted(self._index.runs.keys() - self._state.control.executors.keys() - self._strangers):
            if self._index.runs.get(name) and len(name) < MAX_PAYLOAD_BYTES // 8:
                self._strangers.add(name)
                await self._control(build.executor_registered(name, "", {}))

    async def _configure(self, lease_timeout_s: float) -> None:
        config = msgspec.structs.replace(self._config, lease_timeout_s=lease_timeout_s)
        if (config_json := msgspec.json.encode(config).decode()) != self._state.control.config_json:
            await self._control(Event(schedulerConfigured=pb.SchedulerConfigured(config_json=config_json)))

    async def _control(self, event: Event) -> None:
        at_ns = max(time.time_ns(), self._state.partitions[CONTROL_PARTITION].horizon_ns)
        await self._publish([(CONTROL_PARTITION, build.control([event], at_ns))])

    async def _publish(self, sequences: Sequence[tuple[int, EventSequence]]) -> None:
        """Returns once they have been folded."""
        records = self._records(sequences)
        await self._follower.reach(await persistently("store decisions", lambda: self._follower.log.append(records)))

    def _records(self, sequences: Sequence[tuple[int, EventSequence]]) -> list[Record]:
        for _, sequence in sequences:
            sequence.epoch.CopyFrom(self._epoch)
        return [Record(partition, each.SerializeToString(), each.job_set_name) for partition, each in sequences]

    def _statuses(self, executor: str) -> set[int]:
        """The folded one, and the one on its way to the log."""
        known = self._state.control.executors.get(executor)
        return {known.status, self._verdicts.get(executor, known.status)} if known else set()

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
        when_s = min(self._liveness.next_check_s, self._promise_ends_s)
        if self._wake_ns is not None:
            when_s = min(when_s, now_s + min((self._wake_ns - time.time_ns()) / build.NS_PER_S, _LONGEST_SLEEP_S))
        # An alarm that rings early only costs an empty round, and is cheaper than setting one after every round.
        if self._alarm and now_s < self._alarm.when() <= when_s:
            return
        if self._alarm:
            self._alarm.cancel()
        self._alarm = self._loop.call_at(when_s, self._wake) if when_s < math.inf else None
