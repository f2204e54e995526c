"""Opening a SQLite file, and naming what goes wrong with one. The log and the views share this."""

import contextlib
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from armada_py.errors import ArmadaError, StorageError, UnavailableError

_BUSY_TIMEOUT_S = 10
_BUSY_RETRY_S = 0.005


class DamagedFileError(StorageError):
    """The file is not a database, or its pages are corrupt."""


def path_in(url: str) -> Path | None:
    """The file that a plain path or `sqlite:PATH` names. As elsewhere, `sqlite:////a` is `/a` too."""
    if url.lower().startswith("sqlite:"):
        path = url[len("sqlite:") :]
        return Path(re.sub("^/+", "/", path)).absolute() if path else None
    return None if re.match(r"[\w.+-]+:|$|\w+=", url) else Path(url).absolute()


def connect(path: Path, *, durable: bool) -> sqlite3.Connection:
    """A connection that commits only when told to. A commit that is not `durable` may be lost to a power cut."""
    # Closing any descriptor of a file drops the process's locks on it, so an existing one is left to SQLite.
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    connection = sqlite3.connect(path, timeout=_BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False)
    try:
        _use_write_ahead_log(connection)
        connection.execute("PRAGMA cache_size = -512")  # In KiB. The system caches the file too.
        connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        connection.execute(f"PRAGMA fullfsync = {int(durable)}")  # On macOS a plain fsync stops at the drive's cache.
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def delete_file(path: Path) -> None:
    """With its journal, which would otherwise be applied to the next file of that name."""
    with naming_errors(path):
        for suffix in ("-wal", "-shm", ""):
            path.with_name(path.name + suffix).unlink(missing_ok=True)


@contextlib.contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    try:
        yield
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")


@contextlib.contextmanager
def not_waiting(connection: sqlite3.Connection) -> Iterator[None]:
    """A lock that another process holds is an error at once."""
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        yield
    finally:
        connection.execute(f"PRAGMA busy_timeout = {round(_BUSY_TIMEOUT_S * 1000)}")


@contextlib.contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise _named(path, error) from error
    except OSError as error:
        raise StorageError(f"{path}: {error.strerror}") from error


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """SQLite does not wait for the lock that this takes on a new file, so two who create one at once must."""
    deadline = time.monotonic() + _BUSY_TIMEOUT_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() >= deadline:
                raise
        time.sleep(_BUSY_RETRY_S)


def _named(path: Path, error: sqlite3.DatabaseError) -> ArmadaError:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return UnavailableError(f"{path}: another process has kept it locked for {_BUSY_TIMEOUT_S} s")
    if name == "SQLITE_FULL":
        return StorageError(f"{path}: the disk is full")
    if name in ("SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"):
        return StorageError(f"{path}: a write failed; the disk is full, over its quota or faulty")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return DamagedFileError(f"{path} is damaged: {error}")
    return StorageError(f"{path}: {error}")
