"""Armada's own log client, unchanged, and a server with Armada's strict rules and defaults."""

import re
import time
from datetime import datetime

import pytest
from armada_client.armada import binoculars_pb2, event_pb2, job_pb2, submit_pb2
from armada_client.internal.binoculars_client import BinocularsClient
from armada_client.k8s.io.api.core.v1.generated_pb2 import PodLogOptions
from armada_client.log_client import JobLogClient

from armada_py import Client, JobSpec
from armada_py.server.binoculars import MAX_ANSWER_BYTES
from tests.commands import ROOT, serving
from tests.server.stock import channel_to, item, status_of, stock_client, submit, watch
from tests.waiting import until

SETTINGS = """
jobs: {strict: true, default_memory: 256Mi, default_disk: 1Mi, default_deadline_s: 600, restricted_tolerations: [kept]}
executor: {name: far, cpus: 4}
"""
"""With a name, the executor uploads its output as one on another host does."""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "config.yaml").write_text(SETTINGS)
    with serving(folder / "data", "--allow-anonymous", "--config", folder / "config.yaml") as running:
        yield running


@pytest.fixture
def ours(site):
    with Client(data=site.data) as client:
        yield client


@pytest.fixture
def binoculars(site):
    with channel_to(site) as channel:
        yield BinocularsClient(channel)


def finished(client, script, **fields):
    job = client.submit(JobSpec(script, **fields))
    client.wait([job], timeout=30)
    return job.job_id


def lines(binoculars, job_id, since="", **options):
    return [each.line for each in binoculars.logs(job_id, since, log_options=PodLogOptions(**options)).log]


def test_lines_carry_the_time_at_which_they_were_written(site, ours, tmp_path, monkeypatch):
    monkeypatch.setenv("no_grpc_proxy", "127.0.0.1")
    began = time.time()
    job = ours.submit(
        JobSpec(f"printf 'one\\ntw'; until test -e {tmp_path}/go; do sleep 0.05; done; printf 'o\\n\\nend'")
    )
    reader = JobLogClient(site.url, job.job_id, disable_ssl=True)
    [one] = until(reader.logs)
    between = time.time()
    (tmp_path / "go").touch()
    ours.wait([job])
    first, two, *others = reader.logs()
    assert [each.line for each in (first, two, *others)] == ["one", "two", "", "end"]
    seconds = [datetime.fromisoformat(each.timestamp).timestamp() for each in (one, two)]
    assert began < seconds[0] < between < seconds[1] < time.time()
    assert reader.logs(since_time=two.timestamp) == [two, *others]
    assert reader.logs(since_time="2200-01-01T00:00:00+01:00") == []
    assert reader.logs(since_time="yesterday") == [one, two, *others]


def test_the_local_executors_output_is_served_too(server):
    with stock_client(server) as client:
        [job_id] = submit(client, "default", item("printf 'caf\\303\\251 \\377\\n' >&2"))
        watch(client, "default", until="succeeded")
    with stock_client(server, kind=BinocularsClient) as binoculars:
        assert lines(binoculars, job_id) == ["café ?"]


def test_the_options_choose_lines_and_runs(ours, binoculars):
    job_id = finished(ours, "echo a; echo run $ARMADA_ATTEMPT; exit 1", retries=1)
    assert lines(binoculars, job_id, tailLines=1) == ["run 2"]
    assert lines(binoculars, job_id, tailLines=0) == []
    assert lines(binoculars, job_id, previous=True, sinceSeconds=600) == ["a", "run 1"]
    assert lines(binoculars, job_id, sinceTime={"seconds": 1 << 40}) == []
    assert status_of(lines, binoculars, job_id, tailLines=-1) == "INVALID_ARGUMENT"
    assert status_of(binoculars.logs, job_id, "", pod_number=1) == "NOT_FOUND"
    assert status_of(lines, binoculars, "unknown") == "NOT_FOUND"


def test_long_output_is_cut_to_what_a_client_accepts(ours, binoculars):
    job_id = finished(ours, "seq 200000")
    head, tail = lines(binoculars, job_id), lines(binoculars, job_id, tailLines=10**6)
    assert 50_000 < len(head) < 200_000
    assert head == [str(number) for number in range(1, len(head) + 1)]
    assert tail == [str(number) for number in range(200_001 - len(tail), 200_001)]
    one_line = lines(binoculars, finished(ours, "head -c 5000000 /dev/zero | tr '\\0' '\\377'"))
    assert MAX_ANSWER_BYTES / 2 < sum(map(len, one_line)) <= MAX_ANSWER_BYTES


def test_a_cordoned_node_starts_nothing(site, ours, binoculars):
    assert status_of(binoculars.cordon, "nowhere") == "NOT_FOUND"
    binoculars.cordon("far")
    job = ours.submit(JobSpec("echo hello"))
    assert "cordon" in site.armada("get", "job-report", job.job_id).stdout
    assert lines(binoculars, job.job_id) == []
    site.armada("uncordon", "executor", "far")
    ours.wait([job])
    assert lines(binoculars, job.job_id) == ["hello"]


def test_the_settings_restore_armadas_rules_and_defaults(site, ours):
    nameless, tolerant = item(), item()
    nameless.namespace = ""
    tolerant.pod_spec.tolerations.add(key="kept", operator="Exists")
    with stock_client(site) as client:
        assert [status_of(submit, client, "default", each) for each in (nameless, tolerant)] == ["INVALID_ARGUMENT"] * 2
        job_ids = [*submit(client, "default", item()), finished(ours, "true")]
        found = client.job_stub.GetJobDetails(job_pb2.JobDetailsRequest(job_ids=job_ids, expand_job_spec=True))
    for job_id, memory in zip(job_ids, ["64Mi", "256Mi"], strict=True):
        pod = found.job_details[job_id].job_spec.pod_spec
        limits = pod.containers[0].resources.limits
        assert (limits["memory"].string, limits["ephemeral-storage"].string) == (memory, "1Mi")
        assert pod.activeDeadlineSeconds == 600


def test_what_the_manual_lists_as_unimplemented_is(site):
    table = (ROOT / "docs/armada.md").read_text().split("## What is not served")[1].split("\n\n")[2]
    rows = [[re.findall(r"`([\w.]+)`", cell) for cell in row.split("|")[1:3]] for row in table.splitlines()[2:]]
    paths = {f"/{service}/{method}" for [service], methods in rows for method in methods}
    files = [each.DESCRIPTOR for each in (binoculars_pb2, event_pb2, job_pb2, submit_pb2)]
    services = [service for file in files for service in file.services_by_name.values()]
    offered = {f"/{service.full_name}/{method.name}" for service in services for method in service.methods}
    with channel_to(site) as channel:
        refused = {path for path in paths | offered if status_of(channel.unary_stream(path), b"") == "UNIMPLEMENTED"}
    assert refused == paths
