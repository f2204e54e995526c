"""Armada's Airflow operator with Airflow itself, in an environment of its own. Tests start it when they need it."""

import fcntl
import hashlib
import re
import shutil
import sys
from pathlib import Path

from tests.rigs.service import RigError, cache_folder, run_step

_LOCK = Path(__file__).with_name("airflow.lock")


class Airflow:
    name = "airflow"
    version = re.search(r"^apache-airflow==(\S+)", _LOCK.read_text(), re.MULTILINE)[1]

    def __init__(self):
        digest = hashlib.sha256(_LOCK.read_bytes() + sys.version.encode()).hexdigest()[:8]
        self._folder = cache_folder() / f"airflow-{self.version}-{digest}"
        self._python = self._folder / "venv/bin/python"
        self.variables = {"AIRFLOW_PYTHON": str(self._python)}

    def launch(self):
        """It is installed once for each version of the lock file and of Python."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not ((self._folder / "complete").exists() and self._python.exists()):
                self._install()

    def wait_until_ready(self):
        """Nothing runs in the background."""

    discard = wait_until_ready

    def _install(self):
        if not shutil.which("uv"):
            raise RigError("installing Airflow needs uv: run `pip install uv`")
        print(f"installing Apache Airflow {self.version} into {self._folder}", file=sys.stderr)
        # Away from the project, whose settings would have all of Airflow compiled.
        run_step("make an environment", ["uv", "venv", "--clear", "--python", sys.executable, "venv"], cwd=self._folder)
        run_step("install Airflow", ["uv", "pip", "sync", "--python", self._python, _LOCK.absolute()], cwd=self._folder)
        (self._folder / "complete").touch()
