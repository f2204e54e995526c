"""What the services share: one process tree on fixed ports, which can be killed and started again."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import time
from pathlib import Path

import psutil

HOST = "127.0.0.1"
_START_TIMEOUT_S = 180
_STOP_TIMEOUT_S = 30
_POLL_S = 0.05
_handed_out = set()


class RigError(Exception):
    """A service cannot be installed or started."""


def free_port():
    """One below the range of outgoing connections, so that none of those takes it while its service is down."""
    for port in random.SystemRandom().sample(range(15_000, 32_000), 200):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((HOST, port))
            if port not in _handed_out:
                _handed_out.add(port)
                return port
    raise RigError("found no free port")


def cache_folder():
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "armada-py-rigs"


def run_step(what, command, **options):
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    if done.returncode:
        raise RigError(f"cannot {what}:\n{done.stdout[-3000:]}")
    return done.stdout


def apt_install(packages, otherwise):
    if os.geteuid() != 0 or not Path("/usr/bin/apt-get").exists():
        raise RigError(otherwise)
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    run_step("list Debian's packages", ["apt-get", "update"], env=environment)
    install = ["apt-get", "install", "-y", "--no-install-recommends", *packages]
    run_step(f"install {' '.join(packages)}", install, env=environment)


class Service:
    """Subclasses give `name`, `variables`, `_spawn` and `_is_ready`."""

    _stop_signal = signal.SIGTERM

    def __init__(self, folder):
        self.folder = Path(folder).absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.output = self.folder / f"{self.name}.log"
        self._process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.discard()
            raise
        return self

    def __exit__(self, *_):
        self.discard()

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        """Returns when it is ready. After `kill` or `stop`, it comes back with the same data and ports."""
        self.launch()
        self.wait_until_ready()

    def launch(self):
        if self._process and self._process.poll() is None:
            return
        with self.output.open("ab") as output:
            # In a session of its own, so that Ctrl-C reaches the command first and the service when we say.
            self._process = self._spawn(stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True)

    def wait_until_ready(self):
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not self._is_ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RigError(f"{self.name} did not start:\n{self.output.read_text(errors='replace')[-3000:]}")
            time.sleep(_POLL_S)

    def kill(self):
        """SIGKILL for the process that we started and its descendants. Returns when they are gone."""
        if not self._process or self._process.poll() is not None:
            return
        self._process.send_signal(signal.SIGSTOP)  # So that it starts no child after we have listed them.
        children = psutil.Process(self._process.pid).children(recursive=True)
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        self._process.kill()
        self._process.wait()
        deadline = time.monotonic() + _STOP_TIMEOUT_S
        while any(map(_is_alive, children)) and time.monotonic() < deadline:
            time.sleep(_POLL_S)

    def stop(self):
        """A clean shutdown."""
        if self._process:
            self._process.send_signal(self._stop_signal)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_TIMEOUT_S)
        self.kill()

    def discard(self):
        """The quickest end, for when the data will not be used again."""
        self.kill()


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
