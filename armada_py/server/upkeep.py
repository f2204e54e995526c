"""Work on a data folder that needs its server to be stopped."""

import contextlib
import os

from armada_py.api.folder import DataFolder
from armada_py.errors import InvalidInputError
from armada_py.events.message import Record
from armada_py.log.recording import Recording
from armada_py.log.sqlite import SqliteLog
from armada_py.log.sqlite_file import delete_file, naming_errors
from armada_py.server.core import holding_views, open_core
from armada_py.views.queries import JobFilter


async def import_log(folder: DataFolder, recording: Recording) -> int:
    """Makes the recording the folder's log, whole or not at all. Returns the number of messages."""
    folder.create()
    with folder.held():
        await _require_no_messages(folder)
        staged = folder.log.with_name("importing.db")
        delete_file(staged)
        try:
            count = await _fill(SqliteLog(staged, recording.partitions), recording)
            delete_file(folder.log)
            with naming_errors(folder.log):
                staged.replace(folder.log)
                descriptor = os.open(folder.path, os.O_RDONLY)
                os.fsync(descriptor)
                os.close(descriptor)
        finally:
            delete_file(staged)
    return count


async def rebuild_views(folder: DataFolder) -> int:
    """Begins with a new file, so it also mends views that will not open. Returns the number of jobs."""
    folder.require_log()
    async with holding_views(folder):
        delete_file(folder.views)
        async with open_core(folder) as core:
            return sum((await core.queries.counts(JobFilter())).values())


async def _require_no_messages(folder: DataFolder) -> None:
    if folder.log.exists():
        log = SqliteLog(folder.log)
        try:
            if any((await log.ends()).values()):
                raise InvalidInputError(f"the log in {folder} is not empty. Import into a new folder")
        finally:
            await log.close()


async def _fill(log: SqliteLog, recording: Recording) -> int:
    count = 0
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(log.close)
        async for batch in recording.batches():
            await log.append([Record(message.partition, message.payload) for message in batch])
            count += len(batch)
        log.checkpoint()
    return count
