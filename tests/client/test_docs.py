import os
import re
import subprocess
import sys

import pytest

from armada_py.server.armada_routes import ARMADA_METHODS
from tests.commands import ROOT, serving

ENDINGS = {
    "race.py": "sleep 600 cancelled\nsleep 0.1 succeeded\nsleep 300 cancelled\n",
    "sweep.py": "pi is about 3.14\n",
}


def output_of(script, folder, **env):
    command = [sys.executable, script]
    done = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize(("page", "printed"), [("python.md", "hello\n"), ("armada.md", "submitted\nqueued\n")])
def test_a_pages_python_blocks_run_one_after_another(page, printed, tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)
    (tmp_path / "page.py").write_text("\n".join(blocks))
    with serving(tmp_path / "data", "--cpus", 2) as server:
        assert output_of("page.py", tmp_path, ARMADA_URL=server.url, ARMADA_TOKEN=server.token).startswith(printed)


@pytest.mark.parametrize("example", sorted(path.name for path in (ROOT / "examples").glob("*.py")))
def test_an_example_runs(example, tmp_path):
    assert output_of(ROOT / "examples" / example, tmp_path).endswith(ENDINGS[example])


def test_the_table_of_armadas_methods_is_what_is_served():
    table = (ROOT / "docs/armada.md").read_text().split("## What is served")[1].split("\n\n")[1]
    assert {name for row in table.splitlines() for name in re.findall(r"`(\w+)`", row.split("|")[2])} == {
        *ARMADA_METHODS
    }
