import base64
import json

import pytest

from armada_py.events.message import Message
from armada_py.replay.readable import readable
from tests.commands import ROOT, armada

DATA = ROOT / "tests/events/data"


@pytest.fixture(params=["history-2023", "history-2026"])
def history(request):
    return DATA / f"{request.param}.pb", json.loads((DATA / f"{request.param}.expected.json").read_text())


def test_a_history_in_armadas_format_replays_to_its_expected_jobs(history):
    file, expected = history
    jobs = json.loads(armada("replay", file, "-o", "json").stdout)["jobs"]
    keys = ("queue", "job_set", "state", "priority", "runs")
    assert {job["job_id"]: {key: job[key] for key in keys} for job in jobs} == expected


def test_log_cat_names_jobs_as_text_in_either_generation(history):
    file, expected = history
    messages = map(json.loads, armada("log", "cat", file).stdout.splitlines())
    assert {event["job_id"] for each in messages for event in each["events"] if "submitJob" in event} >= set(expected)


def test_a_message_that_does_not_decode_is_counted_and_passed_over(history, tmp_path):
    file, expected = history
    (tmp_path / "spoiled").write_bytes(file.read_bytes() + b"\x02\xff\xff")
    done = armada("replay", tmp_path / "spoiled")
    assert len(done.stdout.splitlines()) == 1 + len(expected)
    assert "of which 1 did not decode" in done.stderr


def test_a_message_that_does_not_decode_is_shown_as_its_bytes():
    shown = readable(Message(partition=1, ordinal=2, payload=b"\xff\xff"))
    assert shown == {"partition": 1, "ordinal": 2, "undecodable": base64.b64encode(b"\xff\xff").decode()}


def test_a_file_that_is_no_log_is_refused():
    assert "hello.yaml" in armada("replay", ROOT / "examples/hello.yaml", code=1).stderr
