"""armadactl's verbs, flags and files, given to `armada`."""

import json
import os
import stat

import pytest

from armada_py import JobSpec
from armada_py.api.folder import owner_name
from armada_py.cli import contexts
from armada_py.cli.armadactl import translated
from armada_py.errors import ArmadaError
from tests.commands import armada
from tests.docs import run_page
from tests.waiting import until

VERBS = ["submit", "cancel", "preempt", "reprioritize", "watch"]
CONTEXTS = """\
# Kept by hand.
currentContext: main
contexts:
  main:
    armadaUrl: armada.example:443
    basicAuth: {username: ann, password: 0123}
  plain: {armadaUrl: "armada.example:50051", forceNoTls: true, grpcKeepAliveTime: 1m}
  exec:
    armadaUrl: localhost:50051
    execAuth: {cmd: sh, args: [-c, echo $WORD], env: [{name: WORD, value: secret}]}
  failing: {armadaUrl: "localhost:1", execAuth: {cmd: "false"}}
  silent: {armadaUrl: "localhost:1", execAuth: {cmd: "true"}}
  browser: {armadaUrl: "localhost:1", openIdAuth: {providerUrl: "https://id.example"}}
"""
ANN = {"USER": "ann", "PASSWORD": "0123"}


@pytest.fixture
def file(tmp_path, monkeypatch):
    """Only what `translated` makes of it is looked at: nothing connects to its servers."""
    monkeypatch.setattr(os, "environ", os.environ | {"ARMADACTL_CONFIG": str(path := tmp_path / "armadactl.yaml")})
    path.write_text(CONTEXTS)
    return path


@pytest.mark.parametrize(
    ("typed", "left", "variables"),
    [
        ("get queues", "get queues", {"URL": "tls://armada.example:443", **ANN}),
        ("get queues --armadaUrl=localhost:1", "get queues", {"URL": "localhost:1", **ANN}),
        ("--context plain watch q s --raw=true", "watch q s --raw", {"URL": "armada.example:50051"}),
        (
            "update --context exec queue q --cordon=false",
            "update queue q --uncordon",
            {"URL": "localhost:50051", "TOKEN": "secret"},
        ),
        ("--context plain run -- x --context y", "run -- x --context y", {"URL": "armada.example:50051"}),
        ("--data get up --config c.yaml", None, {}),
        ("run --config c.yaml -- true", None, {}),
        ("jobs --url=localhost:1", None, {}),
        ("--data d jobs", None, {}),
        ("cancel --help", None, {}),
    ],
)
def test_global_flags_and_contexts_name_the_server(file, typed, left, variables):
    assert translated(typed.split()) == (left or typed).split()
    assert {name[7:]: value for name, value in os.environ.items() if name.startswith("ARMADA_")} == variables


@pytest.mark.parametrize("name", ["ARMADA_URL", "ARMADA_DATA"])
def test_the_files_credentials_never_go_to_a_server_that_the_environment_names(file, name):
    os.environ[name] = "elsewhere"
    translated(["jobs"])
    assert [each for each in os.environ if each.startswith("ARMADA_")] == [name]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("jobs --context plian", 'no context "plian". Did you mean "plain"?'),
        ("jobs --context", "--context needs a value"),
        ("jobs --context main --data d", "leave out --url and --data"),
        ("--config c.yaml up", "has no use there"),
        ("jobs --config missing.yaml", "missing.yaml"),
        ("jobs --context failing", '"false" exited with code 1'),
        ("jobs --context silent", "must print a token"),
        ("jobs --context browser", "openIdAuth is not supported"),
    ],
)
def test_a_wrong_context_is_named(file, typed, cause):
    with pytest.raises(ArmadaError) as caught:
        translated(typed.split())
    assert cause in str(caught.value)


def test_contexts_without_a_current_one_do_not_mean_the_own_folder(file):
    file.write_text(CONTEXTS.replace("currentContext: main", ""))
    with pytest.raises(ArmadaError, match="Choose a context"):
        translated(["jobs"])


@pytest.mark.parametrize("text", [CONTEXTS, "\ufeff" + CONTEXTS.replace("\n", "\r\n")])
def test_using_a_context_changes_one_line(file, text):
    file.write_bytes(text.encode())
    file.chmod(0o600)
    contexts.make_current(file, "plain")
    assert file.read_bytes() == text.replace("Context: main", 'Context: "plain"').encode()
    assert (stat.S_IMODE(file.stat().st_mode), list(file.parent.iterdir())) == (0o600, [file])


def test_a_file_whose_line_cannot_be_changed_is_left_alone(file):
    file.write_text(text := json.dumps({"currentContext": "a", "contexts": {"a": {}, "b": {}}}))
    with pytest.raises(ArmadaError, match="in an editor"):
        contexts.make_current(file, "b")
    assert file.read_text() == text


def test_the_manuals_examples_run(tmp_path):
    assert "Traceback" not in run_page("docs/armadactl.md", tmp_path)


def test_a_context_signs_in_with_a_name_and_a_token(server, tmp_path):
    basic = {"username": owner_name(), "password": server.token}
    (tmp_path / "file").write_text(json.dumps({"armadaUrl": server.url, "basicAuth": basic}))
    assert owner_name() in armada("whoami", "--config", tmp_path / "file").stdout


def test_owners_are_replaced_by_kind_and_other_permissions_stay(server, client, tmp_path):
    def permissions():
        return next(queue.permissions for queue in client.queues() if queue.name == "owned")

    (path := tmp_path / "queue.yaml").write_text(
        "{name: owned, permissions: [{subjects: [{kind: Group, name: support}], verbs: [cancel]}]}"
    )
    assert server.json("create", "-f", path, "--dry-run") == [{"name": "owned"}]
    assert "owned" not in [queue.name for queue in client.queues()]
    server.armada("create", "-f", path)
    assert permissions() == {"Group:support": ["cancel"], f"User:{owner_name()}": VERBS}
    server.armada("update", "queue", "owned", "--owners", "ann,bo", "--group-owners", "ml")
    client.update_queue("owned", priority_factor=2)
    client.create_queue("owned")
    assert permissions() == {"Group:support": ["cancel"], "User:ann": VERBS, "User:bo": VERBS, "Group:ml": VERBS}
    server.armada("update", "queue", "owned", "--owners", "")
    assert permissions() == {"Group:support": ["cancel"], "Group:ml": VERBS}


def test_queues_are_cordoned_by_label(server, client):
    for name, team in (("red-1", "red"), ("red-2", "red"), ("blue", "blue")):
        client.create_queue(name, labels={"colour": team})
    assert server.armada("cordon", "queues", "-l", "colour=blue", "--dry-run").stdout == "Would cordon queue blue\n"
    server.armada("cordon", "queues", "--match-labels", "colour=red")
    assert [each["name"] for each in server.json("get", "queues", "red-1", "blue", "--only-cordoned")] == ["red-1"]
    assert len(server.json("uncordon", "queues", "red-1", "red-2")) == 2


def test_queues_executors_and_nodes_are_swept_by_class_and_state(server, client):
    def add(queue, **fields):
        return client.submit(JobSpec("exec sleep 600", cpu="100m", **fields), queue=queue).job_id

    def accepted(*words):
        return sorted(server.json(*words)["accepted"])

    for name in ("swept", "spared"):
        client.create_queue(name)
    soft, firm = add("swept", priority_class="armada-preemptible"), add("swept")
    other, waiting = add("spared"), add("swept", after=[firm])
    until(lambda: len(client.jobs(state="running")) == 3)
    assert accepted("cancel", "executor", "local", "-a", "--dry-run") == sorted([soft, firm, other])
    assert accepted("cancel", "queues", "swept", "--job-states", "queued", "-p", "armada-default") == [waiting]
    outcome = server.json("preempt", "node", "local", "--executor", "local", "--queues", "swept", "-a")
    assert (outcome["accepted"], list(outcome["skipped"])) == ([soft], [firm])
    assert accepted("cancel", "node", "local", "-q", "swept", "-p", "armada-default", "--reason", "repair") == [firm]
    until(lambda: [job.job_id for job in client.jobs(state="running")] == [other])
    ends = {job.job_id: (job.state, job.message) for job in client.jobs(queue="swept")}
    assert [ends[soft][0], ends[firm], ends[waiting][0]] == ["preempted", ("cancelled", "repair"), "cancelled"]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("cancel queues default", "give either --priority-classes or --all-priority-classes"),
        ("cancel queues -a", "name queues"),
        ("cancel queues default -p armada-defualt", 'Did you mean "armada-default"?'),
        ("preempt executor lokal -a", 'Did you mean "local"?'),
        ("cancel job-set default set --dry-run", "those flags go with"),
        ("create retry-policy -f policy.yaml", "no retry policies"),
    ],
)
def test_a_sweep_that_is_not_spelt_out_is_refused(server, typed, cause):
    assert cause in server.armada(*typed.split(), code=1).stderr


def test_the_reports_give_shares_and_reasons(server, client):
    client.create_queue("reported")
    _, second, _ = client.submit_many([JobSpec("exec sleep 600", cpu=6)] * 3, queue="reported")
    until(lambda: client.jobs(state="running"))
    pool = server.json("get", "scheduling-report")["pools"]["default"]
    assert (pool["nodes"], pool["allocated"]["cpu"], pool["capacity"]["cpu"]) == (1, "6", "8")
    assert {name: (each["actual_share"], each["demand"]) for name, each in pool["queues"].items()} == {
        "reported": (0.75, 2.25)
    }
    report = server.armada("get", "queue-report", "reported", "-vv").stdout
    assert 'queue "reported" holds 75%; fair share 100%; demand 225%\n2 jobs in line\n' in report
    assert f"job {second.job_id}:\n  queued for" in report
    assert armada("version").stdout.startswith("armada ")
