import contextlib

import pytest

from armada_py import Client, HealthCheck, InvalidInputError, JobSpec, Role, ServiceSpec
from tests.cli.daemons import Daemon
from tests.commands import serving
from tests.waiting import until
from tests.workloads.logs import healthy_counts

SLEEPER = JobSpec(["sleep", "600"])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """With nodes a, b and c, of 2, 5 and 3 CPUs."""
    folder = tmp_path_factory.mktemp("deployments")
    with serving(folder / "data", "--cpus", 0) as server, contextlib.ExitStack() as stack:
        for name, cpus in {"a": 2, "b": 5, "c": 3}.items():
            flags = ("--url", server.url, "--data", folder / name, "--name", name, "--cpus", cpus)
            stack.callback(Daemon("executor", *flags, env={"ARMADA_TOKEN": server.token}).stop)
        with Client(data=server.data) as client:
            until(lambda: [node.status for node in client.nodes()] == ["ready"] * 3, 90)
        yield server
        server.armada("log", "export", "--redact", folder / "log")
    assert server.json("replay", folder / "log", "--verify")


def places(client, name):
    jobs = until(lambda: all(job.state == "running" for job in client.jobs(job_set=name)) and client.jobs(job_set=name))
    return "".join(sorted(job.node for job in jobs))


@pytest.mark.parametrize(
    ("strategy", "count", "limit", "expected"),
    [
        ("AUTO", 4, 0, "abbc"),
        ("FILL", 3, 2, "bbbccc"),
        ("EACH", 2, 0, "aabbcc"),
        ("GLOBAL", 4, 0, "abbc"),
        ("drained", 4, 0, "aacc"),
    ],
)
def test_the_copies_run_where_the_strategy_puts_them(client, name, strategy, count, limit, expected):
    done = client.deploy(name, SLEEPER, count, strategy=strategy, limit=limit)
    assert "".join(node * count for node, count in done.nodes.items()) == places(client, name) == expected
    assert [job.job_id for job in client.jobs(job_set=name)] == done.job_ids


def test_a_second_deployment_counts_the_first_and_a_shortfall_leaves_nothing(client, name):
    assert client.capacity(JobSpec("true", cpu=2)).nodes == {"a": 1, "b": 2, "c": 1}
    client.deploy(name, SLEEPER, 2, strategy="DRAINED")
    assert client.deploy(name, SLEEPER, 2, strategy="FILL").nodes == {"b": 2, "c": 2}
    assert client.capacity(SLEEPER).total == 4
    with pytest.raises(
        InvalidInputError, match='it needs 3 nodes that can take 1 more, and 2 can; node "a" has room for 0'
    ):
        client.deploy(name, SLEEPER, strategy="EACH")
    assert places(client, name) == "aabbcc"


def test_limits_and_quotas_count_too(client, name):
    client.create_queue(name, limits={"cpu": 3})
    found = client.capacity(SLEEPER, queue=name)
    assert (found.total, found.limit) == (3, f'queue "{name}" may hold 3 cpu')
    client.set_quota(name, {"jobs": 2})
    with pytest.raises(InvalidInputError, match=r"it would start 3, and may start 2: .* has a quota of 2 jobs"):
        client.deploy(name, SLEEPER, 3, queue=name)
    assert client.jobs(queue=name) == []


def test_a_command_reaches_a_job_on_another_executor(client, name):
    [job_id] = client.deploy(name, SLEEPER).job_ids
    places(client, name)
    assert client.handle(job_id).exec("cat; echo $ARMADA_JOB_ID", stdin="in ").stdout == f"in {job_id}\n".encode()


def test_a_drain_moves_replicas_one_at_a_time(client, server, name):
    role = Role(JobSpec(["sleep", "600"], cpu=0.5), 3, HealthCheck(command="true"))
    for other in "bc":
        server.armada("cordon", "executor", other, "all are to start on one node")
    client.apply_service(ServiceSpec(name, {"main": role}, min_health_capacity=100))
    assert [each.node for each in client.wait_for_service(name, 60).endpoints] == ["a"] * 3
    for other in "bc":
        server.armada("uncordon", "executor", other)
    server.armada("drain", "executor", "a", "--requeue")
    assert "a" not in [each.node for each in client.wait_for_service(name, 60).endpoints]
    server.armada("uncordon", "executor", "a")
    healthy = [count for count, _ in healthy_counts(server, name)]
    assert min(healthy[healthy.index(3) :]) == 2
