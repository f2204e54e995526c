"""A server with no executor of its own, an executor with its own folder and token, and users with theirs."""

import contextlib
import functools
import os
import random
import signal
import sys
import time

import pytest

from armada_py import Client, ClusterExecutor, JobSpec, LocalCluster, NotFoundError
from armada_py.api import blob_calls
from armada_py.api.blob_calls import DeleteBlobs, GetBlob, GetInput, Piece, PutInputs, PutResult
from armada_py.executor.home import claim
from tests.auth.rig import door_of
from tests.cli.daemons import Daemon
from tests.commands import armada, serving
from tests.functions.rig import stored
from tests.waiting import until

LARGE = random.Random(2).randbytes(2 * blob_calls.PIECE_BYTES + 1)


@contextlib.contextmanager
def executor_of(server, folder, token):
    flags = ("--url", server.url, "--data", folder, "--name", "far", "--cpus", 2)
    executor = Daemon("executor", *flags, env={"ARMADA_TOKEN": token.removeprefix("Bearer "), "SECRET": "hunter2"})
    try:
        yield executor.ready()
    finally:
        executor.stop()
    assert "Traceback" not in executor.stderr


def waiter(path):
    def until_released(value):
        print("started")
        while not path.exists():
            time.sleep(0.01)
        return value

    return until_released


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("hub"), "--cpus", 0) as server, door_of(server) as door:
        door.queue("lab", ann="submit watch cancel", bob="submit watch cancel")
        door.ann, door.bob, door.far = door.token("ann"), door.token("bob"), door.token("far", executor="far")
        door.folder = tmp_path_factory.mktemp("far")
        yield door


def test_a_call_runs_far_away_without_a_secret_and_outlives_its_executor(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/only/on/the/laptop/python")
    with hub.client(hub.ann) as client, ClusterExecutor(client, queue="lab") as pool:
        with executor_of(hub.server, hub.folder, hub.far) as executor:
            seen = pool.submit(lambda: f"{os.environ} {sys.orig_argv}").result(60)
            future = pool.submit(waiter(tmp_path / "go"), LARGE)
            until(future.job.output)
            executor.stop(signal.SIGKILL)
        (tmp_path / "go").touch()
        with executor_of(hub.server, hub.folder, hub.far):
            assert future.result(60) == LARGE
        assert future.job.info().runs == 1
    assert "ARMADA_JOB_ID" in seen
    assert not any(secret in seen for secret in (*hub.secrets, "hunter2"))
    assert not stored(hub.server.data)


def test_blobs_are_their_owners_alone(hub, tmp_path):
    with hub.client(hub.ann) as ann, hub.client(hub.bob) as bob, ClusterExecutor(ann, queue="lab") as pool:
        future = pool.submit(waiter(tmp_path / "go"), "hers")
        names = sorted(stored(hub.server.data))
        assert [hub.ask(GetBlob(name, 0), hub.bob) for name in names] == [None, None]
        hub.ask(DeleteBlobs(names), hub.bob)
        hub.ask(PutInputs("lab", [(names[0], Piece(0, 0, b"not what its name says"))]), hub.bob)
        borrowers = [JobSpec("true", annotations={blob_calls.INPUTS: name}) for name in names]
        with executor_of(hub.server, hub.folder, hub.far):
            forged, missing = bob.wait(bob.submit_many(borrowers, queue="lab"), 60)
            assert "what is stored is not what was submitted" in forged.message
            assert "no longer stored" in missing.message
            until(future.job.output)
            (tmp_path / "go").touch()
            assert future.result(60) == "hers"
        with claim(hub.folder / "executors", "far") as (_, who):
            ended = (who, future.job_id, future.job.runs()[0].run_id)
        for request in (GetInput(*ended, names[0], 0), PutResult(*ended, Piece(0, 0, b""))):
            with pytest.raises(NotFoundError, match="no live run"):
                hub.ask(request, hub.far)
    hub.ask(DeleteBlobs(names), hub.bob)


def test_a_future_outlives_its_server_with_the_store_in_postgres(postgres_url, tmp_path):
    flags = ("--cpus", 1, "--db", postgres_url)
    with Client(data=tmp_path / "data") as client, ClusterExecutor(client) as pool:
        with serving(tmp_path / "data", "--cpus", 0, *flags[2:]) as server:
            future = pool.submit(functools.partial(bytes.upper, LARGE))
            server.stop(signal.SIGKILL)
        with serving(tmp_path / "data", *flags):
            assert future.result(60) == LARGE.upper()
            pool.shutdown()
    assert not (tmp_path / "data/blobs.db").exists()


def test_pruning_deletes_what_a_dead_submitter_left_but_for_live_jobs(tmp_path, monkeypatch):
    monkeypatch.setattr("armada_py.functions.tracking.Tracker._release", lambda *_: None)
    data = tmp_path / "data"
    with LocalCluster(data, cpus=1) as client, ClusterExecutor(client) as pool:
        client.create_queue("held", cordoned=True)
        waiting = pool.options(queue="held").submit(abs, -2)
        needed = stored(data)
        done = pool.submit(int, "1")
        assert done.result(60) == 1
        armada("views", "prune", "--older-than", "1h", "--data", data)
        assert len(stored(data) - needed) == 3
        armada("views", "prune", "--older-than", "0s", "--data", data)
        assert stored(data) == needed
        client.update_queue("held", cordoned=False)
        assert waiting.result(60) == 2
