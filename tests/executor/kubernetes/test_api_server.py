"""Nodes, outages and throttling, on an API server of these tests' own. It has no kubelet: they set pods' statuses."""

import os
import signal

import pytest

from tests.commands import armada
from tests.executor.kubernetes.rig import PATIENCE_S, Admin, container, pod_name, unique
from tests.rigs.fixtures import needs
from tests.rigs.kubernetes import Kubernetes
from tests.waiting import until

SETTINGS = {"kubernetes": {"stuckAfterS": 8}}
FLOW = "/apis/flowcontrol.apiserver.k8s.io/v1"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    needs("kubernetes")
    with Kubernetes(tmp_path_factory.mktemp("cluster"), kubelet=False) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def admin(cluster):
    return Admin(cluster.kubeconfig)


def add_node(site, allocatable=None, **fields):
    name = unique("node")
    site.admin.add_node(name, allocatable or {"cpu": "8"}, **fields)
    until(lambda: site.node(name))
    return name


def on(node):
    return {"node_selector": {"kubernetes.io/hostname": node}}


def end(site, job, **status):
    until(lambda: site.pod(job), PATIENCE_S)
    site.admin.ask("PATCH", site.path("pods", f"{pod_name(job)}/status"), {"status": status})


def add_pod(site, node, cpu, owners=(), **spec):
    meta = {"name": unique("other"), "ownerReferences": list(owners)}
    spec = {"nodeName": node, "containers": [container("", limits={"cpu": cpu})]} | spec
    return site.admin.ask("POST", site.path("pods"), {"metadata": meta, "spec": spec})["metadata"]["name"]


def test_a_node_is_offered_with_its_labels_taints_and_gpus(site):
    taints = [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}, {"key": "soft", "effect": "PreferNoSchedule"}]
    allocatable = {"cpu": "7500m", "memory": "30Gi", "nvidia.com/gpu": "2", "pods": "1"}
    name = add_node(site, allocatable, labels={"zone": "b"}, spec={"taints": taints})
    node = site.node(name)
    assert (node.status, node.labels, node.taints) == ("ready", {"zone": "b"}, ["gpu=yes:NoSchedule"])
    assert node.capacity == {"cpu": "7500m", "memory": "30Gi", "nvidia.com/gpu": "2", "pods": "1"}
    assert site.submit("true", gpu=1).wait(PATIENCE_S).state == "rejected"
    first, second = (site.submit("true", gpu=1, tolerations=["gpu"], node_selector={"zone": "b"}) for _ in "12")
    spec = until(lambda: site.pod(first))["spec"]
    assert (spec["nodeName"], spec["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]) == (name, "1")
    assert "pod" in second.why().message
    assert second.info().state == "queued"
    end(site, first, phase="Succeeded")
    end(site, second, phase="Succeeded")
    assert all(info.succeeded for info in site.client.wait([first, second], PATIENCE_S))
    site.admin.ask("DELETE", f"nodes/{name}")
    until(lambda: not site.node(name))


def test_others_pods_take_room_and_a_job_waits_for_those_that_can_end(site):
    node = add_node(site)
    add_pod(site, node, 1, [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1"}])
    before = [
        container("", "sidecar", restartPolicy="Always", limits={"cpu": 1}),
        container("", "b", limits={"cpu": 3}),
    ]
    other = add_pod(site, node, 2, initContainers=before)
    until(lambda: site.node(node).capacity == {"cpu": "3", "pods": "108"})
    assert site.submit("true", cpu=8, **on(node)).wait(PATIENCE_S).state == "rejected"
    job = site.submit("true", cpu=7, **on(node))
    assert job.why().message.endswith("it waits for pods that are not jobs to end")
    site.admin.ask("PATCH", site.path("pods", f"{other}/status"), {"status": {"phase": "Succeeded"}})
    until(lambda: job.info().state == "pending")
    assert (site.node(node).capacity["cpu"], site.node(node).allocated["cpu"]) == ("7", "7")
    end(site, job, phase="Succeeded")


@pytest.mark.parametrize(
    ("part", "harm", "cure", "status"),
    [
        ("", {"unschedulable": True}, {"unschedulable": False}, "cordoned"),
        (
            "",
            {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]},
            {"taints": []},
            "not ready",
        ),
        (
            "/status",
            *({"conditions": [{"type": "Ready", "status": each}]} for each in ("Unknown", "True")),
            "not ready",
        ),
    ],
)
def test_a_job_waits_for_a_node_that_is_cordoned_or_not_ready(site, part, harm, cure, status):
    node, key = add_node(site), part[1:] or "spec"
    site.admin.ask("PATCH", f"nodes/{node}{part}", {key: harm})
    until(lambda: site.node(node).status == status)
    job = site.submit("true", **on(node))
    assert (job.why().state, status in job.why().message) == ("queued", True)
    site.admin.ask("PATCH", f"nodes/{node}{part}", {key: cure})
    end(site, job, phase="Succeeded")
    assert job.wait(PATIENCE_S).succeeded


@pytest.mark.parametrize(("reason", "cause"), [("TerminationByKubelet", "evicted"), ("EvictionByEvictionAPI", None)])
def test_a_pod_that_its_kubelet_has_evicted_is_no_success_though_it_says_so(site, reason, cause):
    """Others set that condition before they delete a pod, and may never get to it."""
    job = site.submit("true", **on(add_node(site)))
    condition = {"type": "DisruptionTarget", "status": "True", "reason": reason, "message": "low on memory"}
    end(site, job, phase="Succeeded", conditions=[condition])
    info = job.wait(PATIENCE_S)
    assert (info.cause, info.message == "its pod was evicted: low on memory") == (cause, bool(cause))


def test_an_eviction_has_the_exit_code_only_if_the_kubelet_has_read_it(site):
    node = add_node(site)
    read, unread = jobs = [site.submit("true", **on(node)) for _ in "12"]
    for job, known in ((read, {"containerID": "containerd://1"}), (unread, {})):
        name = until(lambda job=job: site.pod(job))["spec"]["containers"][0]["name"]
        status = {"name": name, "state": {"terminated": {"exitCode": 137}}} | known
        end(site, job, phase="Failed", reason="Evicted", containerStatuses=[status])
    infos = site.client.wait(jobs, PATIENCE_S)
    assert [(info.cause, info.exit_code) for info in infos] == [("evicted", 137), ("evicted", None)]


def test_pods_that_end_together_share_the_search_for_evictions(site):
    def searches():
        counters = site.admin.kubectl("get", "--raw", "/metrics").stdout.splitlines()
        lists = (line for line in counters if line.startswith("apiserver_request_total{") and 'verb="LIST"' in line)
        return sum(int(line.split()[-1]) for line in lists if 'resource="events"' in line)

    spec = {"containers": [container("", limits={"ephemeral-storage": "1Mi"})]}
    node = add_node(site, {"cpu": "8", "ephemeral-storage": "1Gi"})
    full, *others = jobs = [site.submit(spec | {"nodeSelector": on(node)["node_selector"]}) for _ in range(40)]
    until(lambda: all(job.info().state == "pending" for job in jobs), PATIENCE_S)
    about = {"kind": "Pod"} | {key: site.pod(full)["metadata"][key] for key in ("namespace", "name", "uid")}
    event = {"metadata": {"name": "full"}, "involvedObject": about, "reason": "Evicted", "message": "too much"}
    before = searches()
    site.stop_executor()
    site.admin.ask("POST", site.path("events"), event)
    for job in jobs:
        end(site, job, phase="Succeeded")
    site.start_executor()
    assert full.wait(PATIENCE_S).message == "its pod was evicted: too much"
    assert all(info.succeeded for info in site.client.wait(others, PATIENCE_S))
    assert 1 <= searches() - before <= 3


def test_a_job_runs_again_only_once_its_pod_is_known_to_be_gone(site):
    node = add_node(site)
    options = {"priority_class": "armada-preemptible", "requeue_if_preempted": True, "grace_period": 1, **on(node)}
    preempted, cancelled = site.submit("true", **options), site.submit("true", **options)
    until(lambda: site.pod(preempted) and site.pod(cancelled))
    preempted.preempt()
    cancelled.cancel()
    assert cancelled.wait(PATIENCE_S).state == "cancelled"
    until(lambda: "its node has not confirmed that it is gone" in preempted.why().message)
    assert preempted.info().runs == 1
    until(lambda: site.node(node).capacity["pods"] == "109")
    site.admin.ask("DELETE", site.path("pods", f"{pod_name(preempted)}?gracePeriodSeconds=0"))
    until(lambda: preempted.info().runs == 2)
    end(site, preempted, phase="Succeeded")


def test_it_rides_out_an_outage_and_lists_again_for_what_it_missed(site, cluster):
    node, lost_node = add_node(site), add_node(site)
    other = add_pod(site, node, 4)
    ended, deleted, going = jobs = [site.submit("true", **on(node)) for _ in range(3)]
    until(lambda: all(job.info().state == "pending" for job in jobs) and site.node(node).capacity["cpu"] == "4")
    uid = site.pod(going)["metadata"]["uid"]

    cluster.kill_api_server()
    meanwhile, withdrawn = site.submit("true", **on(node)), site.submit("true", **on(node))
    until(lambda: withdrawn.info().state == "leased")
    withdrawn.cancel()
    until(lambda: site.node(node).status == "not ready")
    assert "cannot reach the Kubernetes API server" in site.executor.status()["problems"][0]
    site.executor.process.send_signal(signal.SIGSTOP)
    try:
        cluster.start_api_server()
        end(site, ended, phase="Succeeded")
        for name in (other, pod_name(deleted)):
            site.admin.ask("DELETE", site.path("pods", f"{name}?gracePeriodSeconds=0"))
        site.admin.ask("DELETE", f"nodes/{lost_node}")
        cluster.kill_api_server()  # It then remembers nothing from before, and answers an older watch with 410.
        cluster.start_api_server()
    finally:
        site.executor.process.send_signal(signal.SIGCONT)

    until(lambda: site.node(node).capacity["cpu"] == "8" and not site.node(lost_node), PATIENCE_S)
    until(lambda: deleted.info().runs == 2, PATIENCE_S)
    assert (deleted.runs()[0].state, site.pod(going)["metadata"]["uid"]) == ("returned", uid)
    for job in (deleted, going, meanwhile):
        end(site, job, phase="Succeeded")
    infos = site.client.wait([ended, going, meanwhile, withdrawn], PATIENCE_S)
    assert ([info.state for info in infos], site.pod(withdrawn)) == (["succeeded"] * 3 + ["cancelled"], None)
    assert all(f"listing {plural} again" in site.executor.stderr for plural in ("pods", "nodes"))
    site.executor.until_ready_over_http()


def test_it_waits_as_long_as_a_429_asks(site):
    node, admin = add_node(site), site.admin
    none = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    level = {"metadata": {"name": "jail"}, "spec": {"type": "Limited", "limited": none}}
    rule = {
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": "armada", "name": "armada-executor"}}],
        "resourceRules": [{"verbs": ["create"], "apiGroups": [""], "resources": ["pods"], "namespaces": ["*"]}],
    }
    schema = {"priorityLevelConfiguration": {"name": "jail"}, "matchingPrecedence": 5, "rules": [rule]}
    admin.ask("POST", f"{FLOW}/prioritylevelconfigurations", level)
    admin.ask("POST", f"{FLOW}/flowschemas", {"metadata": {"name": "jail"}, "spec": schema})
    until(lambda: admin.get(f"{FLOW}/flowschemas/jail")["status"])
    jobs = site.client.submit_many([site.spec("true", array=100, **on(node))])
    until(lambda: site.executor.stderr.count("asks for a pause") >= 2)
    admin.ask("DELETE", f"{FLOW}/flowschemas/jail")
    until(lambda: all(job.info().state == "pending" for job in jobs), PATIENCE_S)
    assert {job.info().runs for job in jobs} == {1}
    counters = admin.kubectl("get", "--raw", "/metrics").stdout.splitlines()
    refused = sum(int(line.split()[-1]) for line in counters if "_rejected_requests_total{" in line and "jail" in line)
    assert 2 <= refused <= 32 * site.executor.stderr.count("asks for a pause")


def test_a_start_that_cannot_work_ends_with_one_line(site, tmp_path):
    admin = site.admin
    admin.ask("POST", "namespaces/armada/serviceaccounts", {"metadata": {"name": "powerless"}})
    (tmp_path / "broken").write_text("clusters: [")
    cases = {
        tmp_path / "missing": "there is no kubeconfig at",
        tmp_path / "broken": "cannot use the kubeconfig",
        admin.kubeconfig_with(tmp_path / "wrong", "wrong"): "does not accept these credentials",
        admin.kubeconfig_with(tmp_path / "weak", admin.token("powerless")): "Kubernetes refused this executor",
        os.environ["KUBECONFIG"]: "another executor is named",  # That of another cluster.
    }
    words = (
        "executor",
        "--kubernetes",
        "--name",
        site.name,
        "--url",
        site.server.url,
        "--http-port",
        0,
        "--data",
        tmp_path / "data",
    )
    for path, expected in cases.items():
        done = armada(*words, env=site.env | {"KUBECONFIG": str(path)}, code=1)
        assert expected in done.stderr.splitlines()[-1]
