import contextlib
import fcntl
import shlex
import sys
import types

import pytest

from armada_py import Client
from tests.cli.daemons import Daemon
from tests.commands import serving


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    flags = ("--cpus", 8, "--memory", "4Gi", "--gpus", 2, "--resource", "licence=3")
    with serving(tmp_path_factory.mktemp("shared") / "data", *flags) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(data=server.data) as client:
        yield client
        if live := [job for job in client.jobs() if not job.state.ended]:
            client.cancel(live)
            client.wait(live)


@pytest.fixture
def job_set(tmp_path):
    """A name that no other test uses."""
    return tmp_path.name


@pytest.fixture
def gate(tmp_path):
    """`gate.command` is a line of shell that waits until `gate.open()`, or the end of the test."""
    with (tmp_path / "gate").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        program = "import fcntl, sys; fcntl.flock(open(sys.argv[1]), fcntl.LOCK_SH)"
        yield types.SimpleNamespace(command=shlex.join([sys.executable, "-ISc", program, file.name]), open=file.close)


@pytest.fixture
def start():
    """Starts a `Daemon`. At the end they are stopped, the last first, and each must have left in good order."""
    daemons = []

    def start(*words, **options):
        daemons.append(Daemon(*words, **options))
        return daemons[-1]

    yield start
    with contextlib.ExitStack() as stack:
        for daemon in daemons:
            stack.callback(daemon.stop)
    for daemon in daemons:
        assert (daemon.process.returncode, "Traceback" in daemon.stderr) == (0, False), daemon.stderr
