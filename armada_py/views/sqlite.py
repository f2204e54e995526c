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
from armada_py.views.projection import Row, Table, Write

# Every statement hands the interpreter's lock back and forth, so rows go in many to a statement.
_MANY_ROWS = 256
_ROWS_PER_STATEMENT = (64, 8, 1)
_PATTERNS_PER_TABLE = 12
"""Each set of shared columns makes a statement, which SQLite keeps in memory."""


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
        self._connection.execute("PRAGMA cache_size = -2048")
        self._patterns: dict[Table, set[frozenset[int]]] = {}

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
            done = self._store_most(table, rows) if len(rows) >= _MANY_ROWS else 0
            for count in _ROWS_PER_STATEMENT:
                while len(rows) - done >= count:
                    self.change(_upsert(table, count), list(itertools.chain.from_iterable(rows[done : done + count])))
                    done += count

    def _store_most(self, table: Table, rows: Sequence[Row]) -> int:
        """Binding values holds the interpreter's lock, so one that all the rows share is bound once. Says how many."""
        columns = list(zip(*rows, strict=True))
        same = frozenset(at for at, column in enumerate(columns) if column.count(column[0]) == len(rows))
        known = self._patterns.setdefault(table, {frozenset()})
        if len(known) < _PATTERNS_PER_TABLE and len(same) < len(columns):
            known.add(same)
        shared = max((each for each in known if each <= same), key=len)
        sql, once = _upsert_sharing(table, shared), [columns[at][0] for at in sorted(shared)]
        own = zip(*(column for at, column in enumerate(columns) if at not in shared), strict=True)
        for _ in range(statements := len(rows) // _MANY_ROWS):
            self.change(sql, [*once, *itertools.chain.from_iterable(itertools.islice(own, _MANY_ROWS))])
        return statements * _MANY_ROWS


@functools.cache
def _upsert(table: Table, count: int) -> str:
    return upsert(table, values(count, len(table.columns)))


def _upsert_sharing(table: Table, shared: frozenset[int]) -> str:
    numbers = itertools.count(1)
    picks = ", ".join("?" if at in shared else f"column{next(numbers)}" for at in range(len(table.columns)))
    return upsert(table, f"SELECT {picks} FROM ({values(_MANY_ROWS, len(table.columns) - len(shared))}) WHERE true")
