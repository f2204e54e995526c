"""Every route of gRPC and REST, tried by every kind of caller. A new route fails here until it has a line below."""

import itertools
import json
import re
import time

import grpc
import msgspec
import pytest
from armada_client.armada import submit_pb2
from google.protobuf import json_format, message_factory

from armada_py import JobSpec, Role, ServiceSpec
from armada_py.api import calls, token_calls
from armada_py.api.armada_queues import put_request
from armada_py.api.workload_calls import GetUsage
from armada_py.events import Event, build, ids
from armada_py.server import service
from armada_py.server.armada_routes import ARMADA_METHODS, ARMADA_SERVICES
from armada_py.server.auth.callers import Permission, Verb
from armada_py.server.settings import Settings
from armada_py.server.vitals import Vitals
from armada_py.server.web.app import HttpPort
from armada_py.server.web.routes import ENDPOINTS
from tests.auth.rig import basic

QUEUE, JOB_SET, EXECUTOR = "walked-queue", "walked-set", "walker"

USERS = ("nobody", *Verb, *(each for each in Permission if each is not Permission.ADMIN))
"""Each is the name of a token that has just that: a verb on the queue, or a global permission."""
CALLERS = (*USERS, "this executor", "another executor")
WATCHERS = ("watch", "watch_all_events")
SEERS = set(USERS) - {"nobody", "execute_jobs", "update_executor_settings", "read_log", "read_metrics"}

ADMITTED = {
    ("submit", "submit_any_jobs"): "Submit DryRun CheckQueue SubmitJobs PutInputs Deploy GetCapacity CheckQuota",
    ("cancel", "cancel_any_jobs"): "Cancel CancelJobSet CancelJobs Restart DeleteService",
    ("exec", "exec_any_jobs"): "RunErrand PutErrandInput",
    ("preempt", "preempt_any_jobs"): "Preempt PreemptJobs",
    ("reprioritize", "reprioritize_any_jobs"): "Reprioritize ReprioritizeJobSet ReprioritizeJobs",
    WATCHERS: """Why GetJob GetRuns FollowJobs FollowJobSet ReadOutput ReadEvents ListJobs ReportQueue GetQueueReport
        GetJobReport GetJobSetEvents Watch GetJobStatus GetJobStatusUsingExternalJobUri GetJobDetails GetJobErrors
        GetJobRunDetails Logs GetService FollowService GetUsage""",
    ("watch_all_events",): "ReportScheduling GetSchedulingReport",
    ("cancel_any_jobs",): "CancelOnQueue CancelWhere",
    ("preempt_any_jobs",): "PreemptOnQueue PreemptWhere",
    ("create_queue",): "SetQuota PutQueue CheckPuts CreateQueue UpdateQueue CreateQueues UpdateQueues",
    ("delete_queue",): "DeleteQueue",
    ("cordon_queue",): "CordonQueue UncordonQueue",
    ("update_executor_settings",): "CordonExecutor DrainExecutor RemoveExecutor Cordon SetSpotRate",
    ("read_log",): "ReadLog",
    ("execute_jobs", "this executor"): "Join ChangeNodes GetLogId Renew Report PutOutput FollowLeases",
    tuple(SEERS): "GetQueue",
    USERS: """ListQueues GetQueues GetActiveQueues ListNodes HasKubernetes GetStatus Health GetBlob DeleteBlobs
        ListServices ListStores ListQuotas GetPrices""",
    CALLERS: "WhoAmI",
    # These are for admins, or need two verbs, or a run of the executor's own.
    (): """CreateToken RevokeToken ListTokens RebuildViews Rerun GetInput PutResult GetOutputMark ApplyService
        ScaleService RollBackService Resize TakeErrand GetErrandInput PutErrandOutput""",
}
EXPECTED = {name: set(callers) for callers, names in ADMITTED.items() for name in names.split()}

_HTTP_STATUSES = {200: "OK", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED"}


class Walk:
    def __init__(self, door):
        self.door = door
        self.headers = {name: door.token(name, permissions=[name] * (name in list(Permission))) for name in USERS}
        self.headers["this executor"] = door.token("walker", executor=EXECUTOR)
        self.headers["another executor"] = door.token("bystander", executor="bystander")
        self.define_queue()
        with door.client(door.owner) as client:
            job = client.submit("echo walked", queue=QUEUE, job_set=JOB_SET)
            assert job.wait().succeeded
            self.job_id, self.run_id = job.job_id, job.runs()[0].run_id

    def define_queue(self):
        self.door.queue(QUEUE, **{verb.value: verb for verb in Verb})
        with self.door.client(self.door.owner) as client:
            client.apply_service(ServiceSpec(QUEUE, {"idle": Role(JobSpec("true"), 0)}, QUEUE))
            client.set_quota(QUEUE, {"jobs": 1000})

    def values(self, route):
        """For each field that some request has, a value that aims it at the queue and its job."""
        submit = Event(submitJob={"job_id": next(ids.new_job_ids())})  # The scheduler rejects it.
        sequence = build.sequence(QUEUE, JOB_SET, [submit], time.time_ns(), "")
        return {
            **dict.fromkeys(("queue", "queueName"), QUEUE),
            **dict.fromkeys(("job_set", "job_set_id", "jobset", "id"), JOB_SET),
            **dict.fromkeys(("job_id", "jobId"), self.job_id),
            **dict.fromkeys(("pieces", "names", "events", "frames", "requests"), ()),
            **dict.fromkeys(("number", "offset", "next_offset", "priority"), 0),
            "name": "0" * 64 if route in ("GetBlob", "GetInput") else QUEUE,
            "job_ids": [self.job_id],
            "run_id": self.run_id,
            "run_ids": [self.run_id],
            "who": {"name": EXECUTOR},
            "sequences": [sequence.SerializeToString()],
            "capacity_milli": {},
            "jobs": {"queues": [QUEUE]},
            "piece": {"number": 0, "last": 0, "data": b""},
            "digest": "0" * 64,
            **dict.fromkeys(("service", "deployment", "template"), b""),
            **{name: {} for name in ("resources", "quota", "page")},
            "errand_id": "0" * 32,
            "errand": {"words": ["true"]},
            "away_from": 0,
            "rate": None,
            "cordoned": False,
            "external_job_uri": "uri",
        }

    def message(self, method_name, descriptor):
        values = self.values(method_name)
        fields = {name: values[name] for name in descriptor.fields_by_name if name in values}
        return message_factory.GetMessageClass(descriptor)(**fields)

    def routes(self):
        """Each one's name and address, and a function from a header to the status and the answer's bytes."""
        for kind in service.CALLS | service.STREAMS:
            values = self.values(kind.__name__)
            wanted = [each.name for each in msgspec.structs.fields(kind) if each.required]
            wanted += {calls.ListJobs: ["queue"], calls.Rerun: ["job_ids"], GetUsage: ["queue"]}.get(kind, [])
            data = msgspec.msgpack.encode({name: values[name] for name in wanted})
            yield self._over_grpc(kind.__name__, f"/{calls.SERVICE}/{kind.__name__}", data)
        for each in ARMADA_SERVICES:
            for method in (method for method in each.methods if method.name in ARMADA_METHODS):
                data = self.message(method.name, method.input_type).SerializeToString()
                yield self._over_grpc(method.name, f"/{each.full_name}/{method.name}", data)
        yield from (self._over_http(endpoint) for endpoint in ENDPOINTS if endpoint.route)

    def _over_grpc(self, name, path, data):
        def send(header):
            stream = self.door.open(path, data, header)
            try:
                return "OK", b"".join(stream) if name == "GetQueues" else next(stream, b"")
            except grpc.RpcError as error:
                return error.code().name, error.details().encode()
            finally:
                stream.cancel()

        return name, path, send

    def _over_http(self, endpoint):
        values = self.values(endpoint.name)
        path = re.sub(r"\{(\w+)\}", lambda match: values[match[1]], endpoint.path)
        body = json_format.MessageToJson(self.message(endpoint.name, endpoint.takes)) if endpoint.has_body else None

        def send(header):
            with self.door.http(endpoint.verb, path, header, body) as response:
                return _HTTP_STATUSES.get(response.status, response.status), response.read()

        return endpoint.name, f"{endpoint.verb} {endpoint.path}", send


@pytest.fixture(scope="module")
def walk(door):
    return Walk(door)


def test_the_table_has_every_route_and_no_other(walk):
    assert {name for name, _, _ in walk.routes()} == set(EXPECTED)


def test_no_route_is_open_without_good_credentials(walk, door, issuer):
    revoked = door.token("revoked-admin", permissions=["admin"])
    door.ask(token_calls.RevokeToken("revoked-admin"))
    headers = ["", f"Bearer {token_calls.new_token()}", revoked, "Basic !", f"Bearer {issuer.token(exp=1)}"]
    statuses = {(address, header): send(header)[0] for _, address, send in walk.routes() for header in headers}
    assert statuses == dict.fromkeys(statuses, "UNAUTHENTICATED")


def test_each_route_admits_those_who_have_what_it_needs_and_no_other(walk):
    admitted, expected = {}, {}
    for name, address, send in walk.routes():
        admitted[address], expected[address] = set(), EXPECTED[name]
        for caller in CALLERS:
            status, answer = send(walk.headers[caller])
            assert status not in ("UNAUTHENTICATED", "UNKNOWN", 500), (address, caller, answer)
            if status == "PERMISSION_DENIED":
                continue
            admitted[address].add(caller)
            if caller == "nobody":
                assert not re.search(f"{QUEUE}|{JOB_SET}|{walk.job_id}".encode(), answer), address
            if name == "DeleteService" or ("Queue" in name and caller.endswith("_queue")):
                walk.define_queue()
    assert admitted == expected


async def test_the_http_port_has_no_other_open_path(walk, door):
    """The port's own table is read, so that a page that is added beside the API is tried too."""
    tried = [re.sub(r"\{.*?\}", QUEUE, each.path) for each in HttpPort(Settings(), Vitals(["server"])).routes()]
    tried += ["/", "/v1", f"/health/../v1/queue/{QUEUE}", f"//v1/queue/{QUEUE}"]
    opened = set()
    for path, verb in itertools.product(tried, ("GET", "POST")):
        with door.http(verb, path, "") as response:
            if response.status not in (401, 404, 405):
                opened.add(path)
                assert QUEUE.encode() not in response.read()
    assert opened == {"/health", "/ready", "/metrics", "/openapi.json", "/swagger.json", "/sign-in", "/sign-out"}


def test_a_group_or_everyone_can_hold_a_verb_whichever_way_its_members_sign_in(door, issuer, password):
    def define(group):
        permission = {"subjects": [{"kind": "Group", "name": group}], "verbs": ["watch"]}
        door.ask(put_request(submit_pb2.Queue(name="shared", priority_factor=1, permissions=[permission])))

    def shown(header):
        with door.http("GET", "/v1/queue/shared", header) as response:
            return json.load(response).get("name") if response.status == 200 else response.status

    # The second has the group's name for its own, which must not count.
    member, namesake = door.token("member", groups=["crew"]), door.token("crew")
    signed = f"Bearer {issuer.token(groups=['crew'])}"
    define("crew")
    assert [shown(each) for each in (member, signed, namesake)] == ["shared", "shared", 403]
    define("everyone")
    assert shown(namesake) == "shared"
    assert door.who(basic("bea", password)).queues["shared"] == ["watch"]
    door.ask(calls.DeleteQueue("shared"))
