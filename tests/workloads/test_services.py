import os
import signal
import sys
import urllib.request

import pytest

from armada_py import (
    HealthCheck,
    InvalidInputError,
    JobSpec,
    LimitError,
    LocalCluster,
    NotFoundError,
    Role,
    ServiceSpec,
)
from tests.commands import armada
from tests.waiting import is_gone, until
from tests.workloads.logs import healthy_counts

QUICK = {"interval": 0.05, "threshold": 2}
WEB = f"exec {sys.executable} -ISm http.server --bind 127.0.0.1 $ARMADA_PORT_HTTP"


def idle(name, count, version=1, command="exec sleep 600", check="true", patience=300, cpu=0.1, **settings):
    job = JobSpec(command, cpu=cpu, env={"VERSION": str(version)})
    return ServiceSpec(
        name, {"main": Role(job, count, HealthCheck(command=check, patience=patience, **QUICK))}, **settings
    )


def ready(client, spec):
    client.apply_service(spec)
    info = client.wait_for_service(spec.name, 60)
    assert info.status == "ready", info
    return info


def test_roles_are_checked_in_each_way_and_their_endpoints_answer(client, name):
    web = JobSpec(WEB, cpu=0.1, ports=["http"])
    roles = {
        "by-http": Role(web, 2, HealthCheck(http="/", **QUICK)),
        "by-tcp": Role(web, 1, HealthCheck(tcp="http", **QUICK)),
        "unchecked": Role(JobSpec("echo $ARMADA_SERVICE $ARMADA_ROLE; exec sleep 600", cpu=0.1)),
    }
    *served, unchecked = ready(client, ServiceSpec(name, roles)).endpoints
    assert [each.role for each in served] == ["by-http", "by-http", "by-tcp"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert [opener.open(f"http://{each.host}:{each.ports['http']}/").status for each in served] == [200] * 3
    assert client.handle(unchecked.job_id).output() == f"{name} unchecked\n"
    assert f'role "unchecked" of service "{name}", and is healthy' in str(client.handle(unchecked.job_id).why())


def test_an_unhealthy_replica_leaves_the_endpoints_and_is_stopped_only_once_its_backup_is_healthy(
    client, name, tmp_path
):
    check = f"test ! -e {tmp_path}/$ARMADA_JOB_ID -a \\( ! -e {tmp_path}/hold -o -e {tmp_path}/go \\)"
    [first] = ready(client, idle(name, 1, check=check)).endpoints
    changes = client.watch_endpoints(name)
    assert next(changes) == [first]
    for file in (first.job_id, "hold"):
        (tmp_path / file).touch()
    assert next(changes) == []
    until(lambda: [job.state for job in client.jobs(job_set=name)] == ["running", "running"])
    info = client.service(name)
    assert (info.status, info.message) == (
        "degraded",
        f"replica {first.job_id} is unhealthy: its health command exited with code 1",
    )
    (tmp_path / "go").touch()
    [backup] = next(changes)
    assert backup.job_id != first.job_id
    assert client.handle(first.job_id).wait().message.startswith("it is unhealthy, and its backup is healthy")


def test_a_replica_that_dies_is_replaced(client, name, tmp_path):
    [first] = ready(client, idle(name, 1, command=f"echo $$ > {tmp_path}/pid; exec sleep 600")).endpoints
    os.kill(int(until((tmp_path / "pid").read_text)), signal.SIGKILL)
    assert client.handle(first.job_id).wait().state == "failed"
    [second] = client.wait_for_service(name, 60).endpoints
    assert second.job_id != first.job_id


def test_a_rollout_rests_at_its_ratio_and_keeps_within_its_bounds(client, server, name):
    pace = {"min_health_capacity": 80, "extra_ratio": 20}
    ready(client, idle(name, 5, **pace))
    info = ready(client, idle(name, 5, version=2, latest_version_ratio=30, **pace))
    assert sorted(each.version for each in info.endpoints) == [1, 1, 1, 2, 2]
    client.scale_service(name, latest_version_ratio=100)
    assert [each.version for each in client.wait_for_service(name, 60).endpoints] == [2] * 5
    counts = healthy_counts(server, name)
    healthy, sizes = zip(*counts[counts.index((5, 5)) :], strict=True)
    assert (min(healthy), max(sizes)) == (4, 6)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"command": "exit 3", "check": "false"}, "exited with code 3"),
        ({"check": "echo no database; false", "patience": 0.1}, "no database"),
    ],
    ids=["it exits", "it is never healthy"],
)
def test_a_bad_version_stalls_above_the_minimum_and_is_rolled_back(client, name, fault, cause):
    good = ready(client, idle(name, 4, min_health_capacity=75)).endpoints
    client.apply_service(idle(name, 4, min_health_capacity=75, **fault))
    stalled = client.wait_for_service(name, 60)
    assert (stalled.status, stalled.endpoints) == ("stalled", good[:3])
    assert cause in until(lambda: client.service(name).message)
    client.roll_back_service(name)
    back = client.wait_for_service(name, 60)
    assert (back.status, back.version) == ("ready", 3)
    assert [each.job_id for each in back.endpoints[:3]] == [each.job_id for each in good[:3]]


def test_scaling_and_applying_again_leave_the_other_replicas_alone(client, name):
    kept = ready(client, idle(name, 2)).endpoints
    assert client.apply_service(idle(name, 2)).endpoints == kept
    client.scale_service(name, {"main": 3})
    assert client.wait_for_service(name, 60).endpoints[:2] == kept
    client.scale_service(name, 1)
    info = client.wait_for_service(name, 60)
    assert (info.version, info.endpoints) == (1, kept[:1])


def test_deleting_stops_the_replicas(client, name, tmp_path):
    client.create_queue(name)
    ready(client, idle(name, 1, command=f"echo $$ > {tmp_path}/pid; exec sleep 600", queue=name))
    with pytest.raises(InvalidInputError, match=f'has service "{name}"; delete those first'):
        client.delete_queue(name)
    client.delete_service(name)
    assert client.wait_for_job_set(name, name, 60).counts["cancelled"] == 1
    assert is_gone(int((tmp_path / "pid").read_text()))
    with pytest.raises(NotFoundError, match="does not exist"):
        client.service(name)


def test_a_replica_is_not_run_again_behind_its_services_back(client, name):
    client.apply_service(idle(name, 1, command="exit 1", check="false"))
    failed, *_ = until(lambda: client.jobs(job_set=name, state="failed"))
    assert client.rerun_job_set("default", name) == {}
    with pytest.raises(InvalidInputError, match="is a replica, which its service replaces"):
        client.rerun(failed)


def test_endpoints_are_read_from_a_folder_with_no_server(name, tmp_path):
    with LocalCluster(tmp_path) as local:
        local.apply_service(idle(name, 0))
    assert armada("service", "endpoints", name, "--data", tmp_path, "-o", "json").stdout == "[]\n"


def test_what_could_never_be_reached_is_refused_and_leaves_nothing(client, name):
    client.create_queue(name)
    client.set_quota(name, {"jobs": 2})
    for spec, error, cause in [
        (idle(name, 1, cpu=5), InvalidInputError, 'role "main": it needs 5 cpu, and the largest node has 4'),
        (idle(name, 3, cpu=1.5), InvalidInputError, "it needs 3 replicas, and even empty nodes would hold only 2"),
        (idle(name, 3, queue=name), LimitError, "has a quota of 2 jobs"),
        (idle(name, 1, queue="nowhere"), NotFoundError, 'queue "nowhere" does not exist'),
    ]:
        with pytest.raises(error, match=cause):
            client.apply_service(spec)
    assert (client.services(), client.jobs(job_set=name)) == ([], [])
    full = ready(client, idle(name, 2, cpu=2, min_health_capacity=100))
    with pytest.raises(InvalidInputError, match="it needs 3 replicas at once, as minHealthCapacity lets none stop"):
        client.apply_service(idle(name, 2, version=2, cpu=2, min_health_capacity=100))
    assert client.service(name) == full
    assert ready(client, idle(name, 2, version=2, cpu=2, min_health_capacity=50)).version == 2
