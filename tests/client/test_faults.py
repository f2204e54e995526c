"""What the client does when answers are lost and servers restart, and what it asks of the server meanwhile."""

import asyncio
import collections
import contextlib
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from armada_py import (
    ArmadaError,
    AsyncClient,
    Client,
    JobSpec,
    LocalCluster,
    NotFoundError,
    StorageError,
    Submitter,
    UnavailableError,
)
from armada_py.api import calls
from armada_py.client import remote, submitting
from armada_py.events import Event, EventSequence, build
from armada_py.server import core, grpc_server, watchers
from armada_py.server.limits import Limits
from armada_py.views.progress import Progress
from tests.client.rig import fail_appends, until_exists
from tests.commands import Server
from tests.waiting import eventually, until


@pytest.fixture
def requests(monkeypatch):
    """The requests that reach this process's servers over gRPC, counted by kind."""
    counts, decoded = collections.Counter(), grpc_server._decoded

    def counting(decode, data):
        request = decoded(decode, data)
        counts[type(request)] += 1
        return request

    monkeypatch.setattr(grpc_server, "_decoded", counting)
    return counts


@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize("with_client_id", [True, False])
def test_an_append_that_may_have_failed_makes_one_job(client, name, monkeypatch, stored, with_client_id):
    errors = [UnavailableError("no answer")] * 2
    fail_appends(monkeypatch, name, errors, stored=stored)
    job = client.submit("true", job_set=name, client_id=name if with_client_id else None)
    assert not errors
    assert (job.wait().state, job.wait().runs) == ("succeeded", 1)
    assert [each.job_id for each in client.jobs(job_set=name)] == [job.job_id]
    assert [event.event for event in client.events("default", name)].count("submitted") == 1


def test_a_large_submit_is_split(clients, name, requests):
    """It is over the server's limit for one request."""
    spec = JobSpec("true", annotations={"ballast": "x" * 200_000}, array=Limits().request_bytes // 200_000 + 1)
    jobs = clients["over gRPC"].submit_many([spec], queue="held", job_set=name)
    assert requests[calls.Submit] == 16
    assert len(set(jobs)) == spec.array == clients["over gRPC"].cancel_job_set("held", name)


def test_a_split_submit_that_fails_says_how_far_it_got(client, name, monkeypatch):
    monkeypatch.setattr(submitting, "JOBS_PER_REQUEST", 2)
    fail_appends(monkeypatch, "marked", [None, StorageError("the disk is full")], stored=False)
    with pytest.raises(StorageError, match=r"the disk is full \(the first 2 jobs were accepted\)"):
        client.submit_many([JobSpec("true", name="marked", array=5)], queue="held", job_set=name)
    assert len(client.jobs(job_set=name)) == 2


async def test_many_waiters_are_pushed_to_with_one_request_each(clients, requests, tmp_path):
    client = AsyncClient._over(clients["over gRPC"]._do)
    job = await client.submit(until_exists(tmp_path / "go"))
    requests.clear()
    waits = asyncio.gather(*(job.wait() for _ in range(500)))
    await eventually(lambda: requests[calls.FollowJobs] == 500)
    assert (await client.submit("true")).job_id != job.job_id
    (tmp_path / "go").touch()
    assert {info.state for info in await waits} == {"succeeded"}
    assert requests == {calls.FollowJobs: 500, calls.Submit: 1}


def test_a_reader_that_leaves_is_forgotten_by_the_server(client, name, monkeypatch):
    watched, watching = [], watchers.Watchers.watching

    @contextlib.contextmanager
    def recording(self, keys, watcher=None):
        watched.append(keys)
        try:
            with watching(self, keys, watcher) as watcher:
                yield watcher
        finally:
            watched.remove(keys)

    monkeypatch.setattr(watchers.Watchers, "watching", recording)
    job = client.submit("true", queue="held", job_set=name)
    for _ in client.events("held", name, follow=True):
        assert watched
        break
    with pytest.raises(TimeoutError):
        job.wait(0)
    until(lambda: not watched)


def test_a_server_that_was_never_there_is_reported(tmp_path):
    with pytest.raises(UnavailableError, match="no server is running on"):
        Client(data=tmp_path).submit("true")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with Client(address, token="x") as client, pytest.raises(UnavailableError, match=address):
            client.queues()


def test_a_server_that_stays_away_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "PATIENCE_S", 0.05)
    with Client(data=tmp_path) as client:
        with LocalCluster(tmp_path, cpus=0):
            job = client.submit("true")
        with pytest.raises(UnavailableError):
            job.wait()


def test_a_client_id_outlasts_a_restart(tmp_path):
    with LocalCluster(tmp_path, cpus=1) as client:
        first = client.submit("true", client_id="once").wait()
    with LocalCluster(tmp_path, cpus=1) as client:
        assert client.submit("true", client_id="once", job_set="other").job_id == first.job_id
        with pytest.raises(NotFoundError):
            client.wait_for_job_set("default", "other")


def test_a_first_submit_whose_answer_is_lost_with_its_server_makes_one_job(tmp_path, monkeypatch):
    servers, encode = [Server(tmp_path, "--cpus", 1)], remote._encode

    def freezing_the_server(request):
        if isinstance(request, calls.Submit):
            servers[0].process.send_signal(signal.SIGSTOP)
            frozen.append(request)
        return encode(request)

    frozen = []
    monkeypatch.setattr(remote, "_encode", freezing_the_server)
    try:
        with Client(data=tmp_path) as client, ThreadPoolExecutor(1) as pool:
            submit = pool.submit(client.submit, "true")
            until(lambda: frozen)
            servers[0].stop(signal.SIGKILL)
            append_as_the_server_would_have(tmp_path, frozen[0])
            servers.append(Server(tmp_path, "--cpus", 1))
            info = submit.result().wait()
            assert (client.jobs(), info.state, info.runs) == ([info], "succeeded", 1)
    finally:
        servers[-1].stop(signal.SIGKILL if len(servers) == 1 else signal.SIGTERM)


def append_as_the_server_would_have(data, request):
    with Submitter(data) as submitter:
        received = map(EventSequence.FromString, request.sequences)
        submitter.publish(
            build.sequence(each.queue, each.job_set_name, each.events, time.time_ns()) for each in received
        )


def test_waits_output_and_events_carry_on_through_a_killed_server(tmp_path):
    data, gate = tmp_path / "data", tmp_path / "go"
    server = Server(data, "--cpus", 2)
    try:
        with Client(data=data) as client:
            quick, job = client.submit("true"), client.submit(f"echo one; {until_exists(gate)}; echo two")
            ending, chunks = client.as_completed([quick, job]), job.follow_output()
            events = client.events("default", "default", follow=True)
            seen = [next(events)]
            assert (next(ending).job_id, next(chunks)) == (quick.job_id, b"one\n")
            server.stop(signal.SIGKILL)
            server = Server(data, "--cpus", 2)
            gate.touch()
            assert [(info.job_id, info.runs) for info in ending] == [(job.job_id, 1)]
            assert b"".join(chunks) == b"two\n"
            everything = list(client.events("default", "default"))
            assert seen + [next(events) for _ in everything[1:]] == everything
    finally:
        gate.touch()
        server.stop()


def test_a_query_on_views_that_stay_behind_fails_within_a_bound(client, monkeypatch):
    monkeypatch.setattr(remote, "PATIENCE_S", 0.05)
    monkeypatch.setattr(core, "LAG_BOUND_S", 0.01)
    monkeypatch.setattr(Progress, "reach", lambda *_: asyncio.Event().wait())
    for query in (client.jobs, client.queues):
        with pytest.raises(UnavailableError, match="try again"):
            query()


def test_closing_a_client_ends_the_waits_of_other_threads(clients, requests):
    client = clients["over gRPC"]
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(client.submit("true", queue="held").wait)
        until(lambda: requests[calls.FollowJobs])
        client.close()
        with pytest.raises(ArmadaError, match="closed"):
            waiting.result()


def test_a_scheduler_whose_clock_ran_ahead_makes_no_later_request_look_old(tmp_path):
    expired = Event(tombstonesExpired={"horizon_ns": time.time_ns() + 86400 * build.NS_PER_S})
    with LocalCluster(tmp_path, cpus=0), Submitter(tmp_path) as submitter:
        submitter.publish([build.sequence("", job_set, [expired], 0) for job_set in ("", "set")])
    with LocalCluster(tmp_path, cpus=1) as cluster:
        for cordoned in (False, True, False):
            cluster.create_queue("late", cordoned=cordoned)
        assert cluster.submit("true", queue="late", job_set="set").wait(timeout=60).state == "succeeded"
