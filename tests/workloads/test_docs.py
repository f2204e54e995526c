import subprocess
import sys

import pytest

from tests.docs import blocks, run_page


@pytest.mark.parametrize("page", ["services", "deployments", "staging", "accounts"])
def test_the_examples_run(page, tmp_path):
    assert "Traceback" not in run_page(f"docs/{page}.md", tmp_path)
    for script in blocks(f"docs/{page}.md", "python"):
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
