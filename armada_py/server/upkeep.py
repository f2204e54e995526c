"""An operator's work on stored data: importing, trimming, pruning and rebuilding."""

import contextlib
import os
import time
from pathlib import Path

from google.protobuf.message import DecodeError

from armada_py import logs
from armada_py.api.blob_calls import inputs_of, job_of_result
from armada_py.api.folder import DataFolder
from armada_py.errors import ArmadaError, InvalidInputError, StorageError
from armada_py.events import EventSequence
from armada_py.events.build import NS_PER_S
from armada_py.events.message import Message, Position, Record
from armada_py.executor.output import output_path
from armada_py.log.follower import state_at
from armada_py.log.opening import file_of
from armada_py.log.protocol import Base, Log, whole
from armada_py.log.recording import Recording, open_recording
from armada_py.log.sqlite import SqliteLog
from armada_py.log.sqlite_file import delete_file, naming_errors
from armada_py.server.backends import Backends
from armada_py.state import snapshot
from armada_py.state.fold import fold, time_of
from armada_py.views import ingester, pruning
from armada_py.views.blobs import Blobs
from armada_py.views.database import Database
from armada_py.views.projection import installed_projections
from armada_py.views.queries import JobFilter, Queries

_MOST_CLOCK_SKEW_NS = 24 * 3600 * NS_PER_S


async def import_log(backends: Backends, file: Path) -> int:
    """Makes the recording the log, which must be empty. Returns the number of messages."""
    if path := file_of(backends.log_url):
        with contextlib.ExitStack() as stack:
            recording = stack.enter_context(open_recording(file))
            if not backends.settings.log:
                backends.folder.create()
                stack.enter_context(backends.folder.held())
            return await _import_file(path, recording)
    return await _import_topic(backends, file)


async def trim_log(backends: Backends, before_ns: int) -> int:
    """Replaces the messages from before then with a snapshot. Returns how many went.

    It stops short of any message that some view lacks, so every ingester can carry on.
    """
    _require_known_views(backends)
    async with backends.log() as log, backends.views(log, installed_projections()) as views:
        if not views.database.adapter.is_shared:
            await ingester.catch_up(views, log, backends.snapshots(log))
        positions = await views.positions()
        names = {name for name, _ in positions} or {projection.name for projection in views.projections}
        slowest = {
            index: min((positions.get((name, index), Position()).ordinal, name) for name in names)
            for index in range(log.partitions)
        }
        state = state_at(await log.base(), log.partitions)
        cutting, lagging, count = set(slowest), set(), 0
        # One message with an absurd date must not hold its partition for ever.
        recent_ns = range(before_ns, time.time_ns() + _MOST_CLOCK_SKEW_NS)
        async with contextlib.aclosing(log.read(state.positions)) as batches:
            while cutting and (batch := await anext(batches, None)):
                for message in (each for each in batch if each.partition in cutting):
                    lacked, view = slowest[message.partition]
                    if _time_of(message) in recent_ns:
                        cutting.remove(message.partition)
                    elif message.ordinal >= lacked:
                        cutting.remove(message.partition)
                        lagging.add(view)
                    else:
                        fold(state, message)
                        count += 1
        if lagging:
            logs.warning("keeping old messages that a view has not read yet", views=" ".join(sorted(lagging)))
        if count:
            await log.trim(Base(state.positions, snapshot.encode(state, log.id)))
        return count


async def prune_views(backends: Backends, before_ns: int) -> int:
    """Deletes the jobs that ended before then, with their output. Returns how many went."""
    _require_known_views(backends)
    async with (
        backends.log() as log,
        backends.views(log, installed_projections()) as views,
        backends.outputs() as outputs,
    ):

        async def delete_output(run_ids: list[str]) -> None:
            await outputs.delete(run_ids)
            for run_id in run_ids:
                output_path(backends.local_executor_folder, run_id).unlink(missing_ok=True)

        count = await pruning.prune(views, log, backends.snapshots(log), before_ns, delete_output)
        async with backends.blobs() as blobs:
            await _prune_blobs(blobs, views.database, before_ns)
        return count


async def rebuild_views(backends: Backends) -> int:
    """Returns the number of jobs. A file that nobody is using is begun anew, which mends one that will not open."""
    if not backends.settings.db:
        _delete_unless_used(backends.folder)
    async with backends.log() as log, backends.views(log, installed_projections()) as views:
        await ingester.rebuild(views, log)
        return sum((await Queries(views.database).counts(JobFilter())).values())


async def _prune_blobs(blobs: Blobs, views: Database, before_ns: int) -> None:
    """Deletes the old ones that belong to no job in the views. Their submitters have died, or lost their server."""
    if not (old := await blobs.older_than(before_ns)):
        return
    needed, after = set[str](), b""
    while shapes := await views.query(
        "SELECT digest, data FROM shapes WHERE digest > ? ORDER BY 1 LIMIT 1000", [after]
    ):
        needed.update(name for _, shape in shapes for name in inputs_of(shape))
        after = shapes[-1][0]
    for owner, name in old:
        if name not in needed and not await views.query("SELECT 1 FROM jobs WHERE job_id = ?", [job_of_result(name)]):
            await blobs.delete(owner, [name])


def _require_known_views(backends: Backends) -> None:
    """Otherwise we would make views of our own, in whichever folder is the default, and disregard the cluster's."""
    if backends.settings.log and not backends.settings.db and backends.folder.backends().log != backends.elsewhere.log:
        raise InvalidInputError("name this log's views too: give --db, or its server's folder with --data")


def _delete_unless_used(folder: DataFolder) -> None:
    folder.create()
    with folder.views_to_ourselves() as ours:
        if ours:
            delete_file(folder.views)


async def _import_file(path: Path, recording: Recording) -> int:
    """Whole or not at all."""
    if path.exists():  # noqa: ASYNC240 - nothing else is waiting
        existing = SqliteLog(path)
        try:
            await _require_empty(existing, f"the log in {path.parent}", "Import into a new folder")
        finally:
            await existing.close()
    staged = path.with_name(f"importing-{path.name}")
    delete_file(staged)
    try:
        log = SqliteLog(staged, recording.partitions)
        try:
            count = await _fill(log, recording)
            log.checkpoint()
        finally:
            await log.close()
        delete_file(path)
        with naming_errors(path):
            staged.replace(path)
            descriptor = os.open(path.parent, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)
    finally:
        delete_file(staged)
    return count


async def _import_topic(backends: Backends, file: Path) -> int:
    """A topic cannot be filled aside and swapped in, so the whole file is checked before any of it is published."""
    from armada_py.log.pulsar.log import PulsarLog

    with open_recording(file) as recording:
        if not file.is_file():  # noqa: ASYNC240 - nothing else is waiting
            raise InvalidInputError(f"{file} can be read only once, and an import into a topic reads it twice")
        count = sum(1 for _ in recording.messages())
    with open_recording(file) as recording:
        log = await PulsarLog.open(backends.log_url, backends.settings.pulsar, recording.partitions, create=True)
        try:
            await _require_empty(log, "the topic", "Import into a new topic")
            async with log.importing():
                await _fill_topic(log, recording, count)
        finally:
            await log.close()
    return count


async def _fill_topic(log: Log, recording: Recording, count: int) -> None:
    try:
        await _fill(log, recording)
        # A send that the client repeated by itself, or another writer's, would shift every ordinal after it.
        if (stored := sum([len(batch) async for batch in (await whole(log)).batches])) != count:
            raise StorageError(f"the topic has {stored:,} messages, and the file {count:,}")
    except ArmadaError as error:
        raise StorageError(f"{error}. This topic is not a whole copy: import into a new one") from error


async def _require_empty(log: Log, name: str, advice: str) -> None:
    if any((await log.ends()).values()) or await log.base():
        raise InvalidInputError(f"{name} is not empty. {advice}")


async def _fill(log: Log, recording: Recording) -> int:
    count = 0
    if recording.base:
        await log.trim(recording.base)
    async for batch in recording.whole().batches:
        await log.append([Record(each.partition, each.payload, _decoded(each).job_set_name) for each in batch])
        count += len(batch)
    return count


def _time_of(message: Message) -> int:
    return max(map(time_of, _decoded(message).events), default=0)


def _decoded(message: Message) -> EventSequence:
    try:
        return EventSequence.FromString(message.payload)
    except DecodeError:
        return EventSequence()
