"""A SQL database, SQLite or PostgreSQL, used from the event loop.

SQL is written once, for SQLite: `?` for a parameter, `BLOB` for bytes. The PostgreSQL adapter translates.
"""

import asyncio
import contextlib
import itertools
import re
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from armada_py.errors import InvalidInputError, StorageError, UnavailableError
from armada_py.log.sqlite_file import path_in
from armada_py.text import quoted
from armada_py.views.projection import Table, Write, without_nul

T = TypeVar("T")
Migrations = Sequence[Sequence[str]]

_READERS = 4
_CALL_BOUND_S = 10
_WRITE_BOUND_S = 30
_WRITE_BOUND_S_PER_ROW = 0.002
"""One message can change a million jobs, and is written whole."""
_VERSIONS = "CREATE TABLE IF NOT EXISTS schema_versions (name TEXT PRIMARY KEY, version INTEGER NOT NULL)"
_SET_VERSION = "INSERT INTO schema_versions VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET version = excluded.version"
_FORMS = "Write postgresql://USER:PASSWORD@HOST:PORT/NAME or sqlite:PATH"


class Connection(Protocol):
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]: ...

    def change(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        """Returns the number of rows changed."""
        ...

    def stage(self, writes: Sequence[Write]) -> Callable[[], None]:
        """Does what can be done with no lock held, and returns the step that puts the rows into their tables."""
        ...

    def has_table(self, name: str) -> bool: ...

    def begin(self, *, alone: bool) -> None:
        """A transaction that is `alone` waits for every other, and keeps them out."""
        ...

    def commit(self) -> None: ...

    def interrupt(self) -> None:
        """From another thread, makes what it is waiting for fail."""
        ...

    def close(self) -> None: ...


class Adapter(Protocol):
    name: str
    """For messages. It holds no secret."""
    is_shared: bool
    """Whether other hosts can reach it."""

    def connect(self) -> Connection: ...

    def naming_errors(self) -> contextlib.AbstractContextManager[None]: ...


def adapter_for(url: str) -> Adapter:
    """Only checks the URL, and does no I/O."""
    match = re.match(r"[\w.+-]+(?=:)", url)  # No more than this is ever shown: the rest may hold a secret.
    scheme = match[0].lower() if match else ""
    if scheme in ("postgresql", "postgres", "postgresql+psycopg") and "://" in url:
        try:
            from armada_py.views.postgres import Postgres
        except ImportError:
            raise InvalidInputError("db: PostgreSQL needs a driver. Install armada-py[postgres]") from None
        return Postgres(url)
    if (scheme == "sqlite" or "://" not in url) and (path := path_in(url)):
        from armada_py.views.sqlite import Sqlite

        return Sqlite(path)
    raise InvalidInputError(f"db: {f'{quoted(scheme)} is no kind of database' if match else 'it is no URL'}. {_FORMS}")


class Database:
    """Each thread connects when it first needs to, and again after an error, so an outage heals by itself."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self._writer = ThreadPoolExecutor(1, "armada-db-write")
        self._readers = ThreadPoolExecutor(_READERS, "armada-db-read")
        self._connections: dict[int, Connection] = {}
        self._held: Connection | None = None

    async def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        try:
            return await self.call(lambda connection: connection.query(sql, without_nul(parameters)))
        except UnicodeEncodeError as error:
            raise InvalidInputError(f"{quoted(error.object)} is not valid UTF-8") from error

    async def call(self, work: Callable[[Connection], T]) -> T:
        """For short work that needs no transaction, and that may be done twice."""
        return await self._in(self._readers, work, _CALL_BOUND_S, may_repeat=True)

    async def write(self, work: Callable[[Connection], T], then: Sequence[Write] = (), *, alone: bool = False) -> T:
        """Does `work` and stores the rows, in one transaction. After `UnavailableError` it may have been committed."""

        def in_transaction(connection: Connection) -> T:
            if self._held not in (None, connection):
                raise UnavailableError(f"{self.adapter.name}: the connection was lost in mid-transaction")
            store = connection.stage(then)
            if not self._held:
                connection.begin(alone=alone)
            result = work(connection)
            store()
            if not self._held:
                connection.commit()
            return result

        bound_s = _WRITE_BOUND_S + _WRITE_BOUND_S_PER_ROW * sum(len(rows) for _, rows in then)
        return await self._in(self._writer, in_transaction, None if alone else bound_s)

    @contextlib.asynccontextmanager
    async def one_transaction(self) -> AsyncIterator[None]:
        """Every write inside is committed at the end, or none is. Until then readers see the old rows."""

        def begin(connection: Connection) -> Connection:
            connection.begin(alone=True)
            return connection

        held = self._held = await self._in(self._writer, begin, _WRITE_BOUND_S)
        try:
            yield
            await self._in(self._writer, lambda _: held.commit(), _WRITE_BOUND_S)
        except BaseException:
            self._writer.submit(self._disconnect)
            raise
        finally:
            self._held = None

    async def migrate(self, schemas: Mapping[str, Migrations]) -> None:
        """Brings each named schema to its last version. Any number of processes may do so at once."""

        def pending(connection: Connection) -> dict[str, Migrations]:
            has_versions = connection.has_table("schema_versions")
            versions = dict(connection.query("SELECT name, version FROM schema_versions")) if has_versions else {}
            for name, migrations in schemas.items():
                if versions.get(name, 0) > len(migrations):
                    raise StorageError(
                        f"{self.adapter.name}: {name} has version {versions[name]}, from a newer release."
                        f" This one knows up to version {len(migrations)}: upgrade it, or give it an empty database"
                    )
            return {name: rest for name, each in schemas.items() if (rest := each[versions.get(name, 0) :])}

        def apply(connection: Connection) -> None:
            connection.change(_VERSIONS)
            for name, migrations in pending(connection).items():
                for statement in itertools.chain.from_iterable(migrations):
                    connection.change(statement)
                connection.change(_SET_VERSION, (name, len(schemas[name])))

        if await self._in(self._writer, pending, _WRITE_BOUND_S):
            await self.write(apply, alone=True)

    async def aclose(self) -> None:
        def close() -> None:
            self._writer.shutdown()
            self._readers.shutdown()
            for connection in self._connections.values():
                connection.close()

        await asyncio.to_thread(close)

    async def _in(
        self,
        threads: ThreadPoolExecutor,
        work: Callable[[Connection], T],
        bound_s: float | None,
        *,
        may_repeat: bool = False,
    ) -> T:
        errand = _Errand()

        def attempt() -> T:
            thread = threading.get_ident()
            with self.adapter.naming_errors():
                if thread not in self._connections:
                    self._connections[thread] = self.adapter.connect()
                try:
                    return errand.run(work, self._connections[thread])
                except BaseException:
                    self._disconnect()
                    raise

        def run() -> T:
            if may_repeat and threading.get_ident() in self._connections:
                # A connection that lay idle may have outlived its server, and the next server may be up.
                with contextlib.suppress(UnavailableError):
                    return attempt()
                errand.check()
            return attempt()

        try:
            async with asyncio.timeout(bound_s):
                return await asyncio.get_running_loop().run_in_executor(threads, run)
        except TimeoutError:
            raise UnavailableError(f"{self.adapter.name} has not answered for {bound_s:.0f} s") from None
        finally:
            errand.abandon()

    def _disconnect(self) -> None:
        """This also rolls back."""
        if connection := self._connections.pop(threading.get_ident(), None):
            connection.close()


class _Errand:
    """Work that a thread does for a caller who may stop waiting. A server that hangs must not keep the thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._connection: Connection | None = None
        self._is_abandoned = False

    def run(self, work: Callable[[Connection], T], connection: Connection) -> T:
        with self._lock:
            self.check()
            self._connection = connection
        try:
            result = work(connection)
        finally:
            with self._lock:
                self._connection = None
        self.check()  # An interrupt that came too late for this work must not hit the next.
        return result

    def check(self) -> None:
        if self._is_abandoned:
            raise UnavailableError("the caller has stopped waiting")

    def abandon(self) -> None:
        with self._lock:
            self._is_abandoned = True
            if self._connection:
                self._connection.interrupt()


def upsert(table: Table, source: str) -> str:
    """The statement that merges rows into `table` as the table says. `source` is a VALUES or a SELECT."""
    updates = ", ".join(
        f"{column} = {f'{table.name}.{column} + ' if table.merge == 'add' else ''}excluded.{column}"
        for column in table.columns
        if column not in table.key
    )
    action = f"UPDATE SET {updates}" if updates and table.merge != "keep" else "NOTHING"
    insert = f"INSERT INTO {table.name} ({', '.join(table.columns)})"
    return f"{insert} {source} ON CONFLICT ({', '.join(table.key)}) DO {action}"


def marks(count: int) -> str:
    return ", ".join("?" * count)


def values(rows: int, columns: int) -> str:
    return "VALUES " + ", ".join([f"({marks(columns)})"] * rows)
