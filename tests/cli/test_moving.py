"""From a laptop to Pulsar and PostgreSQL: `--log` and `--db` change, and the folder, file and commands do not."""

import pytest

from armada_py import Client
from tests.commands import armada
from tests.waiting import until

CONFIG = """\
scheduler: {maxLostRuns: 5}
executor: {cpus: 2, resources: {licence: 1}}
"""
JOBS = """\
queue: research
jobs:
  - {name: licensed, command: echo licensed, resources: {licence: 1}}
  - {name: flaky, command: "echo try $ARMADA_ATTEMPT; [ $ARMADA_ATTEMPT = 2 ]", retries: 1}
  - {name: broken, command: echo broken; exit 3}
"""
OUTCOMES = [("licensed", "succeeded", 1, "licensed\n"), ("flaky", "succeeded", 2, "try 2\n")]
OUTCOMES += [("broken", "failed", 1, "broken\n")]


@pytest.fixture(autouse=True)
def _at_the_operators_desk(_away_from_the_users_own_cluster, tmp_path, monkeypatch):
    (tmp_path / "armada.yaml").write_text(CONFIG)
    (tmp_path / "jobs.yaml").write_text(JOBS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ARMADA_DATA", "data")
    monkeypatch.setenv("ARMADA_CONFIG", "armada.yaml")


def outcomes(client, job_set):
    client.wait_for_job_set("research", job_set, timeout=60)
    return [(job.name, job.state, job.runs, client.handle(job).output()) for job in client.jobs(job_set=job_set)]


@pytest.mark.parametrize("roles", ["up", "server scheduler ingester executor"])
def test_work_goes_on_where_it_was(roles, pulsar_topic, pulsar_admin, postgres_url, start, tmp_path):
    laptop = start("up").ready()
    with Client() as client:
        client.create_queue("research", priority_factor=2)
        armada("submit", "jobs.yaml", "--job-set", "before")
        assert outcomes(client, "before") == OUTCOMES
        interrupted = client.submit("[ $ARMADA_ATTEMPT = 2 ] || exec sleep 600", client_id="once")
        until(lambda: interrupted.info().state == "running")
        assert laptop.stop() == 0

        armada("log", "export", "laptop.log")
        armada("log", "import", "laptop.log", "--log", pulsar_topic, "--pulsar-admin", pulsar_admin)
        laptops_log = (tmp_path / "data/log.db").read_bytes()
        for daemon in [start(role, "--log", pulsar_topic, "--db", postgres_url) for role in roles.split()]:
            assert "warning" not in daemon.ready().stderr

        assert (interrupted.wait(60).state, interrupted.info().runs) == ("succeeded", 2)
        assert client.submit("true", client_id="once") == interrupted
        armada("submit", "jobs.yaml", "--job-set", "after")
        assert outcomes(client, "before") == outcomes(client, "after") == OUTCOMES
        armada("delete", "executor", "local")
        assert [(node.status, node.capacity["licence"]) for node in client.nodes()] == [("ready", "1")]

    import psycopg

    with psycopg.connect(postgres_url) as database:
        assert database.execute("SELECT count(*) FROM jobs").fetchone() == (7,)
    assert (tmp_path / "data/log.db").read_bytes() == laptops_log
