"""Who leads. Time is virtual, so the bounds here are the protocol's own and not the machine's."""

import asyncio

from armada_py.errors import UnavailableError
from armada_py.events import pb
from armada_py.log.follower import Follower
from armada_py.log.signals import Heartbeat, Renewal, Signals
from armada_py.policy.config import SchedulerConfig
from armada_py.policy.index import Index
from armada_py.scheduler.candidate import Candidate, renew, until_decided
from armada_py.scheduler.waves import CALLS_S
from tests.histories import registered, submit
from tests.scheduler.rig import TERM_S, in_virtual_time

TAKEOVER_S = 3.5


async def hearing(rig):
    signals = Signals(rig.log)
    await signals.listen()
    return signals


class Process:
    @classmethod
    async def started(cls, rig):
        self = cls()
        rig.follower = self.follower = Follower(rig.log)
        await self.follower.read_to_end()
        index = Index(self.follower.state)
        rig.roles.enter_context(self.follower.listening(index.update))
        self.signals = await hearing(rig)
        self.candidate = Candidate(self.follower, index, SchedulerConfig(lease_timeout_s=TERM_S), self.signals)
        rig.start(self.follower.run())
        self.running = rig.start(self.candidate.run())
        await asyncio.sleep(0.01)
        return self

    @property
    def leads(self):
        return self.candidate.leader is not None

    def mute(self):
        self.signals.send = lambda _: None

    def kill(self):
        self.mute()
        self.running.cancel()


@in_virtual_time
async def test_the_first_leads_at_once_and_a_standby_writes_nothing(rig):
    first = await Process.started(rig)
    assert first.leads
    ends = await rig.log.ends()
    second = await Process.started(rig)
    await asyncio.sleep(600)
    assert (first.leads, second.leads, await rig.log.ends()) == (True, False, ends)


@in_virtual_time
async def test_each_takeover_is_as_quick_as_the_first(rig):
    alive = [await Process.started(rig) for _ in range(6)]
    while len(alive) > 1:
        await asyncio.sleep(60)
        (leader,) = [each for each in alive if each.leads]
        alive.remove(leader)
        leader.kill()
        await asyncio.sleep(TAKEOVER_S)
        assert sum(each.leads for each in alive) == 1


@in_virtual_time
async def test_a_leader_that_stops_hands_over_at_once(rig):
    first, second = await Process.started(rig), await Process.started(rig)
    first.running.cancel()
    await asyncio.sleep(0.3)
    assert second.leads


@in_virtual_time
async def test_a_deposed_leader_stands_by_and_can_lead_again(rig):
    first, second = await Process.started(rig), await Process.started(rig)
    first.mute()
    await asyncio.sleep(600)
    assert (first.leads, second.leads, first.follower.state.epoch[0]) == (False, True, 2)
    second.kill()
    await asyncio.sleep(TAKEOVER_S)
    assert first.leads


@in_virtual_time
async def test_a_pause_of_everything_deposes_nobody(rig):
    first, second = await Process.started(rig), await Process.started(rig)
    rig.clock.now_s += 600
    await asyncio.sleep(60)
    assert (first.leads, second.leads, second.follower.state.epoch[0]) == (True, False, 1)


@in_virtual_time
async def test_a_standby_keeps_trying_while_the_log_is_away(rig):
    async def away(_records):
        raise UnavailableError("no broker")

    first, second = await Process.started(rig), await Process.started(rig)
    append, rig.log.append = rig.log.append, away
    first.kill()
    await asyncio.sleep(60)
    assert not second.leads
    rig.log.append = append
    await asyncio.sleep(TAKEOVER_S)
    assert second.leads


@in_virtual_time
async def test_a_heartbeat_is_answered_by_the_next_leader(rig):
    first, _ = await Process.started(rig), await Process.started(rig)
    first.kill()
    assert await asyncio.wait_for(renew(await hearing(rig), "n1", False), TAKEOVER_S + 0.5) == TERM_S


@in_virtual_time
async def test_an_executor_that_waits_for_a_round_holds_up_no_other(rig):
    await Process.started(rig)
    signals = await hearing(rig)
    await rig.publish(registered("n1", cpu=1), queue="", job_set="")
    await asyncio.sleep(2 * TERM_S)
    assert rig.status == pb.EXECUTOR_LOST
    rig.hold_next_append()
    waiting = rig.start(renew(signals, "n1", False))
    await asyncio.sleep(1)
    assert await asyncio.wait_for(renew(signals, "n2", False), 1) == TERM_S
    assert not waiting.done()


@in_virtual_time
async def test_decisions_under_way_can_be_waited_for(rig):
    await Process.started(rig)
    await rig.publish(submit(1))
    released = rig.hold_next_append()
    waiting = rig.start(until_decided(await hearing(rig)))
    await asyncio.sleep(60)
    assert not waiting.done()
    released.set()
    await asyncio.wait_for(waiting, 1)


async def with_executors(rig, count):
    names = [f"n{number}" for number in range(count)]
    await rig.publish(*(registered(name, cpu=1) for name in names), queue="", job_set="")
    return names


@in_virtual_time
async def test_many_heartbeats_share_the_leaders_looks_at_the_log_and_a_few_never_wait(rig):
    await Process.started(rig)
    signals, clock, ends, looks = await hearing(rig), rig.clock, rig.log.ends, set()

    async def noted():
        looks.add(round(clock.now_s, 2))  # An adapter asks once for all who ask together.
        return await ends()

    async def wait_s(name, after_s):
        await asyncio.sleep(after_s)
        sent_s = clock.now_s
        assert await renew(signals, name, False) == TERM_S
        return clock.now_s - sent_s

    async def waits_s(names):
        await asyncio.sleep(1)
        looks.clear()
        return await asyncio.gather(*(wait_s(name, number / 200) for number, name in enumerate(names[:200])))

    rig.log.ends = noted
    assert max(await waits_s(await with_executors(rig, 20))) < 0.001
    assert max(await waits_s(await with_executors(rig, 1000))) < 1.1 * CALLS_S
    assert len(looks) <= 1 / CALLS_S + 2


@in_virtual_time
async def test_with_no_leader_many_executors_repeat_their_heartbeats_at_a_bounded_rate(rig):
    signals, heard = await hearing(rig), []
    waiting = [rig.start(renew(signals, name, False)) for name in await with_executors(rig, 1000)]
    await asyncio.sleep(1)
    with signals.hearing(Heartbeat, heard.append):
        await asyncio.sleep(10)
    assert 1000 < len(heard) <= 4000
    await Process.started(rig)
    assert await asyncio.wait_for(asyncio.gather(*waiting), 3) == [TERM_S] * 1000
    assert not signals.subjects(Renewal)
