"""Schedulers on a log in memory, in an event loop whose clock jumps to the next timer."""

import asyncio
import contextlib
import functools
import selectors
import time

from armada_py.events import build
from armada_py.events.batching import records_of
from armada_py.log.follower import Follower
from armada_py.log.memory import MemoryLog
from armada_py.policy.config import SchedulerConfig
from armada_py.policy.index import Index
from armada_py.scheduler.loop import Scheduler
from tests.histories import PARTITIONS, job_id, registered, submit

TERM_S = 100
JOB = job_id(1)


class Clock(selectors.DefaultSelector):
    now_s = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.now_s += timeout + 1e-6
        return super().select(0)


class Rig:
    def __init__(self, clock):
        self.clock = clock
        self.log = MemoryLog(PARTITIONS)
        self.roles = contextlib.ExitStack()

    def start(self, endless):
        task = asyncio.create_task(endless)
        self.roles.callback(task.cancel)
        return task

    async def lead(self, term_s=TERM_S):
        """Starts a scheduler with a fold of its own, as another process would have."""
        self.follower = Follower(self.log)
        index = Index(self.follower.state)
        self.scheduler = Scheduler(self.follower, index, SchedulerConfig(lease_timeout_s=term_s))
        self.roles.enter_context(self.follower.listening(index.update))
        self.start(self.follower.run())
        await self.scheduler.lead()
        self.running = self.start(self.scheduler.run())

    async def publish(self, *events, queue="default", job_set="s"):
        await self.log.append(records_of([build.sequence(queue, job_set, events, time.time_ns())], PARTITIONS))

    async def with_a_leased_job(self, **spec):
        await self.lead()
        await self.scheduler.heartbeat("n1", False)
        await self.publish(registered("n1", cpu=1), queue="", job_set="")
        await self.publish(submit(1, **spec))
        await self.scheduler.settle()

    def hold_next_append(self):
        """Until the event that this returns is set."""
        append, released = self.log.append, asyncio.Event()

        async def delayed(records):
            self.log.append = append
            await released.wait()
            return await append(records)

        self.log.append = delayed
        return released

    async def beat_for(self, seconds):
        for _ in range(seconds // 10):
            assert await self.scheduler.heartbeat("n1", False) == TERM_S
            await asyncio.sleep(10)

    @property
    def runs(self):
        return [run.state for run in self.follower.state.find(JOB).runs]

    @property
    def status(self):
        return self.follower.state.control.executors["n1"].status


def in_virtual_time(test):
    @functools.wraps(test)
    def run(rig, **parameters):
        loop = asyncio.SelectorEventLoop(rig.clock)
        loop.time = lambda: rig.clock.now_s
        with asyncio.Runner(loop_factory=lambda: loop) as runner, rig.roles:
            runner.run(test(rig, **parameters))

    return run
