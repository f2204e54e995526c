"""A log in a temporary file, so that its partitions can be read again and again, each at its own pace."""

import heapq
import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
from google.protobuf.message import DecodeError

from armada_py.errors import InvalidInputError, StorageError
from armada_py.events import EventSequence
from armada_py.events.build import NS_PER_S
from armada_py.events.message import Message
from armada_py.log.follower import state_at
from armada_py.log.protocol import Base, Recorded
from armada_py.log.recording import Exporter, replacing
from armada_py.state.fold import time_of
from armada_py.state.model import State

_CHUNK_BYTES = 64 << 10
_ABSURD_LEAD_NS = 86400 * NS_PER_S
"""A message that is dated this far ahead of the next in its partition counts as undated."""


class Timed(NamedTuple):
    at_ns: int
    partition: int
    message: Message


class _Dated(NamedTuple):
    at_ns: int
    partition: int
    ordinal: int
    message: Message
    had_read: Sequence[int]


class _Chunk(NamedTuple):
    partition: int
    first_ordinal: int
    offset: int
    size: int


class Tape:
    def __init__(self, partitions: int, base: Base | None = None, origin: Path | None = None) -> None:
        self.origin = origin
        """The recording that it was read or derived from, which its export must not replace."""
        self.partitions = partitions
        self.base = base
        self.starts = [base.positions[index].ordinal if base else 0 for index in range(partitions)]
        self.ends = list(self.starts)
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - it lives as long as the tape
        self._size = 0
        self._chunks: list[_Chunk] = []
        self._unwritten: list[list[bytes]] = [[] for _ in range(partitions)]
        self._unwritten_bytes = [0] * partitions

    @classmethod
    async def of(cls, log: Recorded, origin: Path | None = None) -> Self:
        tape = cls(log.partitions, log.base, origin)
        async for batch in log.batches:
            for message in batch:
                tape.append(message.partition, message.payload)
        return tape

    def __del__(self) -> None:
        self._file.close()

    def append(self, partition: int, payload: bytes) -> None:
        self._unwritten[partition].append(payload)
        self.ends[partition] += 1
        self._unwritten_bytes[partition] += len(payload) + 1
        if self._unwritten_bytes[partition] > _CHUNK_BYTES:
            self._write(partition)

    def first_state(self) -> State:
        return state_at(self.base, self.partitions)

    def messages(self, partition: int | None = None) -> Iterator[Message]:
        """Of one partition, or of all in whichever mix is quickest to read."""
        for index in range(self.partitions):
            self._write(index)
        for chunk in [each for each in self._chunks if partition in (None, each.partition)]:
            payloads = msgspec.msgpack.decode(os.pread(self._file.fileno(), chunk.size, chunk.offset))
            yield from map(Message, itertools.repeat(chunk.partition), itertools.count(chunk.first_ordinal), payloads)

    def in_time_order(self) -> Iterator[Timed]:
        return Player(self).until(self.ends)

    def export(self, path: Path) -> int:
        """In the order of time, so that whatever survives of a damaged copy is one stretch of the cluster's life."""
        if self.origin and os.path.realpath(path) == os.fspath(self.origin):
            raise InvalidInputError(f"{path} is the log that was read, and would be lost. Choose another name")
        with replacing(path) as file:
            exporter = Exporter(file, self.partitions, self.base)
            exporter.write(each.message for each in self.in_time_order())
            return exporter.finish()

    def _write(self, partition: int) -> None:
        if not (payloads := self._unwritten[partition]):
            return
        data = msgspec.msgpack.encode(payloads)
        try:
            written = 0
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError as error:
            raise StorageError(f"cannot copy the log to {tempfile.gettempdir()}: {error.strerror}") from None
        self._chunks.append(_Chunk(partition, self.ends[partition] - len(payloads), self._size, len(data)))
        self._size += len(data)
        self._unwritten[partition], self._unwritten_bytes[partition] = [], 0


class Player:
    """Reads a tape once, up to one set of positions after another.

    The order is that of time, except that a round comes after all that it had read, whatever the clocks say.
    """

    def __init__(self, tape: Tape) -> None:
        self._lanes = [_dated(tape.messages(partition)) for partition in range(tape.partitions)]
        self._next = [next(lane, None) for lane in self._lanes]
        self._now_ns = 0

    def until(self, positions: Sequence[int]) -> Iterator[Timed]:
        heap = [each[:3] for each in self._next if each and each.ordinal < positions[each.partition]]
        heapq.heapify(heap)
        while heap:
            at_ns, partition, ordinal = heap[0]
            due = self._next[partition]
            if due is None or due.ordinal != ordinal:
                heapq.heappop(heap)
                continue
            _, partition, _, message, _ = self._first_cause(due, positions)
            following = self._next[partition] = next(self._lanes[partition], None)
            if following and following.ordinal < positions[partition]:
                heapq.heappush(heap, following[:3])
            self._now_ns = max(self._now_ns, at_ns)
            yield Timed(self._now_ns, partition, message)

    def _first_cause(self, due: _Dated, positions: Sequence[int]) -> _Dated:
        seen = {due.partition}
        while unread := [
            each
            for each, had_read, bound in zip(self._next, due.had_read, positions, strict=False)
            if each and each.ordinal < min(had_read, bound) and each.partition not in seen
        ]:
            due = min(unread)
            seen.add(due.partition)
        return due


def sequence_in(message: Message) -> EventSequence:
    """An empty one if it does not decode."""
    try:
        return EventSequence.FromString(message.payload)
    except DecodeError:
        return EventSequence()


def _dated(messages: Iterable[Message]) -> Iterator[_Dated]:
    """With times that never go back."""
    last = _Dated(0, 0, 0, Message(0, 0, b""), ())
    latest_ns = 0
    for this, following in itertools.pairwise(itertools.chain(map(_date, messages), [last])):
        if this.at_ns > latest_ns and not 0 < following.at_ns < this.at_ns - _ABSURD_LEAD_NS:
            latest_ns = this.at_ns
        yield this if this.at_ns == latest_ns else this._replace(at_ns=latest_ns)


def _date(message: Message) -> _Dated:
    sequence = sequence_in(message)
    at_ns = time_of(sequence.events[-1]) if sequence.events else 0
    return _Dated(at_ns, message.partition, message.ordinal, message, sequence.round.positions[:])
