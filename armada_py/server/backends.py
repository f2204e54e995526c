"""Opening the log and the databases that the settings name."""

import contextlib
import re
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import msgspec

from armada_py.api.folder import DataFolder, Elsewhere
from armada_py.log.opening import file_of, open_log
from armada_py.log.protocol import Log
from armada_py.log.sqlite_file import path_in
from armada_py.server.settings import Settings
from armada_py.state.snapshot_folder import SnapshotFolder
from armada_py.views.blobs import Blobs
from armada_py.views.database import Adapter, Database, adapter_for
from armada_py.views.outputs import Outputs
from armada_py.views.projection import Projection
from armada_py.views.sqlite import Sqlite
from armada_py.views.store import Views

_PASSWORD = re.compile(r"(?<=://)([^:/@]*):[^/]*(?=@)|(?<=[?&])(?:ssl)?password=[^&]*&?")


class Backends:
    def __init__(self, folder: DataFolder, settings: Settings, *, create: bool = True) -> None:
        self.folder = folder
        self.settings = settings
        self.log_url = settings.log or str(folder.log)
        self._create = create

    @classmethod
    def of_existing(cls, folder: DataFolder, settings: Settings) -> "Backends":
        """For a command that does not start a cluster: by default, those that the folder's last server used."""
        if settings.log in (None, (last := folder.backends()).log):
            settings = msgspec.structs.replace(settings, log=last.log, db=settings.db or last.db)
        if not settings.log:
            folder.require_log()
        return cls(folder, settings, create=False)

    @property
    def are_the_folders_own(self) -> bool:
        return not self.settings.log and not self.settings.db

    @property
    def local_executor_folder(self) -> Path:
        """The executor inside `armada up` keeps its output beside the log, where a second server finds it too."""
        return DataFolder(path.parent if (path := file_of(self.log_url)) else self.folder.path).executor

    @property
    def elsewhere(self) -> Elsewhere:
        """Without the database's password, which its owner may not want on disk."""
        log, db = (
            url and str(path_in(url) or _PASSWORD.sub(r"\1", url)) for url in (self.settings.log, self.settings.db)
        )
        return Elsewhere(log, db)

    @contextlib.asynccontextmanager
    async def log(self) -> AsyncIterator[Log]:
        log = await open_log(self.log_url, self.settings.pulsar, self.settings.partitions, create=self._create)
        try:
            yield log
        finally:
            await log.close()

    def snapshots(self, log: Log) -> SnapshotFolder:
        return SnapshotFolder(self.folder.snapshots / log.id if self.settings.log else self.folder.snapshots, log.id)

    @property
    def views_adapter(self) -> Adapter:
        return adapter_for(self.settings.db or str(self.folder.views))

    def views(self, log: Log, projections: Sequence[Projection]) -> contextlib.AbstractAsyncContextManager[Views]:
        if not self.settings.db:
            self.folder.create()
        return Views.open(self.views_adapter, log.id, projections)

    @contextlib.asynccontextmanager
    async def outputs(self) -> AsyncIterator[Outputs]:
        """In a file of their own beside SQLite views, since those may be deleted at any time."""
        adapter = self.views_adapter
        if not adapter.is_shared:
            adapter = adapter_for(str(Path(adapter.name).with_name("output.db")))
        async with contextlib.aclosing(Database(adapter)) as database:
            yield Outputs(database)

    @contextlib.asynccontextmanager
    async def blobs(self) -> AsyncIterator[Blobs]:
        """The same for the inputs and results of function jobs."""
        adapter = self.views_adapter
        if not adapter.is_shared:
            adapter = Sqlite(Path(adapter.name).with_name("blobs.db"), durable=True)
        async with contextlib.aclosing(Database(adapter)) as database:
            yield Blobs(database)
