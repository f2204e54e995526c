import re

import pytest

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
