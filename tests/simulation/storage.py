"""What the roles open when they start: the log, one SQLite database in memory for all of them, and their snapshots."""

import contextlib
import sqlite3

from armada_py.errors import UnavailableError
from armada_py.state import snapshot
from armada_py.state.snapshot_folder import KEPT, SnapshotFolder
from armada_py.views.sqlite import SqliteConnection
from armada_py.views.store import Views
from tests.simulation.broker import FaultyLog


class Database(SqliteConnection):
    """Both the adapter and its one connection. A transaction is one step of the simulation, so none overlap."""

    name = "the simulated database"
    is_shared = True

    def __init__(self, fails=lambda: False):
        self._connection = sqlite3.connect(":memory:", isolation_level=None)
        self._patterns = {}
        self._fails = fails

    def connect(self):
        return self

    def naming_errors(self):
        return contextlib.nullcontext()

    def commit(self):
        if self._fails():
            raise UnavailableError("the connection was lost before the commit")
        super().commit()
        if self._fails():
            raise UnavailableError("the connection was lost after the commit")

    def close(self):
        self._connection.rollback()

    def destroy(self):
        self._connection.close()

    def empty(self, projections):
        for name in filter(self.has_table, ["positions", *_tables(projections)]):
            self.change(f"DELETE FROM {name}")

    def rows(self, projections):
        return {name: set(self.query(f"SELECT * FROM {name}")) for name in _tables(projections)}


def _tables(projections):
    return [table.name for projection in projections for table in projection.tables]


class Snapshots(SnapshotFolder):
    def __init__(self, note):
        super().__init__(None, FaultyLog.id)
        self._kept = {}
        self._note = note

    def load(self, ends, usable):
        states = (snapshot.decode(self._kept[name])[0] for name in sorted(self._kept, reverse=True)[:KEPT])
        if state := next(filter(usable, states), None):
            self._note("a start from a snapshot")
        return state

    def save(self, name, content):
        self._kept[name] = content


class Folder:
    """A data folder that holds no files."""

    def __init__(self, path):
        self.executors = path

    def create(self, *_):
        pass

    def ensure_token(self, _given):
        return "never presented"

    remember = announce = create
    held = using_views = staticmethod(contextlib.nullcontext)


class Backends:
    are_the_folders_own = False
    elsewhere = None
    outputs = blobs = staticmethod(contextlib.nullcontext)

    def __init__(self, world, folder, settings):
        self._world, self.folder, self.settings = world, folder, settings

    @contextlib.asynccontextmanager
    async def log(self):
        log = FaultyLog(self._world)
        try:
            yield log
        finally:
            await log.close()

    def snapshots(self, _log):
        return self._world.kernel.current.host.snapshots

    def views(self, log, projections):
        return Views.open(self._world.database, log.id, projections)
