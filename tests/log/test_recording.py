import gzip
import io

import pytest

from armada_py.errors import InvalidInputError, StorageError
from armada_py.events import build
from armada_py.events.message import Record, partition_of
from armada_py.log.memory import MemoryLog
from armada_py.log.protocol import whole
from armada_py.log.recording import Recording, export, open_recording, replacing
from tests.histories import records
from tests.log.reading import read

SEQUENCE = build.sequence("q", "s", [build.cancel_set()], 1).SerializeToString()
RECORDS = [Record(2, SEQUENCE), Record(0, b"\xff"), Record(2, SEQUENCE), Record(2, b"")]


async def exported(log):
    await log.append(RECORDS)
    file = io.BytesIO()
    assert await export(await whole(log), file) == len(RECORDS)
    return file.getvalue()


def messages_in(data):
    return list(Recording(io.BytesIO(data), "file").messages())


def placed(messages):
    return sorted((each.partition, each.ordinal, each.payload) for each in messages)


async def test_a_copy_keeps_partitions_ordinals_repeats_and_undecodable_messages(log):
    recording = Recording(io.BytesIO(await exported(log)), "file")
    copy, messages = MemoryLog(recording.partitions), list(recording.messages())
    await copy.append(records(messages))
    assert copy.partitions == 3
    assert placed(messages) == placed(await read(copy)) == placed(await read(log))


async def test_every_truncation_is_reported():
    data = await exported(MemoryLog(3))
    for length in range(1, len(data)):
        with pytest.raises(StorageError, match=r"at byte \d+, it is cut short"):
            messages_in(data[:length])


async def test_every_changed_byte_is_reported():
    data = await exported(MemoryLog(3))
    for offset in range(len(data)):
        for flipped in (1, 2, 4, 8, 16, 32, 64, 128, 255):
            with pytest.raises(StorageError, match=r"at byte \d+|format version"):
                messages_in(data[:offset] + bytes([data[offset] ^ flipped]) + data[offset + 1 :])


async def test_a_missing_frame_and_bytes_after_the_end_are_reported():
    data = await exported(MemoryLog(3))
    start = data.index(b"\0\0\0\0\0\1\xff")
    with pytest.raises(StorageError, match=f"at byte {start}, a checksum does not match"):
        messages_in(data[:start] + data[start + 11 :])
    with pytest.raises(StorageError, match=f"at byte {len(data)}, it goes on after its end"):
        messages_in(data + b"\0")


def test_a_plain_stream_is_placed_by_its_keys():
    stream = b"".join(bytes([len(each)]) + each for each in (SEQUENCE, b"\xff", SEQUENCE))
    home = partition_of("s", 8)
    assert placed(messages_in(stream)) == [(0, 0, b"\xff"), (home, 0, SEQUENCE), (home, 1, SEQUENCE)]


@pytest.mark.parametrize("data", [b"queue: default\n", bytes(100), b"\xff" * 100])
def test_another_kind_of_file_is_refused(data):
    with pytest.raises(StorageError, match="neither an export nor an intact stream"):
        messages_in(data)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _: b"SQLite format 3\0", "is a SQLite database"),
        (lambda _: b'{"partition":0,"ordinal":0}\n', "is what `log cat` prints"),
        (gzip.compress, "is compressed"),
        (lambda data: data.replace(b"\n", b"\r\n"), "copied as text"),
        (lambda data: data.decode("latin-1").encode("utf-8-sig"), "copied as text"),
        (lambda data: data.decode("latin-1").encode("utf-16"), "copied as text"),
    ],
)
async def test_a_likely_mistake_is_named(change, cause):
    with pytest.raises(StorageError, match=cause):
        messages_in(change(await exported(MemoryLog(3))))


def test_a_stream_whose_queue_looks_like_an_exports_beginning_is_read():
    payload = build.sequence("ARMADA-LOG", "s", [build.cancel_set()], 1).SerializeToString()
    assert [each.payload for each in messages_in(bytes([len(payload)]) + payload)] == [payload]


def test_an_empty_or_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInputError, match="file is empty"):
        messages_in(b"")
    with pytest.raises(InvalidInputError, match="absent: No such file"), open_recording(tmp_path / "absent"):
        pass


async def test_only_an_export_is_replaced_and_only_by_a_whole_one(tmp_path):
    path, data = tmp_path / "out", await exported(MemoryLog(3))
    with replacing(path) as file:
        file.write(data)
    with pytest.raises(KeyboardInterrupt), replacing(path):
        raise KeyboardInterrupt
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [data]
    path.write_text("my notes")
    with pytest.raises(InvalidInputError, match="is not an export"), replacing(path):
        pass
