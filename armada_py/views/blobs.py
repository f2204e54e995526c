"""The inputs and results of function jobs, kept where every server can read them.

This is no view: they are not on the log, so a rebuild leaves them alone.
"""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Sequence

from armada_py.views.database import Database, marks, values

MIGRATIONS = (
    (
        """CREATE TABLE blobs (
            owner TEXT NOT NULL, name TEXT NOT NULL, piece INTEGER NOT NULL, last_piece INTEGER NOT NULL,
            stored_ns BIGINT NOT NULL, data BLOB NOT NULL,
            PRIMARY KEY (owner, name, piece))""",
    ),
)


class Blobs:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._is_migrated = False
        # SQLite has no queue for its lock: a writer that finds it taken sleeps.
        self._turn = contextlib.nullcontext() if database.adapter.is_shared else asyncio.Lock()

    async def put(self, owner: str, pieces: Sequence[tuple[str, int, int, bytes]]) -> None:
        """Each is a name, a piece's number, the last piece's number and the bytes. Returns once they are durable."""
        now_ns = time.time_ns()
        if rows := [(owner, name, number, last, now_ns, data) for name, number, last, data in pieces]:
            await self._change(f"INSERT INTO blobs {values(len(rows), 6)} ON CONFLICT DO NOTHING", *rows)

    async def get(self, owner: str, name: str, number: int) -> tuple[int, bytes] | None:
        """The last piece's number, and this piece's bytes."""
        await self._migrate()
        sql = "SELECT last_piece, data FROM blobs WHERE owner = ? AND name = ? AND piece = ?"
        return next(((last, data) for last, data in await self._database.query(sql, (owner, name, number))), None)

    async def delete(self, owner: str, names: Sequence[str]) -> None:
        if names:
            await self._change(f"DELETE FROM blobs WHERE owner = ? AND name IN ({marks(len(names))})", [owner], names)

    async def older_than(self, before_ns: int) -> list[tuple[str, str]]:
        """Owners and names."""
        if not await self._database.call(lambda connection: connection.has_table("blobs")):
            return []
        sql = "SELECT owner, name FROM blobs GROUP BY owner, name HAVING max(stored_ns) < ?"
        return [(owner, name) for owner, name in await self._database.query(sql, (before_ns,))]

    async def _change(self, sql: str, *parameters: Sequence[object]) -> None:
        await self._migrate()
        async with self._turn:
            # As a query, its bytes go to PostgreSQL as they are, and not spelt out in the statement.
            await self._database.query(f"{sql} RETURNING piece", list(itertools.chain(*parameters)))

    async def _migrate(self) -> None:
        """On first use, since most clusters never need this table."""
        if not self._is_migrated:
            await self._database.migrate({"the store of functions and results": MIGRATIONS})
            self._is_migrated = True
