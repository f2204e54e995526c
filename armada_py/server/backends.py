"""Opening the log and the databases that the settings name."""

import contextlib
import re
from collections.abc import AsyncIterator, Sequence

import msgspec

from armada_py.api.folder import DataFolder, Elsewhere
from armada_py.errors import NotFoundError
from armada_py.log.opening import file_of, open_log
from armada_py.log.protocol import Log
from armada_py.log.sqlite_file import path_in
from armada_py.server.settings import Settings
from armada_py.state.snapshot_folder import SnapshotFolder
from armada_py.views.database import Adapter, Database, adapter_for
from armada_py.views.outputs import Outputs
from armada_py.views.projection import Projection
from armada_py.views.store import Views

_PASSWORD = re.compile(r"(?<=://)([^:/@]*):[^/]*(?=@)|(?<=[?&])password=[^&]*&?")


class Backends:
    def __init__(self, folder: DataFolder, settings: Settings) -> None:
        self.folder = folder
        self.settings = settings
        self.log_url = settings.log or str(folder.log)

    @classmethod
    def of_existing(cls, folder: DataFolder, settings: Settings) -> "Backends":
        """For a command that does not start a cluster: by default, those that the folder's last server used."""
        if settings.log in (None, (last := folder.backends()).log):
            settings = msgspec.structs.replace(settings, log=last.log, db=settings.db or last.db)
        backends = cls(folder, settings)
        if not backends.settings.log:
            folder.require_log()
        elif (path := file_of(backends.log_url)) and not path.exists():
            raise NotFoundError(f"there is no log at {path}")
        return backends

    @property
    def are_the_folders_own(self) -> bool:
        return not self.settings.log and not self.settings.db

    def remember(self) -> None:
        """Without the database's password, which its owner may not want on disk."""
        log, db = (
            url and str(path_in(url) or _PASSWORD.sub(r"\1", url)) for url in (self.settings.log, self.settings.db)
        )
        self.folder.remember(Elsewhere(log, db))

    @contextlib.asynccontextmanager
    async def log(self) -> AsyncIterator[Log]:
        log = await open_log(self.log_url, self.settings.pulsar, self.settings.partitions)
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
            adapter = adapter_for(
                f"{adapter.name.removesuffix('.db')}-output.db" if self.settings.db else str(self.folder.outputs)
            )
        async with contextlib.aclosing(Database(adapter)) as database:
            yield Outputs(database)
