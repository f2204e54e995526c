import os
import random
from datetime import UTC, datetime

import pytest

from armada_py import Client, InvalidInputError, PermissionDeniedError
from tests.client.rig import running, until_exists
from tests.commands import started
from tests.waiting import is_gone, until


def test_hooks_run_after_the_start_and_before_the_term(client, tmp_path):
    job = client.submit(
        "trap 'echo term >> trail; exit' TERM; echo main >> trail; sleep 600 & wait",
        workdir=tmp_path,
        after_start=f"{until_exists(tmp_path / 'trail')}; echo after $ARMADA_JOB_ID >> trail",
        before_stop=["sh", "-c", "echo before >> trail; exit 1"],
    )
    until(lambda: (tmp_path / "trail").exists() and "after" in (tmp_path / "trail").read_text())
    job.cancel()
    assert job.wait().state == "cancelled"
    assert (tmp_path / "trail").read_text().splitlines() == ["main", f"after {job.job_id}", "before", "term"]


def test_a_hook_that_fails_after_the_start_fails_the_run(client):
    info = client.submit("sleep 600", after_start="echo no registry >&2; exit 4").wait()
    assert (info.state, info.message) == ("failed", "its afterStart hook exited with code 4: no registry")


def test_a_hook_that_hangs_holds_a_stop_up_only_for_the_grace_period(client):
    job = running(client.submit("sleep 600", before_stop="sleep 600", grace_period=1))
    job.cancel()
    assert job.wait(30).state == "cancelled"


def test_exec_has_the_jobs_environment_and_passes_on_streams_and_the_exit_code(client, server, tmp_path):
    job = running(client.submit("sleep 600", env={"WORD": "mine"}, workdir=tmp_path))
    done = server.armada(
        "exec", job.job_id, "-i", "--", "sh", "-c", "echo $WORD $PWD; cat >&2; exit 7", input="piped", code=7
    )
    assert (done.stdout, done.stderr) == (f"mine {tmp_path}\n", "piped")
    with pytest.raises(InvalidInputError, match='program "absent" was not found on PATH'):
        job.exec(["absent"])
    assert "was not found on PATH" in server.armada("exec", job.job_id, "--", "absent", code=127).stderr
    assert (job.info().state, job.output()) == ("running", "")
    until(lambda: not list(server.data.glob("executor/output/side-*")))


def test_a_command_is_stopped_when_its_caller_or_its_job_has_gone(client, server):
    job = running(client.submit("sleep 600"))
    for leave in (lambda caller: caller.kill(), lambda _: job.cancel()):
        with started("exec", job.job_id, "--data", server.data, "--", "sh", "-c", "echo $$; exec sleep 600") as caller:
            pid = int(caller.stdout.readline())
            leave(caller)
            assert caller.wait(30) != 0
            until(lambda pid=pid: is_gone(pid))
    job.wait()
    with pytest.raises(InvalidInputError, match="has already ended, as cancelled"):
        job.exec("true")


def test_files_and_folders_are_copied_both_ways(client, server, tmp_path):
    job, content = running(client.submit("sleep 600")), random.Random(1).randbytes(3 << 20)
    (tmp_path / "tree/a b").mkdir(parents=True)
    (tmp_path / "tree/a b/$(large)").write_bytes(content)
    (tmp_path / "tree/tool").touch(0o755)
    server.armada("cp", tmp_path / "tree", f"{job.job_id}:")
    job.download("tree", tmp_path / "back")
    job.download("tree/tool", tmp_path)
    assert (tmp_path / "back/a b/$(large)").read_bytes() == content
    assert os.access(tmp_path / "tool", os.X_OK)
    for source, destination in [(f"{job.job_id}:absent", tmp_path / "new"), (tmp_path / "absent", f"{job.job_id}:new")]:
        assert "absent: No such file" in server.armada("cp", source, destination, code=1).stderr
    assert not (tmp_path / "new").exists()


def test_owning_a_queue_does_not_let_one_into_its_jobs(client, server, name):
    server.armada("create", "queue", name, "--owners", "ann")
    job = running(client.submit("sleep 600", queue=name))
    for label, flags in {"plain": (), "trusted": ("--permission", "exec_any_jobs")}.items():
        token = server.armada("create", "token", label, "--user", "ann", *flags).stdout.strip()
        with Client(server.url, token=token) as ann:
            if flags:
                assert ann.handle(job).exec("true").returncode == 0
            else:
                with pytest.raises(PermissionDeniedError, match="lacks the verb exec"):
                    ann.handle(job).download(".", "anywhere")


def test_a_restart_keeps_the_run_its_storage_and_its_output(client):
    job = client.submit(
        'echo $$ >> "$DW_JOB_XFS/pids"; wc -l < "$DW_JOB_XFS/pids"; exec sleep 600',
        directives="#DW jobdw type=xfs capacity=1MB name=tmp",
    )
    for starts in ("1", "1 2"):
        until(lambda starts=starts: job.output().split() == starts.split())
        assert running(job).restart().accepted == [job.job_id]
    until(lambda: job.output().split() == ["1", "2", "3"])
    pids = job.exec('cat "$DW_JOB_XFS/pids"').stdout.split()
    assert [is_gone(int(pid)) for pid in pids] == [True, True, False]
    assert [run.state for run in job.runs()] == ["running"]


def test_only_what_may_start_twice_is_restarted(client):
    plain, once = (running(client.submit("echo up; exec sleep 600", at_most_once=flag)) for flag in (False, True))
    assert once.restart().skipped == {once.job_id: "it is to start at most once"}
    until(plain.output)
    plain.restart()
    until(lambda: plain.output() == "up\nup\n")


def test_a_resized_job_keeps_its_id_and_starts_once_it_fits(client, server, tmp_path):
    holder = running(client.submit("sleep 600", cpu=3))
    job = client.submit(until_exists(tmp_path / "go"), cpu=2)
    with pytest.raises(InvalidInputError, match="could then never start: it needs 5 cpu"):
        job.resize({"cpu": 5})
    with pytest.raises(InvalidInputError, match="only a queued job"):
        holder.resize({"cpu": 1})
    server.armada("resize", job.job_id, "--cpu", "500m", "--memory", "64Mi")
    running(job)
    assert [client.nodes()[0].allocated[each] for each in ("cpu", "memory")] == ["3500m", "64Mi"]
    assert job.info().command[0] == "sh"
    assert "is resized, and asks for 500m cpu, 64Mi memory" in server.armada("story", job.job_id).stdout


def test_logs_are_cut_by_lines_and_by_time(client, server, tmp_path):
    job = client.submit(f"seq 400000; {until_exists(tmp_path / 'go')}; printf 'late\\nunfinished'")
    until(lambda: job.output(tail=1) == "400000\n")
    assert job.output(tail=300_000).split() == list(map(str, range(100_001, 400_001)))
    moment = datetime.now(UTC)
    with started("logs", job.job_id, "--data", server.data, "--follow", "--tail", 1) as follower:
        assert follower.stdout.readline() == "400000\n"
        (tmp_path / "go").touch()
        assert follower.stdout.read() == "late\nunfinished"
    assert [job.output(since=moment), job.output(tail=1), job.output(tail=0)] == ["late\nunfinished", "unfinished", ""]
    assert len(server.armada("logs", job.job_id, "--since", "1h").stdout.split()) == 400_002
