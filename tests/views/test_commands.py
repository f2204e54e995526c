"""The views as an operator meets them: real commands and daemons, with the example's projection really installed."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from armada_py.api.folder import DataFolder
from armada_py.log.opening import open_log
from armada_py.log.pulsar_settings import PulsarSettings
from armada_py.log.sqlite import SqliteLog
from armada_py.server.backends import Backends
from armada_py.server.settings import Settings
from armada_py.server.upkeep import prune_views
from armada_py.state.model import MAX_INT
from armada_py.views.projection import installed_projections
from tests.cli.daemons import Daemon
from tests.commands import ROOT, armada, serving
from tests.docs import blocks, run_page
from tests.histories import PARTITIONS, plausible, records
from tests.views.ingesting import ingested, log_of, on_postgres, rebuilt, rows, written
from tests.waiting import until

PAGE = "docs/views.md"
needs_uv = pytest.mark.skipif(not shutil.which("uv"), reason="needs uv on PATH")


@pytest.fixture(scope="module")
def installed_example(tmp_path_factory):
    target = tmp_path_factory.mktemp("plugins")
    install = ["uv", "pip", "install", "--python", sys.executable, "--no-deps", "--target", target]
    subprocess.run([*install, ROOT / "examples/projection"], check=True)
    return target


@pytest.fixture
def with_example(installed_example, monkeypatch):
    monkeypatch.syspath_prepend(installed_example)
    monkeypatch.setenv("PYTHONPATH", str(installed_example), prepend=os.pathsep)


@needs_uv
def test_the_pages_examples_run(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_PYTHON", sys.executable)
    assert "Traceback" not in run_page(PAGE, tmp_path)


def test_the_page_shows_the_example_and_names_every_column():
    for language, name in (("python", "armada_usage.py"), ("toml", "pyproject.toml")):
        [shown] = blocks(PAGE, language)
        assert shown in (ROOT / "examples/projection" / name).read_text()
    page = (ROOT / PAGE).read_text()
    tables = [table for projection in installed_projections() for table in projection.tables]
    assert [name for table in tables for name in (table.name, *table.columns) if f"`{name}`" not in page] == []


@needs_uv
@pytest.mark.usefixtures("with_example")
async def test_the_pages_statements_remove_a_projection_and_it_can_be_added_again(open_views):
    log = await log_of(plausible(1))
    views = await ingested(await open_views(log), log)
    before, [script] = await rows(views), blocks(PAGE, "sql")
    await views.database.write(lambda connection: list(map(connection.change, script.splitlines())))
    assert {name for name, _ in await views.positions()} == {each.name for each in views.projections} - {"usage"}
    assert await rows(await ingested(await open_views(log), log)) == before


@needs_uv
@on_postgres
@pytest.mark.usefixtures("with_example")
async def test_daemons_split_the_partitions_and_count_nothing_twice_when_killed_or_paused(
    pulsar_topic, pulsar_admin, db_url, open_views, tmp_path
):
    history, log = plausible(4), await open_log(pulsar_topic, PulsarSettings(admin=pulsar_admin), PARTITIONS)
    stores = ("--log", pulsar_topic, "--pulsar-admin", pulsar_admin, "--db", db_url())
    killed, paused, steady = crew = [Daemon("ingester", "--data", tmp_path / name, *stores) for name in "abc"]

    def shares(*daemons):
        return sorted(daemon.status()["writes"] for daemon in daemons)

    try:
        for daemon in crew:
            daemon.ready()
        until(lambda: shares(*crew) == [[0], [1], [2]])
        views = await open_views(log)
        await log.append(records(history[:30]))
        await written(views, log)
        await log.append(records(history[30:50]))
        killed.process.kill()
        paused.process.send_signal(signal.SIGSTOP)
        await log.append(records(history[50:70]))
        await written(views, log)
        until(lambda: shares(steady) == [[0, 1, 2]])
        paused.process.send_signal(signal.SIGCONT)
        await log.append(records(history[70:]))
        until(lambda: shares(paused, steady) == [[0, 2], [1]])
        await written(views, log)
        assert [paused.stop(), steady.stop()] == [0, 0]
        found = await rows(views)
        assert found == await rebuilt(log)
        ended = await views.database.query(
            "SELECT sum(succeeded + failed + cancelled + preempted + rejected) FROM job_sets"
        )
        assert [(sum(jobs for _, _, jobs, _ in found["usage"]),)] == ended != [(0,)]
    finally:
        for daemon in crew:
            daemon.stop(signal.SIGKILL)
        await log.close()


def test_pruning_beside_a_server_deletes_finished_jobs_and_their_output(db_url, tmp_path):
    stores = ("--db", db_url())
    with serving(tmp_path / "data", "--cpus", 1, *stores) as server:
        server.armada("run", "--", "echo", "gone")
        [job] = server.json("jobs")
        server.armada("cordon", "queue", "default")
        live = json.loads(server.armada("submit", ROOT / "examples/hello.yaml", "-o", "json").stdout)["job_ids"]
        assert server.json("views", "prune", "--older-than", "1h", *stores) == {"jobs": 0}
        assert server.json("views", "prune", "--older-than", "0s", *stores) == {"jobs": 1}
        assert [each["job_id"] for each in server.json("jobs")] == live
        assert job["job_id"] in server.armada("logs", job["job_id"], code=1).stderr
        assert server.json("views", "rebuild", *stores) == {"jobs": 1 + len(live)}
        assert server.json("jobs")[0] == job
        assert "gone" not in server.armada("logs", job["job_id"], code=None).stdout


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("mine", "import absent", "cannot load the projection mine:projection: ModuleNotFoundError"),
        ("mine", "projection = 7", 'mine:projection is not a Projection named "mine"'),
        ("runs", "projection = 7", "two projections are named runs"),
    ],
)
def test_a_broken_projection_is_named_in_one_line_and_can_be_left_out(tmp_path, monkeypatch, name, source, cause):
    (tmp_path / "mine.py").write_text(source)
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[armada_py.projections]\n{name} = mine:projection\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    [line] = armada("ingester", "--data", tmp_path / "data", "--http-port", 0, code=1).stderr.splitlines()
    assert cause in line
    monkeypatch.syspath_prepend(tmp_path)
    assert [each.name for each in installed_projections(["jobs"])] == ["jobs"]


async def test_views_that_never_stored_any_output_can_be_pruned(db_url, tmp_path):
    """As after an import. Making the table for output would wait for the lock that pruning holds."""
    log = SqliteLog(tmp_path / "log.db", PARTITIONS)
    await log.append(records(plausible(1)))
    await log.close()
    backends = Backends(DataFolder(tmp_path), Settings(db=db_url()))
    assert await prune_views(backends, MAX_INT) > 0
