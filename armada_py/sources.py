"""Where stored data is to be had: in a file, from a server, or from the log and the database themselves."""

import contextlib
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from armada_py.api import calls
from armada_py.api.folder import DataFolder
from armada_py.client.remote import RemoteApi, Target
from armada_py.errors import InvalidInputError, StorageError
from armada_py.log.protocol import Recorded, whole
from armada_py.log.recording import open_recording
from armada_py.replay.tape import Tape, sequence_in
from armada_py.server.backends import Backends
from armada_py.server.settings import Settings


class Source:
    def __init__(self, target: Target, settings: Settings, *, is_log_named: bool, url_wins: bool) -> None:
        """A log that the caller names goes before a server, and a server that they name before a log in settings."""
        self.settings = settings
        self.target = target
        self._is_log_named = is_log_named or bool(settings.log and not url_wins)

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

    async def tape(self, file: str | None, on_damage: Callable[[str], None] | None) -> Tape:
        """A file with nothing intact is refused even with `on_damage`, since it may be no recording at all."""
        damage: list[str] = []
        async with self.recorded(file, damage.append) as recorded:
            tape = await Tape.of(recorded, Path(file).resolve() if file else None)  # noqa: ASYNC240 - as below
        for cause in damage:
            if not (tape.base or any(sequence_in(message).events for message in tape.messages())):
                raise StorageError(cause)
            if not on_damage:
                raise StorageError(f"{cause}. --salvage reads what comes before")
            on_damage(cause)
        return tape

    @contextlib.asynccontextmanager
    async def recorded(
        self, file: str | None = None, on_damage: Callable[[str], None] | None = None, *, follow: bool = False
    ) -> AsyncIterator[Recorded]:
        if file is not None and not Path(file).is_dir():  # noqa: ASYNC240 - nothing else is waiting
            if follow:
                raise InvalidInputError(
                    f"{file} is a recording, and will not grow. Follow a folder, a topic or a server"
                )
            with open_recording(Path(file)) as recording:
                yield recording.whole(on_damage)
        elif file is None and self.is_served:
            api = RemoteApi(self.target)
            async with contextlib.aclosing(api), contextlib.aclosing(api.stream(calls.ReadLog(follow))) as pages:
                first = await anext(pages)
                yield Recorded(first.partitions, first.base, (page.messages async for page in pages))
        else:
            backends = self.backends if file is None else Backends.of_existing(DataFolder(file), self.settings)
            async with backends.log() as log:
                yield await whole(log, follow=follow)
