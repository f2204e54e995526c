"""SIGKILL at seeded moments, with real processes. `CRASH_SEEDS=50` tries more of them."""

import contextlib
import fcntl
import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import threading
from collections import Counter

import psutil
import pytest

from armada_py import Client, JobSpec, UnavailableError
from tests.commands import ARMADA, Server, armada, keepers_of
from tests.waiting import is_gone, until

SEEDS = range(int(os.environ.get("CRASH_SEEDS", "2")))
FLAGS = ("--cpus", "4")
# A job holds a lock of its own for as long as it lives, so a second run of it finds the lock taken.
JOB = """
import fcntl, os, sys
folder, gated, code = sys.argv[1:]
job, attempt = os.environ["ARMADA_JOB_ID"], os.environ["ARMADA_ATTEMPT"]
def note(name):
    os.write(os.open(f"{folder}/{name}", os.O_WRONLY | os.O_APPEND), f"{job} {os.getpid()}\\n".encode())
try:
    fcntl.flock(os.open(f"{folder}/{job}.lock", os.O_WRONLY | os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
except BlockingIOError:
    note("overlaps")
print("begin", attempt, flush=True)
note("starts")
if gated == "True":
    fcntl.flock(os.open(f"{folder}/gate", os.O_RDONLY), fcntl.LOCK_SH)
print("end", attempt)
sys.exit(int(code))
"""


class Site:
    """A data folder, whatever was started on it, and the notes that its jobs leave. Gated jobs wait for the test."""

    def __init__(self, folder):
        self.folder, self.data = folder, folder / "data"
        self.processes = []
        for name in ("starts", "overlaps"):
            (folder / name).touch()
        self.gate = (folder / "gate").open("w")
        fcntl.flock(self.gate, fcntl.LOCK_EX)

    def command(self, *, gated=True, code=0):
        return [sys.executable, "-IS", "-c", JOB, str(self.folder), str(gated), str(code)]

    def notes(self, name):
        return [(job, int(pid)) for job, pid in map(str.split, (self.folder / name).read_text().splitlines())]

    def pid_of(self, job, start=1):
        until(lambda: [each for each, _ in self.notes("starts")].count(job.job_id) >= start)
        return [pid for each, pid in self.notes("starts") if each == job.job_id][start - 1]

    def up(self, *flags):
        server = Server(self.data, *FLAGS, *flags)
        self.processes.append(server.process)
        return server

    def spawn(self, *words):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.processes.append(subprocess.Popen([ARMADA, *map(str, words), "--data", self.data, *FLAGS], **quiet))
        return self.processes[-1]

    def messages(self):
        try:
            with contextlib.closing(sqlite3.connect(f"file:{self.data}/log.db?mode=ro", uri=True)) as log:
                return log.execute("SELECT count(*) FROM messages").fetchone()[0]
        except sqlite3.OperationalError:
            return 0

    def kill(self, *victims):
        """Frozen first, so that neither has time to act on the other's death."""
        doomed = keepers_of(self.data) if "keeper" in victims else []
        doomed += [psutil.Process(self.processes[-1].pid)] if "server" in victims else []
        for how in (signal.SIGSTOP, signal.SIGKILL):
            for process in doomed:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(how)
        until(lambda: all(is_gone(process.pid) for process in doomed))

    def finish(self):
        """Every job, once all have ended: far sooner than a lease of 300 s could expire."""
        self.gate.close()
        with Client(data=self.data) as client:
            client.wait(client.jobs(), timeout=60)
            jobs = client.jobs()
        assert self.notes("overlaps") == []
        viewed, replayed = (armada(verb, "--data", self.data, "-o", "json").stdout for verb in ("jobs", "replay"))
        assert json.loads(viewed) == json.loads(replayed)["jobs"]
        return jobs


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.gate.close()
    for process in site.processes:
        process.terminate()
        process.communicate(timeout=60)
    until(lambda: not keepers_of(site.data) and all(is_gone(pid) for _, pid in site.notes("starts")))


@pytest.fixture
def client(site):
    with Client(data=site.data) as client:
        yield client


def mixed_jobs(site, rng, count):
    """Two of them hold their slots until the end, so that a second run of either would meet the first."""
    gated = rng.sample(range(count // 2), 2)
    return [
        JobSpec(site.command(gated=index in gated), name=kind, at_most_once=kind == "once")
        for index, kind in enumerate(rng.choices(["plain", "once"], [3, 1], k=count))
    ]


def check_outcomes(site, jobs):
    starts = Counter(job for job, _ in site.notes("starts"))
    for job in jobs:
        if job.name == "once":
            assert starts[job.job_id] <= 1, job
            assert job.succeeded or job.cause == "lost", job
        else:
            assert job.succeeded, job  # It has no retries to spend on a lost run.
        assert job.succeeded <= starts[job.job_id] <= job.runs, job


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("victims", ["server", "server keeper", "keeper"])
def test_a_kill_in_mid_work_loses_no_acknowledged_job_and_doubles_none(site, client, victims, seed):
    rng = random.Random(f"{victims} {seed}")
    site.up()
    specs, acknowledged = mixed_jobs(site, rng, 30), []

    def submit_one_by_one():
        with contextlib.suppress(UnavailableError):
            for index, spec in enumerate(specs):
                acknowledged.append(client.submit(spec, job_set=f"set-{index % 3}").job_id)

    client.queues()  # A client waits out the restart of a server that has answered it.
    kill_point = site.messages() + rng.randrange(1, 80)
    submitter = threading.Thread(target=submit_one_by_one)
    submitter.start()
    until(lambda: site.messages() >= kill_point)
    site.kill(*victims.split())
    if "server" in victims:
        site.up()
    submitter.join()

    jobs = site.finish()
    assert sorted(job.job_id for job in jobs) == sorted(acknowledged)
    assert len(jobs) == len(specs)
    check_outcomes(site, jobs)


@pytest.mark.parametrize("seed", SEEDS)
def test_kills_during_a_restarts_own_recovery_do_no_harm(site, client, seed):
    rng = random.Random(seed)
    site.up()
    handles = client.submit_many(mixed_jobs(site, rng, 30))
    started = rng.randrange(2, 15)
    until(lambda: len(site.notes("starts")) >= started)
    site.kill("server", "keeper")
    for _ in range(3):
        kill_point = site.messages() + rng.randrange(1, 6)
        site.spawn("up", "--port", 0, "--http-port", 0)
        until(lambda kill_point=kill_point: site.messages() >= kill_point)
        site.kill(*rng.choice([["server"], ["server", "keeper"]]))
    site.up()

    jobs = site.finish()
    assert [job.job_id for job in jobs] == [handle.job_id for handle in handles]
    check_outcomes(site, jobs)


@pytest.mark.parametrize("appears", ["server.lock", "log.db", "views.db", "token", "executor/keeper.lock"])
def test_a_first_start_that_is_killed_leaves_a_folder_that_works(site, client, appears):
    site.spawn("up", "--port", 0, "--http-port", 0)
    until((site.data / appears).exists)
    site.kill("server")
    site.up()
    assert client.submit(["echo", "alive"]).wait(30).succeeded


@pytest.mark.parametrize("seed", SEEDS)
def test_the_jobs_of_a_killed_run_are_finished_by_the_next_server(site, seed):
    rng = random.Random(seed)
    jobs = [{"command": site.command(gated=index in (1, 5))} for index in range(24)]
    (site.folder / "jobs.json").write_text(json.dumps({"jobs": jobs}))
    site.spawn("run", site.folder / "jobs.json")
    started = rng.randrange(1, 20)
    until(lambda: len(site.notes("starts")) >= started)
    site.kill("server", *["keeper"] * (seed % 2))
    site.up()

    jobs = site.finish()
    assert len(jobs) == 24
    check_outcomes(site, jobs)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGHUP], ids=["kill", "hup"])
@pytest.mark.parametrize("ends_meanwhile", [False, True])
def test_an_adopted_run_keeps_its_exit_code_and_output(site, client, how, ends_meanwhile):
    server = site.up()
    job = client.submit(site.command(code=7))
    pid = site.pid_of(job)
    server.stop(how)
    assert not is_gone(pid)
    if ends_meanwhile:
        site.gate.close()
        until(lambda: not keepers_of(site.data))
    site.up()
    site.gate.close()

    info = job.wait(30)
    assert (info.state, info.exit_code, info.runs) == ("failed", 7, 1)
    assert job.output() == "begin 1\nend 1\n"


def test_a_lost_run_uses_no_retry_and_an_at_most_once_job_is_not_started_again(site, client):
    site.up()
    retried, once = client.submit(site.command(code=3), retries=1), client.submit(site.command(), at_most_once=True)
    pids = [site.pid_of(retried), site.pid_of(once)]
    site.kill("server", "keeper")
    assert not any(map(is_gone, pids))
    site.up()
    assert all(map(is_gone, pids))

    site.finish()
    assert [run.cause for run in retried.runs()] == ["lost", "error", "error"]
    assert (once.info().state, once.info().cause, once.info().runs) == ("failed", "lost", 1)


def test_term_requeues_ordinary_jobs_and_leaves_the_others_running(site, client):
    server = site.up()
    ordinary, once = client.submit(site.command()), client.submit(site.command(), at_most_once=True)
    pids = [site.pid_of(ordinary), site.pid_of(once)]
    assert server.stop(signal.SIGTERM) == 0
    assert [is_gone(pid) for pid in pids] == [True, False]
    assert server.json("jobs")[0]["state"] == "queued"
    site.up()
    assert [(job.state, job.runs) for job in site.finish()] == [("succeeded", 2), ("succeeded", 1)]


def test_the_keeper_kills_only_the_ordinary_runs_of_a_dead_executor(site, client):
    (site.folder / "config.yaml").write_text("scheduler: {leaseTimeoutS: 3}")
    site.up("--config", site.folder / "config.yaml")
    kinds = [{}, {"at_most_once": True}, {"concurrency_safe": True}]
    ordinary, *others = [site.pid_of(client.submit(site.command(), **kind)) for kind in kinds]
    site.kill("server")
    until(lambda: is_gone(ordinary))
    site.up("--config", site.folder / "config.yaml")
    assert not any(map(is_gone, others))
    assert [(job.state, job.runs) for job in site.finish()] == [("succeeded", 2), ("succeeded", 1), ("succeeded", 1)]
