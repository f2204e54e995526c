"""Each job set's stream: its messages, less the events that did not count. Readers turn them into API events."""

from collections.abc import Iterator, Sequence

from armada_py.state.fold import Folded
from armada_py.views.projection import Projection, Write
from armada_py.views.tables import EVENTS, EVENTS_MIGRATIONS


def project(batch: Sequence[Folded]) -> Iterator[Write]:
    rows = []
    for folded in batch:
        if folded.job_set and (sequence := _what_counted(folded)):
            rows.append((folded.queue, folded.job_set, folded.message.partition, folded.message.ordinal, sequence))
    yield EVENTS, rows


def _what_counted(folded: Folded) -> bytes:
    if not folded.passed_over:
        return folded.message.payload
    sequence = folded.sequence()
    return sequence.SerializeToString(deterministic=True) if sequence.events else b""


projection = Projection("events", (EVENTS,), EVENTS_MIGRATIONS, project)
