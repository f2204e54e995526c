"""CI cannot pass by leaving out the tests whose service is missing."""

import os
import subprocess
import sys

import pytest

from tests.commands import ROOT

NEEDY = """
import pytest

def test_on_a_broker(pulsar_topic): ...

def test_on_a_database(postgres_url): ...

@pytest.mark.skipif(True, reason="needs a tool")
def test_with_a_tool(): ...

@pytest.mark.skipif(True, reason="is for another system")
def test_elsewhere(): ...
"""


@pytest.mark.parametrize(("ci", "code", "summary"), [("", 0, "4 skipped in"), ("true", 1, "1 skipped, 3 errors in")])
def test_what_is_missing_fails_in_ci_and_is_skipped_elsewhere(tmp_path, ci, code, summary):
    (tmp_path / "test_needy.py").write_text(NEEDY)
    env = os.environ | {"CI": ci, "PULSAR_URL": "", "POSTGRES_URL": "", "PYTHONPATH": str(ROOT), "PYTEST_ADDOPTS": ""}
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    assert summary in done.stdout
