"""The loop on a log in memory, in an event loop whose clock jumps to the next timer."""

import asyncio
import contextlib
import functools
import selectors
import time

import pytest

from armada_py.errors import UnavailableError
from armada_py.events import build, pb
from armada_py.events.batching import records_of
from armada_py.log.follower import Follower
from armada_py.log.memory import MemoryLog
from armada_py.policy.config import SchedulerConfig
from armada_py.policy.index import Index
from armada_py.scheduler.loop import DeposedError, Scheduler
from tests.histories import PARTITIONS, START_NS, job_id, registered, submit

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

    async def lead(self):
        """Starts a scheduler with a fold of its own, as another process would have."""
        self.follower = Follower(self.log)
        index = Index(self.follower.state)
        self.scheduler = Scheduler(self.follower, index, SchedulerConfig(lease_timeout_s=TERM_S))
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
    def run(rig):
        loop = asyncio.SelectorEventLoop(rig.clock)
        loop.time = lambda: rig.clock.now_s
        with asyncio.Runner(loop_factory=lambda: loop) as runner, rig.roles:
            runner.run(test(rig))

    return run


@pytest.fixture
def rig(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(time, "time_ns", lambda: START_NS + int(clock.now_s * build.NS_PER_S))
    return Rig(clock)


@in_virtual_time
async def test_a_submit_is_leased_without_waiting_for_any_timer(rig):
    await rig.with_a_leased_job()
    assert rig.runs == ["leased"]
    assert rig.clock.now_s < 0.001


@in_virtual_time
async def test_an_idle_system_writes_nothing(rig):
    await rig.with_a_leased_job()
    ends = await rig.log.ends()
    await rig.beat_for(20 * TERM_S)
    assert await rig.log.ends() == ends


@in_virtual_time
async def test_an_unknown_queue_is_rejected_without_further_events(rig):
    await rig.lead()
    await rig.publish(submit(1), queue="missing")
    await rig.scheduler.settle()
    assert rig.follower.state.find(JOB).outcome == "rejected"


@in_virtual_time
async def test_an_alarm_ends_a_lifetime(rig):
    await rig.lead()
    await rig.publish(submit(1, lifetime=500))
    await asyncio.sleep(499)
    assert rig.follower.state.find(JOB).state == "queued"
    await asyncio.sleep(2)
    assert rig.follower.state.find(JOB).outcome == "failed"


@in_virtual_time
async def test_a_silent_executor_keeps_its_lease_for_a_whole_term_and_gets_work_again_once_heard(rig):
    await rig.with_a_leased_job()
    await asyncio.sleep(TERM_S - 1)
    assert (rig.status, rig.runs) == (pb.EXECUTOR_SILENT, ["leased"])
    await asyncio.sleep(2)
    assert (rig.status, rig.runs) == (pb.EXECUTOR_LOST, ["expired"])
    await rig.beat_for(10)
    assert (rig.status, rig.runs) == (pb.EXECUTOR_READY, ["expired", "leased"])


@in_virtual_time
async def test_an_executor_that_is_leaving_gets_no_work_at_once(rig):
    await rig.with_a_leased_job()
    await rig.scheduler.heartbeat("n1", True)
    await rig.scheduler.settle()
    assert (rig.status, rig.runs) == (pb.EXECUTOR_SILENT, ["leased"])


async def expires_after_a_fresh_term(rig):
    await asyncio.sleep(TERM_S - 1)
    assert rig.runs == ["leased"]
    await asyncio.sleep(2)
    assert rig.runs == ["expired"]


@in_virtual_time
async def test_a_scheduler_that_was_paused_grants_a_fresh_term(rig):
    await rig.with_a_leased_job()
    rig.clock.now_s += 5 * TERM_S
    await expires_after_a_fresh_term(rig)


@in_virtual_time
async def test_a_scheduler_that_was_down_grants_a_fresh_term(rig):
    await rig.with_a_leased_job()
    rig.roles.close()
    await asyncio.sleep(5 * TERM_S)
    await rig.lead()
    await expires_after_a_fresh_term(rig)


@in_virtual_time
async def test_a_deposed_leader_stops_and_renews_nothing(rig):
    await rig.with_a_leased_job()
    old, old_running = rig.scheduler, rig.running
    await rig.lead()
    with pytest.raises(DeposedError):
        await old.heartbeat("n1", False)
    with pytest.raises(DeposedError):
        await old_running
    assert [partition.epoch[0] for partition in rig.follower.state.partitions] == [2] * PARTITIONS


@in_virtual_time
async def test_decisions_that_a_deposed_leader_had_under_way_are_void(rig):
    await rig.with_a_leased_job()
    append, released, old_running = rig.log.append, asyncio.Event(), rig.running

    async def delayed(records):
        rig.log.append = append
        await released.wait()
        return await append(records)

    await rig.publish(submit(2))
    rig.log.append = delayed
    await asyncio.sleep(1)
    await rig.lead()
    await rig.scheduler.settle()
    late = []
    with rig.follower.listening(late.extend):
        released.set()
        with pytest.raises(DeposedError):
            await old_running
        await rig.follower.catch_up()
    assert [folded.void for folded in late] == [True]


@in_virtual_time
async def test_an_append_that_failed_but_was_stored_makes_no_second_run(rig):
    await rig.with_a_leased_job(retries=1)
    append, attempts = rig.log.append, []

    async def fails_every_other_time(records):
        cursors = await append(records)
        attempts.append(records)
        if len(attempts) % 2:
            raise UnavailableError("timed out")
        return cursors

    run = rig.follower.state.find(JOB).runs[0]
    await rig.publish(build.run_failed(JOB, run.id, pb.Error(terminal=True)))
    rig.log.append = fails_every_other_time
    await rig.scheduler.settle()
    assert (rig.runs, len(attempts)) == (["failed", "leased"], 4)
