"""The keeper's own life: starting, detaching, adoption, and the sweep after its death."""

import asyncio
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from armada_py.errors import StorageError, UnavailableError
from armada_py.executor.keeper import files, handle, journal, processes
from armada_py.executor.keeper.messages import Cause, Ended, Held, Started
from armada_py.executor.keeper.sweep import sweep
from tests.executor.keeper_rig import FOREVER, IGNORES_TERM, Rig, daemon, open_rig, program, shell
from tests.waiting import eventually, is_gone

DIE = "os.kill(os.getpid(), signal.SIGKILL)"


@pytest.fixture
async def rig(tmp_path):
    async with open_rig(tmp_path / "executor") as rig:
        yield rig


@pytest.fixture
def bystander():
    """Starts processes that are no run's."""
    started = []

    def start(**env):
        started.append(subprocess.Popen(["sleep", "300"], env=os.environ | env, start_new_session=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


async def test_an_idle_keeper_is_gone_when_close_returns(rig):
    await rig.attach()
    await rig.keeper.close()
    assert not psutil.pid_exists(rig.keeper.pid)
    assert rig.losses == 0


async def test_results_come_again_until_they_are_forgotten(rig):
    await rig.attach()
    ended = await rig.run(shell("exit 3"), gpus=["1"])
    await rig.run(program("true"), run_id="forgotten")
    rig.keeper.forget("forgotten")
    await rig.keeper.close()
    await rig.attach()
    assert (rig.keeper.held, rig.reports) == ({"run": Held(["1"])}, [])
    await rig.ended()
    assert rig.reports == [Started("run", ended.started_ns), ended]
    rig.keeper.forget("run")
    await rig.keeper.close()
    assert (await rig.attach()).keeper.held == {}


async def test_runs_of_a_killed_executor_are_adopted_with_their_exit_codes(rig, tmp_path):
    job = "echo $$; until [ -e {0}/{1} ]; do sleep 0.01; done; echo bye; exit {1}"
    starts = [f"rig.start('{code}', shell({job.format(tmp_path, code)!r}), gpus=['{code}'])" for code in (3, 4)]
    executor = rig.executor(f"{'; '.join(starts)}; await rig.started('4'); {DIE}", stdout=subprocess.PIPE)
    # This returns only if the keeper does not hold the executor's pipe open.
    assert (executor.communicate()[0], executor.returncode) == (b"", -signal.SIGKILL)
    [first], [second] = await rig.pids("3"), await rig.pids("4")
    (tmp_path / "3").touch()
    await eventually(lambda: is_gone(first))
    await rig.attach()
    assert rig.keeper.held == {"3": Held(["3"]), "4": Held(["4"])}
    assert (await rig.ended("3")).exit_code == 3
    await rig.started("4")
    assert rig.of(Ended, "4") == []
    (tmp_path / "4").touch()
    assert ((await rig.ended("4")).exit_code, rig.output("4")) == (4, f"{second}\nbye\n")


async def test_the_lease_is_enforced_after_the_executor_is_killed(rig):
    renew = "rig.keeper.renew(time.monotonic() + 0.5); await asyncio.sleep(0)"
    executor = rig.executor(f"rig.start('run', shell({IGNORES_TERM!r})); await rig.pids(); {renew}; {DIE}")
    assert executor.wait() == -signal.SIGKILL
    [pid] = await rig.pids()
    await eventually(lambda: is_gone(pid))
    await rig.attach()
    assert (await rig.ended()).cause == Cause.LEASE_EXPIRED


async def test_an_executor_that_reads_nothing_does_not_hold_the_keeper_up(rig):
    await rig.attach()
    rig.start("run", shell(f"echo $$; {FOREVER}"))
    [pid] = await rig.pids()
    # Their reports are several times what the socket can hold.
    run_ids = [f"{number}{'x' * 20_000}" for number in range(50)]
    asyncio.get_running_loop().remove_reader(rig.keeper._socket)
    for run_id in run_ids:
        rig.start(run_id, program("true"))
    rig.keeper.renew(time.monotonic() + 0.5)
    await eventually(lambda: is_gone(pid))
    asyncio.get_running_loop().add_reader(rig.keeper._socket, rig.keeper._receive)
    await eventually(lambda: all(rig.of(Ended, run_id) for run_id in run_ids))


async def test_jobs_get_default_signals_and_the_executors_umask_and_file_limit(rig):
    prelude = (
        "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 200)); os.umask(0o027)\n"
        "for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGCHLD): signal.signal(number, signal.SIG_IGN)\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGCHLD])"
    )
    script = (
        "import os, resource, signal as s; print(oct(os.umask(0)), resource.getrlimit(resource.RLIMIT_NOFILE), "
        "s.pthread_sigmask(s.SIG_BLOCK, []), s.getsignal(s.SIGHUP) == s.getsignal(s.SIGQUIT) == s.SIG_DFL)"
    )
    assert rig.executor(f"await rig.run(python({script!r})); await rig.keeper.close()", prelude).wait() == 0
    assert rig.output() == "0o27 (64, 200) set() True\n"


async def test_running_out_of_descriptors_fails_only_the_runs_that_do_not_fit(rig):
    prelude = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (32, 80))"
    body = f"[rig.start(str(n), shell({FOREVER!r})) for n in range(40)]; await rig.ended('39')"
    assert rig.executor(body, prelude).wait() == 0
    await rig.attach()
    for number in range(40):
        rig.keeper.stop(str(number))
    results = [await rig.ended(str(number)) for number in range(40)]
    assert {ended.cause for ended in results[:20]} == {Cause.STOPPED}
    assert results[-1].message == 'program "sh" could not be started: Too many open files'


async def test_a_full_disk_loses_output_and_not_the_run(rig):
    prelude = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    body = "await rig.run(shell('head -c 500000 /dev/zero; exit 3')); await rig.keeper.close()"
    assert rig.executor(body, prelude).wait() == 0
    await rig.attach()
    assert ((await rig.ended()).exit_code, rig.output()) == (3, "")


async def test_the_keeper_has_no_secrets_and_no_modules_from_the_current_folder(rig, tmp_path, monkeypatch):
    (tmp_path / "msgspec.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ".")
    monkeypatch.setenv("ARMADA_TOKEN", "secret")
    keeper = psutil.Process((await rig.attach()).keeper.pid)
    assert (keeper.cwd(), os.getsid(keeper.pid)) == ("/", keeper.pid)
    assert "ARMADA_TOKEN" not in keeper.environ()


def test_the_keeper_imports_nothing_heavy():
    script = "import sys, armada_py.executor.keeper.__main__; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert modules & {"msgspec", "asyncio", "structlog", "grpc", "google.protobuf", "psutil", "yaml"} == {"msgspec"}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the scheduler's counts for another process")
async def test_an_idle_keeper_sleeps(rig):
    await (await rig.attach()).run(program("true"))
    keeper = psutil.Process(rig.keeper.pid)
    await eventually(lambda: keeper.status() == psutil.STATUS_SLEEPING)
    switches = keeper.num_ctx_switches()
    await asyncio.sleep(0.3)  # Nothing is meant to happen, so there is no condition to wait on.
    assert sum(keeper.num_ctx_switches()) - sum(switches) <= 1


async def test_a_deep_folder_works_from_another_thread(tmp_path):
    async def run():
        async with open_rig(tmp_path / ("deep" * 30) / ("deeper" * 30)) as rig:
            await rig.attach()
            rig.start("run", shell(FOREVER))
            await rig.keeper.close()
            await rig.attach()
            rig.keeper.stop("run")
            return await rig.ended()

    assert (await asyncio.to_thread(asyncio.run, run())).cause == Cause.STOPPED


async def test_a_second_executor_waits_its_turn_and_loses_no_result(rig):
    async def take_a_turn(run_id):
        async with open_rig(rig.folder) as other:
            await (await other.attach()).run(program("true"), run_id=run_id)
            await other.keeper.close()
            other._processes.clear()  # The keeper may have gone on to serve the next one.
            return len(other.keeper.held)

    assert sorted(await asyncio.gather(*map(take_a_turn, "abcd"))) == [0, 1, 2, 3]


async def test_a_keeper_on_its_way_out_is_waited_for(rig):
    rig.folder.mkdir()
    with (rig.folder / files.LOCK).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        attaching = asyncio.create_task(rig.attach())
        assert (await asyncio.wait([attaching], timeout=0.3))[1] == {attaching}
    await attaching
    assert (await rig.run(program("true"))).cause == Cause.SUCCEEDED


async def test_a_keeper_in_use_is_an_error_after_a_while(rig, monkeypatch):
    await rig.attach()
    monkeypatch.setattr(handle, "_CONNECT_TIMEOUT_S", 0.1)
    with pytest.raises(UnavailableError, match="another executor"):
        await Rig(rig.folder).attach()
    assert (await rig.run(program("true"))).cause == Cause.SUCCEEDED


async def test_another_protocol_is_refused(rig, monkeypatch):
    monkeypatch.setattr(handle, "PROTOCOL_VERSION", 99)
    with pytest.raises(UnavailableError, match="protocol 1, and this release speaks 99"):
        await rig.attach()
    await eventually(lambda: not (rig.folder / files.SOCKET).exists())


async def test_newer_results_are_refused_and_torn_ones_passed_over(rig):
    rig.folder.mkdir()
    (rig.folder / files.RESULTS).write_bytes(b"armada-results 2\n\x90")
    with pytest.raises(StorageError, match="another release"):
        await rig.attach()
    (rig.folder / files.RESULTS).write_bytes(b"armada-results 1\n\x91")
    assert (await rig.attach()).keeper.held == {}
    assert "is damaged" in (rig.folder / files.ERRORS).read_text()


async def test_a_detached_keeper_whose_folder_is_deleted_stops_everything(rig):
    await rig.attach()
    rig.start("run", shell(f"echo $$; {FOREVER}"), outlives_lease=True)
    [pid], old_keeper = await rig.pids(), rig.keeper.pid
    await rig.keeper.close()
    assert not is_gone(pid)
    shutil.rmtree(rig.folder)
    await rig.attach()
    await eventually(lambda: not psutil.pid_exists(old_keeper))
    assert is_gone(pid)
    assert ((rig.folder / files.SOCKET).exists(), (rig.folder / files.RESULTS).exists()) == (True, False)


async def test_a_sweep_kills_exactly_the_runs_that_it_is_given(rig):
    await rig.attach()
    marked, unmarked, spared = map(rig.run_id, ("marked", "unmarked", "spared"))
    rig.start(marked, shell(f"{daemon(IGNORES_TERM)}; {IGNORES_TERM}"))
    rig.start(unmarked, program("env", "-i", "/bin/sh", "-c", f"(sleep 300 & echo $!); {IGNORES_TERM}"))
    rig.start(spared, shell(IGNORES_TERM))
    doomed = await rig.pids(marked, 2) + await rig.pids(unmarked, 2)
    [survivor] = await rig.pids(spared)
    os.kill(rig.keeper.pid, signal.SIGKILL)
    await eventually(lambda: rig.losses == 1)
    # A new keeper must not cost the sweep its journal.
    await (await rig.attach()).run(program("true"))
    assert not any(map(is_gone, doomed))
    await sweep(rig.folder, [marked, unmarked])
    assert all(map(is_gone, doomed))
    assert not is_gone(survivor)
    assert [path.name for path in rig.folder.glob("work/*")] == [spared]


async def test_a_sweep_finds_a_process_that_the_journal_missed(rig, bystander):
    rig.folder.mkdir()
    missed, other = bystander(ARMADA_RUN_ID=rig.run_id("run")), bystander(ARMADA_RUN_ID=rig.run_id("run") + "0")
    await sweep(rig.folder, [rig.run_id("run")])
    assert (missed.poll(), other.poll()) == (-signal.SIGKILL, None)


async def test_a_sweep_spares_a_pid_that_was_given_out_again(tmp_path, bystander):
    reused, rebooted, ours = bystander(), bystander(), bystander()
    journal.Journal(tmp_path).append("journalled", rebooted.pid, processes.clock_s())
    path = tmp_path / files.JOURNAL
    path.write_bytes(path.read_bytes().replace(b"armada-journal 1 ", b"armada-journal 1 another-boot"))
    await sweep(tmp_path, ["journalled"])
    writer = journal.Journal(tmp_path)
    writer.append("journalled", reused.pid, processes.clock_s() - 60)
    writer.append("journalled", ours.pid, processes.clock_s())
    await sweep(tmp_path, ["journalled"])
    assert (reused.poll(), rebooted.poll(), ours.poll()) == (None, None, -signal.SIGKILL)


def test_the_journal_stays_small_and_keeps_the_living(tmp_path):
    writer = journal.Journal(tmp_path)
    writer.append("living", os.getpid(), 1.5)
    for number in range(10_000):
        writer.append("dead", 10**7 + number, 2.5)
    entries = journal.read_journal(tmp_path)
    assert entries[0] == (os.getpid(), 1.5, "living")
    assert len(entries) < 5000


@pytest.mark.skipif(sys.platform != "linux", reason="compares with /proc")
def test_both_readers_of_the_process_table_agree(bystander):
    pid = bystander().pid
    for process in (processes.from_proc(pid), processes.from_psutil(pid)):
        assert process._replace(born_s=0, resident_bytes=0) == (pid, os.getpid(), pid, pid, 0, 0, False)
    assert 0 <= processes.clock_s() - processes.from_proc(pid).born_s < 30
    assert processes.from_proc(10**7) is processes.from_psutil(10**7) is None
