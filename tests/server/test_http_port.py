"""The HTTP port itself: TLS, browsers, connections that say nothing, and stopping."""

import asyncio
import contextlib
import json
import ssl

import pytest
import trustme
from starlette.responses import Response

from armada_py.server.web import listener
from tests.commands import serving
from tests.server.rest import Rest, events_until, item


@pytest.fixture(scope="module")
def anonymous(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("anonymous"), "--cpus", 0, "--allow-anonymous") as server:
        yield Rest(server, "")


def test_with_tls_only_the_probes_answer_in_the_clear_and_a_stop_ends_streams_with_a_last_line(tmp_path):
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusting)
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    flags = ("--cpus", 0, "--tls-cert", tmp_path / "cert.pem", "--tls-key", tmp_path / "key.pem")
    with serving(tmp_path / "data", *flags) as server:
        plain, secure = Rest(server), Rest(server, tls=trusting)
        assert f"https://{secure.address}" in server.ready_line
        for rest in (plain, secure):
            assert [rest.send("GET", path).status for path in ("/health", "/ready")] == [204, 200]
        refused = plain.send("GET", "/v1/queue/default")
        assert (refused.status, "https://" in refused.json["message"]) == (400, True)
        with pytest.raises(ssl.SSLCertVerificationError):
            Rest(server, tls=ssl.create_default_context()).send("GET", "/health")
        with secure.open("POST", "/v1/job-set/default/set", {"watch": True}) as stream:
            secure.submit("default", item())
            events_until(stream, "queued")
            assert server.stop() == 0
            assert json.loads(stream.read().splitlines()[-1])["error"]["httpCode"] == 503
    assert server.token not in server.stderr


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:8080", "Origin": "http://localhost:8081"}, 403),
        ({"Host": "rebound.example:8080", "Origin": "http://rebound.example:8080"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Host": "["}, 403),
        ({"Host": "localhost:8080", "Origin": "http://localhost:8080"}, 200),
        ({"Host": "[::1]:8080"}, 200),
        ({"Content_Type": "application/x-www-form-urlencoded"}, 200),
        ({"Content_Encoding": "gzip"}, 415),
    ],
    ids=str,
)
def test_a_page_from_elsewhere_cannot_use_an_open_server(anonymous, headers, status):
    anonymous.ok("DELETE", "/v1/queue/made")
    assert anonymous.send("POST", "/v1/queue", {"name": "made", "priorityFactor": 1}, **headers).status == status
    assert anonymous.send("GET", "/v1/queue/made").status == (200 if status == 200 else 404)
    assert anonymous.send("GET", "/health", **headers).status == 204


def test_one_connection_serves_streams_refusals_and_calls_in_turn(anonymous):
    asked = [("GET", "/v1/batched/queues"), ("POST", "/v1/nothing", b"x" * 300_000), ("POST", "/v1/job/status", b"{}")]
    statuses, sockets = [], set()
    with contextlib.closing(anonymous.connection()) as connection:
        for request in asked * 2:
            connection.request(*request)
            sockets.add(connection.sock)
            with connection.getresponse() as response:
                statuses.append(response.status)
                response.read()
    assert (statuses, len(sockets)) == ([200, 404, 200] * 2, 1)


async def test_a_connection_with_no_request_under_way_is_closed_and_a_busy_one_is_not(monkeypatch):
    monkeypatch.setattr(listener, "PATIENCE_S", 0.5)
    begun, may_answer = asyncio.Event(), asyncio.Event()

    async def app(*arguments):
        begun.set()
        await may_answer.wait()
        await Response(b"done")(*arguments)

    async def answer_to(sent):
        reader, writer = await asyncio.open_connection("127.0.0.1", port.port)
        with contextlib.closing(writer):
            writer.write(sent)
            return await reader.read()

    async with listener.listen(app, "127.0.0.1", 0) as port:
        port.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        busy = asyncio.create_task(answer_to(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\nGET /next"))
        await begun.wait()
        assert await asyncio.gather(*map(answer_to, [b"", b"\x16", b"GET / HTTP/1.1\r\nHo"])) == [b""] * 3
        may_answer.set()
        assert (await busy).endswith(b"done")
