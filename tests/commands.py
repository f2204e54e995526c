"""The real `armada` command, in real processes."""

import contextlib
import json
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent
ARMADA = str(Path(sys.executable).with_name("armada"))


def armada(*words, code=0, **options):
    """Runs it to its end, and checks the exit code unless `code` is None."""
    options = {"stdin": subprocess.DEVNULL} | options if "input" not in options else options
    done = subprocess.run([ARMADA, *map(str, words)], capture_output=True, text=True, timeout=120, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert code in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done


class Server:
    """`armada up` on a data folder, ready."""

    def __init__(self, data, *flags, **options):
        self.data = Path(data)
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115 - it lives as long as the server
        command = [ARMADA, "up", "--data", data, "--port", 0, "--http-port", 0, *flags]
        self.process = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.PIPE, stderr=self._errors, text=True, **options
        )
        self.ready_line = self.process.stdout.readline()
        assert self.ready_line.startswith("ready"), self.stderr
        self.url = self.ready_line.split()[2]
        self.token = (self.data / "token").read_text().strip()

    @property
    def stderr(self):
        self._errors.seek(0)
        return self._errors.read()

    def armada(self, *words, **options):
        return armada("--data", self.data, *words, **options)

    def json(self, *words, **options):
        return json.loads(self.armada(*words, "-o", "json", **options).stdout)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.stdout.close()
        return self.process.wait(60)


@contextlib.contextmanager
def serving(data, *flags, **options):
    server = Server(data, *flags, **options)
    try:
        yield server
    finally:
        server.stop()
    assert "Traceback" not in server.stderr, server.stderr


def keepers_of(data):
    """The live keeper processes of this data folder, and of no other."""
    wanted = ["armada_py.executor.keeper", str(Path(data) / "executor")]
    return [each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [])[-4:-2] == wanted]


@contextlib.contextmanager
def started(*words, **options):
    """The command in the background, with pipes. It is ended with the block if it still runs."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([ARMADA, *map(str, words)], **pipes | options) as process:
        try:
            yield process
        finally:
            process.terminate()
