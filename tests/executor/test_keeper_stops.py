"""Stops, timeouts and leases: a run is over only when all of its processes are."""

import asyncio
import os
import signal
import sys
import time

import psutil
import pytest

from armada_py.executor.keeper.lease import Lease
from armada_py.executor.keeper.messages import Cause, Ended
from tests.executor.keeper_rig import FOREVER, IGNORES_TERM, daemon, open_rig, program, shell
from tests.waiting import eventually, is_gone

needs_subreaper = pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the keeper")

WAIT_UNTIL_UP = "until [ -e up ]; do sleep 0.01; done"


@pytest.fixture
async def rig(tmp_path):
    async with open_rig(tmp_path / "executor") as rig:
        yield await rig.attach()


async def test_a_stopped_run_gets_one_term_and_time_to_clean_up(rig):
    rig.start("run", shell("trap 'sleep 0.2 && echo clean; exit 0' TERM; echo $$; while :; do sleep 0.01; done"))
    [pid] = await rig.pids()
    rig.keeper.stop("run")
    ended = await rig.ended()
    assert (ended.cause, ended.exit_code, rig.output(stream=1)) == (Cause.STOPPED, 0, f"{pid}\nclean\n")


async def test_kill_follows_the_grace_and_reaches_grandchildren(rig):
    rig.start("run", shell(f"{daemon(IGNORES_TERM)}; sh -c '{IGNORES_TERM}' & {IGNORES_TERM}"), grace_s=0.3)
    pids = await rig.pids(count=3)
    stopped_ns = time.time_ns()
    rig.keeper.stop("run")
    ended = await rig.ended()
    assert (ended.cause, ended.exit_code, ended.signal) == (Cause.STOPPED, 137, signal.SIGKILL)
    assert ended.at_ns - stopped_ns >= 0.3e9
    assert all(map(is_gone, pids))


async def test_a_suspended_job_is_woken_to_take_its_term(rig):
    rig.start("run", shell("trap 'exit 7' TERM; echo $$; kill -STOP $$"))
    [pid] = await rig.pids()
    await eventually(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    rig.keeper.stop("run")
    assert (await rig.ended()).exit_code == 7


async def test_a_stop_that_is_read_with_its_start_spawns_nothing(rig):
    keeper = psutil.Process(rig.keeper.pid)
    keeper.suspend()
    await eventually(lambda: keeper.status() == psutil.STATUS_STOPPED)
    rig.start("run", shell("echo ran"))
    rig.keeper.stop("run")
    rig.keeper.stop("unknown")
    asyncio.get_running_loop().call_soon(keeper.resume)  # Behind the write of the stops.
    ended = await rig.ended()
    assert (ended.cause, ended.started_ns, ended.exit_code) == (Cause.STOPPED, 0, None)


async def test_a_stop_does_not_undo_an_exit(rig):
    rig.start("run", shell("echo $$; trap '' TERM; sleep 300 & echo $!"), grace_s=0.5)
    leader, child = await rig.pids(count=2)
    await eventually(lambda: is_gone(leader))
    rig.keeper.stop("run")
    assert (await rig.ended()).cause == Cause.SUCCEEDED
    assert is_gone(child)


async def test_a_sidecar_stays_while_a_stopped_main_command_cleans_up(rig):
    loop = "echo $$; while :; do sleep 0.01; done"
    sidecar = shell(f"trap 'echo sidecar; exit' TERM; {loop}", sidecar=True)
    rig.start("run", shell(f"trap 'sleep 0.1; echo main; exit' TERM; {loop}"), init=[sidecar])
    await rig.pids(count=2)
    rig.keeper.stop("run")
    await rig.ended()
    assert rig.output(stream=1).split()[2:] == ["main", "sidecar"]


@needs_subreaper
async def test_what_a_short_job_leaves_behind_ends_with_it_and_not_with_its_neighbour(rig):
    rig.start("neighbour", shell(f"{daemon(f'echo $$; {FOREVER}')}; {FOREVER}"))
    [neighbours] = await rig.pids("neighbour")
    scripts = ["sleep 300 & echo $!", "setsid sleep 300 & echo $!", "(setsid sleep 300 & echo $!)"] * 5
    for number, script in enumerate(scripts):
        assert (await rig.run(shell(script), run_id=str(number), grace_s=1)).cause == Cause.SUCCEEDED
        assert is_gone(*await rig.pids(str(number)))
    assert not is_gone(neighbours)


@needs_subreaper
async def test_an_orphan_with_no_mark_goes_with_the_last_run_that_could_have_made_it(rig):
    rig.start("other", shell(FOREVER))
    await rig.started("other")
    rig.start("run", shell(f"{daemon(f'echo $$; {FOREVER}', keeps_env=False)}; {FOREVER}"))
    [orphan] = await rig.pids()
    rig.keeper.stop("other")
    await rig.ended("other")
    assert not is_gone(orphan)
    rig.keeper.stop("run")
    await rig.ended()
    assert is_gone(orphan)


async def test_what_an_init_command_leaves_behind_is_gone_before_the_next_starts(rig):
    init = shell(f"{daemon(f'echo $$ > pid; touch up; {FOREVER}')}; {WAIT_UNTIL_UP}; sleep 0.1")
    ended = await rig.run(shell("test -s pid && ! kill -0 $(cat pid)"), init=[init])
    assert ended.cause == Cause.SUCCEEDED


async def test_a_timeout_stops_the_run(rig):
    before_ns = time.time_ns()
    ended = await rig.run(shell(FOREVER), timeout_s=0.2)
    assert (ended.cause, ended.exit_code) == (Cause.TIMEOUT, 143)
    assert ended.message == "ran longer than its timeout of 0.2 s"
    assert ended.at_ns - before_ns >= 0.2e9
    assert (await rig.run(program("sleep", "0.01"), run_id="patient", timeout_s=1e18)).cause == Cause.SUCCEEDED


async def test_runs_are_dead_by_the_deadline_unless_they_outlive_it(rig):
    for name in ("run", "stopping", "outlives"):
        rig.start(name, shell(IGNORES_TERM), outlives_lease=name == "outlives")
    pids = {name: (await rig.pids(name))[0] for name in ("run", "stopping", "outlives")}
    rig.keeper.stop("stopping")
    deadline_ns = time.time_ns() + 2 * 10**9
    rig.keeper.renew(time.monotonic() + 2)
    for name, cause in (("run", Cause.LEASE_EXPIRED), ("stopping", Cause.STOPPED)):
        ended = await rig.ended(name)
        assert (ended.cause, ended.signal) == (cause, signal.SIGKILL)
        assert deadline_ns - 0.3e9 < ended.at_ns < deadline_ns
    assert {name for name, pid in pids.items() if not is_gone(pid)} == {"outlives"}


async def test_a_renewal_moves_the_deadline(rig):
    rig.keeper.renew(time.monotonic() + 0.2)
    rig.start("run", program("sleep", "0.3"))
    rig.keeper.renew(time.monotonic() + 300)
    assert (await rig.ended()).cause == Cause.SUCCEEDED


async def test_nothing_that_needs_a_lease_starts_after_the_deadline(rig):
    rig.keeper.renew(time.monotonic() - 1)
    ended = await rig.run(shell("echo ran"))
    assert (ended.cause, ended.started_ns, ended.output_bytes) == (Cause.LEASE_EXPIRED, 0, 0)
    assert (await rig.run(program("true"), run_id="outlives", outlives_lease=True)).cause == Cause.SUCCEEDED


def test_a_long_grace_is_cut_to_fit_the_lease():
    lease = Lease(deadline=1100, now=1000)
    assert (lease.kill_at, lease.term_at(grace_s=5), lease.term_at(grace_s=3600)) == (1099, 1094, 1079)


async def test_a_terminated_keeper_stops_its_runs_and_saves_their_results(rig):
    rig.start("run", shell(f"echo $$; {FOREVER}"), outlives_lease=True)
    [pid] = await rig.pids()
    os.kill(rig.keeper.pid, signal.SIGTERM)
    await eventually(lambda: rig.losses)
    [ended] = rig.of(Ended)
    assert (ended.cause, ended.signal, is_gone(pid)) == (Cause.LEASE_EXPIRED, signal.SIGTERM, True)
    await rig.attach()
    assert await rig.ended() == ended
