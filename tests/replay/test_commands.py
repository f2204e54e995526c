import json
import re
import subprocess
import sys

import pytest

from armada_py import Client, InvalidInputError, Replay, StorageError
from tests.commands import armada, serving, started
from tests.docs import blocks, run_page
from tests.histories import job_id
from tests.replay.tapes import tape_of


@pytest.fixture
def export(night, tmp_path):
    tape_of(night.messages).export(tmp_path / "night.log")
    return tmp_path / "night.log"


@pytest.mark.parametrize("page", ["docs/replay.md", "docs/simulation.md"])
def test_the_examples_run(page, tmp_path):
    assert "Traceback" not in run_page(page, tmp_path)
    subprocess.run([sys.executable, "-c", *blocks(page, "python")], cwd=tmp_path, check=True)


def test_log_cat_shows_only_what_matches_every_filter(export):
    def kinds(*flags):
        messages = map(json.loads, armada("log", "cat", export, *flags).stdout.splitlines())
        return [
            key for each in messages for event in each["events"] for key in event if key not in ("created", "job_id")
        ]

    assert kinds("--job", job_id(3).upper(), "--kind", "job_run_stop_requested,JOBRUNLEASED") == [
        "jobRunStopRequested",
        "jobRunLeased",
    ]
    times = ("--since", "2027-01-15T08:03:30Z", "--until", "2027-01-15T08:04:30Z")
    assert kinds("--queue", "b", "--job-set", "t", *times) == ["jobRunErrors", "jobErrors"]
    assert 'Did you mean "jobRunLeased"' in armada("log", "cat", export, "--kind", "jobRunLeasd", code=1).stderr


def test_log_cat_does_not_follow_for_ever_what_it_would_never_show(tmp_path):
    assert "do not go together" in armada("log", "cat", "-f", "--until", "-1m", "--data", tmp_path, code=1).stderr


@pytest.mark.parametrize("through", ["folder", "server"])
def test_log_cat_follows(tmp_path, through, monkeypatch):
    with serving(tmp_path, "--cpus", 0) as server, Client(data=tmp_path) as client:
        monkeypatch.setenv("ARMADA_TOKEN", server.token)
        place = ("--data", tmp_path) if through == "folder" else ("--url", server.url)
        with started("log", "cat", "-f", "--kind", "submitJob", *place) as follower:
            for _ in range(2):
                assert client.submit("true").job_id in follower.stdout.readline()
        assert Replay(url=server.url).at().counts["queued"] == 2


def test_every_cut_and_every_changed_byte_is_reported_with_an_offset_before_it(export, tmp_path):
    data, damaged = export.read_bytes(), tmp_path / "damaged"
    for at in range(12, len(data), 37):
        for spoilt in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            damaged.write_bytes(spoilt)
            with pytest.raises(StorageError) as error:
                Replay(damaged)
            assert at - 1000 < int(re.search(r"at byte (\d+)", str(error.value))[1]) <= at


def test_salvage_reads_the_part_that_is_intact(export, tmp_path):
    (damaged := tmp_path / "damaged").write_bytes(export.read_bytes()[:-300])
    refused = armada("replay", damaged, code=1)
    assert (refused.stdout, "--salvage" in refused.stderr) == ("", True)
    done = armada("replay", damaged, "--salvage", "--verify", "-o", "json")
    found = json.loads(done.stdout)
    assert ([job["state"] for job in found["jobs"]], found["verification"]["ok"]) == (
        ["leased", "leased", "failed"],
        True,
    )
    assert "is damaged: at byte" in done.stderr
    armada("log", "export", tmp_path / "mended", "--from", damaged, "--salvage")
    assert Replay(tmp_path / "mended").at().messages == found["messages"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--verify", "--why", "x"], "--why and --verify do not go together"),
        (["--what-if", "x", "--until", "+1m"], "--what-if and --until do not go together"),
        (["--show", "nodes", "--queue", "a"], "--show and --queue do not go together"),
        (["--export", "x"], "--export goes with --what-if"),
        (["--until", "yesterday"], "is not a point in the log"),
    ],
)
def test_flags_that_make_no_sense_are_refused(export, flags, message):
    assert message in armada("replay", export, *flags, code=1).stderr


def test_a_topic_is_replayed_as_it_lies(pulsar_topic, pulsar_admin, export):
    armada("log", "import", export, "--log", pulsar_topic, "--pulsar-admin", pulsar_admin)
    assert "came out the same" in armada("replay", pulsar_topic, "--verify").stdout
    assert Replay(pulsar_topic).story(job_id(2)) == Replay(export).story(job_id(2))


def test_nothing_is_exported_over_the_log_that_it_came_from(export):
    original, replay = export.read_bytes(), Replay(export)
    for write in (lambda path: replay.export(path, redact=True), replay.what_if({}).export):
        with pytest.raises(InvalidInputError, match="would be lost"):
            write(export)
    assert export.read_bytes() == original


@pytest.mark.parametrize("salvage", [False, True])
def test_a_file_that_is_no_recording_cannot_be_salvaged(tmp_path, salvage):
    (notes := tmp_path / "notes").write_text("# Notes\n" * 100)
    with pytest.raises(StorageError, match=r"neither an export.*cut short$"):
        Replay(notes, salvage=salvage)


def test_a_moment_before_the_log_is_pointed_out_and_is_not_called_verified(export):
    done = armada("replay", export, "--until", "2020-01-01", "--verify")
    assert ("before the log begins, at 2027" in done.stderr, done.stdout[:17]) == (True, "Nothing to verify")
