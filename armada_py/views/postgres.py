"""The database in PostgreSQL. Rows go in by binary COPY."""

import contextlib
import functools
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any

import psycopg
from psycopg import conninfo

from armada_py.errors import ArmadaError, AuthenticationError, InvalidInputError, StorageError, UnavailableError
from armada_py.text import printable
from armada_py.views.database import on_conflict
from armada_py.views.projection import Row, Table

_WRITERS_LOCK = int.from_bytes(b"armada")
_COPY_FROM_ROWS = 20
_DEFAULTS = {
    "application_name": "armada-py",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
# A writer that is paused in mid-transaction must not keep the others out for long.
_SESSION = "SET idle_in_transaction_session_timeout = '15s'; SET lock_timeout = '20s'"
_TRANSLATIONS = (
    (re.compile("%"), "%%"),
    (re.compile(r"\?"), "%s"),
    (re.compile(r"\bBLOB\b"), "BYTEA"),
    (re.compile(r"\bTEXT\b"), 'TEXT COLLATE "C"'),  # SQLite's order, whatever the database's locale.
)
_URL_FORM = "Write it as postgresql://USER:PASSWORD@HOST:PORT/NAME, with %-escapes in the password"


class Postgres:
    is_shared = True

    def __init__(self, url: str) -> None:
        rest = url.partition("://")[2]
        try:
            given = conninfo.conninfo_to_dict(f"postgresql://{rest}")
        except psycopg.Error:  # Its message quotes the URL.
            raise InvalidInputError(f"db: the URL does not parse. {_URL_FORM}") from None
        host, port, name = (str(given.get(key) or "") for key in ("host", "port", "dbname"))
        # An unescaped @ or / moves part of the password into one of these, which errors would then show.
        if "@" in host + name or not re.fullmatch("[0-9,]*", port):
            raise InvalidInputError(f"db: the URL is ambiguous. {_URL_FORM}")
        self._parameters: dict[str, Any] = _DEFAULTS | given
        self.name = f"PostgreSQL at {host or 'its local socket'}{':' if port else ''}{port}/{name}"

    def connect(self) -> "PostgresConnection":
        return PostgresConnection(psycopg.connect(autocommit=True, **self._parameters))

    @contextlib.contextmanager
    def naming_errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._named(error) from None

    def _named(self, error: psycopg.Error) -> ArmadaError:
        cause = printable(str(error).partition("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL:").strip())
        message = f"{self.name}: {cause}"
        if "authentication failed" in cause or "no password supplied" in cause:
            return AuthenticationError(message)
        if error.sqlstate is None and "does not exist" in cause:
            return InvalidInputError(message)
        is_passing = isinstance(error, psycopg.OperationalError | psycopg.errors.IdleInTransactionSessionTimeout)
        return (UnavailableError if is_passing else StorageError)(message)


class PostgresConnection:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection
        self._column_types: dict[Table, list[int]] = {}
        connection.execute(_SESSION)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self._connection.execute(_translated(sql), _without_nul(parameters)).fetchall()

    def change(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        return self._connection.execute(_translated(sql), _without_nul(parameters)).rowcount

    def upsert(self, table: Table, rows: Sequence[Row]) -> None:
        columns = ", ".join(table.columns)
        if len(rows) < _COPY_FROM_ROWS or table.merge == "add":
            insert = f"INSERT INTO {table.name} ({columns}) VALUES ({', '.join(['%s'] * len(table.columns))})"
            with self._connection.cursor() as cursor:
                cursor.executemany(f"{insert} {on_conflict(table)}", map(_without_nul, _in_key_order(table, rows)))
        elif not self._tried_bulk(table, rows):
            self._bulk(table, [_without_nul(row) for row in rows])

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT to_regclass(?) IS NOT NULL", (name,))[0][0])

    def begin(self, *, alone: bool) -> None:
        self._connection.execute(f"BEGIN; SELECT pg_advisory_xact_lock{'' if alone else '_shared'}({_WRITERS_LOCK})")

    def end(self, *, commit: bool) -> None:
        self._connection.execute("COMMIT" if commit else "ROLLBACK")
        if not commit:
            self._column_types.clear()  # Staging tables made in this transaction are gone.

    def close(self) -> None:
        self._connection.close()

    def _tried_bulk(self, table: Table, rows: Sequence[Row]) -> bool:
        """A NUL is so rare that it is cheaper to be refused for one than to look for it."""
        self._stage(table)
        try:
            with self._connection.transaction():
                self._bulk(table, rows)
        except psycopg.DataError:
            return False
        return True

    def _bulk(self, table: Table, rows: Sequence[Row]) -> None:
        columns, staging = ", ".join(table.columns), f"staged_{table.name}"
        key = _key_of(table)
        # One statement may not change a row twice, so only the one that would have won is sent.
        winners = {key(row): row for row in (reversed(rows) if table.merge == "keep" else rows)}
        with self._connection.cursor() as cursor, cursor.copy(f"COPY {staging} FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(self._column_types[table])
            for row in winners.values():
                copy.write_row(row)
        self._connection.execute(
            f"INSERT INTO {table.name} ({columns}) SELECT * FROM {staging} ORDER BY {', '.join(table.key)}"
            f" {on_conflict(table)}; TRUNCATE {staging}"
        )

    def _stage(self, table: Table) -> None:
        if table not in self._column_types:
            select = f"SELECT {', '.join(table.columns)} FROM {table.name} LIMIT 0"
            self._connection.execute(f"CREATE TEMPORARY TABLE IF NOT EXISTS staged_{table.name} AS {select}")
            self._column_types[table] = [each.type_code for each in self._connection.execute(select).description or ()]


@functools.lru_cache(maxsize=1024)
def _translated(sql: str) -> str:
    for pattern, replacement in _TRANSLATIONS:
        sql = pattern.sub(replacement, sql)
    return sql


def _without_nul(values: Sequence[Any]) -> list[Any]:
    """PostgreSQL's text cannot hold one. Valid names never do, but reasons and foreign producers' names may."""
    return [value.replace("\0", "\ufffd") if isinstance(value, str) else value for value in values]


def _key_of(table: Table) -> "operator.itemgetter[Any]":
    return operator.itemgetter(*map(table.columns.index, table.key))


def _in_key_order(table: Table, rows: Sequence[Row]) -> list[Row]:
    """Two writers that take shared rows in one order cannot deadlock."""
    return sorted(rows, key=_key_of(table))
