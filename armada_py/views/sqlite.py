"""The views in a SQLite file."""

import asyncio
import contextlib
import functools
import itertools
import sqlite3
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from armada_py import logs
from armada_py.errors import InvalidInputError, StorageError
from armada_py.events.message import Position
from armada_py.log.sqlite_file import DamagedFileError, connect, delete_file, naming_errors, transaction
from armada_py.text import quoted
from armada_py.views.projection import Projection, Row, Table, Write

T = TypeVar("T")
Positions = dict[str, dict[int, Position]]
"""How far each projection has got in each partition."""

VERSION = 1
"""Of the two tables below. Each projection's own tables have the version in its row of `projections`."""
_BOOKKEEPING = (
    "CREATE TABLE projections (name TEXT PRIMARY KEY, version INTEGER NOT NULL, log_id TEXT NOT NULL)",
    "CREATE TABLE positions (projection TEXT NOT NULL, log_partition INTEGER NOT NULL, ordinal BIGINT NOT NULL,"
    " log_cursor BLOB NOT NULL, PRIMARY KEY (projection, log_partition))",
    f"PRAGMA user_version = {VERSION}",
)
_POSITIONS = Table(
    "positions", ("projection", "log_partition", "ordinal", "log_cursor"), ("projection", "log_partition")
)
# Every statement hands the interpreter's lock back and forth, so rows go in many to a statement.
_ROWS_PER_STATEMENT = (256, 16, 1)


class SqliteViews:
    def __init__(self, path: Path, log_id: str, projections: Sequence[Projection]) -> None:
        """Opens the file and migrates it. Rows from another log are dropped, and a damaged file is begun again."""
        self._path = path
        self._log_id = log_id
        self.projections = projections
        try:
            self._open()
        except DamagedFileError as error:
            logs.warning("rebuilding the views from the log", cause=str(error))
            delete_file(path)
            self._open()
        self._write_thread = ThreadPoolExecutor(1, "armada-views-write")
        self._read_thread = ThreadPoolExecutor(1, "armada-views-read")

    async def positions(self) -> Positions:
        positions: Positions = {projection.name: {} for projection in self.projections}
        for name, partition, ordinal, cursor in await self.query(
            f"SELECT {', '.join(_POSITIONS.columns)} FROM positions"
        ):
            if name in positions:
                positions[name][partition] = Position(ordinal, cursor)
        return positions

    async def commit(self, writes: Sequence[Write], positions: Positions) -> None:
        """Stores the rows and the positions that they bring their projections to, or neither."""
        moved = [
            (name, partition, position.ordinal, position.cursor)
            for name, by_partition in positions.items()
            for partition, position in by_partition.items()
        ]
        await self._in(self._write_thread, lambda: self._write([*writes, (_POSITIONS, moved)]))

    @contextlib.asynccontextmanager
    async def replacing(self) -> AsyncIterator[None]:
        """What is committed inside takes the place of every row, all at once. Until then readers see the old rows."""

        def begin() -> None:
            self._writer.execute("BEGIN IMMEDIATE")
            for projection in self.projections:
                self._clear(projection)

        try:
            await self._in(self._write_thread, begin)
            yield
            await self._in(self._write_thread, self._writer.commit)
        finally:
            await self._in(self._write_thread, self._writer.rollback)

    async def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        try:
            return await self._in(self._read_thread, lambda: self._reader.execute(sql, parameters).fetchall())
        except UnicodeEncodeError as error:
            raise InvalidInputError(f"{quoted(error.object)} is not valid UTF-8") from error
        except OverflowError as error:
            raise InvalidInputError("a number in the query is too large") from error

    def close(self) -> None:
        self._write_thread.shutdown()
        self._read_thread.shutdown()
        self._reader.close()
        self._writer.close()

    async def _in(self, thread: ThreadPoolExecutor, work: Callable[[], T]) -> T:
        with naming_errors(self._path):
            return await asyncio.get_running_loop().run_in_executor(thread, work)

    def _open(self) -> None:
        with naming_errors(self._path), contextlib.ExitStack() as on_error:
            self._writer = on_error.enter_context(contextlib.closing(connect(self._path, durable=False)))
            self._writer.execute("PRAGMA cache_size = -16384")
            with transaction(self._writer):
                version = self._writer.execute("PRAGMA user_version").fetchone()[0]
                self._upgrade("its bookkeeping", version, [_BOOKKEEPING])
                for projection in self.projections:
                    self._migrate(projection)
            self._reader = connect(self._path, durable=False)
            on_error.pop_all()

    def _migrate(self, projection: Projection) -> None:
        known = "SELECT version, log_id FROM projections WHERE name = ?"
        version, log_id = self._writer.execute(known, (projection.name,)).fetchone() or (0, self._log_id)
        self._upgrade(f"the {projection.name} view", version, projection.migrations)
        if log_id != self._log_id:
            logs.warning("rebuilding a view that was made from another log", view=projection.name)
            self._clear(projection)
        current = (len(projection.migrations), self._log_id)
        if (version, log_id) != current:
            self._writer.execute("INSERT OR REPLACE INTO projections VALUES (?, ?, ?)", (projection.name, *current))

    def _upgrade(self, what: str, version: int, migrations: Sequence[Sequence[str]]) -> None:
        if version > len(migrations):
            raise StorageError(
                f"{self._path}: {what} has version {version}, from a newer release."
                " Upgrade, or run `armada views rebuild`"
            )
        for statement in itertools.chain.from_iterable(migrations[version:]):
            self._writer.execute(statement)

    def _clear(self, projection: Projection) -> None:
        for table in projection.tables:
            self._writer.execute(f"DELETE FROM {table.name}")
        self._writer.execute("DELETE FROM positions WHERE projection = ?", (projection.name,))

    def _write(self, writes: Sequence[Write]) -> None:
        with contextlib.nullcontext() if self._writer.in_transaction else transaction(self._writer):
            for table, rows in writes:
                _upsert(self._writer, table, rows)


def _upsert(connection: sqlite3.Connection, table: Table, rows: Sequence[Row]) -> None:
    done = 0
    for count in _ROWS_PER_STATEMENT:
        while len(rows) - done >= count:
            connection.execute(_statement(table, count), list(itertools.chain.from_iterable(rows[done : done + count])))
            done += count


@functools.cache
def _statement(table: Table, count: int) -> str:
    values = ", ".join([f"({', '.join('?' * len(table.columns))})"] * count)
    updates = ", ".join(
        f"{column} = {f'{table.name}.{column} + ' if table.adds else ''}excluded.{column}"
        for column in table.columns
        if column not in table.key
    )
    action = f"UPDATE SET {updates}" if updates else "NOTHING"
    return (
        f"INSERT INTO {table.name} ({', '.join(table.columns)}) VALUES {values}"
        f" ON CONFLICT ({', '.join(table.key)}) DO {action}"
    )
