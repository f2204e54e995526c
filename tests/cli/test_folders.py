"""The log's own commands, and reading a data folder that has no server."""

import json
import shutil
import stat

import pytest

from armada_py import JobSpec, LocalCluster
from tests.commands import armada


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    data = tmp_path_factory.mktemp("stopped") / "data"
    with LocalCluster(data, cpus=2) as client:
        client.create_queue("held", cordoned=True)
        client.wait(client.submit_many([JobSpec("echo kept"), JobSpec("exit 3", retries=1)], job_set="done"))
        client.submit("true", queue="held", job_set="waiting")
    return data


@pytest.fixture
def data(original, tmp_path):
    return shutil.copytree(original, tmp_path / "data")


def result(*words):
    return json.loads(armada(*words, "-o", "json").stdout)


@pytest.fixture(scope="module")
def jobs(original):
    return result("jobs", "--data", original)


def test_commands_that_read_need_no_server(data, jobs):
    assert [(job["state"], job["runs"]) for job in jobs] == [("succeeded", 1), ("failed", 2), ("queued", 0)]
    assert armada("logs", "-f", jobs[0]["job_id"], "--data", data).stdout == "kept\n"
    assert armada("wait", "default", "done", "--data", data, code=1).stdout == "1 succeeded, 1 failed\n"
    assert "exited with code 3" in armada("watch", "default", "done", "--data", data).stdout
    assert [queue["queued"] for queue in result("get", "queues", "--data", data)] == [0, 1]
    assert [node["status"] for node in result("nodes", "--data", data)] == ["silent"]


@pytest.mark.parametrize("words", ["wait held waiting", "watch held waiting --exit-if-inactive", "create queue q"])
def test_what_needs_a_server_says_that_there_is_none(data, words):
    assert "no server is running" in armada(*words.split(), "--data", data, code=1).stderr


@pytest.mark.parametrize("words", ["jobs", "log cat", "views rebuild"])
def test_reading_a_folder_that_is_not_there_does_not_make_it(tmp_path, words):
    assert "holds no log" in armada(*words.split(), "--data", tmp_path / "typo", code=1).stderr
    assert not (tmp_path / "typo").exists()


def test_an_export_is_private_and_imports_to_the_same_log(data, jobs, tmp_path):
    file, copy = tmp_path / "export", tmp_path / "copy"
    lines = armada("log", "cat", "--data", data).stdout.splitlines()
    assert result("log", "export", file, "--data", data) == {"messages": len(lines)}
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert armada("log", "import", file, "--data", copy).stdout == f"Imported {len(lines)} messages\n"
    assert sorted(armada("log", "cat", copy).stdout.splitlines()) == sorted(lines)
    assert result("jobs", "--data", copy) == result("replay", file)["jobs"] == jobs
    assert "is not empty" in armada("log", "import", file, "--data", copy, code=1).stderr


def test_a_damaged_export_is_refused_and_leaves_no_log(data, tmp_path):
    file, copy = tmp_path / "export", tmp_path / "copy"
    armada("log", "export", file, "--data", data)
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 0xFF
    file.write_bytes(content)
    assert str(file) in armada("log", "import", file, "--data", copy, code=1).stderr
    assert not list(copy.glob("*.db*"))


def test_an_export_never_replaces_the_log_that_it_reads(data, jobs):
    assert "log.db" in armada("log", "export", data / "log.db", "--data", data, code=1).stderr
    assert result("replay", data)["jobs"] == jobs


def test_views_that_will_not_open_are_rebuilt_to_the_same_rows(data, jobs):
    (data / "views.db").write_bytes(b"damaged" * 1000)
    assert result("views", "rebuild", "--data", data) == {"jobs": 3}
    assert result("jobs", "--data", data) == jobs


def test_a_running_server_rebuilds_its_views_to_the_same_rows(server, client):
    client.submit("true").wait()
    before = client.jobs()
    assert server.json("views", "rebuild") == {"jobs": len(before)}
    assert client.jobs() == before


def test_a_damaged_snapshot_gives_a_warning_and_the_same_answer(data, jobs):
    for snapshot in data.glob("snapshots/*.snapshot"):
        snapshot.write_bytes(snapshot.read_bytes()[:-9])
    done = armada("jobs", "--data", data, "-o", "json")
    assert json.loads(done.stdout) == jobs
    assert "damaged snapshot" in done.stderr
