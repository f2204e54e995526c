"""The scheduler's features as Python callers use them, with real processes."""

import sys
from datetime import UTC, datetime, timedelta

import pytest

from armada_py import InvalidInputError, JobSpec, LocalCluster, NotFoundError
from armada_py.client import submitting
from tests.waiting import until

ENDLESS = [sys.executable, "-c", "import signal; signal.pause()"]
CLASSES = {"priority_classes": {"urgent": {"priority": 2000}}}
UNKNOWN = "01k75ksyay3mg9xcsvyk5zgmkj"

MEETING = """
import os, socket, time
size, rank, port = (int(os.environ[f"ARMADA_GANG_{name}"]) for name in ("CARDINALITY", "RANK", "PORT"))
if rank == 0:
    with socket.create_server(("127.0.0.1", port)) as server:
        print(sorted(int(server.accept()[0].recv(9)) for _ in range(size - 1)), os.environ["ARMADA_GANG_HOSTS"])
while rank:
    try:
        socket.create_connection((os.environ["ARMADA_GANG_LEADER"], port)).send(b"%d" % rank)
        break
    except ConnectionRefusedError:
        time.sleep(0.01)
"""


def states(infos):
    return [info.state for info in infos]


def running(*jobs):
    until(lambda: all(job.info().state == "running" for job in jobs))


@pytest.mark.parametrize(("size", "output"), [(3, "[1, 2] 127.0.0.1,127.0.0.1,127.0.0.1\n"), (1, "[] 127.0.0.1\n")])
def test_the_members_of_a_gang_find_each_other(client, size, output):
    members = client.submit_many([JobSpec([sys.executable, "-c", MEETING], gang=size, timeout=60)])
    assert states(client.wait(members)) == ["succeeded"] * size
    assert members[0].output() == output


def test_one_members_failure_ends_the_gang_and_a_rerun_takes_all_of_it(client, name, tmp_path):
    script = '[ -e fixed ] && exit; [ "$ARMADA_GANG_RANK" = 1 ] && exit 3; exec sleep 600'
    members = client.submit_many([JobSpec(script, gang=2, workdir=tmp_path)], job_set=name)
    assert [(info.state, info.cause) for info in client.wait(members)] == [("failed", "gang"), ("failed", "error")]
    assert f"job {members[1].job_id} of its gang failed" in members[0].why().message
    (tmp_path / "fixed").touch()
    reruns = client.rerun(members[1])
    assert list(reruns) == [member.job_id for member in members]
    assert states(client.wait(reruns.values())) == ["succeeded"] * 2


def test_a_graph_runs_in_order_whatever_the_order_of_its_specs(client, tmp_path):
    def step(name, script="", **keys):
        return JobSpec(f"echo {name} >> order; {script}", name=name, workdir=tmp_path, **keys)

    specs = [
        step("report", after_any=["deploy", "alert"]),
        step("deploy", after="test"),
        step("alert", after_failure="test"),
        step("test", "exit 1", after="build"),
        step("build", array=2),
    ]
    infos = client.wait(client.submit_many(specs))
    assert (tmp_path / "order").read_text().split() == ["build", "build", "test", "alert", "report"]
    assert (infos[1].state, infos[1].cause) == ("cancelled", "dependency")
    assert infos[3].job_id in infos[1].message


def test_a_job_may_be_after_one_that_has_ended_or_that_was_a_duplicate(client, name):
    parent = client.submit("true", client_id=name, job_set="one")
    parent.wait()
    assert client.submit("true", after=parent, job_set="other").wait().succeeded
    again, child = client.submit_many([JobSpec("false", name="p", client_id=name), JobSpec("true", after="p")])
    assert (again, child.wait().succeeded) == (parent, True)


def test_a_request_is_not_cut_before_a_parent_or_within_a_gang(client, monkeypatch):
    monkeypatch.setattr(submitting, "JOBS_PER_REQUEST", 1)
    specs = [
        JobSpec("true", after="last"),
        JobSpec("true", name="last", array=2),
        JobSpec("true", gang=2),
        JobSpec("true"),
    ]
    requests = submitting.requests_for([submitting.Submission("default", "s", specs)])
    assert [len(request.job_ids) for request in requests] == [3, 2, 1]
    assert states(client.wait(client.submit_many(specs))) == ["succeeded"] * 6


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({"after": UNKNOWN}, NotFoundError, f'after: unknown job "{UNKNOWN}"'),
        ({"name": "a", "after": "a"}, InvalidInputError, 'this makes a cycle: "a" after "a"'),
        ({"priority_class": "armada-premptible"}, InvalidInputError, 'job 1: .* Did you mean "armada-preemptible"'),
        ({"pool": "gpu"}, InvalidInputError, '"gpu" is not a pool'),
    ],
)
def test_what_names_something_unknown_queues_nothing(client, name, keys, error, message):
    with pytest.raises(error, match=message):
        client.submit_many([JobSpec("true"), JobSpec("true", **keys)], job_set=name)
    assert client.jobs(job_set=name) == []


def test_an_array_of_items_keeps_to_its_cap(client, tmp_path):
    script = 'mkdir lock && printf %s "$ARMADA_ARRAY_INDEX $ARMADA_ARRAY_ITEM" && rmdir lock'
    jobs = client.submit_many([JobSpec(script, items=["a b", "$(x)", "é"], max_parallel=1, workdir=tmp_path)])
    infos = client.wait(jobs)
    assert [job.output() for job in jobs] == ["0 a b", "1 $(x)", "2 é"]
    assert infos[0].finished <= infos[1].started
    assert infos[1].finished <= infos[2].started


def test_a_job_starts_when_its_time_has_come(client):
    moment = datetime.now(UTC) + timedelta(seconds=0.3)
    assert client.submit("true", not_before=moment).wait().started >= moment
    later = client.submit("true", not_before="2h")
    explanation = later.why()
    assert explanation.reason == "not_before"
    assert timedelta(minutes=119) < explanation.estimated_start - moment < timedelta(minutes=125)
    later.cancel()


def test_only_the_named_exit_code_is_retried(client):
    job = client.submit("echo $ARMADA_ATTEMPT; exit $((ARMADA_ATTEMPT < 3 ? 75 : 1))", retries=9, retry_on=75)
    assert (job.wait().runs, job.output(), job.output(attempt=1)) == (3, "3\n", "1\n")


def test_memory_grows_until_the_job_fits(client):
    hog = [sys.executable, "-c", "import time; data = b'x' * (100 << 20); time.sleep(1.5)"]
    job = client.submit(hog, memory="48Mi", retries=1, retry_memory_factor=5)
    assert job.wait().succeeded
    assert [run.cause for run in job.runs()] == ["out_of_memory", None]
    assert "(out_of_memory)" in str(job.why())


def test_a_rerun_repeats_what_failed_and_what_waited_for_it_once(client, name, tmp_path):
    part = JobSpec('[ -e fixed ] || [ "$ARMADA_ARRAY_INDEX" != 2 ]', name="part", array=4, workdir=tmp_path)
    jobs = client.submit_many(
        [part, JobSpec("true", name="merge", after="part"), JobSpec("true", after="merge")], job_set=name
    )
    client.wait(jobs)
    first = client.rerun_job_set("default", name)
    assert list(first) == [jobs[number].job_id for number in (2, 4, 5)]
    assert states(client.wait(first.values())) == ["failed", "cancelled", "cancelled"]
    (tmp_path / "fixed").touch()
    second = client.rerun_job_set("default", name, into=f"{name}-again")
    assert list(second) == [job.job_id for job in first.values()]
    assert client.wait_for_job_set("default", f"{name}-again").succeeded
    assert next(iter(second.values())).info().array_index == 2
    assert client.rerun_job_set("default", name) == {}


def test_a_live_job_cannot_be_rerun(client):
    job = client.submit("true", queue="held")
    with pytest.raises(InvalidInputError, match="has not ended"):
        client.rerun(job)
    assert (job.why().reason, job.why().message) == ("cordon", 'queue "held" is cordoned')
    job.cancel("not needed")
    job.wait()
    assert (job.why().reason, job.why().message) == ("cancelled", "not needed")


def test_queues_form_a_tree(client, name):
    client.create_queue(name, limits={"cpu": 2, "gpu": "50%"})
    client.create_queue(f"{name}-team", parent=name)
    with pytest.raises(InvalidInputError, match="cannot be under itself"):
        client.update_queue(name, parent=f"{name}-team")
    with pytest.raises(InvalidInputError, match="is the parent of"):
        client.delete_queue(name)
    with pytest.raises(NotFoundError):
        client.create_queue("orphan", parent="missing")
    with pytest.raises(InvalidInputError, match=r"limits\.cpu"):
        client.update_queue(name, limits={"cpu": "lots"})
    info = client.submit("true", cpu=3, queue=f"{name}-team").wait()
    assert (info.state, info.message) == ("rejected", f'it needs 3 cpu, and queue "{name}" may hold 2 cpu')


def test_a_newcomer_gets_its_share_by_preemption_and_both_sides_are_told_why():
    with LocalCluster(cpus=2) as client:
        client.create_queue("newcomer")
        soft = JobSpec(ENDLESS, array=2, priority_class="armada-preemptible")
        first, second = client.submit_many([soft])
        running(first, second)
        previews = client.dry_run([JobSpec(ENDLESS, array=2), JobSpec("true", cpu=3)], queue="newcomer")
        assert [each.outcome for each in previews] == ["preempts", "waits", "rejected"]
        assert (previews[0].preempts, len(client.jobs())) == ([second.job_id], 2)

        winner, waiter = client.submit_many([JobSpec(ENDLESS, array=2)], queue="newcomer")
        running(winner)
        assert second.wait().state == "preempted"
        assert f'by armada-scheduler: job {winner.job_id} of queue "newcomer" needed the room' in str(second.why())
        assert waiter.why().lines[1:] == [
            "needs 1 cpu; the only node has no cpu free",
            '"newcomer" holds 50% of the cluster; its fair share is 50%',
        ]
        assert [(each.fair_share, each.actual_share, each.demand) for each in client.queues()] == [
            (0.5, 0.5, 0.5),
            (0.5, 0.5, 1),
        ]


def test_a_preempted_job_that_asked_for_it_runs_again():
    with LocalCluster(cpus=1, scheduler=CLASSES) as client:
        script = '[ "$ARMADA_ATTEMPT" = 2 ] || exec sleep 600'
        victim = client.submit(script, priority_class="armada-preemptible", requeue_if_preempted=True)
        running(victim)
        urgent = client.submit("true", priority_class="urgent").wait()
        assert victim.wait().succeeded
        before, after = victim.runs()
        assert (before.state, before.finished <= urgent.started <= after.started) == ("preempted", True)


@pytest.mark.parametrize(
    ("scheduler", "message"),
    [
        ({"protected_fraction": -1}, "scheduler.protected_fraction: "),
        ({"pools": {"a": {"borrows_from": ["b"]}}}, r'scheduler.pools.a.borrows_from\[0\]: no pool is named "b"'),
        ({"pools": {"a": {"floating": {"cpu": 1}}}}, "scheduler.pools.a.floating.cpu: .* cannot float"),
        ({"priority_classes": {"a": {"limits": {"cpu": "200%"}}}}, "scheduler.priority_classes.a.limits.cpu: "),
        ({"rate_limit": {"burst": 3}}, "scheduler.rate_limit: .*jobs"),
    ],
)
def test_bad_settings_are_refused_with_key_and_cause(scheduler, message):
    with pytest.raises(InvalidInputError, match=message):
        LocalCluster(scheduler=scheduler)
