import asyncio
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from armada_py import InvalidInputError, LocalCluster, StorageError, UnavailableError
from armada_py.executor.agent import Agent
from armada_py.scheduler import candidate
from armada_py.views.ingester import Ingester
from tests.client.rig import running, until_exists
from tests.waiting import is_gone, until


def pid_of_a_sleeper(client):
    job = client.submit("echo $$; exec sleep 600")
    return job, int(next(job.follow_output()))


async def test_async_with_gives_an_async_client():
    async with LocalCluster(cpus=1) as client:
        jobs = await asyncio.gather(client.submit("true"), client.submit("false"))
        assert [job.exit_code for job in await client.wait(jobs)] == [0, 1]


def test_the_first_job_waits_for_no_heartbeat_to_be_sent_again(monkeypatch):
    monkeypatch.setattr(candidate, "_RESEND_S", 3600)
    sent, renew = [], Agent._heartbeat
    monkeypatch.setattr(Agent, "_heartbeat", lambda agent: sent.append(agent) or renew(agent))
    with LocalCluster(cpus=1) as client:
        assert client.submit("true").wait().succeeded
        assert len(sent) == 1


def test_two_clusters_run_at_once_from_threads_and_share_nothing():
    both_up = threading.Barrier(2, timeout=60)

    def run(word):
        with LocalCluster(cpus=1) as client:
            client.submit(["echo", word]).wait()
            both_up.wait()
            return [job.command for job in client.jobs()]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, "ab")) == [[("echo", "a")], [("echo", "b")]]


def test_leaving_stops_every_job_and_leaves_nothing_behind(tmp_path, monkeypatch):
    def use():
        with LocalCluster(cpus=1) as client:
            return pid_of_a_sleeper(client)[1]

    def threads():  # The event loop's own pool is bounded, and fills as it pleases.
        return {thread for thread in threading.enumerate() if not thread.name.startswith("asyncio_")}

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    process = psutil.Process()
    children = set(process.children(recursive=True))
    assert is_gone(use())
    before, descriptors = len(threads()), process.num_fds()
    assert is_gone(use())
    assert set(process.children(recursive=True)) <= children
    assert list(tmp_path.iterdir()) == []
    until(lambda: len(threads()) <= before and process.num_fds() <= descriptors)


def test_with_a_folder_running_jobs_are_queued_again_for_the_next_start(tmp_path):
    cluster = LocalCluster(tmp_path / "data", cpus=1)
    with cluster as client:
        job = running(client.submit(until_exists(tmp_path / "go")))
    (tmp_path / "go").touch()
    with cluster as client:
        assert [(info.state, info.runs) for info in client.wait([job])] == [("succeeded", 2)]


def test_a_folder_takes_one_cluster_at_a_time(tmp_path):
    with LocalCluster(tmp_path, cpus=0) as client:
        with pytest.raises(InvalidInputError, match="already running"), LocalCluster(tmp_path, cpus=0):
            pass
        assert [queue.name for queue in client.queues()] == ["default"]


def test_a_client_of_a_stopped_cluster_says_so():
    with ThreadPoolExecutor(1) as pool:
        with LocalCluster(cpus=0) as client:
            job = client.submit("true")
            waiting = pool.submit(job.wait)
        for call in (waiting.result, job.info, job.output, client.jobs, lambda: client.submit("true")):
            with pytest.raises(UnavailableError, match="has stopped"):
                call()


def test_a_role_that_fails_ends_the_waits_and_is_raised_on_leaving(monkeypatch):
    async def failing(_self):
        while not submitted:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        raise StorageError("damaged")

    def use():
        with LocalCluster(cpus=0) as client:
            submitted.append(client.submit("true"))
            with pytest.raises(UnavailableError):
                submitted[0].wait()

    submitted = []
    monkeypatch.setattr(Ingester, "run", failing)
    with pytest.raises(StorageError, match="damaged"):
        use()


def script(tmp_path, source, *flags):
    """Starts it with every warning on, and with a temporary folder of its own."""
    (tmp_path / "script.py").write_text(source)
    (tmp_path / "tmp").mkdir()
    command = ["env", f"TMPDIR={tmp_path / 'tmp'}", sys.executable, "-Wall", *flags, "script.py"]
    return subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


CARELESS = """
import asyncio
from armada_py import AsyncClient, Client, LocalCluster, Submitter

temporary = LocalCluster(cpus=1).__enter__()
chunks = temporary.submit("echo $$; exec sleep 600").follow_output()
print(int(next(chunks)))

LocalCluster("data", cpus=0).__enter__()
Submitter("data").submit("true")
client = Client(data="data")
kept = client.events("default", "default", follow=True)
next(kept)
for event in client.events("default", "default", follow=True):
    break

async def main():
    async for event in AsyncClient(data="data").events("default", "default", follow=True):
        break

asyncio.run(main())
"""


def test_a_script_that_closes_nothing_exits_quietly_and_leaves_nothing(tmp_path):
    # From 3.13 on, Python warns of the Submitter's open SQLite file as it does of any other file.
    process = script(tmp_path, CARELESS, "-Wignore:unclosed database:ResourceWarning")
    out, errors = process.communicate(timeout=120)
    assert (process.returncode, errors) == (0, "")
    assert is_gone(int(out))
    assert list((tmp_path / "tmp").iterdir()) == []


INTERRUPTED = """
import signal, sys, threading, time, traceback
from armada_py import LocalCluster

def tell_once_blocked(pid, main=threading.get_ident()):
    while "result" not in (frame.name for frame in traceback.extract_stack(sys._current_frames()[main])):
        time.sleep(0.01)
    print(pid, flush=True)

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with LocalCluster(cpus=1) as client:
        job = client.submit("echo $$; exec sleep 600")
        threading.Thread(target=tell_once_blocked, args=[int(next(job.follow_output()))]).start()
        job.wait()
except KeyboardInterrupt:
    print("interrupted")
"""


def test_ctrl_c_in_a_wait_stops_the_cluster_and_its_jobs(tmp_path):
    process = script(tmp_path, INTERRUPTED)
    pid = int(process.stdout.readline())
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=120) == ("interrupted\n", "")
    assert is_gone(pid)


FORKING = """
import multiprocessing
from armada_py import ArmadaError, Client, LocalCluster

def child():
    try:
        Client(data="data").queues()
    except ArmadaError as error:
        print(error)

with LocalCluster("data", cpus=0) as client:
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    print(len(client.queues()))
"""


def test_a_forked_child_is_told_to_spawn_and_leaves_its_parents_cluster_alone(tmp_path):
    out, _ = script(tmp_path, FORKING).communicate(timeout=120)
    assert out.endswith('Start it with the method "spawn"\n1\n')


def test_jobs_run_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with LocalCluster(cpus=1) as client:
        client.submit("touch made").wait()
    assert Path("made").exists()
