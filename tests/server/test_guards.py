"""Submitting is running code, so who may do it, and what the server refuses."""

import http.client
import socket
import stat

import msgspec
import psutil
import pytest
from armada_client.client import ArmadaClient

from armada_py import AuthenticationError, Client
from armada_py.api import calls
from armada_py.events import Event, EventSequence, build
from armada_py.server import service
from armada_py.server.armada_routes import ARMADA_SERVICES
from armada_py.server.limits import Limits
from tests.commands import armada, serving
from tests.server.stock import channel_to, item, status_of, submit

OURS = [f"/{calls.SERVICE}/{kind.__name__}" for kind in service.CALLS | service.STREAMS]
METHODS = [f"/{each.full_name}/{method.name}" for each in ARMADA_SERVICES for method in each.methods] + OURS


@pytest.fixture(scope="module")
def send(server):
    """Gives the status of a raw request. On the wire, one answer is a stream of one."""

    def send(method, data=b"", header=f"Bearer {server.token}"):
        metadata = [("authorization", header)] if header else []
        return status_of(channel.unary_stream(method), data, metadata=metadata, timeout=60)

    with channel_to(server) as channel:
        yield send


def test_every_call_of_ours_is_served():
    assert {*calls.Call.__subclasses__(), *calls.Stream.__subclasses__()} == {*service.CALLS, *service.STREAMS}


def test_every_method_refuses_a_missing_or_wrong_token(server, send):
    token = server.token
    for header in ["", "Bearer", "Bearer wrong", f"Bearer {token[:-1]}", f"Bearer {token}x", f"Basic {token}", token]:
        assert {method: send(method, header=header) for method in METHODS} == dict.fromkeys(METHODS, "UNAUTHENTICATED")


def test_every_method_refuses_a_request_that_does_not_decode(send):
    assert {method: send(method, b"\xff\xff\xff") for method in METHODS} == dict.fromkeys(METHODS, "INVALID_ARGUMENT")


def test_no_method_trips_on_an_empty_request(send):
    statuses = {send(method, b"\x80" if method in OURS else b"") for method in METHODS}
    assert statuses == {"OK", "INVALID_ARGUMENT", "NOT_FOUND"}


@pytest.mark.parametrize(
    ("method", "data"),
    [
        ("ListQueues", b"\x81\xa1x" + b"\x91" * 100_000 + b"\x00"),
        ("ReadOutput", msgspec.msgpack.encode({"job_id": "x", "offset": -1})),
        ("Submit", msgspec.msgpack.encode({"sequences": [b"\xff"]})),
    ],
    ids=["deep nesting", "negative offset", "broken sequence"],
)
def test_a_malformed_request_is_the_callers_error(send, method, data):
    assert send(f"/{calls.SERVICE}/{method}", data) == "INVALID_ARGUMENT"


@pytest.mark.parametrize("event", [build.cancel_set(), Event(submitJob={"job_id": "not a ulid"})])
def test_a_submit_carries_nothing_but_submits(send, event):
    sequence = EventSequence(queue="default", job_set_name="set", events=[event])
    request = msgspec.msgpack.encode(calls.Submit([sequence.SerializeToString()]))
    assert send(f"/{calls.SERVICE}/Submit", request) == "INVALID_ARGUMENT"


def test_an_oversize_request_is_refused_and_the_server_goes_on(send):
    assert send("/api.Submit/SubmitJobs", bytes(Limits().request_bytes + 1)) == "RESOURCE_EXHAUSTED"
    assert send("/api.Submit/Health") == "OK"


@pytest.mark.parametrize(
    "method", ["/api.RetryPolicyService/GetRetryPolicies", "/executorapi.ExecutorApi/ReportEvents"]
)
def test_other_services_are_unimplemented(send, method):
    assert send(method) == "UNIMPLEMENTED"


def test_a_client_finds_the_server_and_its_token(server, monkeypatch, tmp_path):
    def queues(*url, **options):
        with Client(*url, **options) as client:
            return [queue.name for queue in client.queues()]

    with pytest.raises(AuthenticationError, match="a token is needed"):
        queues(server.url, data=tmp_path)
    with pytest.raises(AuthenticationError, match="the token is wrong"):
        queues(data=server.data, token="wrong")
    assert queues(f"grpc://{server.url}", token=f"{server.token}\n") == ["default"]
    with monkeypatch.context() as patch:
        patch.setenv("ARMADA_DATA", str(server.data))
        assert queues() == queues(server.url) == ["default"]
    monkeypatch.setenv("ARMADA_URL", server.url)
    monkeypatch.setenv("ARMADA_TOKEN", server.token)
    assert queues() == ["default"]


def test_it_listens_on_loopback_only(server):
    listening = [each.laddr for each in psutil.Process(server.process.pid).net_connections() if each.status == "LISTEN"]
    assert [address.ip.removeprefix("::ffff:") for address in listening] == ["127.0.0.1"] * 2


@pytest.mark.parametrize(("path", "status"), [("/health", 204), ("/token", 404)])
def test_the_http_port_tells_only_its_health(server, path, status):
    connection = http.client.HTTPConnection(server.ready_line.split("http://")[1].split(")")[0])
    connection.request("GET", path)
    assert connection.getresponse().status == status


def test_the_folder_is_private_and_the_token_is_in_one_file_only(server, send):
    send("/api.Submit/Health", header=f"Bearer {server.token}x")
    with Client(data=server.data) as client:
        job = client.submit("env")
        assert job.wait().succeeded
        assert "ARMADA_JOB_ID" in job.output()
    paths = [server.data, *server.data.rglob("*")]
    modes = {path: stat.S_IMODE(path.stat().st_mode) for path in paths}
    assert modes == {path: 0o700 if path.is_dir() else 0o600 for path in paths}
    assert [path.name for path in paths if path.is_file() and server.token.encode() in path.read_bytes()] == ["token"]
    assert server.token not in server.ready_line + server.stderr


def test_a_second_server_on_the_folder_is_refused_and_the_first_goes_on(server):
    refused = armada("up", "--data", server.data, "--port", 0, "--http-port", 0, code=None)
    assert refused.returncode
    assert f"already running on {server.data} (process {server.process.pid}, at {server.url})" in refused.stderr
    with Client(data=server.data) as client:
        assert client.submit("true").wait().succeeded


@pytest.mark.parametrize(("flag", "other"), [("--port", "--http-port"), ("--http-port", "--port")])
def test_a_taken_port_is_named(tmp_path, flag, other):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = armada("up", "--data", tmp_path, "--cpus", 0, flag, port, other, 0, code=None)
    assert (bool(refused.returncode), refused.stdout) == (True, "")
    assert f"cannot listen on port {port} of 127.0.0.1: Address already in use" in refused.stderr


def test_anonymous_callers_are_let_in_only_by_the_flag_and_recorded_as_such(tmp_path):
    tmp_path.chmod(0o755)
    with serving(tmp_path, "--allow-anonymous", "--cpus", 0) as server, channel_to(server) as channel:
        [job_id] = submit(ArmadaClient(channel), "default", item())
        with Client(data=tmp_path) as client:
            assert client.handle(job_id).info().owner == "anonymous" != client.submit("true").info().owner
        assert "anyone who can reach the port" in server.stderr
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700
