import json
import os
import re
import signal
from pathlib import Path

import pytest

from armada_py import Client, InvalidInputError, JobSpec
from tests.client.rig import running, until_exists
from tests.commands import Server, keepers_of, serving
from tests.waiting import until
from tests.workloads.logs import replay_of

SCRATCH = "#DW jobdw type=xfs capacity=1MB name=my-tmp"


def staged_out(folder):
    return [SCRATCH, f"#DW copy_out source=$DW_JOB_my_tmp destination={folder}/out"]


def leftovers(data):
    return [path for kind in ("storage/jobs", "steps") for path in Path(data, "executor", kind).glob("*")]


def test_data_goes_in_and_out_and_the_job_passes_through_every_state(client, server, tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    (tmp_path / "in/deep/a").write_text("alpha")
    directives = [*staged_out(tmp_path), f"#DW copy_in source={tmp_path}/in destination=${{DW_JOB_my_tmp}}/in"]
    command = f'cd "$DW_JOB_my_tmp"; tr a-z A-Z < in/deep/a > b; env | grep ^DW_; {until_exists(tmp_path / "go")}'
    job = running(client.submit(command, directives=directives))
    assert job.info().workflow_state == "PreRun"
    assert client.nodes()[0].allocated["storage/xfs"] == "1M"
    (tmp_path / "go").touch()
    info = job.wait()
    assert (info.state, info.workflow_state, (tmp_path / "out/b").read_text()) == ("succeeded", "Teardown", "ALPHA")
    env = dict(line.split("=") for line in job.output().splitlines())
    path = env["DW_JOB_my_tmp"]
    names = {"DW_WORKFLOW_NAME": job.job_id, "DW_WORKFLOW_NAMESPACE": "default"}
    assert env == {"DW_JOB_my_tmp": path, "DW_JOB_XFS": path, "DW_JOBS": f"my-tmp:{path}", **names}
    assert not Path(path).exists()
    told = [line.text.split()[-1] for line in replay_of(server).story(job.job_id) if "workflow" in line.text]
    assert told == ["Setup", "DataIn", "PreRun", "PostRun", "DataOut", "Teardown"]


@pytest.mark.parametrize(
    ("copy", "cause", "message"),
    [
        ("copy_in source={}/absent destination=$DW_JOB_my_tmp/in", "start_failed", "copy_in failed: .*absent: No such"),
        ("copy_in source={}/large destination=$DW_JOB_my_tmp/in", "start_failed", "1,000,001 bytes, and .* 1,000,000"),
        ("copy_out source=$DW_JOB_my_tmp/absent destination={}/out", "error", "copy_out failed: .*absent: No such"),
    ],
)
def test_a_copy_that_fails_fails_the_job_and_leaves_nothing(client, server, tmp_path, copy, cause, message):
    (tmp_path / "large").write_bytes(bytes(1_000_001))
    flags = ("--directive", SCRATCH, "--directive", f"#DW {copy.format(tmp_path)}")
    [job] = json.loads(server.armada("run", *flags, "-o", "json", "--", "true", code=1).stdout)["jobs"]
    assert (job["state"], job["cause"]) == ("failed", cause)
    assert re.search(message, job["message"])
    until(lambda: not leftovers(server.data))


@pytest.mark.parametrize("hurry", [False, True])
def test_a_cancelled_job_is_staged_out_unless_it_is_hurried(client, server, tmp_path, hurry):
    job = client.submit(
        'echo half > "$DW_JOB_my_tmp/part"; echo begun; exec sleep 600', directives=staged_out(tmp_path)
    )
    until(job.output)
    job.cancel(hurry=hurry)
    assert job.wait().state == "cancelled"
    assert (tmp_path / "out/part").exists() != hurry
    assert ("it was hurried before its data was staged out" in str(job.why())) == hurry
    until(lambda: not leftovers(server.data))


def test_all_that_can_be_is_copied_and_a_failure_is_told_after_any_end(client, tmp_path):
    command = 'cd "$DW_JOB_my_tmp"; mkdir o; echo big > big; mkfifo o/a;'
    command += " ln -s $PWD/big o/far; ln -s $PWD/o/z o/near; echo z > o/z; exit 3"
    info = client.submit(
        command, directives=[SCRATCH, f"#DW copy_out source=$DW_JOB_my_tmp/o destination={tmp_path}"]
    ).wait()
    assert re.fullmatch(
        "exited with code 3; copy_out failed: .*/o/a is neither a file, a folder nor a link", info.message
    )
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"far": "big\n", "near": "z\n", "z": "z\n"}


def test_a_job_is_staged_out_when_its_executor_stops(tmp_path):
    with serving(tmp_path / "data", "--cpus", 1), Client(data=tmp_path / "data") as client:
        until(
            client.submit(
                'echo 1 > "$DW_JOB_my_tmp/step"; echo; exec sleep 600', directives=staged_out(tmp_path)
            ).output
        )
    assert (tmp_path / "out/step").read_text() == "1\n"


def test_jobs_wait_for_storage_and_a_store_holds_its_room(tmp_path):
    (tmp_path / "settings.yaml").write_text(f"executor: {{storage: {{xfs: {{path: {tmp_path}, capacity: 3M}}}}}}")
    with (
        serving(tmp_path / "data", "--cpus", 4, "--config", tmp_path / "settings.yaml"),
        Client(data=tmp_path / "data") as client,
    ):
        assert (
            client.submit("true", directives="#DW create_persistent type=xfs capacity=2MB name=kept").wait().succeeded
        )
        (tmp_path / "large").write_bytes(bytes(2_000_001))
        lines = ["#DW persistentdw name=kept", f"#DW copy_in source={tmp_path}/large destination=$DW_PERSISTENT_kept"]
        assert client.submit("true", directives=lines).wait().message.endswith("has room for 2,000,000")
        first = running(client.submit(until_exists(tmp_path / "go"), directives=[SCRATCH]))
        second = client.submit("true", directives=[SCRATCH])
        assert "storage/" in second.why().message
        for line, cause in [("xfs capacity=2MB", "the largest node has 1M"), ("raw capacity=1KB", "no node has any")]:
            assert cause in client.submit("true", directives=f"#DW jobdw name=big type={line}").wait().message
        (tmp_path / "go").touch()
        assert [job.state for job in client.wait([first, second])] == ["succeeded"] * 2


def test_a_store_outlasts_its_creator_and_is_destroyed_once_its_users_have_gone(client, name, tmp_path):
    def job(command, directive, **more):
        return JobSpec(command, directives=f"#DW {directive} name={name}", **more)

    folder = f'"$DW_PERSISTENT_{name.replace("-", "_")}"'
    user, creator = client.submit_many(
        [
            job(f"echo {folder}; cat {folder}/data; {until_exists(tmp_path / 'go')}", "persistentdw"),
            job(f"echo kept > {folder}/data", "create_persistent type=lustre capacity=1MB"),
        ]
    )
    path, content = until(lambda: len(lines := user.output().split()) == 2 and lines)
    assert (content, [(each.name, each.created_by) for each in client.stores()]) == ("kept", [(name, creator.job_id)])
    client.create_queue(name)
    with pytest.raises(InvalidInputError, match='belongs to queue "default"'):
        client.submit(job("true", "persistentdw"), queue=name)
    with pytest.raises(InvalidInputError, match="exists already"):
        client.submit(job("true", "create_persistent type=xfs"))
    destroyer = client.submit(job("true", "destroy_persistent"))
    assert destroyer.why().message == f'waits for 1 job using store "{name}" to end'
    with pytest.raises(InvalidInputError, match="is being destroyed"):
        client.submit(job("true", "persistentdw"))
    (tmp_path / "go").touch()
    assert destroyer.wait().succeeded
    assert (client.stores(), Path(path).exists()) == ([], False)
    with pytest.raises(InvalidInputError, match="does not exist"):
        client.submit(job("true", "persistentdw"))


def test_a_creator_that_fails_leaves_no_store_and_its_users_are_rejected(client, name):
    creator = JobSpec("echo $DW_PERSISTENT_XFS; exit 1", directives=f"#DW create_persistent type=xfs name={name}")
    jobs = client.submit_many([creator, JobSpec("true", directives=f"#DW persistentdw name={name}")])
    assert [(job.state, job.message) for job in client.wait(jobs)][1] == ("rejected", f'store "{name}" does not exist.')
    assert (client.stores(), Path(jobs[0].output().strip()).exists()) == ([], False)


@pytest.mark.parametrize("with_keeper", [False, True], ids=["the executor dies", "the machine dies"])
def test_after_a_crash_the_data_is_staged_out_or_the_job_runs_again(tmp_path, with_keeper):
    data, command = (
        tmp_path / "data",
        f'echo $ARMADA_ATTEMPT > "$DW_JOB_my_tmp/attempt"; echo; {until_exists(tmp_path / "go")}',
    )
    crashing = Server(data, "--cpus", 1)
    with Client(data=data) as client:
        until((job := client.submit(command, directives=staged_out(tmp_path))).output)
    [keeper] = keepers_of(data)
    crashing.stop(signal.SIGKILL)
    if with_keeper:
        os.kill(keeper.pid, signal.SIGKILL)
    (tmp_path / "go").touch()
    assert leftovers(data)
    with serving(data, "--cpus", 1), Client(data=data) as client:
        assert client.handle(job).wait().succeeded
        until(lambda: not leftovers(data))
    assert (tmp_path / "out/attempt").read_text() == f"{1 + with_keeper}\n"


def test_ports_come_from_the_pool_and_rest_before_they_are_given_again(tmp_path):
    (tmp_path / "settings.yaml").write_text("executor: {ports: 23871-23873, portCooldownS: 3600}")
    with (
        serving(tmp_path / "data", "--cpus", 4, "--config", tmp_path / "settings.yaml"),
        Client(data=tmp_path / "data") as client,
    ):
        first = running(
            client.submit(f"echo $ARMADA_PORT_A $ARMADA_PORT_B_2; {until_exists(tmp_path / 'go')}", ports="a,b-2")
        )
        shown = first.info().ports
        (tmp_path / "go").touch()
        second = client.submit("echo $ARMADA_PORT_A", ports="a", after=first)
        second.wait()
        assert first.output().split() == [str(shown["a"]), str(shown["b-2"])]
        assert sorted((first.output() + second.output()).split()) == ["23871", "23872", "23873"]
        third = client.submit("true", ports="a")
        until(lambda: third.info().state == "pending")
        assert "the executor's pool has 3" in client.submit("true", ports="a,b,c,d").wait().message
        assert third.info().state == "pending"
        third.cancel()
        assert third.wait().state == "cancelled"
