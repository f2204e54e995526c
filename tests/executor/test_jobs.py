"""Real jobs, from the submit to their processes and back."""

import signal
import sys
from pathlib import Path

import pytest

from armada_py import Client, JobSpec, LocalCluster
from tests.client.rig import running, until_exists
from tests.commands import serving
from tests.waiting import is_gone, until

SECRETS = {"AWS_SECRET_ACCESS_KEY": "hush", "ARMADA_TOKEN": "hush"}
MIB = 1 << 20


@pytest.fixture(scope="module")
def client():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in SECRETS.items():
            patch.setenv(name, value)
        with LocalCluster(cpus=4, memory="8Gi", gpus=3, resources={"licence": 1}) as client:
            yield client


def ran(client, *command, **options):
    job = client.submit(*command, **options)
    return job.wait(), job.output()


def first_line(job):
    return next(job.follow_output()).decode().strip()


def hoarding(mib, then="pass"):
    return [sys.executable, "-c", f"import time; hoard = b'x' * ({mib} << 20); {then}"]


def pod(*scripts, init=()):
    def containers(prefix, scripts):
        return [
            {"name": f"{prefix}{index}", "image": "busybox", "command": ["sh", "-c"], "args": [script]}
            for index, script in enumerate(scripts)
        ]

    return {"containers": containers("main", scripts), "initContainers": containers("init", init)}


def test_a_job_is_told_who_it_is_and_sees_none_of_our_secrets(client):
    job = client.submit_many([JobSpec(["env"], array=2, env={"MINE": "a b"})], job_set="who")[1]
    job.wait()
    env = dict(line.split("=", 1) for line in job.output().splitlines())
    assert {name: value for name, value in env.items() if name.startswith("ARMADA_")} == {
        "ARMADA_JOB_ID": job.job_id,
        "ARMADA_RUN_ID": job.runs()[0].run_id,
        "ARMADA_QUEUE": "default",
        "ARMADA_JOB_SET_ID": "who",
        "ARMADA_ATTEMPT": "1",
        "ARMADA_ARRAY_INDEX": "1",
    }
    assert (env["MINE"], env["CUDA_VISIBLE_DEVICES"]) == ("a b", "")
    assert "hush" not in env.values()


def test_jobs_get_gpus_of_their_own_and_hand_them_on(client):
    two, one, later = (client.submit("echo $CUDA_VISIBLE_DEVICES; exec sleep 600", gpu=count) for count in (2, 1, 2))
    devices = [first_line(job).split(",") for job in (two, one)]
    assert ([len(each) for each in devices], len({*devices[0], *devices[1]})) == ([2, 1], 3)
    assert later.info().started is None
    two.cancel()
    assert first_line(later).split(",") == devices[0]
    client.cancel([one, later])


def test_a_job_runs_in_the_folder_that_it_names_or_else_in_ours(client, tmp_path):
    assert ran(client, ["pwd", "-P"], workdir=tmp_path)[1] == f"{tmp_path.resolve()}\n"
    assert ran(client, ["pwd", "-P"])[1] == f"{Path.cwd()}\n"
    info, _ = ran(client, "true", workdir=tmp_path / "missing")
    assert (info.cause, str(tmp_path / "missing") in info.message) == ("start_failed", True)


def test_a_named_resource_lets_one_job_run_at_a_time(client, tmp_path):
    spec = JobSpec("mkdir alone && sleep 0.05 && rmdir alone", resources={"licence": 1}, workdir=tmp_path, array=4)
    assert [info.state for info in client.wait(client.submit_many([spec]))] == ["succeeded"] * 4


def test_the_lowest_priority_runs_first(client, tmp_path):
    client.create_queue("ordered", cordoned=True)
    specs = [JobSpec(f"echo {n} >> order", priority=n, cpu=4, workdir=tmp_path) for n in (2, 9, 3, 1)]
    jobs = client.submit_many(specs, queue="ordered")
    jobs[1].reprioritize(0)
    until(lambda: jobs[1].info().priority == 0)
    client.update_queue("ordered", cordoned=False)
    client.wait(jobs)
    assert (tmp_path / "order").read_text().split() == ["9", "1", "2", "3"]


@pytest.mark.parametrize(("retries", "state", "runs"), [(0, "failed", 1), (1, "failed", 2), (5, "succeeded", 3)])
def test_a_failed_job_is_retried_as_often_as_it_asks(client, retries, state, runs):
    info, _ = ran(client, "test $ARMADA_ATTEMPT = 3", retries=retries)
    assert (info.state, info.runs) == (state, runs)


def test_a_timeout_ends_a_run_and_a_lifetime_ends_a_job_even_in_its_queue(client):
    client.create_queue("held", cordoned=True)
    jobs = [
        client.submit(["sleep", "600"], timeout=1),
        client.submit(["sleep", "600"], lifetime=1, retries=3),
        client.submit("true", lifetime=1, queue="held"),
    ]
    assert [(info.state, info.cause) for info in client.wait(jobs)] == [
        ("failed", "timeout"),
        ("failed", "lifetime"),
        ("failed", "lifetime"),
    ]


def test_a_job_over_its_memory_is_killed(client):
    info, _ = ran(client, hoarding(128, "time.sleep(600)"), memory="48Mi")
    assert (info.state, info.cause) == ("failed", "out_of_memory")


def test_peak_use_is_reported(client):
    info, _ = ran(client, hoarding(64), memory="512Mi")
    assert info.succeeded
    assert 64 * MIB < info.peak_memory_bytes < 512 * MIB
    assert info.cpu_seconds > 0


def test_output_is_kept_up_to_a_cap_and_the_job_goes_on(client):
    info, output = ran(client, f"echo first; yes | head -c {24 * MIB}")
    assert (info.state, output[:6]) == ("succeeded", "first\n")
    assert 15 * MIB < len(output) < 17 * MIB


@pytest.mark.parametrize(
    ("script", "exit_code", "number"), [("exit 42", 42, None), ("kill -9 $$", 137, signal.SIGKILL)]
)
def test_the_exit_code_and_signal_are_reported(client, script, exit_code, number):
    info, _ = ran(client, script)
    assert (info.state, info.cause, info.exit_code, info.signal) == ("failed", "error", exit_code, number)


def test_a_missing_program_is_named(client):
    info, _ = ran(client, ["no-such-program"])
    assert (info.state, info.cause, "no-such-program" in info.message) == ("failed", "start_failed", True)


def test_init_containers_run_first_and_in_order(client):
    info, output = ran(client, pod_spec=pod("echo main", "echo main", init=["echo one", "echo two"]))
    assert (info.state, output.split()) == ("succeeded", ["one", "two", "main", "main"])


def test_a_failed_init_container_ends_the_job(client):
    info, output = ran(client, pod_spec=pod("echo main", init=["exit 5"]))
    assert (info.state, info.exit_code, output) == ("failed", 5, "")


def test_a_container_with_no_command_says_why_it_cannot_run(client):
    info, _ = ran(client, pod_spec={"containers": [{"name": "web", "image": "nginx"}]})
    assert (info.cause, "'web' has no command" in info.message) == ("start_failed", True)


def test_a_cancelled_job_may_tidy_up(client):
    job = client.submit("trap 'echo tidied; exit' TERM; echo ready; while :; do sleep 0.02; done", grace_period=300)
    first_line(job)
    job.cancel()
    assert (job.wait().state, job.output(stream="stdout")) == ("cancelled", "ready\ntidied\n")


def test_grandchildren_that_ignore_term_are_killed_after_the_grace(client):
    stubborn = "import os, signal; os.setsid(); signal.signal(15, signal.SIG_IGN); print(os.getpid(), flush=True)"
    command = ["sh", "-c", '"$0" -c "$1" & wait', sys.executable, f"{stubborn}; signal.pause()"]
    job = client.submit(command, grace_period=1)
    pid = int(first_line(job))
    job.cancel()
    assert job.wait().state == "cancelled"
    assert is_gone(pid)


def test_a_servers_jobs_each_get_a_fresh_folder(tmp_path):
    with serving(tmp_path / "data", "--cpus", 2) as server, Client(data=server.data) as client:
        jobs = [running(client.submit(f"pwd; ls -A; touch mine; {until_exists(tmp_path / 'go')}")) for _ in range(2)]
        (tmp_path / "go").touch()
        client.wait(jobs)
        folders = {job.output() for job in jobs}
    assert [folder.count("\n") for folder in folders] == [1, 1]
