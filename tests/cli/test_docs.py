import re

import pytest

import armada_py
from tests.commands import ROOT, armada
from tests.docs import run_page


@pytest.mark.parametrize("page", ["docs/cli.md", "docs/processes.md"])
def test_the_examples_run(page, tmp_path):
    assert "Traceback" not in run_page(page, tmp_path)


def test_the_reference_names_every_command():
    commands = re.findall(r"^  (\S+)", armada("--help").stdout.partition("Commands:")[2], re.MULTILINE)
    page = (ROOT / "docs/cli.md").read_text()
    assert "run" in commands
    assert [command for command in commands if not re.search(rf"`{command}\b", page)] == []


def test_the_reference_names_every_key_of_the_json():
    printed = [name for name in armada_py.__all__ if name.endswith("Info")]
    printed += ["Capacity", "Endpoint", "Explanation", "Outcome", "Preview", "Prices"]
    named = set(re.findall(r'["`](\w+)["`]', (ROOT / "docs/cli.md").read_text().partition("## JSON")[2]))
    keys = [(name, key) for name in printed for key in getattr(armada_py, name).__struct_encode_fields__]
    assert [(name, key) for name, key in keys if key not in named] == []


def test_the_clusters_examples_run(pulsar_topic, pulsar_admin, postgres_url, tmp_path, monkeypatch):
    broker, _, unique = pulsar_topic.rpartition("/")
    monkeypatch.setenv("PULSAR_URL", f"{broker}/public/{unique}")  # The page's topic, in a namespace of its own.
    monkeypatch.setenv("POSTGRES_URL", postgres_url)
    monkeypatch.setenv("ARMADA_PORT", "0")
    monkeypatch.setenv("ARMADA_HTTP_PORT", "0")
    assert "Traceback" not in run_page("docs/cluster.md", tmp_path)
