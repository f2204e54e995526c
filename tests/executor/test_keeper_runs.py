"""What a run starts with, and how its end is reported."""

import os
import signal
import sys
import time

import psutil
import pytest

from armada_py.executor.keeper.messages import Cause, Ended, Output, Started
from tests.executor.keeper_rig import FOREVER, MI, open_rig, program, python, shell
from tests.waiting import eventually, is_gone


@pytest.fixture
async def rig(tmp_path):
    async with open_rig(tmp_path / "executor") as rig:
        yield await rig.attach()


async def test_a_run_reports_its_start_its_output_and_its_end(rig):
    before_ns = time.time_ns()
    ended = await rig.run(shell("echo out; echo error >&2"))
    assert (ended.cause, ended.exit_code, ended.signal, ended.output_bytes) == (Cause.SUCCEEDED, 0, 0, 10)
    assert (type(rig.reports[0]), type(rig.reports[1]), rig.reports[-1]) == (Started, Output, ended)
    assert before_ns < rig.reports[0].at_ns == ended.started_ns < ended.at_ns < time.time_ns()
    assert (rig.output(stream=1), rig.output(stream=2)) == ("out\n", "error\n")


async def test_exit_codes_and_signals(rig):
    for script, expected in {
        "exit 3": (3, 0, "exited with code 3"),
        "ulimit -c 0; kill -SEGV $$": (139, signal.SIGSEGV, "killed by SIGSEGV"),
        "kill -PIPE $$": (141, signal.SIGPIPE, "killed by SIGPIPE"),
    }.items():
        ended = await rig.run(shell(script), run_id=script)
        assert (ended.cause, ended.container) == (Cause.FAILED, "main")
        assert (ended.exit_code, ended.signal, ended.message) == expected


async def test_a_failed_spawn_fails_only_its_run(rig, tmp_path):
    for name, text, mode in [("plain", "true", 0o644), ("bare", "true", 0o755), ("odd", "#!/no/where\n", 0o755)]:
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(mode)
    here = {"env": {"PATH": str(tmp_path)}, "workdir": str(tmp_path)}
    cases = [
        (program("sh", **here), 127, 'program "sh" was not found on PATH'),
        (program("./foo", **here), 127, 'program "./foo" does not exist'),
        (program("plain", **here), 126, 'program "plain" is not executable'),
        (program("./odd", **here), 126, 'program "./odd" needs an interpreter that does not exist'),
        (
            program("bare", **here),
            126,
            'program "bare" is neither a binary for this machine nor a script with a #! line',
        ),
        (program("true", workdir="/no/where"), None, 'working folder "/no/where" does not exist'),
        (program("true", workdir="/dev/null"), None, 'working folder "/dev/null" cannot be entered: Not a directory'),
        (program("true", "x" * 4 * MI), None, 'program "true" could not be started: Argument list too long'),
        (program("true", "a\0b"), None, 'program "true" could not be started: embedded null byte'),
        (program(), 127, "the command is empty"),
    ]
    keeper = psutil.Process(rig.keeper.pid)
    fds = keeper.num_fds()
    for number, (command, exit_code, message) in enumerate(cases):
        ended = await rig.run(command, run_id=str(number))
        assert (ended.cause, ended.exit_code, ended.message) == (Cause.START_FAILED, exit_code, message)
        assert (ended.started_ns, rig.of(Started, str(number))) == (0, [])
    assert keeper.num_fds() == fds
    assert (await rig.run(program("true"))).cause == Cause.SUCCEEDED


async def test_a_job_has_only_its_own_environment(rig, tmp_path):
    await rig.run(program("env", env={"GREETING": "héllo"}, workdir=str(tmp_path)))
    assert dict(line.split("=", 1) for line in rig.output().splitlines()) == {
        "PATH": os.environ["PATH"],
        "GREETING": "héllo",
        "ARMADA_RUN_ID": "run",
        "PWD": str(tmp_path),
    }


async def test_a_job_leads_a_session_with_no_input_and_no_other_descriptors(rig):
    script = """
import os, sys
print(os.getsid(0) == os.getpid(), repr(sys.stdin.read()), [n for n in range(99) if os.path.exists(f"/dev/fd/{n}")])
"""
    await rig.run(python(script))
    assert rig.output() == "True '' [0, 1, 2]\n"


async def test_a_fresh_folder_stays_only_if_the_job_left_something_in_it(rig):
    await rig.run(program("pwd", "-P"), run_id="tidy")
    await rig.run(program("touch", "result"), run_id="untidy")
    await rig.run(program("true"), run_id="silent")
    assert rig.output("tidy") == f"{rig.folder.resolve()}/work/tidy\n"
    assert [str(path.relative_to(rig.folder)) for path in rig.folder.glob("work/**/*")] == [
        "work/untidy",
        "work/untidy/result",
    ]
    assert [path.name for path in rig.folder.glob("output/*")] == ["tidy"]


async def test_files_are_private_and_a_foreign_id_stays_in_the_folder(rig, tmp_path):
    await rig.run(shell("echo hello; umask 077; touch result"), run_id="../../escape")
    assert rig.output("../../escape") == "hello\n"
    assert list(tmp_path.iterdir()) == [rig.folder]
    assert [path for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077] == []


async def test_a_start_is_repeated_only_after_a_forget(rig, tmp_path):
    count = shell("echo x >> count", workdir=str(tmp_path))
    rig.start("run", count)
    await rig.run(count)
    rig.start("run", count)
    await rig.run(program("true"), run_id="later")
    assert (len(rig.of(Started)), (tmp_path / "count").read_text()) == (1, "x\n")
    rig.keeper.forget("run")
    rig.start("run", count)
    await eventually(lambda: len(rig.of(Ended)) == 2)
    assert (tmp_path / "count").read_text() == "x\nx\n"


async def test_init_commands_run_in_turn_and_main_ones_together(rig):
    meet = "touch {}; until [ -e {} ]; do sleep 0.01; done; echo main"
    init = [shell("sleep 0.05; echo first"), shell("echo second")]
    ended = await rig.run(shell(meet.format("a", "b")), shell(meet.format("b", "a")), init=init)
    assert (ended.cause, rig.output()) == (Cause.SUCCEEDED, "first\nsecond\nmain\nmain\n")


async def test_a_failed_init_command_keeps_the_main_ones_from_starting(rig):
    ended = await rig.run(shell("echo main"), init=[shell("exit 4", name="setup")])
    assert (ended.cause, ended.container, ended.exit_code, ended.started_ns) == (Cause.FAILED, "setup", 4, 0)
    assert rig.output() == ""


async def test_the_first_failure_stops_the_rest(rig):
    fails = shell("until [ -e up ]; do sleep 0.01; done; exit 5", name="fails")
    ended = await rig.run(shell(f"echo $$; touch up; {FOREVER}"), fails)
    assert (ended.cause, ended.container, ended.exit_code) == (Cause.FAILED, "fails", 5)
    assert is_gone(*await rig.pids())


async def test_a_sidecar_is_stopped_after_the_main_command(rig):
    sidecar = shell("trap 'echo sidecar; exit 9' TERM; touch up; while :; do sleep 0.01; done", sidecar=True)
    ended = await rig.run(shell("until [ -e up ]; do sleep 0.01; done; echo main"), init=[sidecar])
    assert (ended.cause, ended.exit_code, rig.output(stream=1)) == (Cause.SUCCEEDED, 0, "main\nsidecar\n")


async def test_a_chatty_job_is_capped_and_starves_nobody(rig):
    keeper = psutil.Process(rig.keeper.pid)
    resident_bytes = keeper.memory_info().rss
    rig.start("chatty", program("yes"), output_limit_bytes=1000)
    ended = await rig.run(shell("head -c 100000000 /dev/zero; echo the end"), output_limit_bytes=1000)
    assert (ended.cause, ended.output_bytes) == (Cause.SUCCEEDED, 100_000_008)
    assert rig.output().replace("\0", "") == "\n[armada: 99999008 bytes of output were dropped here]\nthe end\n"
    assert keeper.memory_info().rss < resident_bytes + 10 * MI


async def test_notices_of_output_are_coalesced(rig):
    ended = await rig.run(python("import os, time\nfor _ in range(200): os.write(1, b'.'); time.sleep(0.001)"))
    assert rig.output() == "." * 200
    assert 2 <= len(rig.of(Output)) <= 2 + 20 * (ended.at_ns - ended.started_ns) / 1e9


async def test_peak_memory_and_cpu_time_are_the_jobs_own(rig):
    ended = await rig.run(python(f"import time; b'x' * {80 * MI}\nwhile time.process_time() < 0.2: pass"))
    assert 80 * MI < ended.peak_memory_bytes < 110 * MI
    assert 200 <= ended.cpu_ms < 2000
    small = await rig.run(program("true", memory_limit_bytes=8 * MI), run_id="small")
    assert small.cause == Cause.SUCCEEDED


async def test_a_limit_covers_all_of_a_commands_processes(rig):
    script = f"import os, time; os.fork(); os.fork(); data = b'x' * {30 * MI}; time.sleep(300)"
    ended = await rig.run(python(script, memory_limit_bytes=100 * MI))
    assert (ended.cause, ended.exit_code) == (Cause.OUT_OF_MEMORY, 137)
    assert 100 * MI < ended.peak_memory_bytes < 200 * MI
    assert ended.message == f"used {-(-ended.peak_memory_bytes // MI)}Mi of memory; its limit is 100Mi"


async def test_a_breach_that_no_sample_saw_is_found_at_the_exit(rig, tmp_path):
    script = f"import os\nprint(os.getpid(), flush=True)\nopen('go').read()\nb'x' * {80 * MI}"
    os.mkfifo(tmp_path / "go")
    rig.start("run", python(script, memory_limit_bytes=60 * MI, workdir=str(tmp_path)))
    [pid] = await rig.pids()
    os.kill(rig.keeper.pid, signal.SIGSTOP)
    (tmp_path / "go").write_text("")
    await eventually(lambda: is_gone(pid))
    os.kill(rig.keeper.pid, signal.SIGCONT)
    ended = await rig.ended()
    assert (ended.cause, ended.exit_code) == (Cause.OUT_OF_MEMORY, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process's share of its pages")
async def test_shared_pages_count_once(rig):
    forks = f"import os, time; data = b'x' * {60 * MI}; os.fork(); os.fork(); time.sleep(0.5)"
    spawns = f"import subprocess; data = b'x' * {60 * MI}\nfor _ in range(300): subprocess.run('true')"
    rig.start("forks", python(forks, memory_limit_bytes=100 * MI))
    rig.start("spawns", python(spawns, memory_limit_bytes=100 * MI))
    assert [(await rig.ended(name)).cause for name in ("forks", "spawns")] == [Cause.SUCCEEDED] * 2
