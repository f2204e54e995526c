"""Frequent calls over one stream: each is still a call of its own, with any release at the other end."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc
import msgspec
import pytest

from armada_py import Client
from armada_py.api import calls, token_calls
from armada_py.api.executor_calls import Identity, Join, Renew
from armada_py.api.statuses import SERVED
from armada_py.client import home, remote
from armada_py.client.remote import RemoteApi, Target
from armada_py.errors import AuthenticationError, NotFoundError, PermissionDeniedError, UnavailableError
from tests.auth.rig import door_of
from tests.commands import serving
from tests.waiting import until

WHO = Identity("worker")


@pytest.fixture(scope="module")
def door(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("lines") / "data", "--cpus", 0) as server, door_of(server) as door:
        door.ask(Join(WHO, {"cpu": 1000}))
        yield door


@contextlib.contextmanager
def api_of(url, token):
    api = RemoteApi(Target(url, token, None))
    try:
        yield api
    finally:
        home.wait(api.aclose())


@pytest.fixture
def opened(monkeypatch):
    """The paths of the gRPC calls that are begun."""
    paths, channel = [], grpc.aio._channel.Channel
    for name in ("stream_stream", "unary_unary"):
        real = getattr(channel, name)
        monkeypatch.setattr(channel, name, lambda self, path, real=real: paths.append(path) or real(self, path))
    return paths


def test_calls_share_a_stream_and_a_refusal_ends_only_its_own_call(door, opened):
    with api_of(door.server.url, door.owner) as api:
        assert [home.wait(api.call(Renew(WHO))) for _ in range(5)] == [300] * 5
        assert len(opened) == 1
        with pytest.raises(NotFoundError, match="stranger"):
            home.wait(api.call(Renew(Identity("stranger"))))

        async def together():
            return await asyncio.gather(*(api.call(Renew(WHO)) for _ in range(3)))

        assert home.wait(together()) == [300] * 3


def test_submits_share_a_stream(door, opened):
    with Client(door.server.url, token=door.owner) as client:
        jobs = [client.submit("true") for _ in range(3)]
        with pytest.raises(NotFoundError, match="absent"):
            client.submit("true", queue="absent")
        assert opened.count(f"/{calls.SERVICE}/Submit") == 1
        jobs.append(client.submit("true"))
        assert [job.job_id for job in client.jobs()] == [job.job_id for job in jobs]
        client.cancel(jobs)


def test_each_call_on_a_stream_passes_the_gate(door):
    with api_of(door.server.url, door.token("own", executor=WHO.name)) as api:
        assert home.wait(api.call(Renew(WHO))) == 300
        with pytest.raises(PermissionDeniedError):
            home.wait(api.call(Renew(Identity("another"))))
        assert home.wait(api.call(Renew(WHO))) == 300
        door.ask(token_calls.RevokeToken("own"))
        for _ in range(50):  # A new stream is refused while its request is being written.
            with pytest.raises(AuthenticationError, match="revoked"):
                home.wait(api.call(Renew(WHO)))


def test_a_client_that_makes_plain_calls_is_served(door):
    call = door.channel.unary_unary(f"/{calls.SERVICE}/Renew")
    answer = call(msgspec.msgpack.encode(Renew(WHO)), metadata=[("authorization", door.owner)], timeout=60)
    assert msgspec.msgpack.decode(answer) == 300


def test_a_server_that_takes_only_plain_calls_serves():
    heard = []

    async def answer(data, context):
        await context.send_initial_metadata((SERVED,))
        heard.append(name := msgspec.msgpack.decode(data, type=Renew).who.name)
        return msgspec.msgpack.encode(float(name))

    async def ask():
        handlers = {"Renew": grpc.unary_unary_rpc_method_handler(answer)}
        server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler(calls.SERVICE, handlers)])
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        try:
            async with contextlib.aclosing(RemoteApi(Target(f"127.0.0.1:{port}", "token", None))) as api:
                return [await api.call(Renew(Identity(str(number)))) for number in range(50)]
        finally:
            await server.stop(0)

    assert home.wait(ask()) == list(range(50))
    assert heard == list(map(str, range(50)))


def test_a_server_stops_quietly_under_streams_that_are_idle_and_busy(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "PATIENCE_S", 0)
    answers = []

    async def renew_until_refused(api):
        with contextlib.suppress(UnavailableError):
            while True:
                answers.append(await api.call(Renew(WHO)))

    with serving(tmp_path, "--cpus", 0) as server, contextlib.ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        idle, *busy = (stack.enter_context(api_of(server.url, server.token)) for _ in range(9))
        home.wait(idle.call(Join(WHO, {"cpu": 1000})))
        home.wait(idle.call(Renew(WHO)))
        renewing = [pool.submit(home.wait, renew_until_refused(api)) for api in busy]
        until(lambda: len(answers) > 50)
        assert server.stop() == 0
        assert [each.result() for each in renewing] == [None] * 8
    assert "[error" not in server.stderr
