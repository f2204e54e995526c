"""The output that executors upload, kept where every server can read it.

This is no view: output is not on the log, so a rebuild leaves it alone.
"""

from collections.abc import Sequence

import msgspec

from armada_py.views.database import Connection, Database, marks
from armada_py.views.projection import without_nul

Frames = list[tuple[int, bytes]]

_MIGRATIONS = (
    (
        # Offsets are those of the executor's own file, and each piece begins where the one before ends.
        """CREATE TABLE outputs (
            run_id TEXT NOT NULL, first_offset BIGINT NOT NULL, next_offset BIGINT NOT NULL, frames BLOB NOT NULL,
            PRIMARY KEY (run_id, first_offset))""",
    ),
)
_END = "SELECT next_offset FROM outputs WHERE run_id = ? ORDER BY first_offset DESC LIMIT 1"
_FROM = "SELECT next_offset, frames FROM outputs WHERE run_id = ? AND first_offset >= ? ORDER BY first_offset LIMIT ?"
_LAST = "SELECT next_offset, frames FROM outputs WHERE run_id = ? ORDER BY first_offset DESC LIMIT 1"
_PIECES_PER_READ = 8


class Outputs:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._is_migrated = False

    async def put(self, run_id: str, offset: int, next_offset: int, frames: Frames) -> int:
        """Adds a piece if it is the next. Returns where what is stored ends, which is where to go on from."""
        [run_id] = without_nul([run_id])

        def add(connection: Connection) -> int:
            if next_offset > offset == _end(connection, run_id):
                piece = (run_id, offset, next_offset, msgspec.msgpack.encode(frames))
                connection.change("INSERT INTO outputs VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", piece)
            return _end(connection, run_id)

        await self._migrate()
        return await self._database.call(add)

    async def read(self, run_id: str, offset: int) -> tuple[Frames, int]:
        await self._migrate()
        pieces = await self._database.query(_FROM, (run_id, offset, _PIECES_PER_READ))
        frames = [frame for _, data in pieces for frame in msgspec.msgpack.decode(data, type=Frames)]
        return frames, pieces[-1][0] if pieces else offset

    async def last_piece(self, run_id: str) -> tuple[Frames, int]:
        await self._migrate()
        for end, data in await self._database.query(_LAST, without_nul([run_id])):
            return msgspec.msgpack.decode(data, type=Frames), end
        return [], 0

    async def delete(self, run_ids: Sequence[str]) -> None:
        """It makes no table, since that would wait for the lock that pruning holds."""

        def delete(connection: Connection) -> None:
            if connection.has_table("outputs"):
                connection.change(f"DELETE FROM outputs WHERE run_id IN ({marks(len(run_ids))})", without_nul(run_ids))

        if run_ids:
            await self._database.call(delete)

    async def _migrate(self) -> None:
        """On first use, since a single machine never needs this table."""
        if not self._is_migrated:
            await self._database.migrate({"the stored output": _MIGRATIONS})
            self._is_migrated = True


def _end(connection: Connection, run_id: str) -> int:
    return next((int(row[0]) for row in connection.query(_END, (run_id,))), 0)
