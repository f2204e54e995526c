"""Merging sequences, and splitting them to fit a message."""

from collections.abc import Iterable, Iterator

from armada_py.errors import InvalidInputError
from armada_py.events import Event, EventSequence
from armada_py.events.message import Record, record_of

MAX_EVENTS = 1000
MAX_MESSAGE_BYTES = 4 << 20

_FRAME_BYTES = 6  # An event's tag and length.


def merge(sequences: Iterable[EventSequence]) -> list[EventSequence]:
    """Drops empty sequences, and joins a job set's consecutive ones where everything but their events is equal."""
    merged: list[EventSequence] = []
    latest: dict[str, tuple[EventSequence, EventSequence]] = {}
    for sequence in sequences:
        if not sequence.events:
            continue
        header = _header(sequence)
        previous_header, target = latest.get(sequence.job_set_name, (None, None))
        if target is None or previous_header != header:
            target = _header(sequence)
            merged.append(target)
            latest[sequence.job_set_name] = header, target
        target.events.extend(sequence.events)
    return merged


def split(
    sequence: EventSequence, max_events: int = MAX_EVENTS, max_bytes: int = MAX_MESSAGE_BYTES
) -> Iterator[EventSequence]:
    """The same events in the same order, in sequences within both limits."""
    if len(sequence.events) <= max_events and sequence.ByteSize() <= max_bytes:
        if sequence.events:
            yield sequence
        return
    if sequence.ByteSize() <= max_bytes:
        runs: Iterable[list[Event]] = (
            sequence.events[start : start + max_events] for start in range(0, len(sequence.events), max_events)
        )
    else:
        runs = _runs_that_fit(sequence, max_events, max_bytes - _header(sequence).ByteSize())
    for events in runs:
        piece = _header(sequence)
        piece.events.extend(events)
        yield piece


def records_of(sequences: Iterable[EventSequence], partitions: int) -> list[Record]:
    """The messages that carry `sequences` on a log with this many partitions."""
    records = []
    for sequence in sequences:
        # Measuring a sequence costs as much as serialising it.
        whole = record_of(sequence, partitions) if 0 < len(sequence.events) <= MAX_EVENTS else None
        if whole and len(whole.payload) <= MAX_MESSAGE_BYTES:
            records.append(whole)
        else:
            records += [record_of(piece, partitions) for piece in split(sequence)]
    return records


def _runs_that_fit(sequence: EventSequence, max_events: int, room_bytes: int) -> Iterator[list[Event]]:
    run: list[Event] = []
    used = 0
    for event in sequence.events:
        size = event.ByteSize() + _FRAME_BYTES
        if size > room_bytes:
            kind = event.WhichOneof("event")
            raise InvalidInputError(f"a {kind} event takes {size:,} bytes; a message has room for {room_bytes:,}")
        if len(run) == max_events or used + size > room_bytes:
            yield run
            run, used = [], 0
        run.append(event)
        used += size
    yield run


def _header(sequence: EventSequence) -> EventSequence:
    return EventSequence(**{field.name: value for field, value in sequence.ListFields() if field.name != "events"})
