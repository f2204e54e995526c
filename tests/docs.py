"""Runs the `sh` blocks of a doc page, so that its examples stay true."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

from tests.commands import ARMADA, ROOT

# The shell's background jobs, such as a server, are stopped and waited for however the page ends.
_PRELUDE = "set -euo pipefail; trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def run_page(page, folder):
    """Runs them in order in one bash, in `folder`, and returns their output. A comment `# prints: TEXT` is checked."""
    script = "\n".join(blocks(page, "sh"))
    assert script, f"{page} has no sh block"
    (folder / "examples").symlink_to(ROOT / "examples")
    env = os.environ | {"PATH": f"{Path(ARMADA).parent}:{os.environ['PATH']}", "XDG_DATA_HOME": str(folder)}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    command = ["bash", "-c", f"{_PRELUDE}\n{script}"]
    with subprocess.Popen(command, cwd=folder, env=env, start_new_session=True, **pipes) as shell:
        try:
            output, _ = shell.communicate(timeout=120)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)
    assert shell.returncode == 0, output
    for expected in re.findall(r"# prints: (.*)", script):
        assert expected in output, output
    return output
