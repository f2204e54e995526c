"""Each role in a process of its own, on a shared data folder and on Pulsar with PostgreSQL."""

import json
import os
import signal
import socket
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil
import pytest

from armada_py import Client, JobSpec
from tests.cli.daemons import get
from tests.commands import armada
from tests.waiting import is_gone, until

SECRET = "hunter2hunter2"


@pytest.fixture(params=["sqlite", "pulsar and postgres"])
def cluster(request, tmp_path):
    """`flags(name)` is for a role of that name. On Pulsar each has a folder to itself, as on a host of its own."""
    data = tmp_path / "server"
    if request.param == "sqlite":
        stores = ("--log", data / "log.db", "--db", data / "views.db")
        return types.SimpleNamespace(data=data, stores=stores, flags=lambda _: ("--data", data))
    log, admin, db = map(request.getfixturevalue, ("pulsar_topic", "pulsar_admin", "postgres_url"))
    stores = ("--log", log, "--pulsar-admin", admin, "--db", db)
    return types.SimpleNamespace(data=data, stores=stores, flags=lambda name: ("--data", tmp_path / name, *stores))


def lags(daemon):
    partitions = daemon.status()["partitions"]
    return {view: sum(each["view_lag"][view] for each in partitions) for view in partitions[0]["view_lag"]}


def test_separate_roles_run_jobs_show_their_lag_and_stop_on_term(cluster, start, tmp_path):
    server = start("server", *cluster.flags("server"))
    scheduler = start("scheduler", *cluster.flags("scheduler"))
    ingester = start("ingester", "jobs", "runs", *cluster.flags("ingester"))
    executor = start("executor", "--cpus", 2, "--name", "worker", *cluster.flags("executor"))
    roles = {"server": server, "scheduler": scheduler, "ingester": ingester, "executor": executor}
    for role, daemon in roles.items():
        daemon.ready().until_ready_over_http()
        assert daemon.status()["roles"] == [role]
        assert get(f"{daemon.http_url}/health") == (204, b"")
    assert scheduler.status()["leading"]
    assert ingester.status()["writes"] == list(range(8))

    with Client(data=cluster.data) as client:
        jobs = client.submit_many([JobSpec("echo part $ARMADA_ARRAY_INDEX", array=3), JobSpec("exit 3")])
        until(lambda: lags(server)["jobs"] == lags(server)["runs"] == 0)
        assert all(each["view_lag"]["events"] == each["folded"] > 0 for each in server.status()["partitions"])
        other_ingester = start("ingester", "job_sets", "events", *cluster.flags("other")).ready()
        assert [job.exit_code for job in client.wait(jobs)] == [0, 0, 0, 3]
        assert jobs[2].output() == "part 2\n"
        until(lambda: not any(lags(server).values()))
        assert json.loads(armada("status", "-o", "json", "--data", cluster.data).stdout)["ready"]

        long = client.submit("echo $$; exec sleep 600")
        pid = int(next(long.follow_output()))
        assert executor.stop() == 0
        assert is_gone(pid)
        until(lambda: long.info().state == "queued")
        listed = json.loads(armada("jobs", "-o", "json", "--data", cluster.data).stdout)
    assert [daemon.stop() for daemon in (ingester, other_ingester, scheduler, server)] == [0] * 4
    replayed = armada("replay", "-o", "json", "--data", tmp_path / "elsewhere", *cluster.stores[:2])
    assert json.loads(replayed.stdout)["jobs"] == listed


def test_two_servers_see_each_others_writes_and_make_one_job_of_a_client_id(cluster, start, tmp_path):
    start("up", "--cpus", 2, *cluster.flags("server")).ready()
    start("server", "--data", tmp_path / "second", *cluster.stores).ready()
    with Client(data=cluster.data) as first, Client(data=tmp_path / "second") as second, ThreadPoolExecutor(2) as pool:
        for number, (writer, reader) in enumerate([(first, second), (second, first)] * 3):
            writer.create_queue(f"q{number}", cordoned=True)
            job = reader.submit("true", queue=f"q{number}")
            assert [each.job_id for each in writer.jobs(queue=f"q{number}")] == [job.job_id]

        def submit(client, job_set):
            specs = [JobSpec(f"echo {number}", client_id=f"id-{number}") for number in range(10)]
            return [job.job_id for job in client.submit_many(specs, job_set=job_set)]

        # These job sets lie in different partitions, so only the scheduler can say which submit came first.
        ours, theirs = pool.map(submit, (first, second), ("a", "b"))
        assert ours == theirs
        assert all(job.succeeded for job in second.wait(ours))
        assert sorted(job.job_id for job in first.jobs(queue="default") if job.runs) == sorted(ours)
        assert second.handle(ours[7]).output() == "7\n"


def test_a_server_is_not_ready_while_its_database_is_away_and_keeps_no_password(postgres_url, start, tmp_path):
    import psycopg

    url = urlsplit(postgres_url)
    server = start("up", "--data", tmp_path, "--cpus", 1, "--db", postgres_url).ready()
    with psycopg.connect(url._replace(path="/postgres").geturl(), autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {url.path[1:]} ALLOW_CONNECTIONS false")
        admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", (url.path[1:],))
        problems = until(lambda: server.status()["problems"])
        assert get(f"{server.http_url}/health")[0] == 204
        assert "not ready" in armada("status", "--data", tmp_path, code=1).stdout
        with Client(data=tmp_path) as client:
            job = client.submit("echo meanwhile; touch ran", workdir=str(tmp_path))
            until((tmp_path / "ran").exists)
            admin.execute(f"ALTER DATABASE {url.path[1:]} ALLOW_CONNECTIONS true")
            server.until_ready_over_http()
            assert job.wait().succeeded
            until(lambda: job.output() == "meanwhile\n")
    assert server.stop() == 0
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert url.password not in f"{problems}{server.stderr}{stored}"
    assert job.job_id in armada("jobs", "--data", tmp_path, env={"PGPASSWORD": url.password}).stdout


def test_a_role_that_is_still_starting_is_alive_not_ready_and_stops_on_term(start, tmp_path):
    pytest.importorskip("psycopg")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        db = f"postgresql://127.0.0.1:{silent.getsockname()[1]}/x?connect_timeout=600"
        ingester = start("ingester", "--data", tmp_path, "--db", db)
        with silent.accept()[0]:
            [port] = [c.laddr.port for c in psutil.Process(ingester.process.pid).net_connections() if not c.raddr]
            ingester.http_url = f"http://127.0.0.1:{port}"
            assert ingester.status()["problems"] == ["starting"]
            assert get(f"{ingester.http_url}/health")[0] == 204
            assert get(f"{ingester.http_url}/ready", "HEAD") == (503, b"")
            assert get(f"{ingester.http_url}/other")[0] == 404
            ingester.process.terminate()
            until(lambda: "stopping" in ingester.stderr)
    assert ingester.process.wait(60) == 0


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_role_that_has_not_yet_read_its_settings_stops_as_cleanly(how, start, tmp_path):
    os.mkfifo(config := tmp_path / "config.yaml")
    scheduler = start("scheduler", "--data", tmp_path / "data", "--config", config)
    with config.open("w"):
        scheduler.process.send_signal(how)
    assert scheduler.process.wait(60) == 0  # A signal that comes just before the read is handled after it.
    assert (scheduler.stderr, list(tmp_path.iterdir())) == ("", [config])


def refusal(*words, tmp_path):
    done = armada(*words, "--data", tmp_path / "data", "--http-port", 0, code=1)
    [line] = done.stderr.splitlines()
    assert (done.stdout, SECRET in line) == ("", False), line
    return line


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("scheduler --log pulsar://127.0.0.1:{closed}/events", "127.0.0.1:{closed}"),
        ("ingester --db postgresql://me:{secret}@127.0.0.1:{closed}/x", "127.0.0.1:{closed}/x: Connection refused"),
        ("executor --url me:{secret}@127.0.0.1", "is not a server's address"),
        ("executor --url 127.0.0.1:{closed}", "cannot reach a server at 127.0.0.1:{closed}"),
        ("executor --url 127.0.0.1:{closed} --log x.db", "not both"),
        ("ingester job", 'no projection is named "job"'),
    ],
)
def test_a_wrong_address_is_named_in_one_line(words, cause, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        names = {"closed": closed.getsockname()[1], "secret": SECRET}
        assert cause.format(**names) in refusal(*words.format(**names).split(), tmp_path=tmp_path)


def test_a_wrong_password_or_database_is_named_in_one_line(postgres_url, tmp_path):
    wrong = postgres_url.replace(urlsplit(postgres_url).password, SECRET)
    assert "password authentication failed" in refusal("server", "--db", wrong, tmp_path=tmp_path)
    assert "does not exist" in refusal("ingester", "--db", f"{postgres_url}_typo", tmp_path=tmp_path)


def test_a_missing_topic_is_named_and_a_command_that_reads_does_not_make_it(pulsar_topic, pulsar_admin, tmp_path):
    export = ("log", "export", tmp_path / "backup", "--log", pulsar_topic, "--pulsar-admin", pulsar_admin)
    assert pulsar_topic.rpartition("/")[2] in armada(*export, code=1).stderr
    assert "does not exist" in refusal("scheduler", "--log", pulsar_topic, tmp_path=tmp_path)


def test_a_wrong_token_is_named_in_one_line(server, tmp_path, monkeypatch):
    monkeypatch.setenv("ARMADA_TOKEN", SECRET)
    assert "the token is wrong" in refusal("executor", "--url", server.url, tmp_path=tmp_path)


def test_an_executor_with_no_cluster_does_not_start_one(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME" if sys.platform == "linux" else "HOME", str(tmp_path))
    assert "name the cluster to join" in armada("executor", code=1).stderr
    assert not list(tmp_path.iterdir())
