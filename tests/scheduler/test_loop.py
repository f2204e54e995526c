"""One leader: its rounds, its leases and its fence."""

import asyncio

import pytest

from armada_py.errors import StorageError, UnavailableError
from armada_py.events import Event, build, pb
from armada_py.events.message import Record
from armada_py.log.follower import Follower
from armada_py.policy.config import SchedulerConfig, config_from
from armada_py.policy.index import Index
from armada_py.scheduler import loop
from armada_py.scheduler.epochs import epoch_after
from armada_py.scheduler.loop import DeposedError, Scheduler
from tests.histories import PARTITIONS, START_NS, registered, run_id, submit
from tests.scheduler.rig import JOB, TERM_S, in_virtual_time

LAST_COUNTER = 2**64 - 1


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


@pytest.mark.parametrize(("at_most_once", "state"), [(False, "queued"), (True, "failed")])
@in_virtual_time
async def test_a_removed_executor_that_is_out_of_reach_keeps_its_runs_for_a_whole_term(rig, at_most_once, state):
    await rig.with_a_leased_job(at_most_once=at_most_once)
    job = rig.follower.state.find(JOB)
    await rig.publish(build.run_assigned(JOB, job.runs[0].id, "n1", "n1", "default"))
    await rig.publish(Event(executorDeleted={"executor_id": "n1"}), queue="", job_set="")
    await asyncio.sleep(TERM_S - 1)
    assert job.state == "pending"
    await asyncio.sleep(2)
    assert (job.state, job.live_runs) == (state, [])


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
    old_running = rig.running
    await rig.publish(submit(2))
    released = rig.hold_next_append()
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


@in_virtual_time
async def test_a_term_is_counted_from_when_the_old_leader_could_renew_no_more(rig):
    await rig.with_a_leased_job()
    old, released = rig.scheduler, rig.hold_next_append()
    taking_over = rig.start(rig.lead())
    await asyncio.sleep(15)
    assert await old.heartbeat("n1", False) == TERM_S
    released.set()
    await taking_over
    await expires_after_a_fresh_term(rig)


@in_virtual_time
async def test_a_leader_that_got_no_further_than_its_markers_has_promised_nothing(rig):
    await rig.log.append([Record(0, build.marker(0, pb.Epoch(counter=1, leader="gone"), START_NS).SerializeToString())])
    await rig.with_a_leased_job()
    await expires_after_a_fresh_term(rig)


@in_virtual_time
async def test_a_longer_lease_is_honoured_by_every_later_leader_and_then_forgotten(rig):
    await rig.with_a_leased_job()
    await rig.lead(term_s=10)
    await rig.lead(term_s=10)
    await expires_after_a_fresh_term(rig)
    assert config_from(rig.follower.state.control.config_json).lease_timeout_s == 10


@in_virtual_time
async def test_a_longer_lease_of_a_rival_that_led_while_our_markers_were_on_their_way_is_honoured(rig, monkeypatch):
    names = iter(["slow", "quick"])
    monkeypatch.setattr(loop, "epoch_after", lambda counter, _: (counter + 1, next(names)))
    released = rig.hold_next_append()
    slow = Scheduler(follower := Follower(rig.log), index := Index(follower.state), SchedulerConfig(lease_timeout_s=10))
    rig.roles.enter_context(follower.listening(index.update))
    rig.start(follower.run())
    taking_over = rig.start(slow.lead())
    await asyncio.sleep(1)
    await rig.with_a_leased_job()
    released.set()
    await taking_over
    assert (slow.epoch, rig.scheduler.epoch) == ((1, "slow"), (1, "quick"))
    rig.running.cancel()
    rig.start(slow.run())
    await expires_after_a_fresh_term(rig)


@in_virtual_time
async def test_an_executor_that_joins_an_old_leader_is_not_taken_for_lost(rig):
    await rig.lead()
    await asyncio.sleep(5 * TERM_S)
    await rig.publish(registered("n1", cpu=1), queue="", job_set="")
    await rig.scheduler.settle()
    assert rig.status == pb.EXECUTOR_READY


@in_virtual_time
async def test_no_lease_is_renewed_while_a_verdict_of_loss_is_on_its_way(rig):
    await rig.with_a_leased_job()
    await asyncio.sleep(TERM_S - 1)
    released = rig.hold_next_append()
    await asyncio.sleep(2)
    heartbeat = rig.start(rig.scheduler.heartbeat("n1", False))
    await asyncio.sleep(TERM_S)  # By now that heartbeat is itself too old to count.
    assert not heartbeat.done()
    released.set()
    assert await asyncio.wait_for(heartbeat, 1) == TERM_S
    assert rig.status == pb.EXECUTOR_READY


@in_virtual_time
async def test_a_farewell_is_answered_after_the_last_lease_is_on_the_log(rig):
    await rig.lead()
    await rig.publish(registered("n1", cpu=1), queue="", job_set="")
    await rig.publish(submit(1), build.validated(JOB))
    released = rig.hold_next_append()
    await asyncio.sleep(1)
    asyncio.get_running_loop().call_later(1, released.set)
    await rig.scheduler.heartbeat("n1", True)
    assert (rig.status, rig.runs) == (pb.EXECUTOR_SILENT, ["leased"])


@in_virtual_time
async def test_leases_are_renewed_while_the_log_takes_no_writes(rig):
    async def full(_records):
        raise StorageError("the disk is full")

    await rig.with_a_leased_job()
    await asyncio.sleep(TERM_S / 2)
    rig.log.append = full
    await rig.beat_for(3 * TERM_S)
    assert (rig.status, rig.runs) == (pb.EXECUTOR_SILENT, ["leased"])


@pytest.mark.parametrize("name", ["theirs", ""])
@pytest.mark.parametrize("before_the_leader", [True, False])
@in_virtual_time
async def test_a_run_on_an_executor_that_never_joined_expires(rig, name, before_the_leader):
    if not before_the_leader:
        await rig.lead()
        await asyncio.sleep(5 * TERM_S)
    await rig.publish(submit(1), build.leased(JOB, run_id(1), name, "node", "pool", 1))
    if before_the_leader:
        await rig.lead()
    await expires_after_a_fresh_term(rig)
    assert rig.follower.state.find(JOB).state == "queued"


@in_virtual_time
async def test_a_stranger_that_cannot_be_registered_does_not_keep_the_leader_writing(rig):
    await rig.publish(submit(1), build.leased(JOB, run_id(1), "x" * 2000, "node", "pool", 1))
    await rig.lead()
    await rig.scheduler.settle()
    ends = await rig.log.ends()
    await asyncio.sleep(2 * TERM_S)
    assert await rig.log.ends() == ends


@in_virtual_time
async def test_leaders_still_fence_each_other_once_the_counter_is_used_up(rig):
    epoch = pb.Epoch(counter=LAST_COUNTER, leader="zzz")
    marker = build.marker(1, epoch, START_NS)
    marker.epoch.CopyFrom(epoch)
    await rig.log.append([Record(1, marker.SerializeToString())])
    await rig.with_a_leased_job()
    assert rig.runs == ["leased"]
    old = rig.scheduler
    await rig.lead()
    with pytest.raises(DeposedError):
        await old.heartbeat("n1", False)


@pytest.mark.parametrize("counter", [0, LAST_COUNTER - 1, LAST_COUNTER])
@pytest.mark.parametrize("leader", ["", "\U0010ffff\n", f"+899999999998+{run_id(1)}", f"+999999999999+{run_id(1)}"])
def test_epochs_rise_without_growing(counter, leader):
    epochs = [(counter, leader)]
    for _ in range(200):
        epochs.append(epoch_after(*epochs[-1]))
    assert epochs == sorted(set(epochs))
    assert epochs[-1][0] <= LAST_COUNTER
    assert len(epochs[-1][1]) < 150
