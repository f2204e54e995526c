import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.commands import ROOT, armada, keepers_of, started
from tests.waiting import is_gone, until

PARENT_AND_CHILD = ("sh", "-c", "sleep 600 & echo $$ $!; wait")


@pytest.fixture(params=["embedded", "served"])
def data(request, tmp_path):
    return request.getfixturevalue("server").data if request.param == "served" else tmp_path / "data"


def states(data, job_set):
    return [
        job["state"] for job in json.loads(armada("jobs", "--data", data, "--job-set", job_set, "-o", "json").stdout)
    ]


def test_a_lone_command_keeps_its_streams_exit_code_and_folder_and_the_log_is_named(tmp_path):
    done = armada("run", "--", "sh", "-c", "printf %s $PWD; echo oops >&2; exit 3", code=3, cwd=tmp_path)
    assert done.stdout == str(tmp_path)
    assert "\noops\n" in done.stderr
    assert "failed: exited with code 3" in done.stderr
    assert "\x1b" not in done.stderr
    folder = re.search("the log is in (.*)", done.stderr)[1]
    assert [job["exit_code"] for job in json.loads(armada("jobs", "--data", folder, "-o", "json").stdout)] == [3]
    assert not keepers_of(folder)


RUN_ELSEWHERE = ("workload.yaml", "kubernetes.yaml", "deployment.yaml", "service.yaml", "spot.yaml")
JOB_FILES = sorted(path for path in ROOT.glob("examples/*.yaml") if path.name not in RUN_ELSEWHERE)


@pytest.mark.parametrize("example", JOB_FILES, ids=lambda path: path.name)
def test_every_example_runs(example):
    done = armada("run", example)
    assert done.stdout
    assert re.search(r"(\d+) jobs? in \S+: \1 succeeded", done.stderr)
    assert "warning" not in done.stderr
    assert done.stderr.count("the image is not used") == ("podSpec" in example.read_text())


def test_flags_reach_the_job(server, client, job_set):
    client.create_queue("flags")
    script = "echo $A $B $ARMADA_QUEUE $ARMADA_JOB_SET_ID $ARMADA_ATTEMPT $CUDA_VISIBLE_DEVICES $SECRET; exit 1"
    flags = "--cpu 500m --memory 64Mi --gpu 2 --resource licence=1 --queue flags --priority 5 --retries 1 --name n"
    words = [*flags.split(), "--job-set", job_set, "--env", "A=a", "--env", "B", "--", "sh", "-c", script]
    done = server.armada("run", *words, code=1, env=os.environ | {"B": "b", "SECRET": "s"})
    assert done.stdout == f"a b flags {job_set} 1 0,1\na b flags {job_set} 2 0,1\n"
    assert [(job.name, job.priority, job.runs) for job in client.jobs(job_set=job_set)] == [("n", 5, 2)]


def test_a_variable_from_a_flag_joins_those_of_the_file(server):
    file = "jobs: [{command: echo $A $B $C, env: {A: file, B: file}}]"
    assert server.armada("run", "--env", "B=flag", "--env", "C=flag", "-", input=file).stdout == "file flag flag\n"


def test_an_array_prints_whole_lines_and_fails_if_one_member_does(server):
    script = "printf %s $ARMADA_ARRAY_INDEX; printf x; [ $ARMADA_ARRAY_INDEX != 2 ] || exit 9"
    done = server.armada("run", "--array", 4, "--", "sh", "-c", script, code=1)
    assert sorted(done.stdout.splitlines()) == ["0x", "1x", "2x", "3x"]
    assert "[2]) failed: exited with code 9" in done.stderr
    assert "3 succeeded, 1 failed" in done.stderr


def test_a_large_array_loses_no_line_and_a_lasting_members_output_comes_while_it_runs(tmp_path):
    script = (
        f"echo $ARMADA_ARRAY_INDEX; until [ $ARMADA_ARRAY_INDEX != 50 ] || [ -e {tmp_path}/go ]; do sleep 0.1; done"
    )
    with started("run", "--data", tmp_path / "data", "--cpus", 2, "--array", 100, "--", "sh", "-c", script) as run:
        lines = [run.stdout.readline() for _ in range(100)]
        (tmp_path / "go").touch()
        assert (run.wait(30), run.stdout.read()) == (0, "")
    assert sorted(map(int, lines)) == list(range(100))


def test_with_json_the_jobs_output_moves_to_standard_error(server):
    done = server.armada("run", "-o", "json", "--", "echo", "spoken")
    assert [(job["state"], job["exit_code"]) for job in json.loads(done.stdout)["jobs"]] == [("succeeded", 0)]
    assert "spoken\n" in done.stderr


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ("-- no-such-program", 127, 'program "no-such-program" was not found'),
        ("--timeout 1 -- sleep 600", 143, "ran longer than its timeout of 1 s"),
        ("--memory 128Gi -- true", 1, "it needs 128Gi memory, and the largest node has 4Gi"),
        ("--cpus 1 -- true", 0, "its own settings count, not --cpus"),
    ],
)
def test_how_a_job_ended_is_said(server, words, code, cause):
    assert cause in server.armada("run", *words.split(), code=code).stderr


@pytest.mark.parametrize(("how", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill)], ids=["int", "term"])
def test_a_signal_cancels_the_jobs_and_leaves_no_process(data, job_set, how, send):
    words = ("run", "--data", data, "--job-set", job_set, "--cpu", "100m", "--array", 2, "--", *PARENT_AND_CHILD)
    with started(*words, start_new_session=True) as run:
        pids = [int(pid) for _ in range(2) for pid in run.stdout.readline().split()]
        send(run.pid, how)
        assert run.wait(30) == 128 + how
        assert "2 cancelled" in run.stderr.read()
    assert [is_gone(pid) for pid in pids] == [True] * 4
    assert states(data, job_set) == ["cancelled"] * 2


@pytest.mark.parametrize("appears", ["server.lock", "token", "executor/keeper.lock", "server.json"])
def test_ctrl_c_during_start_up_leaves_no_process_and_no_live_job(tmp_path, appears):
    with started("run", "--data", tmp_path, "--", "sleep", 600, start_new_session=True) as run:
        until((tmp_path / appears).exists)
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(30) == 130
        assert "Traceback" not in run.stderr.read()
    assert not keepers_of(tmp_path)
    assert {job["state"] for job in json.loads(armada("jobs", "--data", tmp_path, "-o", "json").stdout)} <= {
        "cancelled"
    }


def test_a_closed_pipe_cancels_the_job_quietly(data, job_set):
    with started(
        "run", "--data", data, "--job-set", job_set, "--", "sh", "-c", "while echo y; do sleep .1; done"
    ) as run:
        assert run.stdout.readline() == "y\n"
        run.stdout.close()
        assert run.wait(30) == 141
        assert "rror" not in run.stderr.read()
    assert states(data, job_set) == ["cancelled"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_that_cannot_be_written_is_an_error_and_cancels_the_job(server, job_set):
    words = ("run", "--data", server.data, "--job-set", job_set, "--", *PARENT_AND_CHILD)
    with Path("/dev/full").open("w") as full, started(*words, stdout=full) as run:
        assert run.wait(30) == 1
        assert run.stderr.read() == "error: No space left on device\n"
    assert states(server.data, job_set) == ["cancelled"]


def test_bytes_pass_through_a_pipe_unchanged(server):
    with started("run", "--data", server.data, "--", "printf", r"\033]0;t\007\377", text=False) as run:
        assert run.communicate(timeout=30)[0] == b"\033]0;t\007\377"


def test_without_a_terminal_progress_comes_in_plain_lines(server, gate):
    with started("run", "--data", server.data, "--", "sh", "-c", gate.command, stdout=subprocess.DEVNULL) as run:
        assert re.fullmatch(r"[\d.]+s: 1 running\n", run.stderr.readline())
        gate.open()
        assert run.wait(30) == 0
