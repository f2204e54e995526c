"""Today's code opens what every release stored. A failure here means that a format changed without a new version."""

import asyncio
import contextlib
import json
import re
import shutil
import sqlite3
import typing

import msgspec
import pytest

from armada_py.api.folder import DataFolder
from armada_py.executor.home import claim
from armada_py.executor.keeper import files
from armada_py.executor.keeper.journal import Journal, read_journal
from armada_py.executor.steps.notes import Notes
from armada_py.log.follower import Follower
from armada_py.log.pulsar.catalog import Note
from armada_py.log.sqlite import SqliteLog
from armada_py.state import snapshot
from tests.commands import armada, serving
from tests.formats.writing import BACKENDS, NOTES, SAMPLES, json_of, versions, write
from tests.histories import value_of


@pytest.fixture(scope="module", params=[*sorted(path.name for path in SAMPLES.iterdir()), "today"])
def original(request, tmp_path_factory):
    return write(tmp_path_factory.mktemp("today")) if request.param == "today" else SAMPLES / request.param


@pytest.fixture
def sample(original, tmp_path):
    copy = shutil.copytree(original, tmp_path / "sample")
    for folder in ("data", "trimmed"):
        (copy / folder).chmod(0o700)
    return copy


@pytest.fixture
def expected(original):
    return json.loads((original / "expected.json").read_bytes())


def assert_same(found, expected):
    """A later release may say more of each."""
    assert expected
    assert [{key: now[key] for key in then} for now, then in zip(found, expected, strict=True)] == expected


def rows_of(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        tables = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {name: set(connection.execute(f"SELECT * FROM {name}")) for name in tables if name != "views_id"}


def test_todays_versions_have_samples():
    frozen = [json.loads(path.read_bytes())["versions"] for path in SAMPLES.glob("*/expected.json")]
    assert versions() in frozen, "a format has a new version: run `python -m tests.formats NAME`"


@pytest.mark.parametrize("name", ["data", "whole.export"])
def test_the_log_and_its_export_replay(sample, expected, name):
    replayed = json_of("replay", sample / name)
    assert_same(replayed["jobs"], expected["jobs"])
    assert (replayed["messages"], replayed["undecodable"]) == (expected["messages"], 0)
    states = {job["state"] for job in replayed["jobs"]}
    assert states == {"queued", "running", "succeeded", "failed", "cancelled", "rejected"}


def test_every_round_comes_out_as_its_release_decided_it(sample):
    verification = json_of("replay", "--verify", sample / "whole.export")["verification"]
    assert (verification["ok"], verification["notes"]) == (True, [])
    assert verification["rounds"]


@pytest.mark.parametrize("name", ["trimmed", "trimmed.export"])
def test_a_trimmed_log_and_its_export_hold_the_live_jobs(sample, expected, name):
    replayed = json_of("replay", sample / name)
    assert_same(replayed["jobs"], [job for job in expected["jobs"] if not job["finished"]])
    assert replayed["messages"] == expected["messages"]


def test_the_views_answer_and_hold_what_a_rebuild_gives(sample, expected):
    data = sample / "data"
    assert len(rows_of(data / "views.db")["jobs"]) >= len(expected["jobs"])
    assert_same(json_of("jobs", "--data", data), expected["jobs"])
    assert_same(json_of("get", "queues", "--data", data), expected["queues"])
    migrated = rows_of(data / "views.db")
    armada("views", "rebuild", "--data", data)
    assert migrated == rows_of(data / "views.db")


def test_the_snapshot_is_the_state_that_its_log_folds_to(sample):
    async def folded():
        follower = Follower(SqliteLog(sample / "data/log.db"))
        await follower.read_to_end()
        await follower.log.close()
        return value_of(follower.state), follower.log.id

    state, log_id = snapshot.decode(max((sample / "data/snapshots").iterdir()).read_bytes())
    assert (value_of(state), log_id) == asyncio.run(folded())


def test_a_server_carries_on_from_the_folder(sample):
    with serving(sample / "data", "--cpus", 1) as server:
        server.armada("uncordon", "queue", "held")
        server.armada("wait", "default", "running")
        server.armada("wait", "held", "waiting", code=1)
        jobs = {job["name"]: job for job in server.json("jobs")}
        outputs = {"greets": "hello\n", "remote": "uploaded\n", "queued": "at last\n", "outlives-its-server": "late\n"}
        assert {name: server.armada("logs", jobs[name]["job_id"]).stdout for name in outputs} == outputs
        assert jobs["outlives-its-server"]["runs"] == 1
        if "fills-a-store" in jobs:
            reading = ("--directive", "#DW persistentdw name=kept", "--", "sh", "-c", "cat $DW_PERSISTENT_kept/data")
            assert server.armada("run", *reading).stdout == "stored\n"
            assert [each["name"] for each in server.json("get", "services")] == ["idle"]


def test_the_notes_of_a_live_runs_steps_are_read(sample):
    written = list((sample / "data/executor/steps").glob("*.json"))
    assert [list(note.ports) for note in Notes(sample / "data/executor").all()] == [["http"]] * len(written)
    assert written or not (sample / "data/executor/storage").exists()


def test_the_keepers_journal_names_its_runs(sample, tmp_path):
    """A journal counts only in the boot that wrote it, so the sample is given this one's name."""
    Journal(tmp_path).append("run", 1, 0.0)
    this_boot = (tmp_path / files.JOURNAL).read_bytes().partition(b"\n")[0].split(b" ", 2)[2]
    content = (sample / files.JOURNAL).read_bytes()
    (sample / files.JOURNAL).write_bytes(content.replace(b"THIS-BOOT", this_boot))
    run_ids = re.findall(r"[0-9a-f-]{36}", content.decode())
    assert run_ids
    assert [entry.run_name for entry in read_journal(sample)] == run_ids


def test_an_executor_gets_its_identity_back(sample):
    stored = (sample / "data/executors/1/identity.json").read_text()
    with claim(sample / "data/executors", "remote") as (folder, who):
        assert (folder.name, who.name) == ("1", "remote")
        assert who.instance in stored


def test_a_folder_remembers_its_backends(sample):
    assert DataFolder(sample).backends() == BACKENDS


def test_a_topics_catalog_decodes(sample):
    notes = msgspec.json.Decoder(Note).decode_lines((sample / "catalog.jsonl").read_bytes())
    assert notes
    assert notes == [note for note in NOTES if note in notes]


def test_every_kind_of_note_has_a_sample():
    assert set(map(type, NOTES)) == set(typing.get_args(Note))
