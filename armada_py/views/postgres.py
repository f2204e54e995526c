"""The database in PostgreSQL.

A writer may be paused at any moment, and the server can end a session that is idle in a transaction, but not one that
stops halfway through a COPY or a pipeline. So rows are copied to temporary tables before any lock is taken, and every
change after that is sent as a single message.
"""

import contextlib
import functools
import itertools
import os
import re
import socket
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import psycopg
from psycopg import conninfo

from armada_py.errors import ArmadaError, AuthenticationError, InvalidInputError, StorageError, UnavailableError
from armada_py.text import printable
from armada_py.views.database import upsert, values
from armada_py.views.projection import Row, Table, Write

_WRITERS_LOCK = int.from_bytes(b"armada")
_COPY_FROM_ROWS = 50
_BINARY_TYPES = frozenset({"text", "bytea", "int8", "float8"})
_WIDER = {"int2": "int8", "int4": "int8"}  # The driver may wrap a number that is too large. The server refuses it.
_LOCK_WAIT_S = 10
_IDLE_S = 5
_IDLE_ALONE_S = 60
"""For how long a transaction may say nothing before the server ends it. A rebuild reads the log between its writes."""
_DEFAULTS = {
    "application_name": "armada-py",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
# Every query has an index that gives its rows in order. Statistics never keep up with a queue that fills in seconds,
# and on stale ones the planner would rather read a whole state and sort it.
_PLANNER = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off"
_WORDS = {"?": "%s", "BLOB": "BYTEA", "TEXT": 'TEXT COLLATE "C"'}  # "C" is SQLite's order, in any locale.
_WORD_OR_QUOTATION = re.compile(r"""'[^']*'|"[^"]*"|\?|\b(?:BLOB|(?<!AS )TEXT)\b""")
_URL_FORM = "Write it as postgresql://USER:PASSWORD@HOST:PORT/NAME, with %-escapes in the password"


class Postgres:
    is_shared = True

    def __init__(self, url: str) -> None:
        rest = url.partition("://")[2]
        try:
            given = conninfo.conninfo_to_dict(f"postgresql://{rest}")
        except (psycopg.Error, UnicodeError):  # Their messages quote the URL.
            raise InvalidInputError(f"db: the URL does not parse. {_URL_FORM}") from None
        host, port, name = (str(given.get(key) or "") for key in ("host", "port", "dbname"))
        # An unescaped @ or / moves part of the password into one of these, which errors would then show.
        if "@" in host + name or not re.fullmatch("[0-9,]*", port):
            raise InvalidInputError(f"db: the URL is ambiguous. {_URL_FORM}")
        self._parameters: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "UTF8"}
        self.name = printable(f"PostgreSQL at {host or 'its default host'}{':' if port else ''}{port}/{name}")

    def connect(self) -> "PostgresConnection":
        # A statement that is prepared comes to be planned without its values.
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._parameters)
        encoding = connection.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):
            connection.close()
            raise InvalidInputError(f"{self.name} has the encoding {encoding}. Create it with ENCODING 'UTF8'")
        return PostgresConnection(connection)

    @contextlib.contextmanager
    def naming_errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._named(error) from None

    def _named(self, error: psycopg.Error) -> ArmadaError:
        if isinstance(error, psycopg.errors.LockNotAvailable):
            return UnavailableError(f"{self.name}: another process has kept the views locked for {_LOCK_WAIT_S} s")
        cause = re.sub(r"^connection (failed|is bad): (.*? failed: )?(FATAL: +)?", "", str(error).partition("\n")[0])
        message = f"{self.name}: {printable(cause)}"
        if error.sqlstate is None:  # Of a failure to connect, libpq gives only the text.
            if re.search("authentication failed|no password supplied|pg_hba.conf", cause):
                return AuthenticationError(message)
            if "does not exist" in cause:
                return InvalidInputError(message)
        is_passing = isinstance(error, psycopg.OperationalError | psycopg.errors.IdleInTransactionSessionTimeout)
        return (UnavailableError if is_passing else StorageError)(message)


class PostgresConnection:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection
        self._staged: dict[Table, list[str]] = {}
        connection.execute(f"{_PLANNER}; SET lock_timeout = '{_LOCK_WAIT_S}s'")
        # libpq closes its descriptor when the connection breaks, and by then the number may be another file's.
        self._socket = socket.socket(fileno=os.dup(connection.fileno()))

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self._connection.execute(_translated(sql), parameters).fetchall()

    def change(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        return self._connection.execute(self._bound(sql, parameters)).rowcount

    def stage(self, writes: Sequence[Write]) -> Callable[[], None]:
        script = b";".join(self._staged_merge(table, rows) for table, rows in writes)

        def store() -> None:
            if script:
                self._connection.execute(script)

        return store

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM pg_tables WHERE tablename = ? AND schemaname = current_schema", (name,)))

    def begin(self, *, alone: bool) -> None:
        self._connection.execute(
            "BEGIN ISOLATION LEVEL READ COMMITTED;"
            f" SET LOCAL idle_in_transaction_session_timeout = '{_IDLE_ALONE_S if alone else _IDLE_S}s';"
            f" SELECT pg_advisory_xact_lock{'' if alone else '_shared'}({_WRITERS_LOCK})"
        )

    def commit(self) -> None:
        self._connection.execute("COMMIT")

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._connection.close()
        self._socket.close()

    def _staged_merge(self, table: Table, rows: Sequence[Row]) -> bytes:
        if len(rows) < _COPY_FROM_ROWS:
            flat = list(itertools.chain.from_iterable(rows))
            return self._bound(upsert(table, values(len(rows), len(table.columns))), flat)
        staging = f"pg_temp.staged_{table.name}"
        if table not in self._staged:
            self._staged[table] = self._create_staging(staging, table)
        if not self._copy_binary(staging, rows, self._staged[table]):
            with self._connection.cursor().copy(f"COPY {staging} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        return f"{upsert(table, f'SELECT * FROM {staging}')}; TRUNCATE {staging}".encode()

    def _create_staging(self, staging: str, table: Table) -> list[str]:
        """Returns the types of its columns."""
        empty = self._connection.execute(f"SELECT {', '.join(table.columns)} FROM {table.name} LIMIT 0")
        types = [_WIDER.get(column.type_display, column.type_display) for column in empty.description or ()]
        columns = (f"{name}::int8" if kind == "int8" else name for name, kind in zip(table.columns, types, strict=True))
        self._connection.execute(f"CREATE TABLE {staging} AS SELECT {', '.join(columns)} FROM {table.name} LIMIT 0")
        return types

    def _copy_binary(self, staging: str, rows: Sequence[Row], types: list[str]) -> bool:
        """It costs both sides far less than text, but converts nothing. Says whether the rows could go this way."""
        if not _BINARY_TYPES.issuperset(types):
            return False
        try:
            with self._connection.cursor().copy(f"COPY {staging} FROM STDIN (FORMAT BINARY)") as copy:
                copy.set_types(types)
                for row in rows:
                    copy.write_row(row)
        except (TypeError, OverflowError, AttributeError, struct.error):  # The last two are the pure Python driver's.
            return False
        return True

    def _bound(self, sql: str, parameters: Sequence[Any]) -> bytes:
        """The driver quotes the values. With none left to bind, a statement goes as one message."""
        return psycopg.ClientCursor(self._connection).mogrify(_translated(sql), parameters).encode()


@functools.lru_cache(maxsize=1024)
def _translated(sql: str) -> str:
    return _WORD_OR_QUOTATION.sub(lambda match: _WORDS.get(match[0], match[0]), sql.replace("%", "%%"))
