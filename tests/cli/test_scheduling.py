"""The scheduler's features from the command line, with executors in processes of their own."""

import json
import os

import pytest

from armada_py import Client, Submitter
from armada_py.cli.settings import settings_from
from armada_py.events import Event, build
from armada_py.spec.files import load_job_file
from tests.commands import armada, serving
from tests.docs import blocks, run_page
from tests.waiting import until


@pytest.mark.parametrize("page", ["docs/scheduling.md", "docs/workflows.md"])
def test_the_examples_run(page, tmp_path):
    assert "Traceback" not in run_page(page, tmp_path)


def test_the_files_in_the_manual_load(tmp_path):
    (tmp_path / "config.yaml").write_text(*blocks("docs/scheduling.md", "yaml"))
    assert settings_from(str(tmp_path / "config.yaml"), {}).scheduler.pools["default"].floating == {"licence": "20"}
    (tmp_path / "jobs.yaml").write_text(*blocks("docs/workflows.md", "yaml"))
    assert load_job_file(tmp_path / "jobs.yaml").warnings == []


def test_executors_bring_their_pools_labels_taints_and_addresses(tmp_path, start):
    (tmp_path / "config.yaml").write_text("scheduler: {pools: {gpu: {}}}")
    with serving(tmp_path / "data", "--cpus", 0, "--config", tmp_path / "config.yaml") as server:

        def join(name, *flags):
            flags = ("--url", server.url, "--data", tmp_path / name, "--name", name, "--cpus", 1, *flags)
            return start("executor", *flags, env={"ARMADA_TOKEN": server.token})

        stray = join("stray", "--pool", "gpus").ready()
        [job] = server.json("submit", "-", input="jobs: [{command: 'true'}]")["job_ids"]
        assert 'executor "stray" joined pool "gpus", which' in server.armada("why", job).stdout
        server.armada("cancel", job)

        special = ("--pool", "gpu", "--label", "rack=a", "--taint", "team=vision")
        executors = [join(name, *special, "--address", f"{name}.internal") for name in ("g1", "g2")]
        for executor in executors:
            executor.ready()
        node = server.json("nodes")[0]
        assert (node["pool"], node["labels"], node["taints"]) == ("gpu", {"rack": "a"}, ["team=vision:NoSchedule"])
        assert "2 nodes with the taint team=vision" in server.armada("run", "--", "true", code=1).stderr

        script = (
            "echo $ARMADA_GANG_RANK $ARMADA_GANG_LEADER $ARMADA_GANG_NODE_UNIFORMITY_LABEL_VALUE $ARMADA_GANG_HOSTS"
        )
        flags = (
            "--gang",
            2,
            "--gang-uniformity",
            "rack",
            "--pool",
            "gpu",
            "--tolerate",
            "team",
            "--node-selector",
            "rack=a",
        )
        lines = server.armada("run", *flags, "--", "sh", "-c", script).stdout.splitlines()
        assert sorted(lines) == ["0 g1.internal a g1.internal,g2.internal", "1 g1.internal a"]
        done = server.armada("run", "-o", "json", "--tolerate", "team", "--avoid-nodes", "g1", "--", "true")
        assert json.loads(done.stdout)["jobs"][0]["node"] == "g2"
        for executor in (stray, *executors):
            executor.stop()


def test_a_parent_that_the_scheduler_has_forgotten_still_counts(tmp_path):
    with serving(tmp_path, "--cpus", 1) as server, Client(data=tmp_path) as client:
        good, bad = (client.submit(command).wait() for command in ("true", "false"))
        with Submitter(tmp_path) as submitter:
            now_ns = int(bad.finished.timestamp() * 1e9) + 10_000
            submitter.publish(
                [build.sequence("x", "default", [Event(tombstonesExpired={"horizon_ns": now_ns})], now_ns)]
            )
        server.armada("run", "--after", good.job_id.upper(), "--after-failure", bad.job_id, "--", "true")
        assert "and that job failed" in server.armada("run", "--after", bad.job_id, "--", "true", code=1).stderr


def test_why_works_on_a_folder_with_no_server(tmp_path):
    [job] = json.loads(armada("run", "--data", tmp_path, "-o", "json", "--", "false", code=1).stdout)["jobs"]
    assert armada("why", job["job_id"], "--data", tmp_path).stdout.startswith("failed: exited with code 1")
    with Submitter(tmp_path) as submitter:
        waiting = submitter.submit("true")
    assert "no server is running" in armada("why", waiting, "--data", tmp_path).stdout
    assert "unknown job" in armada("why", "nonsense", "--data", tmp_path, code=1).stderr


def test_a_dry_run_submits_nothing_and_fails_if_a_job_would_be_rejected(server, client, job_set):
    file = "jobs: [{name: fits, command: x}, {command: x, after: fits}, {command: x, memory: 128Gi}]"
    found = server.json("submit", "-", "--dry-run", "--job-set", job_set, input=file, code=1)
    assert [each["outcome"] for each in found["jobs"]] == ["starts", "waits", "rejected"]
    assert found["jobs"][2]["message"] == "it needs 128Gi memory, and the largest node has 4Gi"
    assert client.jobs(job_set=job_set) == []


def test_a_queues_settings_from_flags_and_from_a_file(server, client, job_set, gate):
    file = f"name: {job_set}-team\nparent: {job_set}\nlimits: {{cpu: 2}}\n---\nname: {job_set}"
    server.armada("create", "-f", "-", input=file)
    server.armada(
        "submit", "-", "--queue", f"{job_set}-team", input=json.dumps({"jobs": [{"command": gate.command, "array": 4}]})
    )
    until(lambda: server.json("get", "queue", f"{job_set}-team")["running"] == 2)
    parent = server.json("get", "queue", job_set)
    assert (parent["fair_share"], parent["actual_share"], parent["demand"]) == (0.25, 0.25, 0.25)
    [team] = server.json("update", "queue", f"{job_set}-team", "--limit", "", "--parent", "")
    assert (team["limits"], team["parent"], team["demand"]) == ({}, None, 0.5)
    assert "FAIR SHARE  ACTUAL SHARE  DEMAND" in server.armada("get", "queues").stdout


def test_the_lines_of_a_file_make_an_array(server, tmp_path):
    (tmp_path / "items.txt").write_bytes("b c\r\n\r\na\r\n".encode("utf-16"))
    flags = ("--items-from", tmp_path / "items.txt", "--max-parallel", 1)
    assert server.armada("run", *flags, "--", "sh", "-c", 'echo "$ARMADA_ARRAY_ITEM"').stdout == "b c\na\n"


@pytest.mark.parametrize(
    ("words", "stdin", "message"),
    [
        (["submit", "-"], "jobs:\n- command: x\n- {command: x, pool: gpu}", ':3: jobs[1]: "gpu" is not a pool'),
        (["submit", "-"], "jobs:\n- {command: x, priorityClassName: hi}", ':2: jobs[0]: "hi" is not a priority class'),
        (["run", "--after", "x", "--", "true"], "", '--after: "x" is not a job id'),
        (["run", "--retry-delay", 1, "--", "true"], "", "--retry-delay: has no effect without retries"),
        (
            ["run", "--retries", 1, "--retry-memory-factor", 2, "--", "true"],
            "",
            "--retry-memory-factor: the job asks for no",
        ),
        (["run", "--items-from", os.devnull, "--", "true"], "", "has no lines"),
        (["create", "queue", "q", "--limit", "cpu=lots"], "", 'limits.cpu: "lots" is not a quantity'),
        (["create", "queue", "q", "--limit", "cpus=4"], "", 'Did you mean "cpu"?'),
        (["create", "queue", "q", "--pool", "gpu"], "", '"gpu" is not a pool'),
        (["create", "queue", "q", "--parent", "nobody"], "", 'queue "nobody" does not exist'),
        (["rerun", "default"], "", "name a queue and a job set"),
        (["rerun", "default", "nothing"], "", 'has no job set "nothing"'),
        (["rerun", "default", "nothing", "--state", "running"], "", "since it has not ended"),
    ],
)
def test_bad_input_is_named(server, words, stdin, message):
    assert message in server.armada(*words, input=stdin, code=1).stderr


def test_a_class_is_not_refused_before_any_scheduler_has_named_the_classes(tmp_path, start):
    start("server", "--data", tmp_path).ready()
    armada("submit", "-", "--data", tmp_path, input="jobs: [{command: x, priorityClassName: urgent}]")
