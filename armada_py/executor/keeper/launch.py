"""Reaches a folder's keeper, starting one if there is none.

A keeper holds the folder's lock for as long as it lives. Whoever gets the lock binds the socket, connects to it and
hands both to a new keeper, so there is never a second one, and the first never sees itself without an executor.
"""

import contextlib
import fcntl
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import armada_py
from armada_py.executor.keeper import files

_MAX_SOCKET_PATH_BYTES = 100
# What the interpreter may need to start and to find its packages. Nothing else, since jobs can read it in /proc.
_KEPT_VARIABLES = (
    "DYLD_LIBRARY_PATH",
    "HOME",
    "LD_LIBRARY_PATH",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONHOME",
    "PYTHONNOUSERSITE",
    "PYTHONPYCACHEPREFIX",
    "PYTHONUSERBASE",
)


def dial(folder: Path, peer: socket.socket) -> threading.Thread | None:
    """Connects `peer`. If that took a new keeper, returns the thread that reaps it.

    Raises ConnectionError when a keeper is on its way in or out: try again.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with os.fdopen(files.open_private(folder / files.LOCK, 0), "wb") as lock, _socket_address(folder) as address:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _connect(peer, address)
            return None
        with socket.socket(socket.AF_UNIX) as listener:
            address.unlink(missing_ok=True)
            listener.bind(str(address))
            address.chmod(0o600)
            listener.listen()
            _connect(peer, address)
            return _start_keeper(folder, lock.fileno(), listener.fileno())


def _connect(peer: socket.socket, address: Path) -> None:
    try:
        peer.connect(str(address))
    except (FileNotFoundError, BlockingIOError) as error:
        raise ConnectionRefusedError from error


@contextlib.contextmanager
def _socket_address(folder: Path) -> Iterator[Path]:
    if len(bytes(folder / files.SOCKET)) <= _MAX_SOCKET_PATH_BYTES:
        yield folder / files.SOCKET
        return
    # A link, since changing folder would disturb other threads. The socket itself stays in the folder.
    is_short = len(os.fsencode(tempfile.gettempdir())) <= _MAX_SOCKET_PATH_BYTES - 40
    with tempfile.TemporaryDirectory(prefix="armada-", dir=None if is_short else "/tmp") as shortcut:
        link = Path(shortcut, "to")
        link.symlink_to(folder)
        yield link / files.SOCKET


def _start_keeper(folder: Path, lock_fd: int, listener_fd: int) -> threading.Thread:
    # Descriptors 0 to 2 are free if ours were closed, and would be overwritten in the child.
    fds = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3) for fd in (lock_fd, listener_fd)]
    try:
        with os.fdopen(files.open_private(folder / files.ERRORS, os.O_APPEND), "wb") as errors:
            process = subprocess.Popen(
                [sys.executable, "-P", "-X", "utf8", "-m", "armada_py.executor.keeper", folder, *map(str, fds)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                pass_fds=fds,
                cwd="/",
                env=_environment(),
                start_new_session=True,
            )
    finally:
        for fd in fds:
            os.close(fd)
    # A thread, because the keeper can outlive both the handle and the event loop.
    reaper = threading.Thread(target=process.wait, name="armada-keeper-reaper", daemon=True)
    reaper.start()
    return reaper


def _environment() -> dict[str, str]:
    # The keeper runs the very code that we run, however that came to be on our path.
    paths = [str(Path(armada_py.__file__).parent.parent), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    kept = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
    return kept | {"PYTHONPATH": os.pathsep.join(path for path in paths if path.startswith("/"))}
