"""Reading a message of like events as a table, straight from its bytes, with no object made for each event.

The events of a large submit, and the verdicts on them, mostly have one length and differ in a few places alone.
"""

import itertools
import struct
from typing import NamedTuple

from armada_py.events import EventSequence, pb

MIN_EVENTS = 16
"""Fewer are as quickly read one by one."""


class Submits(NamedTuple):
    job_ids: list[str]
    pods: tuple[bytes, ...]
    array_indexes: list[int] | list[None]


def like_submits(sequence: EventSequence, payload: bytes) -> Submits | None:
    """What each event has of its own, if all are submits that have nothing else. `payload` is the sequence's bytes."""
    first = sequence.events[0].submitJob
    wanted = [first.job_id.encode(), first.mainObject.pod_spec.pod_spec]
    ignored = [first.job_uuid.SerializeToString()]  # Beside a text id, nothing reads it.
    if is_array := first.HasField("array_index"):
        ignored.append(_index_field(first.array_index))
    if not (columns := _columns(sequence, payload, wanted, ignored)):
        return None
    job_ids = list(map(bytes.decode, columns[0]))
    if not is_array:
        return Submits(job_ids, columns[1], [None] * len(job_ids))
    # An index that is absent reads as 0, and one that is too short would leave room for some other field.
    indexes = [event.submitJob.array_index for event in sequence.events[:]]
    are_alike = 0 not in indexes[1:] and len(_index_field(min(indexes))) == len(ignored[-1])
    return Submits(job_ids, columns[1], indexes) if are_alike else None


def like_verdicts(sequence: EventSequence, payload: bytes) -> list[str] | None:
    """The job ids, if all the events are acceptances that differ in nothing else."""
    columns = _columns(sequence, payload, [sequence.events[0].jobValidated.job_id.encode()], [])
    return list(map(bytes.decode, columns[0])) if columns else None


def _columns(
    sequence: EventSequence, payload: bytes, wanted: list[bytes], ignored: list[bytes]
) -> list[tuple[bytes, ...]]:
    """What each event has where the first has the `wanted` values, or nothing if one differs from it elsewhere."""
    header = EventSequence(queue=sequence.queue, job_set_name=sequence.job_set_name, user_id=sequence.user_id)
    first, count = EventSequence(events=sequence.events[:1]).SerializeToString(), len(sequence.events)
    table = memoryview(payload)[header.ByteSize() :][: count * len(first)]
    if len(table) < count * len(first) or not payload.startswith(header.SerializeToString() + first):
        return []
    # An empty value, or one that stands twice, does not say where its field is.
    if any(not 0 <= first.find(value) == first.rfind(value) for value in (*wanted, *ignored)):
        return []
    spans = [(first.find(value), len(value)) for value in (*wanted, *ignored)]
    solid, end = "", 0
    for at, size in sorted(spans):
        if at < end:
            return []
        solid, end = f"{solid}{at - end}s{size}x", at + size
    rows = list(struct.iter_unpack(f"{solid}{len(first) - end}s", table))
    if rows.count(rows[0]) < count:
        return []
    layouts = (f"{at}x{size}s{len(first) - at - size}x" for at, size in spans[: len(wanted)])
    return [tuple(itertools.chain.from_iterable(struct.iter_unpack(layout, table))) for layout in layouts]


def _index_field(index: int) -> bytes:
    return pb.SubmitJob(array_index=index).SerializeToString()
