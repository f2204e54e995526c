"""Readiness, as a fold falls behind its log and as the log stops answering."""

import asyncio

import pytest

from armada_py.errors import UnavailableError
from armada_py.events.message import Record
from armada_py.log.follower import Follower
from armada_py.log.memory import MemoryLog
from armada_py.server import vitals as vitals_module
from armada_py.server.vitals import Vitals


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now_s = 100.0

        def monotonic(self):
            return self.now_s

    monkeypatch.setattr(vitals_module, "time", clock := Clock())
    monkeypatch.setattr(vitals_module, "_CATCH_UP_S", 0)
    return clock


@pytest.fixture
async def vitals():
    vitals = Vitals(["scheduler"])
    vitals.follower, vitals.phase = Follower(MemoryLog(2)), ""
    return vitals


async def summary(vitals):
    status = await vitals.status()
    assert status.ready == (not status.problems)
    return status.problems, [(each.folded, each.behind_s) for each in status.partitions]


async def test_a_fold_that_stands_still_is_behind_on_that_partition_and_in_time_not_ready(vitals, clock):
    await vitals.follower.log.append([Record(1, b"")])
    assert await summary(vitals) == ([], [(0, 0), (0, 0)])
    clock.now_s += 4
    assert await summary(vitals) == ([], [(0, 0), (0, 4)])
    clock.now_s += 7
    assert await summary(vitals) == (["it is behind the log"], [(0, 0), (0, 11)])
    await vitals.follower.read_to_end()
    assert await summary(vitals) == ([], [(0, 0), (1, 0)])


async def test_a_fold_that_keeps_up_with_a_busy_log_is_ready_though_never_at_its_end(vitals, clock):
    for count in range(3):
        await vitals.follower.log.append([Record(1, b"")])
        assert await summary(vitals) == ([], [(0, 0), (count, 0)])
        await vitals.follower.read_to_end()
        clock.now_s += 60


async def test_a_log_that_fails_or_is_silent_is_named(vitals, monkeypatch):
    async def refuse():
        raise UnavailableError("the broker is away")

    monkeypatch.setattr(vitals.follower.log, "ends", refuse)
    assert (await summary(vitals))[0] == ["the broker is away"]
    monkeypatch.setattr(vitals.follower.log, "ends", asyncio.Event().wait)
    monkeypatch.setattr(vitals_module, "_PROBE_BOUND_S", 0)
    assert (await summary(vitals))[0] == ["the log does not answer"]
