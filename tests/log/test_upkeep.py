"""Export, import, trim and prune on both kinds of log, and what each leaves for a replay."""

import asyncio
import time
import uuid

import msgspec
import pytest

from armada_py.api.folder import DataFolder
from armada_py.errors import InvalidInputError, NotFoundError, StorageError
from armada_py.events import EventSequence, build
from armada_py.events.message import Record
from armada_py.log.follower import Follower
from armada_py.log.protocol import whole
from armada_py.log.pulsar.log import PulsarLog
from armada_py.log.pulsar_settings import PulsarSettings
from armada_py.log.recording import export, open_recording
from armada_py.server.backends import Backends
from armada_py.server.settings import Settings
from armada_py.server.upkeep import import_log, prune_views, rebuild_views, trim_log
from armada_py.state.fold import time_of
from armada_py.views import ingester
from armada_py.views.projection import installed_projections
from tests.histories import PARTITIONS, plausible, records, state_after, value_of
from tests.pulsar.outside import stored
from tests.replay.tapes import replay
from tests.rigs.fixtures import needs

HISTORY = plausible(1)
TIMES_NS = [max(map(time_of, EventSequence.FromString(each.payload).events)) for each in HISTORY]
MIDWAY_NS, END_NS = TIMES_NS[len(TIMES_NS) // 2], max(TIMES_NS) + 1
ODDITIES = [Record(0, b"\xff"), Record(1, b""), *records(HISTORY[-2:])]
"""One that does not decode, an empty one, and repeats."""


@pytest.fixture(autouse=True)
def _just_after_the_history(monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: END_NS)


@pytest.fixture
def new(request, tmp_path):
    """Makes the backends of a log that does not exist yet."""

    def make(kind, **settings):
        name = uuid.uuid4().hex[:12]
        if kind == "pulsar":
            admin = PulsarSettings(admin=request.getfixturevalue("pulsar_admin"))
            settings = {"log": f"{needs('pulsar')}/{name}", "pulsar": admin, "db": f"{tmp_path}/{name}.db"} | settings
        (folder := DataFolder(tmp_path / name)).create()
        return Backends(folder, Settings(**settings))

    return make


@pytest.fixture(params=["sqlite", "pulsar"])
async def kept(request, new):
    return await filled(new(request.param, partitions=PARTITIONS))


async def filled(backends):
    async with backends.log() as log:
        await log.append(records(HISTORY) + ODDITIES)
    return backends


async def exported(backends):
    path = backends.folder.path / "export"
    async with backends.log() as log:
        with path.open("wb") as file:
            await export(await whole(log), file)
    return path


def contents(path):
    with open_recording(path) as recording:
        return recording.base, sorted(map(msgspec.structs.astuple, recording.messages()))


async def state_of(backends):
    async with backends.log() as log:
        await (follower := await Follower.restore(log)).read_to_end()
    control, partitions = value_of(follower.state)
    return control, [each | {"cursor": b""} for each in partitions]


async def replayed(backends):
    async with backends.log() as log:
        return (await replay(await whole(log))).jobs


async def listed(backends):
    """The ids in the views."""
    async with backends.log() as log, backends.views(log, installed_projections()) as views:
        rows = await views.database.query("SELECT job_id FROM jobs WHERE duplicate_of = ''")
    return {job_id for (job_id,) in rows}


def ids_of(jobs):
    return {job.job_id for job in jobs}


@pytest.mark.parametrize("is_trimmed", [False, True])
async def test_a_log_goes_to_pulsar_and_back_with_the_same_messages_and_state(new, is_trimmed):
    first, topic, last = await filled(new("sqlite", partitions=PARTITIONS)), new("pulsar"), new("sqlite")
    state = await state_of(first)
    count = len(HISTORY) + len(ODDITIES) - (await trim_log(first, MIDWAY_NS) if is_trimmed else 0)
    assert await import_log(topic, await exported(first)) == await import_log(last, await exported(topic)) == count
    assert contents(await exported(first)) == contents(await exported(topic)) == contents(await exported(last))
    assert state == await state_of(topic) == await state_of(last)
    assert await replayed(first) == await replayed(topic) == await replayed(last)
    keys = [
        (each.partition_key(), EventSequence.FromString(each.data()).job_set_name) for each in stored(topic.log_url, 2)
    ]
    assert keys
    assert all(key == job_set for key, job_set in keys)


async def test_an_import_refuses_a_log_that_is_not_empty_even_if_all_of_it_was_trimmed(kept):
    file, state = await exported(kept), await state_of(kept)
    for _ in range(2):
        with pytest.raises(InvalidInputError, match="is not empty"):
            await import_log(kept, file)
        assert await state_of(kept) == state
        await trim_log(kept, END_NS)


async def test_a_damaged_file_makes_no_topic(new):
    file, topic = await exported(await filled(new("sqlite"))), new("pulsar")
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(StorageError, match="cut short"):
        await import_log(topic, file)
    with pytest.raises(NotFoundError):
        await state_of(Backends.of_existing(topic.folder, topic.settings))


async def test_nobody_can_use_a_topic_during_an_import_or_after_one_that_was_cut_short(new, monkeypatch):
    file, topic, halfway = await exported(await filled(new("sqlite"))), new("pulsar"), asyncio.Event()
    append = PulsarLog.append

    async def append_some_and_stall(log, batch):
        await append(log, batch[:10])
        halfway.set()
        await asyncio.Event().wait()

    monkeypatch.setattr(PulsarLog, "append", append_some_and_stall)
    importing = asyncio.create_task(import_log(topic, file))
    await halfway.wait()
    for _ in range(2):
        with pytest.raises(StorageError, match="has not finished"):
            await state_of(topic)
        importing.cancel()
        await asyncio.wait([importing])


async def test_a_trim_keeps_the_state_and_costs_replay_the_jobs_that_ended_before_the_cut(kept):
    state, jobs = await state_of(kept), await replayed(kept)
    recent = [each for each, at_ns in zip(HISTORY, TIMES_NS, strict=True) if at_ns >= MIDWAY_NS]
    cuts = {each.partition: each.ordinal for each in reversed(recent)}
    old = [each for each in HISTORY if each.ordinal < cuts[each.partition]]
    later = {job_id for each in HISTORY if each not in old for job_id in submitted_in(each)}
    live = {job_id for partition in state_after(old).partitions for job_id in partition.jobs}
    left = [job for job in jobs if job.job_id in live | later]
    assert 0 < len(left) < len(jobs)

    assert (await trim_log(kept, MIDWAY_NS), await trim_log(kept, MIDWAY_NS)) == (len(old), 0)
    assert (await state_of(kept), await replayed(kept), await listed(kept)) == (state, left, ids_of(jobs))
    await rebuild_views(kept)
    assert await listed(kept) == ids_of(left)


def submitted_in(message):
    return [event.submitJob.job_id for event in EventSequence.FromString(message.payload).events]


async def test_a_trim_stops_short_of_what_the_clusters_views_have_not_read(new, postgres_url, capsys):
    backends = await filled(new("pulsar", partitions=PARTITIONS, db=postgres_url))
    assert await trim_log(backends, END_NS) == 0
    assert "a view has not read yet" in capsys.readouterr().err
    async with backends.log() as log, backends.views(log, installed_projections()) as views:
        await ingester.catch_up(views, log)
        await log.append([Record(0, build.control([build.cancel_set()], 1).SerializeToString())])
        assert await trim_log(backends, END_NS) == len(HISTORY) + len(ODDITIES)
        await ingester.catch_up(views, log)
    assert await trim_log(backends, END_NS) == 1


async def test_pruning_costs_replay_nothing(kept):
    state, jobs = await state_of(kept), await replayed(kept)
    assert await prune_views(kept, END_NS) >= sum(job.state.ended for job in jobs) > 0
    assert await listed(kept) == ids_of(job for job in jobs if not job.state.ended)
    assert (await state_of(kept), await replayed(kept)) == (state, jobs)
    await rebuild_views(kept)
    assert await listed(kept) == ids_of(jobs)


@pytest.mark.parametrize("command", [trim_log, prune_views])
async def test_nothing_is_deleted_unless_the_logs_views_are_named(tmp_path, command):
    with pytest.raises(InvalidInputError, match="name this log's views too"):
        await command(Backends(DataFolder(tmp_path / "data"), Settings(log=str(tmp_path / "log.db"))), END_NS)
