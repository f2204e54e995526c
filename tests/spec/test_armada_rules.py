"""The rules and defaults of Armada's SubmitJobs, and those of a site's settings."""

import pytest
from armada_client.armada import submit_pb2 as api

from armada_py import JobSpec
from armada_py.errors import InvalidInputError
from armada_py.events import Event, EventSequence
from armada_py.spec import rules
from armada_py.spec.armada_rules import submits_of
from armada_py.spec.pods import pod_in
from armada_py.spec.site import JobSettings, apply_settings
from armada_py.spec.submit import templates


def amounts(**texts):
    return {name.replace("gpu", "nvidia.com/gpu"): {"string": text} for name, text in texts.items()}


def container(**texts):
    return {"name": "c", "resources": {"requests": amounts(**texts), "limits": amounts(**texts)}}


def item(annotations=None, namespace="team", **pod):
    return {"namespace": namespace, "annotations": annotations, "pod_spec": {"containers": [container(cpu="1")]} | pod}


def member(size="2", more=None, **pod):
    return item({rules.GANG_ID: "g", rules.GANG_CARDINALITY: size} | (more or {}), **pod)


def submits(*items, strict=False):
    return list(submits_of(api.JobSubmitRequest(job_request_items=items), strict=strict))


def settled(settings, submit):
    sequence = EventSequence(events=[Event(submitJob=submit)])
    apply_settings(settings, [sequence])
    return sequence.events[0].submitJob


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (item(initContainers=[container(cpu="2")]), "initContainers[0].resources: an init container cannot ask"),
        (item({"armadaproject.io/priceBand": "Z"}), '"Z" is not a price band'),
        (item({"armadaproject.io/priceBand": ""}), '"" is not a price band'),
        (member("3"), 'its cardinality is "3", but that of job 0 of gang "g" is "2"'),
        (member(priorityClassName="armada-preemptible"), 'its priority class is "armada-preemptible"'),
        (member(more={rules.GANG_UNIFORMITY: "rack"}), 'its uniformity label is "rack"'),
        (member(more={rules.FAIL_FAST: "false"}), 'can only be "true"'),
        (member("none"), "not a positive whole number"),
        (item(containers=[container(gpu="many")]), "not a quantity"),
        (item(containers=[container(memory="1Ki")]), "less than 1Mi"),
        (item(terminationGracePeriodSeconds=301), "1 to 300"),
        ({"pod_spec": {}, "pod_specs": [{}]}, "exactly one pod spec"),
    ],
)
def test_what_armada_refuses_is_refused(wrong, cause):
    with pytest.raises(InvalidInputError, match=r"^job 1: ") as caught:
        submits(member(), wrong)
    assert cause in str(caught.value)


@pytest.mark.parametrize("strict", [False, True])
def test_what_armada_accepts_is_accepted(strict):
    items = [
        item(initContainers=[container(cpu="900m"), container(cpu="0"), container(memory="1Mi")]),
        item({"armadaproject.io/priceBand": "h"}),
        member(more={rules.FAIL_FAST: "true"}),
        member("+2", priorityClassName="armada-default"),
        {"namespace": "team", "pod_specs": [item()["pod_spec"]]},
    ]
    assert len({submit.job_id for submit in submits(*items, strict=strict)}) == len(items)


@pytest.mark.parametrize(
    ("lax", "cause"),
    [
        (item(namespace=""), "namespace: must be given"),
        (item(containers=[{"name": "c"}]), "containers[0].resources: must be given"),
        (item(initContainers=[{"name": "c"}]), "initContainers[0].resources: must be given"),
        (item(containers=[{"resources": {"requests": amounts(cpu="1")}}]), '"cpu" has a request, so it needs a limit'),
        (item(containers=[{"resources": {"limits": amounts(cpu="1")}}]), '"cpu" has a limit, so it needs a request'),
    ],
)
def test_only_the_strict_rules_refuse_what_is_left_out(lax, cause):
    [submit] = submits(lax)
    resources = pod_in(submit).containers[0].resources
    assert submit.objectMeta.namespace
    assert resources.requests["cpu"].string == resources.limits["cpu"].string == "1"
    with pytest.raises(InvalidInputError, match="strict rules") as caught:
        submits(lax, strict=True)
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("pod", "names"),
    [
        ({}, ["armada", "pc-armada-default"]),
        ({"priorityClassName": "armada-resilient", "containers": [container(gpu="1")]}, ["armada", "gpu"]),
        (
            {"priorityClassName": "armada-preemptible", "containers": [container(gpu="0")]},
            ["armada", "pc-armada-preemptible"],
        ),
    ],
)
def test_a_pod_gets_armadas_tolerations_once(pod, names):
    [first] = submits(item(**pod))
    [again] = submits({"pod_spec": pod_in(first)})
    found = [(each.key, each.operator, each.value, each.effect) for each in pod_in(again).tolerations]
    assert found == [(f"armadaproject.io/{name}", "Equal", "true", "NoSchedule") for name in names]


def test_unset_settings_add_no_limit():
    [submit] = submits(item())
    assert settled(JobSettings(), submit) == submit
    assert (list(pod_in(submit).containers[0].resources.limits), pod_in(submit).activeDeadlineSeconds) == (["cpu"], 0)


@pytest.mark.parametrize(
    ("job", "memory", "deadline_s"),
    [({}, "1Gi", 60), ({"gpu": 1}, "1Gi", 90), ({"memory": "2Gi", "timeout": 5, "gpu": 1}, "2Gi", 5)],
)
def test_configured_defaults_fill_only_what_is_missing(job, memory, deadline_s):
    settings = JobSettings(False, "1Gi", "8Gi", default_deadline_s=60, default_gpu_deadline_s=90)
    pod = pod_in(settled(settings, next(templates(JobSpec(["true"], **job)))))
    for found in (pod.containers[0].resources.requests, pod.containers[0].resources.limits):
        assert (found["memory"].string, found["ephemeral-storage"].string) == (memory, "8Gi")
    assert pod.activeDeadlineSeconds == deadline_s


def test_a_gang_without_a_uniformity_label_gets_the_configured_one():
    jobs = [*submits(item(), member()), *submits(member(more={rules.GANG_UNIFORMITY: "zone"}))]
    found = [settled(JobSettings(default_gang_uniformity="rack"), job).objectMeta.annotations for job in jobs]
    assert [each.get(rules.GANG_UNIFORMITY) for each in found] == [None, "rack", "zone"]


@pytest.mark.parametrize("toleration", [{"key": "kept"}, {"operator": "Exists"}])
def test_a_restricted_taint_cannot_be_tolerated(toleration):
    [submit] = submits(item(tolerations=[toleration]))
    with pytest.raises(InvalidInputError, match=r'tolerations\[0\]: no job may tolerate the taint "kept"'):
        settled(JobSettings(restricted_tolerations=("kept",)), submit)


@pytest.mark.parametrize("settings", [{"default_memory": "1GB"}, {"default_memory": "5"}, {"default_disk": "-1"}])
def test_a_wrong_default_is_named(settings):
    with pytest.raises(InvalidInputError, match=f"^{next(iter(settings))}: "):
        JobSettings(**settings)
