"""With REWRITE_SCENARIOS=1 each file is given its present output, for review in a diff."""

import os
from pathlib import Path

import pytest

from tests.policy.story import played

SCENARIOS = sorted((Path(__file__).parents[1] / "scenarios").glob("*.txt"))


@pytest.mark.parametrize("path", SCENARIOS, ids=lambda path: path.stem)
def test_a_scenario_plays_as_it_is_written(path):
    output = played(path.read_text())
    if os.environ.get("REWRITE_SCENARIOS"):
        path.write_text(output)
    assert output == path.read_text()
