"""The smallest cluster: `armada up` on SQLite, and an executor on another host."""

import signal

import pytest

from tests.faults.cluster import Cluster
from tests.faults.evidence import OUTPUT
from tests.waiting import is_gone


@pytest.fixture
def cluster(network, tmp_path):
    cluster = Cluster(tmp_path, network, server_command=("up", "--cpus", 0))
    try:
        cluster.start("far")
        yield cluster
        cluster.check_transcript()
    finally:
        cluster.close()


def test_restarts_disturb_no_job_and_a_new_token_shuts_the_executor_out_but_spares_its_jobs(cluster, witness):
    job = cluster.client.submit(witness.job())
    pid = witness.pid_of(job)
    for how in (signal.SIGTERM, signal.SIGKILL):
        cluster.stop("server", how)
        cluster.restart("server")
        assert cluster.client.submit("true").wait(60).succeeded

    executor = cluster.daemons["far"]
    cluster.stop("server")
    cluster.environment["ARMADA_SERVER_TOKEN"] = "another-token-altogether"
    cluster.restart("server")
    assert cluster.exit_code("far") == 1
    assert executor.stderr.splitlines()[-1].startswith("error: the token is wrong")
    assert not is_gone(pid)

    cluster.stop("server")
    cluster.environment["ARMADA_SERVER_TOKEN"] = cluster.token
    cluster.restart("server", "far")
    witness.open_gate()
    assert (job.wait(60).succeeded, job.info().runs, job.output()) == (True, 1, OUTPUT)
