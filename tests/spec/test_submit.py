import pytest
from armada_client.armada.submit_pb2 import IngressConfig, JobSubmitRequestItem, ServiceConfig
from armada_client.k8s.io.api.core.v1.generated_pb2 import PodSpec

from armada_py.errors import InvalidInputError
from armada_py.events import ids
from armada_py.spec.job import JobSpec
from armada_py.spec.submit import from_armada_item, templates

JOB_ID = "01k75ksyay3mg9xcsvyk5zgmkj"
POD = PodSpec(containers=[{"name": "main", "command": ["true"]}])


def pod_in(submit):
    return PodSpec.FromString(submit.mainObject.pod_spec.pod_spec)


def amounts(**quantities):
    return {name: {"string": text} for name, text in quantities.items()}


def test_the_short_form_becomes_a_pod():
    job = JobSpec("echo hi", name="n", memory="1Gi", env={"B": "2", "A": "1"}, timeout="5m", lifetime=9, retries=2)
    (submit,) = templates(job, default_workdir="/home")
    needs = amounts(cpu="1", memory="1Gi")
    main = {
        "name": "main",
        "command": ["sh", "-c", "echo hi"],
        "workingDir": "/home",
        "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}],
        "resources": {"requests": needs, "limits": needs},
    }
    assert pod_in(submit) == PodSpec(
        containers=[main],
        activeDeadlineSeconds=300,
        terminationGracePeriodSeconds=10,
        priorityClassName="armada-default",
    )
    assert (submit.objectMeta.name, submit.objectMeta.namespace) == ("n", "default")
    assert (submit.lifetime, submit.options.retries, submit.job_id) == (9, 2, "")
    assert not submit.HasField("array_index")


def test_flags_and_identity_reach_the_message():
    job = JobSpec("true", at_most_once=True, concurrency_safe=True, priority=7, client_id="c", namespace="ns")
    (submit,) = templates(job)
    assert (submit.atMostOnce, submit.concurrencySafe, submit.priority) == (True, True, 7)
    assert (submit.deduplication_id, submit.objectMeta.namespace) == ("c", "ns")


def test_a_pod_gets_defaults_and_the_job_is_left_as_it_was():
    pod = PodSpec(
        initContainers=[{"name": "init", "workingDir": "/own"}],
        containers=[{"name": "main", "resources": {"limits": amounts(cpu="2"), "requests": amounts(memory="1Gi")}}],
    )
    job = JobSpec(pod_spec=pod, priority_class="armada-preemptible")
    filled = pod_in(next(templates(job, default_workdir="/home")))
    resources = filled.containers[0].resources
    for side in (resources.requests, resources.limits):
        assert {name: side[name].string for name in side} == {"cpu": "2", "memory": "1Gi"}
    assert not filled.initContainers[0].resources.requests
    assert (filled.initContainers[0].workingDir, filled.containers[0].workingDir) == ("/own", "/home")
    assert (filled.terminationGracePeriodSeconds, filled.priorityClassName) == (1, "armada-preemptible")
    assert job.pod_spec == pod


def test_array_members_have_an_index_and_a_client_id_each():
    members = templates(JobSpec("true", array=3, client_id="c"))
    assert [(each.HasField("array_index"), each.array_index, each.deduplication_id) for each in members] == [
        (True, 0, "c[0]"),
        (True, 1, "c[1]"),
        (True, 2, "c[2]"),
    ]


def test_the_order_of_mappings_does_not_change_the_pod():
    first = JobSpec("true", env={"A": "1", "B": "2"}, resources={"a": 1, "b": 2, "c": 3})
    second = JobSpec("true", env={"B": "2", "A": "1"}, resources={"c": 3, "b": 2, "a": 1})
    assert next(templates(first)).mainObject == next(templates(second)).mainObject


def test_a_wrong_job_raises_at_the_call():
    with pytest.raises(InvalidInputError, match=r"^command: makes a pod spec of 70,\d+ bytes; the limit is 65,535"):
        templates(JobSpec("x" * 70_000, array=2))


def test_an_armada_item_is_converted():
    item = JobSubmitRequestItem(
        pod_specs=[POD],
        priority=2.5,
        client_id="c",
        labels={"id": "a-{JobId}", "kept": "{{JobId}}-{JobId}"},
        annotations={"armadaproject.io/externalJobUri": "flow://1"},
        ingress=[IngressConfig(ports=[80])],
        services=[ServiceConfig(ports=[81])],
    )
    submit = from_armada_item(item, JOB_ID)
    assert (submit.job_id, ids.job_id_from(submit.job_uuid)) == (JOB_ID, JOB_ID)
    assert (submit.priority, submit.deduplication_id, submit.external_job_uri) == (3, "c", "flow://1")
    assert dict(submit.objectMeta.labels) == {"id": f"a-{JOB_ID}", "kept": f"JobId-{JOB_ID}"}
    assert IngressConfig.FromString(submit.options.ingress[0]).ports == [80]
    assert ServiceConfig.FromString(submit.options.services[0]).ports == [81]
    assert pod_in(submit).containers[0].resources.requests["cpu"].string == "1"
    assert item.pod_specs[0] == POD


@pytest.mark.parametrize(("given", "kept"), [(-3, 0), (float("nan"), 0), (float("inf"), 2**32 - 1)])
def test_an_armada_item_takes_any_priority(given, kept):
    assert from_armada_item(JobSubmitRequestItem(pod_spec=POD, priority=given), JOB_ID).priority == kept


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "exactly one pod spec, but this one has 0"),
        ({"pod_spec": POD, "pod_specs": [POD]}, "exactly one pod spec, but this one has 2"),
        ({"pod_specs": [POD, POD]}, "exactly one pod spec, but this one has 2"),
        ({"pod_spec": POD, "client_id": "x" * 101}, "the limit is 100"),
    ],
)
def test_bad_armada_items(fields, message):
    with pytest.raises(InvalidInputError, match=message):
        from_armada_item(JobSubmitRequestItem(**fields), JOB_ID)
