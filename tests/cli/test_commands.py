"""The commands that talk to a server."""

import json
import os
import signal

import pytest

from armada_py import JobSpec
from tests.commands import armada, started
from tests.waiting import until


@pytest.fixture
def held(client):
    """A queue whose jobs stay queued."""
    client.create_queue("held", cordoned=True)
    return "held"


def running(job):
    until(lambda: job.info().state == "running")
    return job


def test_submit_gives_ids_in_the_files_order(server, client, job_set):
    file = f"jobSetId: {job_set}\njobs: [{{command: [echo, no, 010]}}, {{name: b, command: 'true', array: 2}}]"
    job_ids = server.json("submit", "-", input=file)["job_ids"]
    assert [(job.name, job.array_index) for job in client.wait(job_ids)] == [("", None), ("b", 0), ("b", 1)]
    assert client.handle(job_ids[0]).output() == "no 010\n"


def test_submit_speaks_as_armadactl_does_and_flags_win_over_the_file(server, client, held, job_set):
    file = "{queue: other, jobSetId: other, jobs: [{command: 'true', clientId: once}]}"
    first, again = (server.armada("submit", "-", "-q", held, "--job-set", job_set, input=file) for _ in range(2))
    [job] = client.jobs(queue=held, job_set=job_set)
    assert first.stdout == again.stdout == f"Submitted job with id {job.job_id} to job set {job_set}\n"


def test_a_dry_run_needs_no_server():
    file = "jobs: [{command: 'true', array: 3}]"
    assert armada("submit", "--dry-run", "-", input=file).stdout == "- is valid: 3 jobs\n"
    assert json.loads(armada("submit", "--dry-run", "-o", "json", "-", input=file).stdout)["job_ids"] == []


def test_jobs_are_listed_and_filtered(server, client, job_set):
    good, bad = client.submit_many([JobSpec("true"), JobSpec("exit 4", priority=2)], job_set=job_set)
    client.wait([good, bad])
    [found] = server.json("jobs", "--queue", "default", "--job-set", job_set, "--state", "FAILED,cancelled")
    keys = ("job_id", "queue", "job_set", "state", "priority", "runs", "exit_code")
    assert [found[key] for key in keys] == [bad.job_id, "default", job_set, "failed", 2, 1, 4]
    heading, first, second = server.armada("jobs", "--job-set", job_set).stdout.splitlines()
    assert first[heading.index("STATE") :].startswith("succeeded")
    assert second.endswith("exited with code 4")
    assert server.json("jobs", "--job-set", job_set, "--state", "queued") == []


def test_a_limit_that_cuts_the_list_says_so_and_json_has_none_by_default(server, client, held, job_set):
    handles = client.submit_many([JobSpec("true", array=2500)], queue=held, job_set=job_set)
    cut = server.armada("jobs", "--job-set", job_set, "--limit", 2, "-o", "json")
    assert [job["job_id"] for job in json.loads(cut.stdout)] == [job.job_id for job in handles[-2:]]
    assert "the last 2 of 2,500 jobs" in cut.stderr
    assert "the last 1,000 of 2,500 jobs" in server.armada("jobs", "--job-set", job_set).stderr
    whole = server.armada("jobs", "--job-set", job_set, "-o", "json")
    assert (len(json.loads(whole.stdout)), whole.stderr) == (2500, "")

    with started("jobs", "--data", server.data, "-o", "json") as piped:
        piped.stdout.readline()
        piped.stdout.close()
        assert (piped.wait(30), piped.stderr.read()) == (141, "")


@pytest.mark.parametrize("encoding", ["ascii", "latin-1", "utf-8"])
def test_json_is_valid_in_any_locale(server, client, held, job_set, encoding):
    client.submit("true", name="café 🚢\x7f", queue=held, job_set=job_set)
    [job] = server.json("jobs", "--job-set", job_set, env=os.environ | {"PYTHONIOENCODING": encoding})
    assert job["name"] == "café 🚢\x7f"


def test_get_job_shows_each_run(server, client):
    job = client.submit("exit 2", retries=1)
    job.wait()
    assert "failed after 2 runs: exited with code 2" in server.armada("get", "job", job.job_id.upper()).stdout
    shown = server.json("get", "job", job.job_id)
    assert (shown["job"]["job_id"], [run["attempt"] for run in shown["runs"]]) == (job.job_id, [1, 2])


def test_wait_exits_0_only_if_all_succeeded(server, client, gate, job_set):
    client.submit(gate.command, job_set=job_set)
    assert "still has live jobs" in server.armada("wait", "default", job_set, "--timeout", 1, code=124).stderr
    gate.open()
    assert server.armada("wait", "default", job_set).stdout == "1 succeeded\n"
    bad = client.submit("exit 5", job_set=job_set)
    done = server.armada("wait", "default", job_set, "-o", "json", code=1)
    assert json.loads(done.stdout)["counts"]["failed"] == 1
    assert f"job {bad.job_id} (exit 5) failed" in done.stderr


def test_watch_exits_after_the_last_live_job_and_not_at_an_earlier_idle_moment(server, client, gate, job_set):
    client.submit("true", job_set=job_set).wait()
    late = running(client.submit(gate.command, job_set=job_set))
    with started("watch", "--data", server.data, "default", job_set, "--exit-if-inactive", "-o", "json") as watch:
        events = ((event["job_id"], event["event"]) for event in map(json.loads, watch.stdout))
        assert (late.job_id, "running") in events
        gate.open()
        assert list(events) == [(late.job_id, "succeeded")]
        assert watch.wait(30) == 0
    assert json.loads(server.armada("watch", "default", job_set, "--exit-if-inactive", "--raw").stdout.split("\n")[0])


def test_watch_says_that_it_waits_for_a_job_set_that_is_not_there_yet(server, client, job_set):
    with started("watch", "--data", server.data, "default", job_set) as watch:
        assert "waiting for its first job" in watch.stderr.readline()
        job = client.submit("true", job_set=job_set)
        assert watch.stdout.readline().split()[2:] == [job.job_id, "submitted"]
        watch.send_signal(signal.SIGINT)
        assert (watch.wait(30), watch.stderr.read().strip()) == (130, "")


def test_logs_follow_a_job_to_its_end(server, client, gate):
    job = client.submit(f"echo before; {gate.command}; echo after")
    with started("logs", "--data", server.data, "-f", job.job_id) as logs:
        assert logs.stdout.readline() == "before\n"
        gate.open()
        assert (logs.stdout.read(), logs.wait(30)) == ("after\n", 0)


def test_logs_are_of_the_last_run_unless_another_is_named(server, client):
    job = client.submit("echo try $ARMADA_ATTEMPT >&2; exit 1", retries=1)
    job.wait()
    assert server.armada("logs", job.job_id).stdout == "try 2\n"
    assert server.json("logs", job.job_id, "--attempt", 1) == {"attempt": 1, "stream": "stderr", "text": "try 1\n"}


def test_cancel_takes_ids_and_both_of_armadactls_forms(server, client, held, job_set):
    jobs = a, b, _ = client.submit_many([JobSpec("true", array=3)], queue=held, job_set=job_set)
    assert (
        server.armada("cancel", a.job_id, "--reason", "typo").stdout == f"Requested cancellation for job {a.job_id}\n"
    )
    assert server.json("cancel", "job", held, job_set, b.job_id)["accepted"] == [b.job_id]
    client.wait([a, b])
    assert server.json("cancel", "job-set", held, job_set, "--state", "running")["jobs"] == 0
    assert "for 1 job of" in server.armada("cancel", "job-set", held, job_set).stdout
    assert [job.state for job in client.wait(jobs)] == ["cancelled"] * 3
    assert a.info().message == "typo"


def test_reprioritize_takes_ids_and_both_of_armadactls_forms(server, client, held, job_set):
    jobs = a, b, _ = client.submit_many([JobSpec("true", array=3)], queue=held, job_set=job_set)
    assert server.json("reprioritize", "job-set", held, job_set, 9)["jobs"] == 3
    server.armada("reprioritize", a.job_id, 1)
    server.armada("reprioritize", "job", held, job_set, b.job_id, 2)
    until(lambda: [job.info().priority for job in jobs] == [1, 2, 9])


def test_preempt_ends_a_preemptible_job_and_says_why_it_skips_another(server, client, gate, job_set):
    yielding = running(client.submit(gate.command, job_set=job_set, priority_class="armada-preemptible"))
    firm = running(client.submit(gate.command))
    server.armada("preempt", "job", "default", job_set, yielding.job_id, "make room")
    assert (yielding.wait().state, yielding.info().message) == ("preempted", "make room")
    assert list(server.json("preempt", firm.job_id, code=1)["skipped"]) == [firm.job_id]


def test_nodes_show_what_is_offered_and_taken(server, client, gate):
    running(client.submit(gate.command, cpu=3, resources={"licence": 1}))
    [node] = server.json("nodes")
    assert (node["capacity"]["memory"], node["capacity"]["nvidia.com/gpu"], node["runs"]) == ("4Gi", "2", 1)
    table = server.armada("nodes").stdout
    assert "cpu 3/8" in table
    assert "licence 1/3" in table


def test_a_queue_is_created_changed_and_deleted(server):
    def settings(queue):
        return queue["priority_factor"], queue["cordoned"], queue["labels"]

    assert (
        server.armada("create", "queue", "q", "--priority-factor", 2, "--labels", "a=1").stdout == "Created queue q\n"
    )
    assert settings(*server.json("cordon", "queue", "q")) == (2, True, {"a": "1"})
    assert settings(*server.json("update", "queue", "q", "--priority-factor", 3)) == (3, True, {"a": "1"})
    server.armada("uncordon", "queues", "q")
    row = server.armada("get", "queue", "q").stdout.splitlines()[1]
    assert " ".join(row.split()) == "q - 3 open 0 0 0% 0% 0% - - a=1"
    assert server.json("delete", "queue", "q") == {"name": "q", "existed": True}
    assert '"q" does not exist' in server.armada("get", "queue", "q", code=1).stderr


def test_queues_come_from_a_file_and_are_listed_by_armadactls_filters(server):
    def listed(*flags):
        return {queue["name"] for queue in server.json("get", "queues", *flags)} & {"default", "red", "shut"}

    server.armada("create", "-f", "-", input="{name: red, labels: {c: r}}\n---\n{name: shut, cordoned: true}")
    assert listed() == {"default", "red", "shut"}
    assert listed("--match-labels", "c=r") == {"red"}
    assert listed("--only-cordoned", "--inverse") == {"default", "red"}


def test_a_server_is_found_by_its_address_with_a_token_or_by_its_folder(server):
    armada("nodes", "--url", server.url, env=os.environ | {"ARMADA_TOKEN": server.token})
    armada("log", "cat", env=os.environ | {"ARMADA_URL": server.url, "ARMADA_TOKEN": server.token})
    armada("nodes", env=os.environ | {"ARMADA_DATA": str(server.data)})
    assert "token" in armada("--url", server.url, "nodes", code=1).stderr
    assert "token" in armada("nodes", "--url", server.url, code=1, env=os.environ | {"ARMADA_TOKEN": "wrong"}).stderr
