"""Executors on other hosts, with the roles as processes of their own on one SQLite log."""

import contextlib
import os
import signal

import pytest

from tests.commands import started
from tests.faults.cluster import PORT, Cluster
from tests.faults.evidence import OUTPUT
from tests.waiting import is_gone, until


@pytest.fixture(scope="module")
def shared_cluster(network, tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("cluster"), network)) as cluster:
        cluster.start("scheduler", "ingester", "far")
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.heal("server", "scheduler", "ingester", "far")
    yield shared_cluster
    shared_cluster.check_transcript()


@pytest.fixture(scope="module")
def laptop(network):
    return network.add_host()


@contextlib.contextmanager
def in_background(cluster, host, *words):
    with contextlib.ExitStack() as stack:
        with host.entered():
            process = stack.enter_context(started(*words, env=cluster.users_environment))
        yield process


def outcome(job):
    info = job.wait(60)
    return info.state, info.runs


def test_a_job_runs_on_the_executors_host_and_sees_no_token(cluster, laptop):
    assert cluster.url.startswith(f"tls://{cluster.hub.address}:{PORT}/")
    shown = cluster.armada("run", "--", "sh", "-c", "ip -brief address; env", host=laptop).stdout
    assert f"{cluster.hosts['far'].address}/24" in shown
    assert cluster.token not in shown


def test_output_comes_whole_through_the_server_and_leaves_the_executors_disk(cluster, laptop):
    job = cluster.client.submit("seq 500000; echo oops >&2")
    assert job.wait(60).succeeded
    assert job.output(stream="stdout") == "".join(f"{number}\n" for number in range(1, 500_001))
    until(lambda: not list(cluster.data("far").glob("executors/*/output/*")))
    assert cluster.stop("far") == 0
    done = cluster.armada("logs", job.job_id, host=laptop)
    assert done.stdout == job.output()
    assert job.output(stream="stderr") == "oops\n"


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_a_restart_of_the_control_plane_disturbs_no_job_and_no_reader(cluster, witness, laptop, how):
    lasting, brief = cluster.client.submit_many([witness.job(), witness.job(code=7)])
    pids = [witness.pid_of(lasting), witness.pid_of(brief)]
    with in_background(cluster, laptop, "logs", "-f", lasting.job_id) as reader:
        assert reader.stdout.readline() == "begin\n"
        for name in ("server", "scheduler", "ingester"):
            cluster.stop(name, how)
        os.kill(pids[1], signal.SIGUSR1)
        until(lambda: is_gone(pids[1]))
        cluster.restart("server", "scheduler", "ingester")

        assert (outcome(brief), brief.info().signal, brief.output()) == (("failed", 1), signal.SIGUSR1, "begin\n")
        assert not is_gone(pids[0])
        witness.open_gate()
        assert (reader.stdout.read(), reader.wait(60)) == ("end\n", 0)
    assert outcome(lasting) == ("succeeded", 1)


def test_a_restarted_executor_adopts_its_runs_and_uploads_the_rest_of_their_output(cluster, witness):
    job = cluster.client.submit(witness.job(code=7))
    until(lambda: job.output() == "begin\n")
    keeper = cluster.keeper("far")
    cluster.stop("far", signal.SIGKILL)
    witness.open_gate()
    until(lambda: is_gone(keeper.pid))
    unseen = cluster.client.submit("true")  # Leased while it is away, so that it has a run to give up too.
    until(unseen.runs)
    cluster.restart("far")
    assert (outcome(job), job.info().exit_code, job.output()) == (("failed", 1), 7, OUTPUT)
    assert unseen.wait(60).succeeded


def test_a_cordoned_executor_keeps_its_jobs_and_gets_no_more(cluster, witness):
    running = cluster.client.submit(witness.job())
    witness.pid_of(running)
    cluster.armada("cordon", "executor", "far", "new disk")
    waiting = cluster.client.submit("true")
    witness.open_gate()
    assert outcome(running) == ("succeeded", 1)
    assert [(node.status, node.cordon_reason) for node in cluster.client.nodes()] == [("cordoned", "new disk")]
    assert waiting.runs() == []
    cluster.armada("uncordon", "executor", "far")
    assert outcome(waiting) == ("succeeded", 1)


def test_a_drain_moves_what_can_move_and_waits_for_the_rest(cluster, witness, laptop):
    fail_fast = {"armadaproject.io/failFast": "true"}
    specs = [witness.job(), witness.job(at_most_once=True), witness.job(annotations=fail_fast)]
    movable, *others = jobs = cluster.client.submit_many(specs)
    pids = [witness.pid_of(job) for job in jobs]
    refused = cluster.armada("drain", "executor", "far", "--timeout", 1, code=124)
    assert 'executor "far" is cordoned, and still has 3 runs' in refused.stderr
    assert not any(map(is_gone, pids))

    cluster.restart("near")
    with in_background(cluster, laptop, "drain", "executor", "far", "--requeue") as drain:
        witness.pid_of(movable, 2)
        assert ([is_gone(pid) for pid in pids], drain.poll()) == ([True, False, False], None)
        witness.open_gate()
        assert (drain.stdout.read(), drain.wait(60)) == ("Drained executor far\n", 0)
    assert [outcome(job) for job in (movable, *others)] == [("succeeded", 2), ("succeeded", 1), ("succeeded", 1)]
    assert [run.executor for run in movable.runs()] == ["far", "near"]
    assert not witness.notes("overlaps")

    cluster.armada("uncordon", "executor", "far")
    cluster.armada("delete", "executor", "near")
    assert cluster.exit_code("near") == 0
    assert cluster.nodes() == {"far": "ready"}


def test_a_removed_executor_stops_its_jobs_and_its_name_is_free_at_once(cluster, witness):
    plain, once = jobs = cluster.client.submit_many([witness.job(), witness.job(at_most_once=True)])
    pids = [witness.pid_of(job) for job in jobs]
    assert "has 2 live runs" in cluster.armada("delete", "executor", "far", code=1).stderr
    cluster.armada("delete", "executor", "far", "--force")
    assert cluster.exit_code("far") == 0
    assert all(map(is_gone, pids))
    assert cluster.nodes() == {}

    cluster.data("far").rename(cluster.data("old-far"))
    cluster.restart("far")
    witness.open_gate()
    assert [outcome(plain), outcome(once)] == [("succeeded", 2), ("failed", 1)]


def test_a_standby_takes_over_from_a_paused_leader_and_keeps_the_lead(cluster, witness):
    running = cluster.client.submit(witness.job())
    until(lambda: running.info().state == "running")
    cluster.restart("scheduler-2")
    old = cluster.leader()
    with cluster.pausing(old):  # While it is idle: in the middle of a write, it would hold SQLite's lock.
        new = cluster.leader(but_for=old)
        assert outcome(cluster.client.submit("true")) == ("succeeded", 1)
    until(lambda: not cluster.status(old)["leading"])
    assert cluster.leader() == new
    witness.open_gate()
    assert outcome(running) == ("succeeded", 1)


def test_daemons_are_killed_a_few_at_a_time_under_load(cluster, load):
    jobs = load.begin()
    load.weather_a_storm(seed=2, blows=5)
    load.judge()
    assert [outcome(job) for job in jobs] == [("succeeded", 1)] * 2


WRONG = {
    "token": (lambda url: url, "not-the-token-at-all", "the token is wrong"),
    "no token": (lambda url: url, "", "a token is needed"),
    "fingerprint": (lambda url: url[:-32] + "0" * 32, None, "does not have the fingerprint"),
    "no fingerprint": (lambda url: url[:-33], None, "certificate"),
    "no TLS": (lambda url: url[6:-33], None, "TLS"),
    "port": (lambda url: url.replace(str(PORT), "50052"), None, "Connection refused"),
    "name": (lambda url: url, None, 'another executor is named "far"'),
}


@pytest.mark.parametrize("what", WRONG)
def test_what_keeps_an_executor_from_joining_is_named_in_one_line(cluster, laptop, tmp_path, what):
    url_from, token, cause = WRONG[what]
    token = cluster.token if token is None else token
    words = ["executor", "--url", url_from(cluster.url), "--name", "far", "--data", tmp_path, "--http-port", 0]
    done = cluster.armada(*words, host=laptop, code=1, env=os.environ | {"ARMADA_TOKEN": token})
    (line,) = (done.stdout + done.stderr).splitlines()
    assert line.startswith("error: ")
    assert cause in line
    assert not token or token not in line
    assert cluster.nodes() == {"far": "ready"}
