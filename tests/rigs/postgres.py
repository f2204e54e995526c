"""A real PostgreSQL server, with a password and with fsync on."""

import os
import pwd
import secrets
import shutil
import signal
import stat
import subprocess
import tempfile
from pathlib import Path

from tests.rigs.service import HOST, RigError, Service, apt_install, free_port, run_step

USER = "armada"


class Postgres(Service):
    name = "postgres"
    _stop_signal = signal.SIGINT  # TERM would wait for every client to leave.

    def __init__(self, folder):
        super().__init__(folder)
        self._programs = _programs()
        self.version = run_step("run postgres", [self._programs / "postgres", "--version"]).split()[2]
        self._port = free_port()
        self._password = secrets.token_hex(12)
        self.url = f"postgresql://{USER}:{self._password}@{HOST}:{self._port}/postgres"
        self._as_owner = _other_than_root()
        self._home = None

    @property
    def variables(self):
        return {"POSTGRES_URL": self.url}

    def discard(self):
        if self._process:
            # Unlike SIGKILL, this lets it give back its shared memory.
            self._stop_signal = signal.SIGQUIT
            self.stop()
        if self._home:
            shutil.rmtree(self._home, ignore_errors=True)

    def _spawn(self, **options):
        if not self._home:
            self._create()
        data = self._home / "data"
        # Where nothing reaps orphans, a killed server's process id can still look alive to the next one.
        (data / "postmaster.pid").unlink(missing_ok=True)
        settings = {
            "listen_addresses": HOST,
            "port": self._port,
            "unix_socket_directories": "",
            "max_connections": 200,
            "dynamic_shared_memory_type": "mmap",  # In the data folder, so that a killed server leaks none.
        }
        command = [self._programs / "postgres", "-D", data, *(f"--{key}={value}" for key, value in settings.items())]
        return subprocess.Popen(self._as_its_owner(command), cwd=self._home, **options)

    def _create(self):
        # Root's scratch folders are often closed to the user that the server runs as.
        is_reachable = all(each.stat().st_mode & stat.S_IXOTH for each in (self.folder, *self.folder.parents))
        parent = self.folder if is_reachable or not self._as_owner else "/tmp"
        self._home = Path(tempfile.mkdtemp(prefix="armada-postgres-", dir=parent))
        password_file = self._home / "password"
        password_file.write_text(self._password)
        if self._as_owner:
            for path in (self._home, password_file):
                os.chown(path, self._as_owner["user"], self._as_owner["group"])
        command = [self._programs / "initdb", "-D", "data", "-U", USER, f"--pwfile={password_file}", "--no-sync"]
        command += ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        run_step("create a PostgreSQL cluster", self._as_its_owner(command), cwd=self._home)

    def _as_its_owner(self, command):
        # Popen's own `user` forks, and gRPC then starts its threads anew, in whichever network namespace we are in.
        if not self._as_owner:
            return command
        user, group = self._as_owner["user"], self._as_owner["group"]
        return ["setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups", *command]

    def _is_ready(self):
        command = [self._programs / "pg_isready", "-q", "-h", HOST, "-p", str(self._port), "-U", USER, "-d", "postgres"]
        return subprocess.run(command).returncode == 0


def _programs():
    advice = "PostgreSQL's server is not installed: install it, so that `initdb` is on PATH"
    if not _find_programs():
        apt_install(["postgresql"], otherwise=advice)
    if not (found := _find_programs()):
        raise RigError(advice)
    return found


def _find_programs():
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in debian), key=lambda folder: float(folder.parent.name), default=None)


def _other_than_root():
    """The server refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        account = pwd.getpwnam("nobody")
    return {"user": account.pw_uid, "group": account.pw_gid}
