"""A message as it goes onto the log and as it comes off, and the rule that picks its partition."""

import functools

import msgspec

from armada_py.events import EventSequence

CONTROL_PARTITION = 0

Cursor = bytes
"""An adapter's own mark for a message. All that others may assume: within a partition, later ones compare greater."""


class Position(msgspec.Struct, frozen=True, array_like=True):
    """A point between two messages of a partition. The default is its start."""

    ordinal: int = 0
    """How many messages lie before it. This means the same in every copy of a log."""
    cursor: Cursor = b""
    """The last of those messages."""


class Record(msgspec.Struct, frozen=True, gc=False):
    """A message to append."""

    partition: int
    payload: bytes
    key: str = ""


class Message(msgspec.Struct, frozen=True, gc=False):
    """A message that was read. The first of a partition has ordinal 0."""

    partition: int
    ordinal: int
    payload: bytes
    cursor: Cursor = b""

    @property
    def after(self) -> Position:
        return Position(self.ordinal + 1, self.cursor)


@functools.lru_cache(maxsize=4096)
def partition_of(job_set: str, partitions: int) -> int:
    """The partition that Armada's Go client picks for this key. Control events have the empty key, which gives 0."""
    digest = 0
    for byte in job_set.encode():
        digest = (31 * digest + byte) & 0xFFFFFFFF
    return digest % partitions


def record_of(sequence: EventSequence, partitions: int) -> Record:
    key = sequence.job_set_name
    return Record(partition_of(key, partitions), sequence.SerializeToString(), key)
