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

from armada_py.errors import StorageError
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


class _Chunk(NamedTuple):
    partition: int
    first_ordinal: int
    offset: int
    size: int


class Tape:
    def __init__(self, partitions: int, base: Base | None = None) -> None:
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
    async def of(cls, log: Recorded) -> Self:
        tape = cls(log.partitions, log.base)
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

    def lanes(self) -> list[Iterator[Timed]]:
        """Each partition, with times that never go back."""
        return [_timed(self.messages(partition)) for partition in range(self.partitions)]

    def in_time_order(self) -> Iterator[Timed]:
        return heapq.merge(*self.lanes())

    def export(self, path: Path) -> int:
        """In the order of time, so that whatever survives of a damaged copy is one stretch of the cluster's life."""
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
    """Reads a tape once, up to one set of positions after another."""

    def __init__(self, tape: Tape) -> None:
        self._lanes = tape.lanes()
        self._next = [next(lane, None) for lane in self._lanes]

    def until(self, positions: Sequence[int]) -> Iterator[Message]:
        """In the order of time."""
        heap = [each for each in self._next if each and each.message.ordinal < positions[each.partition]]
        heapq.heapify(heap)
        while heap:
            _, partition, message = heapq.heappop(heap)
            following = self._next[partition] = next(self._lanes[partition], None)
            if following and following.message.ordinal < positions[partition]:
                heapq.heappush(heap, following)
            yield message


def sequence_in(message: Message) -> EventSequence:
    """An empty one if it does not decode."""
    try:
        return EventSequence.FromString(message.payload)
    except DecodeError:
        return EventSequence()


def _timed(messages: Iterable[Message]) -> Iterator[Timed]:
    dated = ((_date_of(message), message) for message in messages)
    latest_ns = 0
    for (at_ns, message), (next_ns, _) in itertools.pairwise(itertools.chain(dated, [(0, Message(0, 0, b""))])):
        if at_ns > latest_ns and not 0 < next_ns < at_ns - _ABSURD_LEAD_NS:
            latest_ns = at_ns
        yield Timed(latest_ns, message.partition, message)


def _date_of(message: Message) -> int:
    events = sequence_in(message).events
    return time_of(events[-1]) if events else 0
