"""One fault after another, on one cluster with a broker and a PostgreSQL of its own. `Load.judge` has the verdict."""

import contextlib
import signal
import subprocess
import sys
import time

import grpc
import pytest
from armada_client.armada import job_pb2, job_pb2_grpc, submit_pb2, submit_pb2_grpc

from armada_py.events import build, pb
from armada_py.events.message import partition_of
from armada_py.log.protocol import DEFAULT_PARTITIONS
from armada_py.server.core import LAG_BOUND_S
from tests.faults.cluster import Cluster
from tests.rigs import pulsar_jars
from tests.rigs.fixtures import needs
from tests.rigs.postgres import Postgres
from tests.rigs.pulsar import Broker
from tests.server.stock import item
from tests.waiting import is_gone, until

pytestmark = pytest.mark.timeout(400)

LEASE_TIMEOUT_S = 12
DAEMONS = ("server", "scheduler-1", "scheduler-2", "ingester-1", "ingester-2", "east", "west")
# Not our adapter: someone else's producer.
PUBLISH = """
import sys, pulsar
client = pulsar.Client(sys.argv[1])
for partition, payload in map(str.split, sys.stdin):
    client.create_producer(f"events-partition-{partition}").send(bytes.fromhex(payload))
client.close()
"""


@pytest.fixture(scope="module")
def shared_cluster(network, tmp_path_factory):
    needs("pulsar"), needs("postgres")
    folder = tmp_path_factory.mktemp("cluster")
    # Whatever must be installed is installed now, since the hub has no way out.
    pulsar_jars.java(), pulsar_jars.jars()
    broker, postgres = Broker(folder / "pulsar"), Postgres(folder / "postgres")
    settings = {
        "ARMADA_LOG": f"{broker.url}/events",
        "ARMADA_PULSAR_ADMIN": broker.admin_url,
        "ARMADA_DB": postgres.url,
        "ARMADA_SCHEDULER_LEASE_TIMEOUT_S": str(LEASE_TIMEOUT_S),
    }
    with contextlib.ExitStack() as stack:
        with network.hub.entered():
            stack.callback(broker.discard)
            broker.launch()
            stack.enter_context(postgres)
            broker.wait_until_ready()
        cluster = stack.enter_context(contextlib.closing(Cluster(folder, network, settings)))
        cluster.services = {"pulsar": broker, "postgres": postgres}
        cluster.start(*DAEMONS[1:])
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.heal(*DAEMONS)
    return shared_cluster


@contextlib.contextmanager
def killed(cluster, name):
    cluster.services[name].kill()
    try:
        yield
    finally:
        with cluster.hub.entered():
            cluster.services[name].start()


def publish(cluster, messages):
    lines = "".join(f"{partition} {payload.hex()}\n" for partition, payload in messages)
    command = [sys.executable, "-c", PUBLISH, cluster.services["pulsar"].url]
    with cluster.hub.entered():
        subprocess.run(command, input=lines, text=True, check=True, timeout=60)


def check_refused_as_retryable(cluster, *calls):
    """Through Armada's own stubs, which never retry. Without the server's bound, the status is DEADLINE_EXCEEDED."""
    with cluster.channel() as channel:
        options = {"metadata": [("authorization", f"Bearer {cluster.token}")], "timeout": 3 * LAG_BOUND_S}
        answers = [method.future(request, **options) for method, request in (call(channel) for call in calls)]
        assert [answer.code() for answer in answers] == [grpc.StatusCode.UNAVAILABLE] * len(calls)


def a_submit(channel):
    request = submit_pb2.JobSubmitRequest(queue="default", job_set_id="probe", job_request_items=[item()])
    return submit_pb2_grpc.SubmitStub(channel).SubmitJobs, request


def a_query(job):
    request = job_pb2.JobDetailsRequest(job_ids=[job.job_id])
    return lambda channel: (job_pb2_grpc.JobsStub(channel).GetJobDetails, request)


def outcomes(*jobs):
    """How many runs follow a lost one depends on the machine: on a slow one, another lease may lapse."""
    return [(info.state, info.runs > 1) for info in (job.info() for job in jobs)]


UNDISTURBED, RUN_AGAIN, LOST = ("succeeded", False), ("succeeded", True), ("failed", False)


def test_the_server_is_killed(cluster, load):
    _, once = load.begin()
    cluster.stop("server", signal.SIGKILL)
    cluster.restart("server")
    load.judge()
    assert outcomes(once) == [UNDISTURBED]


def test_the_leader_is_killed(cluster, load):
    _, once = load.begin()
    cluster.stop(cluster.leader(), signal.SIGKILL)
    load.judge()
    assert outcomes(once) == [UNDISTURBED]


def test_an_ingester_is_killed_and_the_other_takes_its_partitions(cluster, load):
    load.begin()
    until(lambda: cluster.status("ingester-1")["writes"])
    cluster.stop("ingester-1", signal.SIGKILL)
    load.judge()


def test_an_executor_is_killed(cluster, load):
    _, once = load.begin()
    cluster.stop(load.executor, signal.SIGKILL)
    cluster.restart(load.executor)
    load.judge()
    assert outcomes(once) == [UNDISTURBED]


def test_an_executor_and_its_keeper_are_killed(cluster, load):
    plain, once = load.begin()
    keeper = cluster.keeper(load.executor)
    keeper.suspend()  # So that neither has time to act on the other's death.
    cluster.stop(load.executor, signal.SIGKILL)
    keeper.kill()
    cluster.restart(load.executor)
    assert all(map(is_gone, load.pids))
    load.judge()
    assert outcomes(plain, once) == [RUN_AGAIN, LOST]


def test_a_leader_that_was_paused_changes_nothing(cluster, load):
    _, once = load.begin()
    old_epoch, old = load.read_log().epoch, cluster.leader()
    with cluster.pausing(old):
        new = cluster.leader(but_for=old)
        load.goes_on()
        epoch = cluster.status(new)["epoch"]
    assert epoch > old_epoch[0]
    until(lambda: cluster.status(old)["epoch"] >= epoch and not cluster.status(old)["leading"])

    # Whether it woke with a decision in hand is chance, so here is one that would have done harm.
    info = once.info()
    late = build.sequence(info.queue, info.job_set, [build.cancelled(once.job_id)], time.time_ns())
    late.epoch.CopyFrom(pb.Epoch(counter=old_epoch[0], leader=old_epoch[1]))
    publish(cluster, [(partition_of(info.job_set, DEFAULT_PARTITIONS), late.SerializeToString())])

    assert load.judge().void >= 1
    assert outcomes(once) == [UNDISTURBED]


def test_an_executor_is_cut_off(cluster, load, witness):
    plain, once, safe = load.begin("plain", "once", "safe")
    with cluster.network.cutting_off(cluster.hosts[load.executor]):
        witness.pid_of(plain, 2), witness.pid_of(safe, 2)
        assert [is_gone(pid) for pid in load.pids] == [True, False, False]
        assert cluster.nodes()[load.executor] == "lost"
        load.goes_on()
    # That a concurrency-safe job is caught with two runs shows that both witnesses can see one.
    load.judge(may_overlap=[safe])
    assert outcomes(plain, once, safe) == [RUN_AGAIN, UNDISTURBED, RUN_AGAIN]


def test_bytes_that_do_not_decode_are_published(cluster, load):
    _, once = load.begin()
    cut_short = build.sequence("default", "cut", [build.cancelled(once.job_id)], time.time_ns()).SerializeToString()
    junk = [b"\xff" * 64, cut_short[:-3]]
    publish(cluster, [(partition, payload) for partition in range(DEFAULT_PARTITIONS) for payload in junk])
    assert load.judge().undecodable == len(junk) * DEFAULT_PARTITIONS
    assert "does not decode" in cluster.daemons[cluster.leader()].stderr
    assert outcomes(once) == [UNDISTURBED]


def test_postgres_is_killed(cluster, load):
    _, once = load.begin()
    with killed(cluster, "postgres"):
        load.goes_on()
        check_refused_as_retryable(cluster, a_query(once))
    load.judge()
    assert outcomes(once) == [UNDISTURBED]


def test_the_broker_hangs(cluster, load):
    _, once = load.begin()
    with cluster.pausing("pulsar"):
        check_refused_as_retryable(cluster, a_submit, a_query(once))
    load.judge()
    assert outcomes(once) == [UNDISTURBED]


def test_daemons_are_killed_a_few_at_a_time(cluster, load):
    _, once = load.begin()
    load.weather_a_storm(seed=1, blows=4)
    load.judge()
    assert outcomes(once) == [UNDISTURBED]


def test_the_broker_is_killed_for_longer_than_a_lease(cluster, load):
    plain, once = load.begin()
    with killed(cluster, "pulsar"):
        check_refused_as_retryable(cluster, a_submit, a_query(once))
        until(lambda: is_gone(load.pids[0]))
    load.judge()
    assert outcomes(plain, once) == [RUN_AGAIN, UNDISTURBED]
