"""Has the real commands write one sample of each format, with what they say of it today."""

import json
import os
import shutil
import signal
from pathlib import Path

import msgspec

from armada_py.api.folder import DataFolder, Elsewhere
from armada_py.events.message import Position
from armada_py.executor.keeper import files
from armada_py.log import recording, sqlite
from armada_py.log.pulsar import catalog
from armada_py.state import snapshot
from armada_py.views.projection import installed_projections
from tests.commands import armada, keepers_of, serving, started
from tests.waiting import until

SAMPLES = Path(__file__).with_name("samples")
BACKENDS = Elsewhere("pulsar://broker.example:6650/events", "postgresql://armada@database.example/armada")
NOTES = [
    catalog.Begun(8, log="a"),
    catalog.Retained(log="a"),
    catalog.Importing("importer", log="a"),
    catalog.Imported(log="a"),
    catalog.Head(0, b"\1", log="a"),
    catalog.Trimmed({0: Position(2, b"\2")}, b"id", b"\3", b"\4", "digest", log="a"),
    catalog.Ended(log="a"),
]
_KEPT = ("*.db", "snapshots/*", "executor/output/*", f"executor/{files.RESULTS}", "executors/*/identity.json")
_KEPT += ("executor/steps/*", "executor/storage/stores/*/*.made-by", "executor/storage/stores/*/*/*")


def versions():
    modules = {"log": sqlite, "export": recording, "snapshot": snapshot, "catalog": catalog}
    views = {f"{each.name} view": len(each.migrations) for each in installed_projections()}
    return {name: module.VERSION for name, module in modules.items()} | views


def json_of(*words):
    done = armada(*words, "-o", "json")
    assert "warning" not in done.stderr
    return json.loads(done.stdout)


def write(scratch):
    """Returns the folder that it has filled."""
    live, sample = scratch / "live", scratch / "sample"
    journal = _leave_in_mid_run(live, scratch / "remote")
    for folder in (live, scratch / "remote"):
        for path in (path for pattern in _KEPT for path in folder.glob(pattern)):
            _copy(path, sample / "data" / path.relative_to(folder))
    (sample / files.JOURNAL).write_bytes(journal)
    (sample / "catalog.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(NOTES))
    DataFolder(sample).remember(BACKENDS)

    expected = {"versions": versions(), "jobs": json_of("jobs", "--data", live)}
    expected["queues"] = json_of("get", "queues", "--data", live)
    expected["messages"] = json_of("log", "export", sample / "whole.export", "--data", live)["messages"]
    until(lambda: _trim_all(live))
    armada("log", "export", sample / "trimmed.export", "--data", live)
    _copy(live / "log.db", sample / "trimmed/log.db")
    (sample / "expected.json").write_text(json.dumps(expected, indent=1, ensure_ascii=False) + "\n", "utf-8")
    return sample


def _leave_in_mid_run(data, remote):
    """As an upgrade finds a folder: jobs ended and queued, and one whose result only the keeper knows."""
    env = {"PATH": os.environ["PATH"], "LOGNAME": "user"}
    with serving(data, "--cpus", 4, "--memory", "1Gi", "--gpus", 0, env=env) as server:
        flags = ("--name", "remote", "--cpus", 1, "--memory", "1Mi", "--gpus", 0, "--resource", "licence=1")
        joining = env | {"ARMADA_TOKEN": server.token}
        with started(
            "executor", "--url", server.url, "--data", remote, "--http-port", 0, *flags, env=joining
        ) as joined:
            assert joined.stdout.readline().startswith("ready"), joined.stderr.read()
            server.armada("create", "queue", "held", "--priority-factor", 2, "--labels", "team=ml", "--cordon")
            *_, queued, cancelled, _ = server.json("submit", Path(__file__).with_name("jobs.yaml"))["job_ids"]
            server.armada("reprioritize", queued, 5)
            server.armada("cancel", cancelled, "--reason", "not needed")
            server.armada("wait", "default", "ended", code=1)
            server.armada("deploy", "-", input="{deployment: spread, count: 1, cpu: 2, command: 'true'}")
            server.armada("wait", "default", "spread")
            server.armada("set", "quota", "held", "jobs=100")
            server.armada("service", "apply", "-", input="{service: idle, roles: {main: {command: serve, count: 0}}}")
        until(lambda: server.json("jobs", "--state", "running"))
        server.stop(signal.SIGHUP)
    header, _, entries = (data / "executor" / files.JOURNAL).read_bytes().partition(b"\n")
    [workdir] = (data / "executor/work").iterdir()
    (workdir / "go").touch()
    until(lambda: not keepers_of(data))
    return b" ".join([*header.split()[:2], b"THIS-BOOT"]) + b"\n" + entries


def _trim_all(data):
    armada("log", "trim", "--older-than", "1s", "--data", data)
    return not armada("log", "cat", "--data", data).stdout


def _copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
