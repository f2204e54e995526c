"""What the log commands work on: a file, a server, or the log and the database themselves."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from armada_py.api import calls
from armada_py.api.folder import DataFolder
from armada_py.cli.settings import settings_from
from armada_py.client.remote import RemoteApi, Target
from armada_py.errors import InvalidInputError
from armada_py.log.protocol import Recorded, whole
from armada_py.log.recording import open_recording
from armada_py.server.backends import Backends


class Source:
    def __init__(self, url: str | None, data: str | None, config: str | None, **flags: str | None) -> None:
        """`flags` are `--log`, `--db` and `--pulsar-admin`."""
        self.settings = settings_from(config, flags)
        self.target = Target(url, None, data)
        self._is_log_named = bool(flags.get("log") or (self.settings.log and not url))

    @property
    def is_served(self) -> bool:
        """Whether to ask a server. A running one has the credentials for its own log, which we may lack."""
        target = self.target
        return not self._is_log_named and bool(
            target.address or (target.folder.backends().log and target.folder.address())
        )

    @property
    def backends(self) -> Backends:
        return Backends.of_existing(self.target.folder, self.settings)

    @property
    def own_backends(self) -> Backends:
        """For a command that deletes. With a server named, falling back to the default folder would be a trap."""
        if self.target.address and not self._is_log_named:
            raise InvalidInputError(
                "this works on the log and the database, not on a server. Give --data, or --log and --db"
            )
        return self.backends

    @contextlib.asynccontextmanager
    async def recorded(self, file: str | None = None) -> AsyncIterator[Recorded]:
        if file is not None and not Path(file).is_dir():  # noqa: ASYNC240 - nothing else is waiting
            with open_recording(Path(file)) as recording:
                yield recording.whole()
        elif file is None and self.is_served:
            api = RemoteApi(self.target)
            async with contextlib.aclosing(api), contextlib.aclosing(api.stream(calls.ReadLog())) as pages:
                first = await anext(pages)
                yield Recorded(first.partitions, first.base, (page.messages async for page in pages))
        else:
            backends = self.backends if file is None else Backends.of_existing(DataFolder(file), self.settings)
            async with backends.log() as log:
                yield await whole(log)
