"""Where the log commands read messages from: a file, a data folder or a server."""

import contextlib
from collections.abc import AsyncIterable, AsyncIterator
from pathlib import Path

from armada_py.api import calls
from armada_py.api.folder import DataFolder
from armada_py.client.remote import RemoteApi, Target
from armada_py.events.message import Message
from armada_py.log.protocol import start_of
from armada_py.log.recording import open_recording
from armada_py.log.sqlite import SqliteLog

Source = tuple[int, AsyncIterable[list[Message]]]
"""A log's number of partitions, and its messages."""


def messages_from(
    file: str | None, url: str | None, data: str | None
) -> contextlib.AbstractAsyncContextManager[Source]:
    if file is not None:
        return _of_folder(DataFolder(file)) if Path(file).is_dir() else _of_file(Path(file))
    target = Target(url, None, data)
    return _of_server(target) if target.address else _of_folder(target.folder)


@contextlib.asynccontextmanager
async def _of_file(path: Path) -> AsyncIterator[Source]:
    with open_recording(path) as recording:
        yield recording.partitions, recording.batches()


@contextlib.asynccontextmanager
async def _of_folder(folder: DataFolder) -> AsyncIterator[Source]:
    folder.require_log()
    log = SqliteLog(folder.log)
    try:
        yield log.partitions, log.read(start_of(log))
    finally:
        await log.close()


@contextlib.asynccontextmanager
async def _of_server(target: Target) -> AsyncIterator[Source]:
    async with contextlib.aclosing(RemoteApi(target)) as api, contextlib.aclosing(api.stream(calls.ReadLog())) as pages:
        yield (await anext(pages)).partitions, (page.messages async for page in pages)
