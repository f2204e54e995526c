"""Whole programs, whose functions are in `__main__`."""

import os
import re
import signal
import subprocess
import sys

from tests.commands import ROOT
from tests.waiting import is_gone


def started(source, folder):
    (folder / "script.py").write_text(source)
    env = {name: value for name, value in os.environ.items() if not name.startswith("ARMADA_")}
    env |= {"XDG_DATA_HOME": str(folder), "HOME": str(folder)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, folder / "script.py"], cwd=folder, env=env, **pipes)


def test_the_page_runs_and_a_program_waits_for_its_calls_at_exit(tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/functions.md").read_text(), re.DOTALL | re.MULTILINE)
    (tmp_path / "neighbour.py").write_text("def greeting():\n    return 'from next door'\n")
    ending = """
import neighbour
ClusterExecutor().submit(neighbour.greeting).add_done_callback(lambda done: print(done.result()))
"""
    with started("\n".join([*blocks, ending]), tmp_path) as script:
        printed, errors = script.communicate(timeout=120)
    assert (script.returncode, errors) == (0, "")
    assert printed.startswith("[0, 1, 4, 9]\n")
    assert printed.endswith("from next door\n")


def test_ctrl_c_stops_the_calls(tmp_path):
    source = """
import os, time
from armada_py import ClusterExecutor

with ClusterExecutor() as pool:
    future = pool.submit(lambda: print(os.getpid()) or time.sleep(600))
    print(next(future.job.follow_output()).decode().strip(), flush=True)
"""
    with started(source, tmp_path) as script:
        try:
            pid = int(script.stdout.readline())
            script.send_signal(signal.SIGINT)
            # The signal can land between the making of a coroutine and its start, of which Python then warns.
            assert "\nKeyboardInterrupt\n" in script.communicate(timeout=60)[1]
            assert script.returncode == -signal.SIGINT
        finally:
            script.kill()
    assert is_gone(pid)
