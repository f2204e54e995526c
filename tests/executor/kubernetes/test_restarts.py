"""An executor that stops, dies or stays away, while its pods go on."""

import json
import signal

from tests.executor.kubernetes.rig import AWAIT_WORD, FOREVER, NODE, PATIENCE_S, container, pod_name
from tests.waiting import until

SETTINGS = {"scheduler": {"leaseTimeoutS": 6}}
UNTIL_TOLD = f"echo started; {AWAIT_WORD}"


def test_a_new_executor_adopts_pods_and_output_and_starts_none_twice(site):
    count = "n=0; while [ ! -e /tmp/go ]; do n=$((n + 1)); echo {0}$n; sleep 0.05; done; echo {0}0"
    talkers = [container(f"echo started; {count.format(name)}", name) for name in "ab"]
    going = site.submit({"containers": talkers})
    ending, deleted, cancelled = (
        site.submit(f"{UNTIL_TOLD}; echo bye; exit 9"),
        site.submit(FOREVER),
        site.submit(FOREVER),
    )
    once = site.submit(UNTIL_TOLD, at_most_once=True)
    jobs = [site.started(job) for job in (going, ending, deleted, cancelled, once)]
    uids = [site.pod(job)["metadata"]["uid"] for job in (going, once)]
    assert "pods go on" in site.stop_executor()
    site.start_executor()
    site.stop_executor(signal.SIGKILL)

    site.tell(ending)
    site.admin.ask("DELETE", site.path("pods", pod_name(deleted)))
    until(lambda: site.pod(ending)["status"]["phase"] == "Failed" and not site.pod(deleted), PATIENCE_S)
    # Past the lease timeout, only a job that is not to run again ends.
    until(lambda: site.node(NODE).status == "lost", PATIENCE_S)
    cancelled.cancel()
    assert cancelled.wait(PATIENCE_S).state == "cancelled"
    assert "is not answering, and its pod may go on" in going.why().message

    site.start_executor()
    assert [site.pod(job)["metadata"]["uid"] for job in (going, once)] == uids
    for job, name in ((going, "a"), (going, "b"), (once, "main")):
        site.tell(job, name)
    infos = site.client.wait(jobs, PATIENCE_S)
    assert [(info.cause, info.runs) for info in infos] == [
        (each, 1) for each in (None, "error", "evicted", "cancelled", None)
    ]
    assert (infos[1].exit_code, ending.output()) == (9, "started\nbye\n")
    for name in "ab":
        numbers = [int(line[1:]) for line in going.output().splitlines() if line[0] == name]
        assert numbers == [*range(1, len(numbers)), 0]
    until(lambda: not site.admin.get(site.path("pods"))["items"], PATIENCE_S)


def test_killed_while_it_creates_pods_it_starts_each_once(site):
    jobs = site.client.submit_many([site.spec("echo $ARMADA_RUN_ID", array=8)])
    until(lambda: site.admin.get(site.path("pods"))["items"])
    site.stop_executor(signal.SIGKILL)
    uids = {pod["metadata"]["uid"] for pod in site.admin.get(site.path("pods"))["items"]}
    site.start_executor()
    assert [(info.state, info.runs) for info in site.client.wait(jobs, PATIENCE_S)] == [("succeeded", 1)] * 8
    assert [job.output() for job in jobs] == [f"{job.runs()[0].run_id}\n" for job in jobs]
    events = site.admin.get(site.path("events"))["items"]
    pods = {(each["involvedObject"]["name"], each["involvedObject"]["uid"]) for each in events}
    own = [uid for name, uid in pods if name in map(pod_name, jobs)]
    assert (len(own), uids <= set(own)) == (8, True)


def test_the_pods_of_another_installation_are_left_alone(site):
    job = site.started(site.submit(FOREVER))
    pod = site.pod(job)

    def copy(name, **labels):
        meta = {"name": f"armada-{name}-0", "labels": pod["metadata"]["labels"] | {"armada_job_id": name} | labels}
        site.admin.ask("POST", site.path("pods"), {"metadata": meta, "spec": pod["spec"]})

    copy("theirs", armada_job_run_id="1", armada_log_id="another")
    copy("twin")
    copy("orphan", armada_job_run_id="2")
    until(lambda: not site.admin.get(site.path("pods", "armada-orphan-0")), PATIENCE_S)
    left = [each["metadata"] for each in site.admin.get(site.path("pods"))["items"]]
    assert {each["name"] for each in left if "deletionTimestamp" not in each} == {
        "armada-theirs-0",
        "armada-twin-0",
        pod_name(job),
    }
    site.admin.ask("DELETE", site.path("pods", "armada-twin-0"))
    until(lambda: not site.admin.get(site.path("pods", "armada-twin-0")), PATIENCE_S)
    assert job.info().state == "running"
    job.cancel()


def test_it_keeps_queues_to_their_namespaces_whatever_the_server_has_let_in(site):
    site.stop_executor()
    site.env["ARMADA_KUBERNETES_NAMESPACES"] = json.dumps({"*": ["other"]})
    site.start_executor()
    info = site.submit("true").wait(PATIENCE_S)
    assert (info.cause, 'may use only namespace "other"' in info.message) == ("start_failed", True)
    site.stop_executor()
    del site.env["ARMADA_KUBERNETES_NAMESPACES"]
    site.start_executor()


def test_a_removed_executor_stops_its_pods_and_leaves(site):
    job = site.started(site.submit(FOREVER))
    site.server.armada("delete", "executor", site.name, "--force")
    assert site.executor.process.wait(PATIENCE_S) == 0
    until(lambda: job.info().state == "queued" and not site.pod(job))
