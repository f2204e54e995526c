import pytest

from armada_py.log.pulsar import provision
from tests.docs import blocks, run_page


@pytest.mark.parametrize("page", ["docs/pulsar.md", "docs/data.md"])
def test_the_examples_run(page, pulsar_topic, tmp_path, monkeypatch):
    broker, _, unique = pulsar_topic.rpartition("/")
    monkeypatch.setenv("PULSAR_URL", f"{broker}/public/{unique}")  # The page's topic, in a namespace of its own.
    monkeypatch.setenv("ARMADA_PORT", "0")
    monkeypatch.setenv("ARMADA_HTTP_PORT", "0")
    assert "Traceback" not in run_page(page, tmp_path)


def test_the_commands_for_an_operator_are_those_that_the_errors_give():
    [script] = blocks("docs/pulsar.md", "bash")
    shown = " ".join(script.replace("\\\n", "").split())
    given = [provision.command_to_create("$TOPIC", 8), *provision.commands_to_keep("$each").split("; ")]
    assert [command for command in given if command not in shown] == []
