"""A SQL database, SQLite or PostgreSQL, used from the event loop.

SQL is written once, for SQLite: `?` for a parameter, `BLOB` for bytes. The PostgreSQL adapter translates.
"""

import asyncio
import contextlib
import itertools
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from armada_py.errors import InvalidInputError, StorageError, UnavailableError
from armada_py.log.sqlite_file import path_in
from armada_py.text import quoted
from armada_py.views.projection import Row, Table

T = TypeVar("T")

_READERS = 4
_QUERY_BOUND_S = 10
_VERSIONS = "CREATE TABLE IF NOT EXISTS schema_versions (name TEXT PRIMARY KEY, version INTEGER NOT NULL)"


class Connection(Protocol):
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]: ...

    def change(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        """Returns the number of rows changed."""
        ...

    def upsert(self, table: Table, rows: Sequence[Row]) -> None: ...

    def has_table(self, name: str) -> bool: ...

    def begin(self, *, alone: bool) -> None:
        """A transaction that is `alone` waits for every other writer, and keeps them out."""
        ...

    def end(self, *, commit: bool) -> None: ...

    def close(self) -> None: ...


class Adapter(Protocol):
    name: str
    """For messages. It holds no secret."""
    is_shared: bool
    """Whether other hosts can reach it."""

    def connect(self) -> Connection: ...

    def naming_errors(self) -> contextlib.AbstractContextManager[None]: ...


def adapter_for(url: str) -> Adapter:
    if url.lower().startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        try:
            from armada_py.views.postgres import Postgres
        except ImportError:
            raise InvalidInputError("db: PostgreSQL needs this package's `postgres` extra, which is missing") from None
        return Postgres(url)
    if path := path_in(url):
        from armada_py.views.sqlite import Sqlite

        return Sqlite(path)
    scheme = quoted(url.partition(":")[0])  # The rest may hold a secret.
    raise InvalidInputError(f"db: {scheme} is no kind of database. Write postgresql://HOST/NAME or sqlite:PATH")


class Database:
    """Each thread connects when it first needs to, and again after an error, so an outage heals by itself."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self._writer = ThreadPoolExecutor(1, "armada-db-write")
        self._readers = ThreadPoolExecutor(_READERS, "armada-db-read")
        self._connections: dict[int, Connection] = {}
        self._held: Connection | None = None

    async def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return await self.read(lambda connection: connection.query(sql, parameters))

    async def read(self, work: Callable[[Connection], T]) -> T:
        try:
            async with asyncio.timeout(_QUERY_BOUND_S):
                return await self._in(self._readers, work)
        except UnicodeEncodeError as error:
            raise InvalidInputError(f"{quoted(error.object)} is not valid UTF-8") from error
        except OverflowError as error:
            raise InvalidInputError("a number in the query is too large") from error
        except TimeoutError:
            raise UnavailableError(f"{self.adapter.name} has not answered for {_QUERY_BOUND_S} s") from None

    async def write(self, work: Callable[[Connection], T], *, alone: bool = False) -> T:
        """In one transaction. If this raises `UnavailableError`, it may still have been committed."""

        def in_transaction(connection: Connection) -> T:
            if self._held:
                return work(self._held)
            connection.begin(alone=alone)
            result = work(connection)
            connection.end(commit=True)
            return result

        return await self._in(self._writer, in_transaction)

    @contextlib.asynccontextmanager
    async def one_transaction(self) -> AsyncIterator[None]:
        """Every write inside is committed at the end, or none is. Until then readers see the old rows."""

        def begin(connection: Connection) -> Connection:
            connection.begin(alone=True)
            return connection

        held = self._held = await self._in(self._writer, begin)
        try:
            yield
        except BaseException:
            with contextlib.suppress(StorageError, UnavailableError):
                await self._in(self._writer, lambda connection: connection.end(commit=False))
            raise
        else:
            await self._in(self._writer, lambda _: held.end(commit=True))
        finally:
            self._held = None

    async def migrate(self, schemas: dict[str, Sequence[Sequence[str]]]) -> None:
        """Brings each named schema to its last version. Any number of processes may do so at once."""

        def pending(connection: Connection) -> dict[str, Sequence[Sequence[str]]]:
            has_versions = connection.has_table("schema_versions")
            versions = dict(connection.query("SELECT name, version FROM schema_versions")) if has_versions else {}
            for name, migrations in schemas.items():
                if versions.get(name, 0) > len(migrations):
                    raise StorageError(
                        f"{self.adapter.name}: {name} has version {versions[name]}, from a newer release"
                    )
            return {name: rest for name, each in schemas.items() if (rest := each[versions.get(name, 0) :])}

        def apply(connection: Connection) -> None:
            connection.change(_VERSIONS)
            for name, migrations in pending(connection).items():
                for statement in itertools.chain.from_iterable(migrations):
                    connection.change(statement)
                connection.upsert(
                    Table("schema_versions", ("name", "version"), ("name",)), [(name, len(schemas[name]))]
                )

        if await self._in(self._writer, pending):
            await self.write(apply, alone=True)

    async def aclose(self) -> None:
        def close() -> None:
            self._writer.shutdown()
            self._readers.shutdown()
            for connection in self._connections.values():
                connection.close()

        await asyncio.to_thread(close)

    async def _in(self, threads: ThreadPoolExecutor, work: Callable[[Connection], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(threads, self._connected, work)

    def _connected(self, work: Callable[[Connection], T]) -> T:
        thread = threading.get_ident()
        with self.adapter.naming_errors():
            connection = self._connections.pop(thread, None) or self.adapter.connect()
            try:
                result = work(connection)
            except BaseException:
                connection.close()  # This also rolls back.
                raise
            self._connections[thread] = connection
            return result


def on_conflict(table: Table) -> str:
    """The clause that makes an insert into `table` do what the table says."""
    updates = ", ".join(
        f"{column} = {f'{table.name}.{column} + ' if table.merge == 'add' else ''}excluded.{column}"
        for column in table.columns
        if column not in table.key
    )
    action = f"UPDATE SET {updates}" if updates and table.merge != "keep" else "NOTHING"
    return f"ON CONFLICT ({', '.join(table.key)}) DO {action}"
