"""Each role as a process of its own: executors on hosts of their own, and the rest on the hub."""

import contextlib
import os
import signal
from collections import defaultdict

import grpc
import psutil

from armada_py import Client
from armada_py.api.pinning import PINNED_NAME, pinned_certificate
from tests.cli.daemons import Daemon
from tests.commands import armada
from tests.waiting import is_gone, until

PORT = 50051
SLOTS = 6


class Cluster:
    """Without `backends`, which are settings as environment variables, the hub's roles share one SQLite folder."""

    def __init__(self, folder, network, backends=None, server_command=("server",)):
        self.folder, self.network, self.hub = folder, network, network.hub
        self.environment = dict(backends or {})
        self.daemons = {}
        self.services = {}
        self.hosts = {}
        self._is_shared = not backends
        self._server_command = server_command
        self._everyone = []
        self._keepers = defaultdict(set)

    def start(self, *others):
        """A server, and roles with these names: `scheduler-2` is a scheduler, and any other name an executor."""
        self.launch("server")
        self.url = self.ready("server").url
        self.token = (self.data("server") / "token").read_text().strip()
        self.near_address = f"127.0.0.1:{self.network.forward(PORT)}"
        self.client = Client(self.url.replace(f"{self.hub.address}:{PORT}", self.near_address), token=self.token)
        self.restart(*others)
        self.client.queues()  # A client waits out the restart of a server that has answered it.

    def data(self, name):
        return self.folder / ("hub" if self._is_shared and self._role(name) != "executor" else name)

    def launch(self, name):
        role = self._role(name)
        if name not in self.hosts:
            self.hosts[name] = self.network.add_host() if role == "executor" else self.hub
        words, environment = [role], self.environment
        if role == "executor":
            words += ["--url", self.url, "--name", name, "--cpus", SLOTS]
            environment = {"ARMADA_TOKEN": self.token}
        elif role == "server":
            words = [*self._server_command, "--host", self.hub.address, "--port", PORT]
        with self.hosts[name].entered():
            self.daemons[name] = Daemon(*words, "--data", self.data(name), env=environment)
        self._everyone.append((name, self.daemons[name]))

    def ready(self, name):
        daemon = self.daemons[name].ready()
        self._note_keeper(name)
        return daemon

    def restart(self, *names):
        """An executor that finds no server as it starts would exit."""
        executors = [name for name in names if self._role(name) == "executor"]
        for wave in ([name for name in names if name not in executors], executors):
            for name in wave:
                self.launch(name)
            for name in wave:
                self.ready(name)

    def heal(self, *names):
        """Starts any of these that an earlier test left stopped."""
        if missing := [name for name in names if name not in self.daemons]:
            self.restart(*missing)
        self.until_healthy()

    def exit_code(self, name):
        """Waits until it exits by itself."""
        self.daemons[name].process.wait(60)
        return self.stop(name)

    def stop(self, name, how=signal.SIGTERM):
        self._note_keeper(name)
        return self.daemons.pop(name).stop(how)

    @contextlib.contextmanager
    def pausing(self, name):
        """A daemon or a service."""
        process = psutil.Process(self.services[name].pid if name in self.services else self.daemons[name].process.pid)
        process.suspend()
        try:
            yield
        finally:
            process.resume()

    def status(self, name):
        with self.hosts[name].entered():
            return self.daemons[name].status()

    def leader(self, but_for=None):
        """Waits until exactly one scheduler says that it leads."""
        names = [name for name in self.daemons if self._role(name) == "scheduler" and name != but_for]

        def only():
            leaders = [name for name in names if self.status(name)["leading"]]
            return len(leaders) == 1 and leaders[0]

        return until(only, 90)

    def nodes(self):
        return {node.executor: node.status for node in self.client.nodes()}

    def until_healthy(self):
        def is_healthy():
            executors = [name for name in self.daemons if self._role(name) == "executor"]
            nodes = self.nodes()
            return all(self.status(name)["ready"] for name in self.daemons) and all(
                nodes.get(name) == "ready" for name in executors
            )

        self.leader()
        until(is_healthy, 90)

    @property
    def users_environment(self):
        return os.environ | {"ARMADA_URL": self.url, "ARMADA_TOKEN": self.token}

    def armada(self, *words, host=None, **options):
        options.setdefault("env", self.users_environment)
        with (host or self.hub).entered():
            return armada(*words, **options)

    def channel(self):
        trusted = grpc.ssl_channel_credentials(pinned_certificate(self.near_address, self.url[-32:]))
        options = [("grpc.ssl_target_name_override", PINNED_NAME), ("grpc.enable_http_proxy", 0)]
        return grpc.secure_channel(self.near_address, trusted, options)

    def keeper(self, name):
        """The executor's child, or the child of an earlier one that it has adopted."""
        self._note_keeper(name)
        (keeper,) = filter(_is_alive, self._keepers[name])
        return keeper

    def transcript(self):
        return "".join(f"----- {name}\n{daemon.stderr[-6000:]}" for name, daemon in self._everyone)

    def check_transcript(self):
        for name, daemon in self._everyone:
            assert "Traceback" not in daemon.stderr, f"{name}:\n{daemon.stderr}"
            assert self.token not in daemon.stderr

    def close(self):
        """A keeper that is told to stop ends its runs first."""
        if hasattr(self, "client"):
            self.client.close()
        for name in list(self.daemons):
            self.stop(name, signal.SIGKILL)
        keepers = set().union(*self._keepers.values())
        for keeper in keepers:
            with contextlib.suppress(psutil.NoSuchProcess):
                keeper.terminate()
        until(lambda: not any(map(_is_alive, keepers)), 60)

    def _note_keeper(self, name):
        process = self.daemons[name].process
        if self._role(name) == "executor" and process.poll() is None:
            self._keepers[name].update(psutil.Process(process.pid).children())

    @staticmethod
    def _role(name):
        role = name.partition("-")[0]
        return role if role in ("server", "scheduler", "ingester") else "executor"


def _is_alive(process):
    """Its id may have been given to another."""
    return process.is_running() and not is_gone(process.pid)
