"""Sequences from a bare pulsar-client, on a topic that an operator made. The cluster is never given the admin URL."""

import itertools
import os
import time
import uuid

import pytest
from armada_client.k8s.io.api.core.v1.generated_pb2 import PodSpec

from armada_py import Client, Submitter
from armada_py.events import Event, EventSequence, ids, pb
from tests.commands import serving
from tests.pulsar.outside import Rest, client_for, stored, topic_name
from tests.rigs.fixtures import needs
from tests.waiting import until

PARTITIONS = 2
JOB_SET, HOME = "a", ord("a") % PARTITIONS
GARBAGE = b"\xff\xff"
_numbers = itertools.count(1 << 120)


class Cluster:
    def __init__(self, url, server, client, producers):
        self.url, self.server, self.client, self._producers = url, server, client, producers

    def send(self, *events, queue="default", partition=HOME):
        sequence = EventSequence(queue=queue, job_set_name=JOB_SET, user_id="outsider", events=events)
        self.send_bytes(sequence.SerializeToString(), partition)

    def send_bytes(self, payload, partition=HOME):
        self._producers[partition].send(payload, partition_key=JOB_SET)

    def events(self, partition=HOME):
        payloads = [each.data() for each in stored(self.url, partition) if each.data() != GARBAGE]
        return [event for payload in payloads for event in EventSequence.FromString(payload).events]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    url, data = f"{needs('pulsar')}/events-{uuid.uuid4().hex[:12]}", tmp_path_factory.mktemp("data")
    Rest(os.environ["PULSAR_ADMIN_URL"]).topic("PUT", url, "/partitions", PARTITIONS)
    with serving(data, "--cpus", 2, "--log", url) as server, Client(data=data) as client, client_for(url) as outside:
        producers = [outside.create_producer(f"{topic_name(url)}-partition-{index}") for index in range(PARTITIONS)]
        yield Cluster(url, server, client, producers)


class Job:
    """Its events name it as one generation does, and carry no field of the other's or of ours."""

    def __init__(self, generation):
        number = next(_numbers)
        self.id = ids.ulid_text(number)
        self._name = {"job_uuid": ids.to_message(number)} if generation == 2023 else {"job_id": self.id}

    def event(self, kind, **fields):
        return Event(created={"seconds": int(time.time())}, **{kind: self._name | fields})

    def submit(self, spec):
        return self.event("submitJob", objectMeta={"namespace": "default"}, mainObject={"pod_spec": {"pod_spec": spec}})


@pytest.fixture(params=[2023, 2026])
def job(request):
    return Job(request.param)


def pod(*command, cpu="1"):
    amounts = {"cpu": {"string": cpu}, "memory": {"string": "256Mi"}}
    resources = {"requests": amounts, "limits": amounts}
    container = {"name": "main", "image": "busybox", "command": command, "resources": resources}
    return PodSpec(containers=[container]).SerializeToString()


def test_a_valid_job_runs_once_and_is_answered_in_both_generations(cluster, job):
    submit = job.submit(pod("sh", "-c", "echo $ARMADA_JOB_ID"))
    cluster.send(submit)
    cluster.send(submit)
    info = cluster.client.handle(job.id).wait()
    assert (info.state, info.runs, info.owner) == ("succeeded", 1, "outsider")
    assert cluster.client.handle(job.id).output() == f"{job.id}\n"
    [end] = [each.jobSucceeded for each in cluster.events() if each.jobSucceeded.job_id == job.id]
    assert ids.job_id_from(end.job_uuid) == job.id


def test_requests_are_obeyed_and_need_no_date(cluster, job):
    events = [job.submit(pod("sleep", "600")), job.event("reprioritiseJob", priority=7), job.event("cancelJob")]
    for event in events:
        event.ClearField("created")
    cluster.send(events[0])
    until(lambda: cluster.client.handle(job.id).info().state == "running")
    cluster.send(*events[1:])
    info = cluster.client.handle(job.id).wait()
    assert (info.state, info.priority, info.ended_by) == ("cancelled", 7, "outsider")


@pytest.mark.parametrize(
    ("spec", "where", "reason"),
    [
        (pod("true"), {"queue": "nowhere"}, 'queue "nowhere" does not exist'),
        (pod("true"), {"partition": 1 - HOME}, f"its job set belongs in partition {HOME}"),
        (pod("true", cpu="-1"), {}, "negative"),
        (pod("true", cpu="64"), {}, "it needs 64 cpu, and the largest node has 2"),
        (b"", {}, "container"),
        (b"\xff", {}, "does not decode"),
    ],
    ids=["queue", "partition", "quantity", "size", "empty", "bytes"],
)
def test_an_invalid_job_is_rejected_on_the_log_with_the_reason(cluster, job, spec, where, reason):
    cluster.send(job.submit(spec), **where)
    info = cluster.client.handle(job.id).wait()
    assert (info.state, info.runs) == ("rejected", 0)
    assert reason in info.message
    answers = [each.jobErrors for each in cluster.events(where.get("partition", HOME))]
    [[error]] = [each.errors for each in answers if each.job_id == ids.job_id_from(each.job_uuid) == job.id]
    assert error == pb.Error(terminal=True, jobRejected={"message": info.message})


def test_an_invalid_job_takes_no_other_of_its_sequence_along(cluster):
    bad, good = Job(2026), Job(2023)
    cluster.send(bad.submit(b""), good.submit(pod("true")))
    assert [each.state for each in cluster.client.wait([bad.id, good.id])] == ["rejected", "succeeded"]


def test_what_names_no_job_is_reported_and_passed_over(cluster):
    cluster.send(Event(submitJob={"mainObject": {"pod_spec": {"pod_spec": pod("true")}}}))
    cluster.send_bytes(GARBAGE, 1 - HOME)
    until(lambda: "a job with no id" in cluster.server.stderr and "does not decode" in cluster.server.stderr)
    with Submitter(log=cluster.url) as submitter:
        job_ids = [submitter.submit("true", job_set=job_set) for job_set in "ab"]
    assert [each.state for each in cluster.client.wait(job_ids)] == ["succeeded"] * 2
