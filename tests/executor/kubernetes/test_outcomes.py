"""How each way in which a pod can end, or fail to start, ends its job. All the jobs run at once."""

import pytest

from tests.executor.kubernetes.rig import FOREVER, PATIENCE_S, container, pod_name
from tests.waiting import until

SETTINGS = {"kubernetes": {"stuckAfterS": 4}, "scheduler": {"maxReturnedRuns": 1}}

HOG = "x=$(head -c 200000000 /dev/zero | tr '\\0' x)"
FILL = "head -c 9000000 /dev/zero >/tmp/x"
FAILING = {"exec": {"command": ["false"]}}
GAVE_UP = "too_many_runs", None
TOO_LATE = "timeout", (137, None)
EVICTED = "evicted", (137, None)
"""The kubelet may remove an evicted container before it has read the exit code."""


def pod(*containers, **fields):
    return {"containers": list(containers or [container("true")])} | fields


CASES = {
    "an exit code": (pod(container("exit 3")), ("error", 3), 'container "main" exited with code 3'),
    "its last words": (pod(container("echo no input >/dev/termination-log; exit 2")), ("error", 2), "2: no input"),
    "no such command": (pod(container("", command=["nothing"])), ("start_failed", 128), '"nothing": executable file'),
    "out of memory": (pod(container(HOG, limits={"memory": "32Mi"})), ("out_of_memory", 137), "(its limit is 32Mi)"),
    "out of disk": (
        pod(container(f"{FILL}; sleep 600", limits={"ephemeral-storage": "1Mi"})),
        EVICTED,
        "its pod was evicted: Pod ephemeral local storage usage exceeds",
    ),
    "out of disk, though it then exits 0": (
        pod(container(f"{FILL}; {FOREVER}", limits={"ephemeral-storage": "1Mi"})),
        EVICTED,
        "its pod was evicted: Pod ephemeral local storage usage exceeds",
    ),
    "a full volume, though it then exits 0": (
        pod(
            container(f"{FILL}; {FOREVER}", volumeMounts=[{"name": "v", "mountPath": "/tmp"}]),
            volumes=[{"name": "v", "emptyDir": {"sizeLimit": "1Mi"}}],
        ),
        EVICTED,
        'its pod was evicted: Usage of EmptyDir volume "v" exceeds',
    ),
    "a deadline": (pod(container("sleep 600"), activeDeadlineSeconds=10), TOO_LATE, "its deadline of 10 s"),
    "a deadline, though it then exits 0": (pod(container(FOREVER), activeDeadlineSeconds=10), TOO_LATE, "of 10 s"),
    "an init container": (
        pod(initContainers=[container("exit 4", "fetch")]),
        ("error", 4),
        'init container "fetch" exited with code 4',
    ),
    "one container of two": (pod(container("sleep 600"), container("exit 5", "b")), ("error", 5), '"b" exited with'),
    "a probe, though it then exits 0": (
        pod(
            container(
                FOREVER, livenessProbe=FAILING | {"initialDelaySeconds": 2, "periodSeconds": 1, "failureThreshold": 1}
            )
        ),
        ("error", None),
        'container "main" was killed: Liveness probe failed',
    ),
    "a hook": (
        pod(container("sleep 600", lifecycle={"postStart": FAILING})),
        ("error", 137),
        'container "main" was killed: PostStartHook failed',
    ),
    "a probe that has not killed it": (
        pod(container("sleep 3; exit 6", livenessProbe=FAILING | {"periodSeconds": 1, "failureThreshold": 1000})),
        ("error", 6),
        'container "main" exited with code 6',
    ),
    "a malformed image": (pod(container("", image="Not An Image")), ("start_failed", None), "(InvalidImageName)"),
    "an absent image": (pod(container("", image="rig.local/no:1", imagePullPolicy="Never")), GAVE_UP, "NeverPull"),
    "a registry that is away": (pod(container("", image="127.0.0.1:9/no:1")), GAVE_UP, "127.0.0.1:9/no:1"),
    "an absent secret": (pod(container("", envFrom=[{"secretRef": {"name": "no"}}])), GAVE_UP, 'secret "no" not found'),
    "an absent volume": (
        pod(
            container("", volumeMounts=[{"name": "v", "mountPath": "/v"}]),
            volumes=[{"name": "v", "configMap": {"name": "no"}}],
        ),
        GAVE_UP,
        '(FailedMount): MountVolume.SetUp failed for volume "v"',
    ),
    "invalid to the API": (
        pod(container("", "Not_A_Name")),
        ("start_failed", None),
        "spec.containers[0].name: Invalid",
    ),
    "refused by the kubelet": (pod(os={"name": "windows"}), GAVE_UP, "the kubelet refused its pod (PodOSNotSupported)"),
}


@pytest.fixture(scope="module")
def jobs(site):
    return {name: site.submit(spec) for name, (spec, _, _) in CASES.items()}


@pytest.mark.parametrize("name", CASES)
def test_why_gives_the_cause(site, jobs, name):
    _, (cause, exit_code), words = CASES[name]
    info, why = jobs[name].wait(PATIENCE_S), jobs[name].why()
    assert (info.state, why.reason) == ("failed", cause), why.lines
    assert info.exit_code in (exit_code if isinstance(exit_code, tuple) else [exit_code])
    assert words in why.lines[0]
    assert [run.state for run in jobs[name].runs()] == (["returned"] * 2 if cause == GAVE_UP[0] else ["failed"])
    until(lambda: site.pod(jobs[name]) is None)


def test_what_a_namespace_forbids_is_returned(site):
    strict = site.admin.namespace(**{"pod-security.kubernetes.io/enforce": "restricted"})
    for namespace, words in ((strict, "violates PodSecurity"), ("nowhere", 'namespaces "nowhere" not found')):
        info = site.submit("true", namespace=namespace).wait(PATIENCE_S)
        assert (info.cause, info.runs) == ("too_many_runs", 2)
        assert words in info.message


def test_a_job_waits_for_a_quota_and_says_so(site):
    namespace = site.admin.namespace()
    quotas, hard = f"namespaces/{namespace}/resourcequotas", {"hard": {"pods": "0"}}
    site.admin.ask("POST", quotas, {"metadata": {"name": "none"}, "spec": hard})
    site.admin.ask("PATCH", f"{quotas}/none/status", {"status": hard | {"used": {"pods": "0"}}})
    job = site.submit("true", namespace=namespace)
    until(lambda: "exceeded quota: none" in job.why().message)
    site.admin.ask("DELETE", f"{quotas}/none")
    assert job.wait(PATIENCE_S).succeeded


def test_a_pod_that_is_deleted_or_evicted_is_never_a_success(site):
    deleted, forced, evicted = jobs = [site.submit(FOREVER, grace_period=3) for _ in range(3)]
    retried = site.submit(f'[ "$ARMADA_ATTEMPT" = 2 ] || {{ {FOREVER}; }}', retries=1, retry_on="evicted")
    for job in (*jobs, retried):
        site.started(job)
    for job, query in ((deleted, ""), (retried, ""), (forced, "?gracePeriodSeconds=0")):
        site.admin.ask("DELETE", site.path("pods", pod_name(job)) + query)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod_name(evicted)}}
    site.admin.ask("POST", site.path("pods", f"{pod_name(evicted)}/eviction"), eviction)
    infos = [job.wait(PATIENCE_S) for job in jobs]
    assert [(info.state, info.cause) for info in infos] == [("failed", "evicted")] * 3
    assert [info.message for info in infos[:2]] == ["its pod was deleted by someone else"] * 2
    assert infos[2].message.startswith("its pod was evicted: Eviction API")
    assert retried.wait(PATIENCE_S).succeeded
    assert [run.cause for run in retried.runs()] == ["evicted", None]


def test_memory_grows_after_a_run_that_ran_out_of_it(site):
    script = "x=$(head -c 24000000 /dev/zero | tr '\\0' x); cat /sys/fs/cgroup/memory/memory.limit_in_bytes"
    job = site.submit(script, memory="20Mi", retries=1, retry_memory_factor=8)
    assert job.wait(PATIENCE_S).succeeded
    assert ([run.cause for run in job.runs()], int(job.output())) == (["out_of_memory", None], 160 << 20)
