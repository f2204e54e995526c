"""The data folder: what lies where in it, who holds it, and how a client finds its server."""

import asyncio
import contextlib
import fcntl
import getpass
import os
import secrets
import stat
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import msgspec

from armada_py import logs
from armada_py.errors import InvalidInputError, NotFoundError, StorageError

_PROBE_PATIENCE_S = 0.5
"""A client that only checks for a server holds the lock for an instant, and a killed server for a little longer."""
_RETRY_S = 0.01


class Address(msgspec.Struct, frozen=True):
    url: str
    pid: int
    version: int = 1


class Elsewhere(msgspec.Struct, frozen=True):
    """The `--log` and `--db` of the folder's last server, so that other commands on the folder find them."""

    log: str | None = None
    db: str | None = None
    version: int = 1


class FolderInUseError(InvalidInputError):
    """Another process holds the folder."""


class DataFolder:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        """By default the folder is `ARMADA_DATA`, or else the user's own."""
        self.path = Path(path or os.environ.get("ARMADA_DATA") or _users_own()).expanduser().absolute()
        self.log = self.path / "log.db"
        self.views = self.path / "views.db"
        self.snapshots = self.path / "snapshots"
        self.executor = self.path / "executor"
        self.executors = self.path / "executors"
        self.token_file = self.path / "token"
        self._address_file = self.path / "server.json"
        self._backends_file = self.path / "backends.json"
        self._server_lock = self.path / "server.lock"

    def __str__(self) -> str:
        return str(self.path)

    def create(self) -> None:
        """Whoever can write to the log can run programs as its owner, so nobody else may enter."""
        if self.path.exists() and not self.path.is_dir():
            raise InvalidInputError(f"{self} is a file, and a data folder is needed")
        with self._naming_errors():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = self.path.stat()
            if status.st_mode & stat.S_ISVTX or status.st_uid != os.geteuid():
                raise InvalidInputError(f"{self} is shared or belongs to another user. Use a folder of your own")
            if status.st_mode & 0o077:
                self.path.chmod(0o700)
                logs.info("closed the data folder to other users", folder=str(self))

    def require_log(self) -> None:
        with self._naming_errors():
            if not self.log.exists():
                raise NotFoundError(
                    f"{self} holds no log. Name a data folder with --data, or start one with `armada up`"
                )

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Keeps every server off the folder. The kernel lets go for us if we are killed."""
        with self._open_lock(self._server_lock) as lock:
            deadline_s = time.monotonic() + _PROBE_PATIENCE_S
            while not _try_lock(lock, fcntl.LOCK_EX):
                if time.monotonic() > deadline_s:
                    address = self.address()
                    who = f" (process {address.pid}, at {address.url})" if address else ""
                    raise FolderInUseError(f"a server is already running on {self}{who}")
                time.sleep(_RETRY_S)
            self.withdraw()
            try:
                yield
            finally:
                self.withdraw()

    @contextlib.asynccontextmanager
    async def using_views(self) -> AsyncIterator[None]:
        """Keeps the views' file from being deleted under us."""
        with self._open_lock(self.path / "views.lock") as lock:
            while not _try_lock(lock, fcntl.LOCK_SH):  # noqa: ASYNC110 - another process's lock
                await asyncio.sleep(_RETRY_S)
            yield

    @contextlib.contextmanager
    def views_to_ourselves(self) -> Iterator[bool]:
        with self._open_lock(self.path / "views.lock") as lock:
            yield _try_lock(lock, fcntl.LOCK_EX)

    def announce(self, url: str) -> None:
        self.write(self._address_file, msgspec.json.encode(Address(url, os.getpid())))

    def backends(self) -> Elsewhere:
        try:
            return msgspec.json.decode(self._backends_file.read_bytes(), type=Elsewhere)
        except (OSError, msgspec.DecodeError):
            return Elsewhere()

    def remember(self, backends: Elsewhere) -> None:
        if backends != self.backends():
            self.write(self._backends_file, msgspec.json.encode(backends))

    def withdraw(self) -> None:
        with contextlib.suppress(OSError):
            self._address_file.unlink()

    def is_held(self) -> bool:
        with self._naming_errors():
            if not self._server_lock.exists():
                return False
        with self._open_lock(self._server_lock) as lock:
            return not _try_lock(lock, fcntl.LOCK_SH)

    def address(self) -> Address | None:
        """Of the server that is running on the folder and ready. A killed server's is never returned."""
        try:
            return msgspec.json.decode(self._address_file.read_bytes(), type=Address) if self.is_held() else None
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def token(self) -> str:
        """The token, or "" if no server has made one yet."""
        with self._naming_errors():
            return self.token_file.read_text("utf-8-sig", "replace").strip() if self.token_file.exists() else ""

    def ensure_token(self, given: str | None = None) -> str:
        if not self.token() or given not in (None, self.token()):
            self.write(self.token_file, (given or secrets.token_urlsafe(32)).encode() + b"\n")
        with self._naming_errors():
            self.token_file.chmod(0o600)
        return self.token()

    def write(self, path: Path, content: bytes) -> None:
        """A private file, whole or not at all."""
        partial = path.with_suffix(".partial")
        with self._naming_errors():
            with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                file.write(content)
            partial.replace(path)

    @contextlib.contextmanager
    def _open_lock(self, path: Path) -> Iterator[int]:
        with self._naming_errors():
            descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"cannot use {self} as a data folder: {error.strerror}") from error


def owner_name() -> str:
    """Who holds the data folder, and so the token."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid-{os.getuid()}"


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _users_own() -> Path:
    import platformdirs

    return platformdirs.user_data_path("armada-py")
