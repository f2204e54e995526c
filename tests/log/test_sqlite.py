import asyncio
import contextlib
import sqlite3
import sys
import threading

import pytest

from armada_py.errors import InvalidInputError, StorageError, UnavailableError
from armada_py.events.message import Position, Record
from armada_py.log import sqlite, sqlite_file
from armada_py.log.protocol import start_of
from armada_py.log.sqlite import SqliteLog
from tests.log.reading import payloads, read, take

WRITER = """
import asyncio, pathlib, sys
from armada_py.events.message import Record
from armada_py.log.sqlite import SqliteLog

async def main(path, name, count):
    log = SqliteLog(pathlib.Path(path))
    for number in range(int(count)):
        await log.append([Record(0, f"{name} {number}".encode())])
        print(name, number, flush=True)
    await log.close()

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.db"


@pytest.fixture
async def log(path):
    log = SqliteLog(path, 3)
    yield log
    await log.close()


async def writer(path, name, count):
    return await asyncio.create_subprocess_exec(sys.executable, "-c", WRITER, path, name, str(count), stdout=-1)


def tamper(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(statement)


async def test_a_reopened_log_has_its_id_partitions_and_messages_and_is_private(log, path):
    await log.append([Record(2, b"kept")])
    await log.close()
    again = SqliteLog(path)
    assert (again.id, again.partitions, payloads(await read(again))) == (log.id, 3, {2: [b"kept"]})
    assert {each.stat().st_mode & 0o777 for each in path.parent.iterdir()} == {0o600}
    await again.close()


async def test_appends_that_wait_together_share_one_synced_commit(log):
    statements = []
    log._writer.set_trace_callback(statements.append)
    cursors = await asyncio.gather(*(log.append([Record(0, b"x")]) for _ in range(100)))
    assert statements.count("COMMIT") == 1
    assert [each[0] for each in cursors] == [message.cursor for message in await read(log)]
    assert log._writer.execute("PRAGMA synchronous").fetchone() == (2,)


async def test_the_doorbell_brings_the_appends_of_another_process(log, path, monkeypatch):
    monkeypatch.setattr(sqlite, "_UNANNOUNCED_S", 1e6)
    async with contextlib.aclosing(log.follow(start_of(log))) as batches, asyncio.timeout(30):
        following = asyncio.create_task(take(batches, 2))
        await (await writer(path, "a", 2)).communicate()
        assert payloads(await following) == {0: [b"a 0", b"a 1"]}


async def test_a_commit_that_nobody_announced_is_still_seen(log, path, monkeypatch):
    monkeypatch.setattr(sqlite, "_UNANNOUNCED_S", 0.01)
    await log.append([Record(0, b"a")])
    async with contextlib.aclosing(log.follow(start_of(log))) as batches, asyncio.timeout(30):
        await take(batches, 1)
        tamper(path, "INSERT INTO messages VALUES (2, 0, 1, x'62')")
        assert payloads(await take(batches, 1)) == {0: [b"b"]}


async def test_processes_that_write_at_once_lose_nothing(log, path):
    for process in [await writer(path, name, 40) for name in "abc"]:
        await process.communicate()
    stored = payloads(await read(log))[0]
    for name in b"abc":
        assert [each for each in stored if each[0] == name] == [b"%c %d" % (name, number) for number in range(40)]


async def test_those_who_create_a_log_at_the_same_moment_all_get_the_same_one(tmp_path):
    def create(path, together):
        together.wait()
        return SqliteLog(path)

    for number in range(15):
        path, together = tmp_path / f"{number}.db", threading.Barrier(4)
        logs = await asyncio.gather(*(asyncio.to_thread(create, path, together) for _ in range(4)))
        assert len({log.id for log in logs}) == 1
        for log in logs:
            await log.close()


async def test_what_was_acknowledged_survives_sigkill(path):
    process = await writer(path, "a", 100_000)
    acknowledged = [(await process.stdout.readline()).strip() for _ in range(20)]
    process.kill()
    acknowledged += (await process.communicate())[0].split(b"\n")[:-1]
    log = SqliteLog(path)
    await log.append([Record(0, b"after")])
    stored = payloads(await read(log))[0]
    await log.close()
    assert (stored[: len(acknowledged)], stored[-1]) == (acknowledged, b"after")


async def test_the_number_of_partitions_cannot_be_changed(log, path):
    with pytest.raises(InvalidInputError, match="has 3 partitions, which cannot be changed to 4"):
        SqliteLog(path, 4)


@pytest.mark.parametrize("partitions", [0, -1, 1025])
def test_an_impossible_number_of_partitions_creates_nothing(path, partitions):
    with pytest.raises(InvalidInputError, match="from 1 to 1024"):
        SqliteLog(path, partitions)
    assert not path.exists()


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("PRAGMA user_version = 2", "has format version 2, and this release reads version 1"),
        ("PRAGMA application_id = 7", "is a SQLite file, but not a log"),
        ("DELETE FROM log", "is damaged"),
    ],
)
async def test_a_newer_foreign_or_gutted_file_is_refused(log, path, statement, cause):
    tamper(path, statement)
    with pytest.raises(StorageError, match=cause):
        SqliteLog(path)


def test_a_file_that_is_no_database_is_refused_and_left_alone(path):
    path.write_text("my notes\n" * 100)
    with pytest.raises(StorageError, match=r"log\.db is damaged"):
        SqliteLog(path)
    assert path.read_text() == "my notes\n" * 100


async def test_damaged_pages_are_reported_when_they_are_read(log, path):
    await log.append([Record(0, b"x" * 100)] * 1000)
    await log.close()
    data = path.read_bytes()
    path.write_bytes(data[:40960] + b"\xff" * 40960 + data[81920:])
    again = SqliteLog(path)
    with pytest.raises(StorageError, match="is damaged"):
        await read(again)
    await again.close()


async def test_a_missing_head_is_an_error_unless_the_reader_is_past_it(log, path):
    await log.append([Record(1, bytes([number])) for number in range(3)])
    past = (await read(log))[1].after
    tamper(path, "DELETE FROM messages WHERE ordinal < 2")
    with pytest.raises(StorageError, match="messages 0 to 1 of partition 1 are gone"):
        await read(log, {1: Position()})
    assert payloads(await read(log, {1: past})) == {1: [b"\2"]}


async def test_a_full_disk_refuses_the_append_and_damages_nothing(log):
    await log.append([Record(0, b"before")])
    log._writer.execute("PRAGMA max_page_count = 20")
    with pytest.raises(StorageError, match="the disk is full"):
        await log.append([Record(0, b"small"), Record(0, bytes(1 << 20))])
    await log.append([Record(0, b"after")])
    assert payloads(await read(log)) == {0: [b"before", b"after"]}


async def test_a_log_that_is_kept_locked_is_unavailable(log, path, monkeypatch):
    monkeypatch.setattr(sqlite_file, "_BUSY_TIMEOUT_S", 0)
    impatient = SqliteLog(path)
    with sqlite_file.transaction(log._writer), pytest.raises(UnavailableError, match="locked"):
        await impatient.append([Record(0, b"x")])
    await impatient.close()


async def test_waiting_for_a_lock_holds_up_nothing_else_however_quick_the_disk(log, path, monkeypatch):
    monkeypatch.setattr(sqlite, "_QUICK_COMMIT_S", 1e6)
    await log.append([Record(0, b"first")])
    other = SqliteLog(path)
    with sqlite_file.transaction(other._writer):
        waiting = asyncio.create_task(log.append([Record(0, b"second")]))
        for _ in range(10):
            await asyncio.sleep(0)
        assert not waiting.done()
    await waiting
    await other.close()
    assert payloads(await read(log)) == {0: [b"first", b"second"]}


async def test_an_append_to_a_closed_log_fails_and_does_not_hang(log):
    await log.close()
    with pytest.raises(UnavailableError, match="closed"):
        await asyncio.wait_for(log.append([Record(0, b"x")]), 5)


async def test_an_unforeseen_failure_of_a_commit_reaches_its_caller(log, monkeypatch):
    monkeypatch.setattr(log, "_insert", lambda record: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await asyncio.wait_for(log.append([Record(0, b"x")]), 5)
