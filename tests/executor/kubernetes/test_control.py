"""Cancels, preemption, gangs and logs, with one queue served by a Kubernetes and a process executor together."""

import json

import pytest

from armada_py import InvalidInputError, JobSpec, Role, ServiceSpec
from tests.commands import started
from tests.executor.kubernetes.rig import FOREVER, NODE, PATIENCE_S, container, pod_name
from tests.waiting import until

SERVER_FLAGS = ("--cpus", 2)
SETTINGS = {
    "kubernetes": {"namespaces": {"default": ["test-*"], "guests": ["visitors"]}, "followedLogs": 0},
    "scheduler": {"priorityClasses": {"urgent": {"priority": 5000}}},
}


def test_each_job_of_a_queue_goes_to_an_executor_that_can_run_it(site):
    specs = [JobSpec("echo process"), site.spec("hostname"), site.spec({"containers": [container("hostname")]})] * 2
    jobs = site.client.submit_many(specs)
    assert all(info.succeeded for info in site.client.wait(jobs, PATIENCE_S))
    assert [job.runs()[0].executor for job in jobs] == ["local", site.name, site.name] * 2
    assert [job.output() for job in jobs[:3]] == ["process\n", f"{pod_name(jobs[1])}\n", f"{pod_name(jobs[2])}\n"]
    stray = site.client.submit("true", node_selector={"kubernetes.io/hostname": NODE}).wait(PATIENCE_S)
    assert (stray.state, "in Kubernetes (the job has no image, or needs processes)" in stray.message) == (
        "rejected",
        True,
    )


def test_a_pod_spec_never_runs_on_the_other_executor_without_its_image(site, tmp_path):
    pod = {"containers": [container("true")]}
    (tmp_path / "job.json").write_text(json.dumps({"jobs": [{"podSpec": pod, "ports": ["http"]}]}))
    [said] = site.server.armada("submit", tmp_path / "job.json", code=1).stderr.splitlines()
    assert "a job with ports has to run as processes" in said
    with pytest.raises(InvalidInputError, match="a job with a place in a service has to run as processes"):
        site.client.apply_service(ServiceSpec("boxed", {"web": Role(site.spec(pod))}))


def test_a_queue_may_use_only_its_namespaces(site):
    for name in ("guests", "unlisted"):
        site.client.create_queue(name)
    with pytest.raises(InvalidInputError, match='queue "guests" may use only namespace "visitors", not "test-'):
        site.submit("true", queue="guests")
    with pytest.raises(InvalidInputError, match='queue "unlisted" may use no namespace'):
        site.submit("true", queue="unlisted")
    assert site.client.submit("true", queue="unlisted").wait(PATIENCE_S).succeeded


def test_a_cancel_gives_the_pod_its_grace_period_and_no_more(site):
    tidy = site.submit("trap 'sleep 2; echo tidied; exit 0' TERM; echo started; sleep 600 & wait", grace_period=200)
    deaf = site.submit("echo started; sleep 600", grace_period=3)
    with started("logs", "-f", tidy.job_id, "--data", site.server.data) as following:
        assert following.stdout.readline() == "started\n"
        site.client.cancel([tidy, site.started(deaf)], "enough")
        assert (following.stdout.read(), following.wait()) == ("tidied\n", 0)
    infos = site.client.wait([tidy, deaf], PATIENCE_S)
    assert [(info.state, info.message) for info in infos] == [("cancelled", "enough")] * 2
    assert deaf.runs()[0].exit_code == 137
    until(lambda: not (site.pod(tidy) or site.pod(deaf)))


def test_a_preempted_pod_has_ended_before_another_takes_its_room(site):
    slot = site.admin.add_resource(1)
    until(lambda: slot in site.node(NODE).capacity)
    script = (
        '[ "$ARMADA_ATTEMPT" = 1 ] || exit 0; trap "sleep 2; echo saved; exit" TERM; echo started; sleep 600 & wait'
    )
    options = {"resources": {slot: 1}, "grace_period": 200}
    victim = site.started(
        site.submit(script, priority_class="armada-preemptible", requeue_if_preempted=True, **options)
    )
    assert site.pod(victim)["metadata"]["labels"]["armada_preemptible"] == "true"
    urgent = site.submit("true", priority_class="urgent", **options)
    assert all(info.succeeded for info in site.client.wait([urgent, victim], PATIENCE_S))
    [first, second], [only] = victim.runs(), urgent.runs()
    assert (first.state, victim.output(attempt=1)) == ("preempted", "started\nsaved\n")
    assert first.finished <= only.leased < second.leased


def test_a_gang_starts_together_knows_its_members_and_fails_as_one(site):
    script = f"echo $ARMADA_GANG_RANK/$ARMADA_GANG_CARDINALITY $ARMADA_GANG_LEADER $ARMADA_GANG_HOSTS; {FOREVER}"
    members = [site.started(job) for job in site.client.submit_many([site.spec(script, gang=3)])]
    services = [site.objects(job, "services")[0] for job in members]
    hosts = [f"{service['metadata']['name']}.{site.namespace}.svc" for service in services]
    told = [f"0/3 {hosts[0]} {','.join(hosts)}", f"1/3 {hosts[0]}", f"2/3 {hosts[0]}"]
    assert [job.output().splitlines()[0] for job in members] == told
    for job, service in zip(members, services, strict=True):
        assert (service["spec"]["clusterIP"], service["spec"]["selector"]) == ("None", {"armada_job_id": job.job_id})
    site.admin.ask("DELETE", site.path("pods", pod_name(members[1])))
    assert [info.cause for info in site.client.wait(members, PATIENCE_S)] == ["gang", "evicted", "gang"]
    until(lambda: not any(site.objects(job, plural) for job in members for plural in ("pods", "services")))
