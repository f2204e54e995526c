import resource
import sys

import pytest

from armada_py import Client
from tests.commands import ROOT, armada, serving

GOOD = "jobs:\n  - command: 'true'\n"
LAUGHS = "".join(f"x-{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(9))
BAD_FILES = {
    "empty": ("", "jobs.yaml:1: ", "empty"),
    "repeated key": (GOOD + "    cpu: 1\n    CPU: 2\n", "jobs.yaml:4: ", "CPU"),
    "bad quantity": (GOOD + "    memory: 4GB\n", "jobs.yaml:3: ", "Did you mean 4G or 4Gi?"),
    "negative quantity": (GOOD + "    cpu: -1\n", "jobs.yaml:3: ", "negative"),
    "no containers": (GOOD + "  - podSpec: {containers: []}\n", "jobs.yaml:3: ", "container"),
    "second queue unknown": (GOOD + "---\nqueue: defualt\n" + GOOD, "jobs.yaml:4: ", 'Did you mean "default"?'),
    "nesting": (GOOD + "x-deep: " + "[" * 100 + "]" * 100, "jobs.yaml:3: ", "64"),
    "aliases": ("x-0: &a0 ha\n" + LAUGHS + GOOD, "jobs.yaml:", "aliases"),
    "spec size": (GOOD + f"  - command: {'x' * 70_000}\n", "jobs.yaml:3: ", "65,535"),
}


@pytest.mark.parametrize(("text", "place", "cause"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_gives_its_line_and_cause_and_queues_nothing(server, client, tmp_path, job_set, text, place, cause):
    (tmp_path / "jobs.yaml").write_text(text)
    done = server.armada("submit", "jobs.yaml", "--job-set", job_set, code=1, cwd=tmp_path)
    assert done.stderr.startswith(f"error: {place}")
    assert cause in done.stderr
    assert (done.stdout, client.jobs(job_set=job_set)) == ("", [])


def test_an_unknown_key_is_a_warning_that_names_the_nearest():
    assert 'Did you mean "retries"?' in armada("submit", "--dry-run", "-", input=GOOD + "    retrys: 1").stderr


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ("run", 1, "nothing to run"),
        ("run echo hello", 1, "put -- before it"),
        ("run missing.yaml", 1, "missing.yaml"),
        ("run --memory 4GB -- true", 1, '--memory: "4GB" is not a quantity'),
        ("run --array 0 -- true", 1, "--array: "),
        ("run --port 8080 -- true", 1, '--port: "8080" is not a name'),
        ("run --directive jobdw -- true", 1, "--directive: "),
        ("run examples/staged.sh", 1, "is a script, not a job file"),
        ("capacity --resource licence=some", 1, '--resource: "some"'),
        ("deploy examples/deployment.yaml --count 2000", 1, "error: --count: "),
        ("service scale x --latest-version-ratio 150", 1, "--latest-version-ratio: "),
        ("usage --since soon", 1, "--since: "),
        ("drain executor x --timeout soon", 1, '--timeout: "soon"'),
        ("log cat --since -5x", 1, '--since: "5x"'),
        ("log cat --until -5x", 1, '--until: "5x"'),
        ("log trim --older-than 5x", 1, '--older-than: "5x"'),
        ("get jobs", 2, "Did you mean `armada jobs`?"),
        ("services", 2, "Did you mean `armada get services`?"),
        ("run --env UNSET_HERE -- true", 1, "is not set here"),
        ("run --queue nope -- true", 1, 'queue "nope" does not exist'),
        ("jobs --state runing", 1, 'Did you mean "running"?'),
        ("jobs --limit 0", 2, "--limit"),
        ("jobs --data=", 2, "it is empty"),
        ("jobs --url nonsense", 1, "HOST:PORT"),
        ("wait default nope", 1, 'has no job set "nope"'),
        ("wait default x --timeout soon", 1, '--timeout: "soon"'),
        ("watch nope x", 1, 'queue "nope" does not exist'),
        ("logs abc", 1, 'unknown job "abc"'),
        ("cancel job default", 1, "name jobs as"),
        ("reprioritize abc high", 1, '"high" is no number'),
        ("preempt job-set default x", 1, "a job set cannot be preempted"),
        ("create queue q --priority-factor 0", 1, "at least 1"),
        ("create queue q --labels a", 1, "NAME=VALUE"),
        ("up --cpus lots", 1, '--cpus: "lots"'),
        ("up", 1, "a server is already running"),
    ],
)
def test_a_bad_argument_is_named(server, words, code, cause):
    done = server.armada(*words.split(), code=code, cwd=ROOT)
    assert cause in done.stderr
    assert done.stdout == ""


def test_a_bad_config_file_gives_its_line_and_starts_nothing(tmp_path):
    (tmp_path / "config.yaml").write_text("port: 0\nscheduler:\n  leaseTimeoutS: soon\n")
    assert "config.yaml:3: " in armada("up", "--data", "data", "--config", "config.yaml", code=1, cwd=tmp_path).stderr
    assert not (tmp_path / "data").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk_refuses_the_submit_and_the_server_carries_on_once_there_is_room(tmp_path):
    with serving(tmp_path, "--cpus", 1) as server, Client(data=tmp_path) as client:
        before = client.submit("true").wait()
        limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
        refused = server.armada("submit", "-", input=GOOD, code=1)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
        assert "log.db" in refused.stderr
        after = client.submit("true").wait()
        assert after.succeeded
        assert client.jobs() == [before, after]
    assert server.json("replay")["jobs"] == server.json("jobs")
