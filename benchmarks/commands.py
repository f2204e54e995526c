"""Running and timing real commands."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from armada_py import Client

ARMADA = str(Path(sys.executable).with_name("armada"))


def seconds_of(*command: str | Path, stdin: bytes = b"") -> float:
    began = time.perf_counter()
    done = subprocess.run(command, input=stdin, capture_output=True, env=_environment())
    if done.returncode:
        raise RuntimeError(f"{command} failed: {done.stderr.decode()}")
    return time.perf_counter() - began


@contextlib.contextmanager
def daemon(role: str, data: Path, *flags: str) -> Iterator[subprocess.Popen[str]]:
    """`armada ROLE`, once it is ready."""
    command = [ARMADA, role, "--data", str(data), "--http-port", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=_environment()) as process:
        try:
            assert process.stdout
            if not process.stdout.readline().startswith("ready"):
                raise RuntimeError(f"{command} did not start")
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="armada-benchmark-") as scratch:
        yield Path(scratch)


@contextlib.contextmanager
def new_cluster(cpus: int) -> Iterator[tuple[Client, Path]]:
    """A client of a new `armada up`, and its data folder."""
    with (
        scratch_folder() as data,
        daemon("up", data, "--port", "0", "--cpus", str(cpus)),
        Client(data=data) as client,
    ):
        yield client, data


def _environment() -> dict[str, str]:
    """Without the user's own settings, which could send a benchmark's jobs to a real cluster."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("ARMADA_")}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package is compiled, and a checkout should be too.
    return kept | {"ARMADA_LOG_LEVEL": "warning", "ARMADA_LOG_FORMAT": "json"}  # With text, a server prints a link.
