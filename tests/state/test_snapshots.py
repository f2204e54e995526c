import pytest

from armada_py.errors import StorageError
from armada_py.log.follower import Follower
from armada_py.log.memory import MemoryLog
from armada_py.state import snapshot
from armada_py.state.snapshot_folder import SnapshotFolder
from tests.histories import PARTITIONS, plausible, records, state_after, value_of

HISTORY = plausible(1)
DAMAGE = {
    "checksum does not match": lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:],
    "its checksum does not match": lambda data: data[:-1],
    "not a snapshot": lambda data: b"",
    "format version 2": lambda data: data[:16] + b"\0\2" + data[18:],
    "another log": lambda data: snapshot.encode(snapshot.decode(data)[0], "another"),
}


@pytest.fixture
async def log():
    log = MemoryLog(PARTITIONS)
    await log.append(records(HISTORY))
    return log


@pytest.fixture
def folder(tmp_path, log):
    folder = SnapshotFolder(tmp_path, log.id)
    for count in (10, 20, 30):
        folder.save(*folder.encode(state_after(HISTORY[:count])))
    return folder


async def start_of_restore(log, folder, not_past=None):
    follower = await Follower.restore(log, folder, not_past or {})
    start = sum(partition.ordinal for partition in follower.state.partitions)
    await follower.read_to_end()
    assert value_of(follower.state) == value_of(state_after(HISTORY))
    return start


async def test_the_newest_of_two_private_snapshots_is_used(log, folder, tmp_path, capsys):
    assert await start_of_restore(log, folder) == 30
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600, 0o600]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("cause", DAMAGE)
async def test_a_bad_snapshot_falls_back_to_an_older_one_and_then_to_the_log(log, folder, tmp_path, capsys, cause):
    for path, start in zip(sorted(tmp_path.iterdir(), reverse=True), (20, 0), strict=True):
        path.write_bytes(DAMAGE[cause](path.read_bytes()))
        assert await start_of_restore(log, folder) == start
        assert any(cause in line and path.name in line for line in capsys.readouterr().err.splitlines())


async def test_a_snapshot_that_skips_what_a_view_needs_is_not_used(log, folder):
    needed = {each.index: each.ordinal for each in state_after(HISTORY[:25]).partitions}
    assert await start_of_restore(log, folder, needed) == 20


async def test_a_snapshot_that_is_ahead_of_the_log_is_not_used(folder):
    shorter = MemoryLog(PARTITIONS)
    await shorter.append(records(HISTORY[:25]))
    assert value_of((await Follower.restore(shorter, folder, {})).state) == value_of(state_after(HISTORY[:20]))


async def test_a_follower_saves_what_it_has_folded(log, folder):
    follower = await Follower.restore(log, folder, {})
    await follower.read_to_end()
    await follower.save_snapshot()
    assert await start_of_restore(log, folder) == len(HISTORY)


def test_a_snapshot_that_cannot_be_written_is_only_a_warning(tmp_path, capsys):
    (tmp_path / "file").touch()
    SnapshotFolder(tmp_path / "file", "log").save("1.snapshot", b"")
    assert "could not write a snapshot" in capsys.readouterr().err


def test_every_truncation_is_refused():
    data = snapshot.encode(state_after(HISTORY[:5]), "log")
    for length in range(len(data)):
        with pytest.raises(StorageError):
            snapshot.decode(data[:length])
