"""Armada's REST routes, against a real server. Every answer is also held against the OpenAPI document."""

import json
import os
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest

from armada_py import Client
from armada_py.server.web.routes import ROUTES
from tests.commands import ROOT, armada
from tests.docs import run_page
from tests.server.rest import Rest, events_until, item, submission
from tests.server.stock import stock_client

ARMADAS = {
    *(
        f"POST /v1/job/{verb}"
        for verb in ("submit", "cancel", "reprioritize", "preempt", "status", "details", "errors")
    ),
    *("POST /v1/job/statusUsingExternalJobUri", "POST /v1/jobset/cancel", "POST /v1/run/details"),
    *("POST /v1/queues/active", "POST /v1/queue", "POST /v1/batched/create_queues", "POST /v1/job-set/{}/{}"),
    *("GET /v1/queue/{}", "PUT /v1/queue/{}", "DELETE /v1/queue/{}", "PUT /v1/batched/update_queues"),
    *("GET /v1/batched/queues", "GET /v1/scheduling-report"),
    *("GET /v1/job/{}/scheduler-report", "GET /v1/queue/{}/scheduler-report"),
    *("POST /v1/binoculars/log", "POST /v1/binoculars/cordon"),
}
TYPES = {"string": str, "integer": int, "number": int | float, "boolean": bool, "array": list, "object": dict}


class Described(Rest):
    def __init__(self, server):
        super().__init__(server)
        self.document = Rest(server, "").ok("GET", "/openapi.json")

    def send(self, verb, path, body=None, **headers):
        answer = super().send(verb, path, body, **headers)
        for route in (each for each in ROUTES if each.verb == verb and each.match(path.partition("?")[0])):
            responses = self.document["paths"][route.path][verb.lower()]["responses"]
            content = responses.get(str(answer.status), responses["default"])["content"]
            for line in answer.lines:
                self.check(line, content[answer.headers["Content-Type"]]["schema"])
        return answer

    def check(self, value, schema):
        if "$ref" in schema:
            schema = self.document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        assert any(isinstance(value, TYPES[each["type"]]) for each in schema.get("oneOf", [schema])), (value, schema)
        assert value in schema.get("enum", [value])
        for each in value if isinstance(value, list) else ():
            self.check(each, schema["items"])
        for key, each in value.items() if isinstance(value, dict) else ():
            self.check(each, schema.get("additionalProperties") or schema["properties"][key])


@pytest.fixture(scope="module")
def rest(server):
    return Described(server)


@pytest.fixture
def queue(rest, request):
    name = re.sub(r"\W", "-", request.node.name)[-60:].strip("-")
    rest.ok("POST", "/v1/queue", {"name": name, "priorityFactor": 1})
    return name


def watch(rest, queue, job_set="set", **fields):
    return rest.open("POST", f"/v1/job-set/{queue}/{quote(job_set, safe='')}", {"watch": True} | fields)


def test_the_document_has_armadas_routes_and_every_schema_that_it_names(rest):
    document = rest.document
    routes = {f"{verb.upper()} {re.sub('{.*?}', '{}', path)}" for path, it in document["paths"].items() for verb in it}
    assert routes == ARMADAS
    assert set(re.findall(r'"#/components/schemas/(.*?)"', json.dumps(document))) == {
        *document["components"]["schemas"]
    }
    assert rest.ok("GET", "/swagger.json") == document
    rest.check(submission("queue", item()), {"$ref": "api.JobSubmitRequest"})


def test_a_job_is_watched_from_before_its_submit_and_then_asked_about(rest, queue):
    with watch(rest, queue) as stream:
        assert stream.status == 200
        [job_id] = rest.submit(queue, item("echo out; exit 3", externalJobUri="dag/1"))
        events = [event for event in events_until(stream, "failed") if event[1] != "utilisation"]
    assert [kind for _, kind, _ in events] == ["submitted", "queued", "leased", "pending", "running", "failed"]
    assert {(fields["jobId"], fields["jobSetId"]) for *_, fields in events} == {(job_id, "set")}
    assert abs(datetime.fromisoformat(events[0][2]["created"]) - datetime.now(UTC)) < timedelta(minutes=10)
    assert events[-1][2]["containerStatuses"][0]["exitCode"] == 3
    rest_of_them = rest.send("POST", f"/v1/job-set/{queue}/set", {"fromMessageId": events[1][0]}).lines
    assert rest_of_them[0]["result"]["id"] == events[2][0]

    assert rest.ok("POST", "/v1/job/status", {"jobIds": [job_id, "none"]}) == {"jobStates": {job_id: 4, "none": 5}}
    by_uri = {"queue": queue, "jobset": "set", "externalJobUri": "dag/1"}
    assert rest.ok("POST", "/v1/job/statusUsingExternalJobUri", by_uri) == {"jobStates": {job_id: 4}}
    assert "3" in rest.ok("POST", "/v1/job/errors", {"jobIds": [job_id]})["jobErrors"][job_id]
    run_id = rest.ok("POST", "/v1/job/details", {"jobIds": [job_id]})["jobDetails"][job_id]["latestRunId"]
    assert rest.ok("POST", "/v1/run/details", {"runIds": [run_id]})["jobRunDetails"][run_id]["jobId"] == job_id
    assert [line["line"] for line in rest.ok("POST", "/v1/binoculars/log", {"jobId": job_id})["log"]] == ["out"]
    assert "failed" in rest.ok("GET", f"/v1/job/{job_id}/scheduler-report")["report"]


def test_a_pod_comes_back_in_the_form_that_it_went_in(rest, queue, server):
    rest.ok("PUT", f"/v1/queue/{queue}", {"priorityFactor": 1, "cordoned": True})
    job = item(priority=2, services=[{"type": 1, "ports": [80]}])
    pod = job["podSpec"]
    pod["volumes"] = [{"name": "a", "emptyDir": {}}, {"name": "b", "configMap": {"name": "c", "defaultMode": 420}}]
    probes = {"livenessProbe": {"httpGet": {"port": "web"}}, "readinessProbe": {"tcpSocket": {"port": 80}}}
    pod["containers"][0] |= probes | {"ports": [{"containerPort": 80}], "securityContext": {"runAsUser": 2**40}}
    [job_id] = rest.submit(queue, job)
    details = rest.ok("POST", "/v1/job/details", {"jobIds": [job_id], "expandJobSpec": True})["jobDetails"][job_id]
    spec = details["jobSpec"]
    assert {key: spec["podSpec"][key] for key in pod} == pod
    assert json.dumps(spec["priority"]) == "2"
    with stock_client(server) as client:
        stored = next(client.get_job_events_stream(queue, "set")).message.submitted.job.pod_spec
    assert stored.volumes[1].volumeSource.configMap.localObjectReference.name == "c"


def test_jobs_are_steered(rest, queue):
    where = {"queue": queue, "jobSetId": "set"}
    preemptible = item("sleep 600")
    preemptible["podSpec"]["priorityClassName"] = "armada-preemptible"
    with watch(rest, queue) as stream:
        first, second, third = rest.submit(queue, preemptible, item("sleep 600"), item("sleep 600"))
        for _ in range(3):
            events_until(stream, "running")
        assert queue in rest.ok("POST", "/v1/queues/active")["activeQueuesByPool"]["default"]["queues"]
        assert queue in rest.ok("GET", "/v1/scheduling-report?verbosity=1")["report"]
        assert queue in rest.ok("GET", f"/v1/queue/{queue}/scheduler-report")["report"]
        answer = rest.ok("POST", "/v1/job/reprioritize", where | {"jobIds": [third], "newPriority": 7})
        assert answer == {"reprioritizationResults": {third: ""}}
        assert events_until(stream, "reprioritized")[-1][2]["newPriority"] == 7
        assert rest.ok("POST", "/v1/job/preempt", where | {"jobIds": [first]}) == {"preemptionResults": {first: ""}}
        assert events_until(stream, "preempted")[-1][2]["jobId"] == first
        assert rest.ok("POST", "/v1/job/cancel", where | {"jobId": second}) == {"cancelledIds": [second]}
        assert events_until(stream, "cancelled")[-1][2]["jobId"] == second
        assert rest.ok("POST", "/v1/jobset/cancel", where | {"filter": {"states": ["PENDING", 2]}}) == {}
        assert events_until(stream, "cancelled")[-1][2]["jobId"] == third


def test_queues_are_made_changed_listed_and_deleted(rest):
    made = rest.ok(
        "POST", "/v1/batched/create_queues", {"queues": [{"name": "a", "priorityFactor": 2.5}, {"name": "b"}]}
    )
    assert [each["queue"] for each in made["failedQueues"]] == [{"name": "b"}]
    assert rest.ok("GET", "/v1/queue/a")["priorityFactor"] == 2.5
    assert rest.ok("PUT", "/v1/batched/update_queues", {"queues": [{"name": "a", "priorityFactor": 3}]}) == {}
    assert rest.ok("GET", "/v1/queue/a")["priorityFactor"] == 3
    assert rest.ok("PUT", "/v1/queue/a", {"Name": "other", "priority_factor": 4, "labels": {"k": "v"}}) == {}
    listed = [line["result"] for line in rest.send("GET", "/v1/batched/queues?num=1").lines]
    assert listed == [{"queue": rest.ok("GET", "/v1/queue/a")}, {"end": {}}]
    assert listed[0]["queue"].items() >= {"name": "a", "priorityFactor": 4, "labels": {"k": "v"}}.items()
    assert rest.ok("DELETE", "/v1/queue/a") == {}
    assert [rest.send("GET", f"/v1/queue/{name}").status for name in ("a", "other")] == [404, 404]


def test_a_name_in_a_path_may_hold_anything(rest, queue):
    name = "a/b %2F?é#"
    [job_id] = rest.submit(queue, item(), job_set=name)
    with watch(rest, queue, name, errorIfMissing=True) as stream:
        assert events_until(stream, "succeeded")[-1][2].items() >= {"jobId": job_id, "jobSetId": name}.items()


def test_one_client_id_is_one_job_over_both_protocols(rest, queue, server):
    [job_id] = rest.submit(queue, item(clientId="once"))
    with Client(data=server.data) as client:
        assert client.submit("true", queue=queue, client_id="once").job_id == job_id


def test_an_unknown_key_is_ignored_with_a_warning(rest):
    answer = rest.send("POST", "/v1/job/status", b'\xef\xbb\xbf{"jobId": [], "a\\r\\n\\"\xc3\xa9": 1}')
    assert (answer.status, answer.json) == (200, {})
    first, second = map(json.loads, answer.headers["Warning"].removeprefix("299 - ").split(", 299 - "))
    assert (first, second[:7]) == ('jobId: unknown key, ignored. Did you mean "jobIds"?', 'a\\r\\n"é')


WRONG_POD = {"podSpec": {"containers": [{"resources": {"requests": {"cpu": "lots"}}}]}}


@pytest.mark.parametrize(
    ("asked", "body", "status", "code", "said"),
    [
        ("POST /v1/job/submit", b'{"queue": ', 400, 3, "the body is not JSON"),
        ("POST /v1/job/submit", b'{"queue": "\xff"}', 400, 3, "the body is not JSON"),
        ("POST /v1/job/submit", b"[" * 100_000, 400, 3, "nested too deeply"),
        ("POST /v1/job/submit", [], 400, 3, "expected a mapping, found a list"),
        ("POST /v1/job/submit", submission("default", WRONG_POD), 400, 3, "[0].podSpec.containers[0].resources"),
        ("POST /v1/job/submit", submission("nowhere", item()), 404, 5, '"nowhere"'),
        ("POST /v1/job/status", {"jobIds": "one"}, 400, 3, "jobIds: expected a list"),
        ("POST /v1/jobset/cancel", {"filter": {"states": [99]}}, 400, 3, "filter.states[0]: expected QUEUED or"),
        ("POST /v1/job-set/nowhere/set", {"watch": True}, 404, 5, '"nowhere"'),
        ("POST /v1/job-set/default/none", {"watch": True, "errorIfMissing": True}, 404, 5, 'no job set "none"'),
        ("GET /v1/batched/queues?num=many", None, 400, 3, "num: expected a whole number"),
        ("GET /v1/queue/%FF", None, 400, 3, "not valid Unicode"),
        ("GET /v1/job/%00/scheduler-report", None, 400, 3, "NUL"),
        ("POST /v1/job/submt", {}, 404, 5, 'Did you mean "/v1/job/submit"?'),
        ("GET /v1/job/submit", None, 405, 12, "takes POST"),
        ("GET /v1/retry-policies", None, 501, 12, "GetRetryPolicies is not implemented"),
        ("GET /token", None, 404, 5, "/openapi.json lists the routes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_has_its_status_and_names_its_cause(rest, asked, body, status, code, said):
    answer = rest.send(*asked.split(), body)
    assert (answer.status, answer.json["code"]) == (status, code)
    assert said in answer.json["message"] == answer.json["error"]


def test_no_route_trips_on_an_empty_request(rest):
    statuses = {rest.send(route.verb, re.sub("{.*?}", "none", route.path)).status for route in ROUTES}
    assert statuses == {200, 400, 404}


def test_every_route_refuses_a_missing_or_wrong_token_before_it_reads_the_body(server):
    for route in ROUTES:
        for header in ("", "Bearer wrong"):
            answer = Rest(server, header).send(route.verb, re.sub("{.*?}", "default", route.path), b"{")
            assert (answer.status, answer.json["code"]) == (401, 16), route.path
            assert "Bearer" in answer.headers["WWW-Authenticate"]


def test_only_a_daemon_loads_the_web_libraries():
    def loaded(report):
        return set(re.findall(r"\| +(\w+)", report)) & {"starlette", "uvicorn"}

    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    assert not loaded(armada("run", "--", "true", env=env).stderr)
    command = [sys.executable, "-c", "import armada_py.cli.serving"]
    assert len(loaded(subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr)) == 2


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_manual_lists_every_route_and_runs(tmp_path):
    listed = re.findall(r"^\| `([A-Z]+ /\S+)` \|", (ROOT / "docs/rest.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(f"{route.verb} {route.path}" for route in ROUTES)
    assert "Traceback" not in run_page("docs/rest.md", tmp_path)
