"""The database as a SQLite file."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from armada_py.errors import StorageError
from armada_py.log.sqlite_file import DamagedFileError, connect, naming_errors
from armada_py.views.database import upsert, values
from armada_py.views.projection import Table, Write

# Every statement hands the interpreter's lock back and forth, so rows go in many to a statement.
_ROWS_PER_STATEMENT = (256, 16, 1)


class Sqlite:
    is_shared = False

    def __init__(self, path: Path, *, durable: bool = False) -> None:
        """Only what cannot be made again from the log needs to be `durable`."""
        self._durable = durable
        self.path = path
        self.name = str(path)

    def connect(self) -> "SqliteConnection":
        return SqliteConnection(self.path, durable=self._durable)

    @contextlib.contextmanager
    def naming_errors(self) -> Iterator[None]:
        try:
            with naming_errors(self.path):
                yield
        except DamagedFileError as error:
            raise DamagedFileError(f"{error}. Stop what uses it, and delete it") from error
        except OverflowError as error:
            raise StorageError(f"{self.path}: a number is too large for its column") from error


class SqliteConnection:
    def __init__(self, path: Path, *, durable: bool = False) -> None:
        self._connection = connect(path, durable=durable)
        self._connection.execute("PRAGMA cache_size = -16384")

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self._connection.execute(sql, parameters).fetchall()

    def change(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        return self._connection.execute(sql, parameters).rowcount

    def stage(self, writes: Sequence[Write]) -> Callable[[], None]:
        return functools.partial(self._store, writes)

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)))

    def begin(self, *, alone: bool) -> None:
        """SQLite has one writer at a time anyway."""
        self._connection.execute("BEGIN IMMEDIATE")

    def commit(self) -> None:
        self._connection.commit()

    def interrupt(self) -> None:
        self._connection.interrupt()

    def close(self) -> None:
        self._connection.close()

    def _store(self, writes: Sequence[Write]) -> None:
        for table, rows in writes:
            done = 0
            for count in _ROWS_PER_STATEMENT:
                while len(rows) - done >= count:
                    self.change(_upsert(table, count), list(itertools.chain.from_iterable(rows[done : done + count])))
                    done += count


@functools.cache
def _upsert(table: Table, count: int) -> str:
    return upsert(table, values(count, len(table.columns)))
