"""The projections' rows, and how far into the log each has got."""

import asyncio
import contextlib
import itertools
import os
from collections.abc import AsyncIterator, Callable, Sequence

from armada_py import logs
from armada_py.errors import InvalidInputError
from armada_py.events.message import Position
from armada_py.log.sqlite_file import DamagedFileError, delete_file
from armada_py.views.database import Adapter, Connection, Database, values
from armada_py.views.projection import Projection, Write
from armada_py.views.sqlite import Sqlite

Positions = dict[tuple[str, int], Position]
"""By projection and partition. One that is missing is at the start."""
Moves = dict[tuple[str, int], tuple[int, Position]]
"""For each, the ordinal that it is at and the position that it goes to."""

_MIGRATIONS = (
    (
        """CREATE TABLE positions (
            projection TEXT NOT NULL, log_partition INTEGER NOT NULL, log_id TEXT NOT NULL,
            ordinal BIGINT NOT NULL, log_cursor BLOB NOT NULL,
            PRIMARY KEY (projection, log_partition))""",
        "CREATE TABLE views_id (only_row INTEGER PRIMARY KEY, id TEXT NOT NULL)",
    ),
)
_BEGIN = "INSERT INTO positions (projection, log_partition, log_id, ordinal, log_cursor) {} ON CONFLICT DO NOTHING"
_MOVE = (
    "UPDATE positions SET ordinal = column4, log_cursor = column5 FROM ({}) AS moves"
    " WHERE projection = column1 AND log_partition = column2 AND log_id = column3 AND ordinal = column6"
)
_MOVES_PER_STATEMENT = 500


class OvertakenError(Exception):
    """A position was not where the writer thought: another has written these events, or rebuilt the views."""


class ForeignViewsError(InvalidInputError):
    """The rows were made from another log."""


class Views:
    def __init__(self, database: Database, views_id: str, log_id: str, projections: Sequence[Projection]) -> None:
        self.database = database
        self.id = views_id
        """Tells these views from any others. An address cannot: `localhost` is another server on every host."""
        self.projections = projections
        self._log_id = log_id

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, adapter: Adapter, log_id: str, projections: Sequence[Projection]) -> AsyncIterator["Views"]:
        """Migrates them. A damaged file is begun again."""
        schemas = {"positions": _MIGRATIONS, **{f"the {each.name} view": each.migrations for each in projections}}
        async with contextlib.aclosing(Database(adapter)) as database:
            try:
                await database.migrate(schemas)
            except DamagedFileError as error:
                assert isinstance(adapter, Sqlite)
                logs.warning("rebuilding the views from the log", cause=str(error))
                delete_file(adapter.path)
                await database.migrate(schemas)
            yield cls(database, await database.call(_id_of), log_id, projections)

    async def positions(self) -> Positions:
        """Of every projection that has rows here, ours or not."""
        rows = await self.database.query("SELECT projection, log_partition, log_id, ordinal, log_cursor FROM positions")
        ours = {projection.name for projection in self.projections}
        if any(log_id != self._log_id for name, _, log_id, _, _ in rows if name in ours):
            raise ForeignViewsError(
                f"{self.database.adapter.name} holds the views of another log. Check --log and --db,"
                " or replace those views with `armada views rebuild`"
            )
        return {(row[0], row[1]): Position(row[3], row[4]) for row in rows if row[2] == self._log_id}

    async def commit(self, writes: Sequence[Write], moves: Moves, on_sent: Callable[[], None] = lambda: None) -> None:
        """Stores rows and positions, or neither. Since each position must be where it was, no event counts twice.

        `on_sent` is called once the rest of the work is the database's.
        """
        loop = asyncio.get_running_loop()
        steps = [(*unit, self._log_id, to.ordinal, to.cursor, at) for unit, (at, to) in sorted(moves.items())]
        first = [step[:-1] for step in steps if not step[-1]]
        later = [step for step in steps if step[-1]]

        def move(connection: Connection) -> None:
            for template, rows in ((_BEGIN, first), (_MOVE, later)):
                for start in range(0, len(rows), _MOVES_PER_STATEMENT):
                    some = rows[start : start + _MOVES_PER_STATEMENT]
                    sql = template.format(values(len(some), len(some[0])))
                    if connection.change(sql, list(itertools.chain.from_iterable(some))) != len(some):
                        raise OvertakenError
            loop.call_soon_threadsafe(on_sent)

        # Writers of different partitions add to the same rows, so those are locked last, just before the commit.
        await self.database.write(move, sorted(writes, key=lambda write: write[0].merge == "add"))

    async def clear(self) -> None:
        def clear_all(connection: Connection) -> None:
            for projection in self.projections:
                for table in projection.tables:
                    connection.change(f"DELETE FROM {table.name}")
                connection.change("DELETE FROM positions WHERE projection = ?", (projection.name,))

        await self.database.write(clear_all, alone=True)


def _id_of(connection: Connection) -> str:
    while not (rows := connection.query("SELECT id FROM views_id")):
        connection.change("INSERT INTO views_id VALUES (1, ?) ON CONFLICT DO NOTHING", (os.urandom(16).hex(),))
    return str(rows[0][0])
