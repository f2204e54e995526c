"""A log as one portable file: our export, or a plain stream of varint-delimited sequences.

    export  = b"\\x89ARMADA-LOG\\n" | version: u16 | header frame | base frames | message frames | end frame
    frame   = partition: u16 | length: u32 | payload | CRC-32 of the whole file so far, less earlier checksums: u32

The header frame holds JSON, and the base frames the snapshot that a trimmed log begins with; they and the end frame
use partition 65535. Messages keep their partition and their order in it, repeats and undecodable ones included, so
every ordinal means the same after an import.
"""

import contextlib
import os
import re
import struct
import tempfile
import zlib
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
from google.protobuf.message import DecodeError

from armada_py.errors import InvalidInputError, StorageError
from armada_py.events import EventSequence
from armada_py.events.message import Message, Position, partition_of
from armada_py.log.protocol import DEFAULT_PARTITIONS, MAX_PARTITIONS, MAX_PAYLOAD_BYTES, Base, Recorded, in_batches

VERSION = 1
_MAGIC = b"\x89ARMADA-LOG\n"
_FRAME = struct.Struct(">HI")
_NO_PARTITION = 0xFFFF
_MISTAKES = {
    rb"SQLite": "is a SQLite database. Name its data folder, or give it with --log",
    rb"\x1f\x8b\x08": "is compressed. Unpack it first",
    rb'\{"partition"': "is what `log cat` prints, which cannot be read back. Use `log export`",
    # In a stream, a line feed comes before a queue's name.
    rb"[^\n]*A\0?R\0?M\0?A": "is damaged: at byte 0, it is not quite an export. Was it copied as text?",
}
"""How the files begin that are given in place of a recording."""


class DamagedRecordingError(StorageError):
    pass


class _Header(msgspec.Struct):
    partitions: Annotated[int, msgspec.Meta(ge=1, le=MAX_PARTITIONS)]
    base_ordinals: list[Annotated[int, msgspec.Meta(ge=0)]] = []
    base_frames: int = 0


class Exporter:
    def __init__(self, file: BinaryIO, partitions: int, base: Base | None) -> None:
        self._file = file
        self._count = 0
        opening = _MAGIC + VERSION.to_bytes(2)
        file.write(opening)
        self._checksum = zlib.crc32(opening)
        stored = base.snapshot if base else b""
        pieces = [stored[start : start + MAX_PAYLOAD_BYTES] for start in range(0, len(stored), MAX_PAYLOAD_BYTES)]
        ordinals = [base.positions[index].ordinal for index in range(partitions)] if base else []
        for payload in (msgspec.json.encode(_Header(partitions, ordinals, len(pieces))), *pieces):
            self._write_frame(_NO_PARTITION, payload)

    def write(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self._write_frame(message.partition, message.payload)
            self._count += 1

    def finish(self) -> int:
        """Returns the number of messages."""
        self._write_frame(_NO_PARTITION, b"")
        return self._count

    def _write_frame(self, partition: int, payload: bytes) -> None:
        frame = _FRAME.pack(partition, len(payload)) + payload
        self._checksum = zlib.crc32(frame, self._checksum)
        self._file.write(frame + self._checksum.to_bytes(4))


async def export(log: Recorded, file: BinaryIO) -> int:
    """Writes a whole log, and returns the number of messages."""
    exporter = Exporter(file, log.partitions, log.base)
    async for batch in log.batches:
        exporter.write(batch)
    return exporter.finish()


@contextlib.contextmanager
def replacing(path: Path, opening: bytes = _MAGIC, what: str = "an export") -> Iterator[BinaryIO]:
    """A private file that takes the place of `path` once it is whole. Only one of the same kind is ever replaced."""
    try:
        if path.exists():
            if not path.is_file():
                raise InvalidInputError(f"{path} is not a file")
            with path.open("rb") as existing:
                if existing.read(len(opening)) not in (opening, b""):
                    raise InvalidInputError(f"{path} exists and is not {what}. Remove it, or choose another name")
        descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=".armada-export-")
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield file
                file.flush()
                os.fsync(descriptor)
            Path(partial).replace(path)
        finally:
            Path(partial).unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error


@contextlib.contextmanager
def open_recording(path: Path) -> Iterator["Recording"]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}") from error
    with file:
        yield Recording(file, str(path))


class Recording:
    """Reads either kind of file, once, from front to back. A plain stream's messages are placed by their keys."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self._name = name
        self._offset = 0
        self._unread = file.read(len(_MAGIC))
        if not self._unread:
            raise InvalidInputError(f"{name} is empty")
        self._is_export = self._unread == _MAGIC
        for beginning, cause in _MISTAKES.items():
            if not _MAGIC.startswith(self._unread) and re.match(beginning, self._unread):
                raise StorageError(f"{name} {cause}")
        self._checksum = 0
        header = self._read_header() if self._is_export else _Header(DEFAULT_PARTITIONS)
        self.partitions = header.partitions
        self._first_ordinals = header.base_ordinals or [0] * self.partitions
        snapshot = b"".join(self._frame()[1] for _ in range(header.base_frames))
        self.base = Base(dict(enumerate(map(Position, self._first_ordinals))), snapshot) if snapshot else None

    def messages(self) -> Iterator[Message]:
        ordinals = list(self._first_ordinals)
        for partition, payload in self._exported() if self._is_export else self._delimited():
            yield Message(partition, ordinals[partition], payload)
            ordinals[partition] += 1

    def whole(self, on_damage: Callable[[str], None] | None = None) -> Recorded:
        """With `on_damage`, the messages before the first damage are the whole, and that is told of it."""
        return Recorded(self.partitions, self.base, self._batches(on_damage))

    async def _batches(self, on_damage: Callable[[str], None] | None) -> AsyncGenerator[list[Message]]:
        for batch in in_batches(self._intact(on_damage) if on_damage else self.messages()):
            yield batch

    def _intact(self, on_damage: Callable[[str], None]) -> Iterator[Message]:
        try:
            yield from self.messages()
        except DamagedRecordingError as error:
            on_damage(str(error))

    def _read_header(self) -> _Header:
        opening = self._take(len(_MAGIC) + 2, 0)
        if (version := int.from_bytes(opening[-2:])) != VERSION:
            found = f"has format version {version} (at byte {len(_MAGIC)})"
            raise StorageError(f"{self._name} {found}, and this release reads version {VERSION}")
        self._checksum = zlib.crc32(opening)
        try:
            return msgspec.json.decode(self._frame()[1], type=_Header)
        except msgspec.DecodeError as error:
            raise self._damaged(len(opening), f"its header is wrong: {error}") from error

    def _exported(self) -> Iterator[tuple[int, bytes]]:
        while True:
            start = self._offset
            partition, payload = self._frame()
            if partition == _NO_PARTITION:
                break
            if partition >= self.partitions:
                raise self._damaged(start, f"it names partition {partition} of {self.partitions}")
            yield partition, payload
        if self._file.read(1):
            raise self._damaged(self._offset, "it goes on after its end")

    def _frame(self) -> tuple[int, bytes]:
        start = self._offset
        head = self._take(_FRAME.size, start)
        partition, length = _FRAME.unpack(head)
        payload = self._take(length, start)
        self._checksum = zlib.crc32(payload, zlib.crc32(head, self._checksum))
        if int.from_bytes(self._take(4, start)) != self._checksum:
            raise self._damaged(start, "a checksum does not match")
        return partition, payload

    def _delimited(self) -> Iterator[tuple[int, bytes]]:
        any_events = False
        while (length := self._varint()) is not None:
            payload = self._take(length, self._offset)
            try:
                sequence = EventSequence.FromString(payload)
            except DecodeError:
                sequence = EventSequence()
            any_events = any_events or bool(sequence.events)
            yield partition_of(sequence.job_set_name, self.partitions), payload
        if not any_events:
            raise self._damaged(0, "it holds no events")

    def _varint(self) -> int | None:
        self._unread = self._unread or self._file.read(1)
        if not self._unread:
            return None
        start, number = self._offset, 0
        for shift in range(0, 35, 7):
            byte = self._take(1, start)[0]
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise self._damaged(start, "a length does not end")

    def _take(self, count: int, frame_start: int) -> bytes:
        if count > MAX_PAYLOAD_BYTES:
            raise self._damaged(frame_start, f"a message claims {count:,} bytes")
        data, self._unread = self._unread[:count], self._unread[count:]
        data += self._file.read(count - len(data))
        if len(data) < count:
            raise self._damaged(frame_start, "it is cut short")
        self._offset += count
        return data

    def _damaged(self, offset: int, cause: str) -> DamagedRecordingError:
        what = "is damaged" if self._is_export else "is neither an export nor an intact stream of sequences"
        return DamagedRecordingError(f"{self._name} {what}: at byte {offset}, {cause}")
