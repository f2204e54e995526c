"""A point in a recorded log, as people name one."""

import itertools
import re
from datetime import datetime
from typing import NamedTuple

from armada_py.errors import InvalidInputError
from armada_py.events.build import NS_PER_S
from armada_py.replay.tape import Tape
from armada_py.spec.planning import nanoseconds_of
from armada_py.spec.quantities import parse_seconds
from armada_py.state.model import MAX_INT
from armada_py.text import quoted, span

When = datetime | str | float | None

_POSITION = re.compile("([0-9]{1,4})/([0-9]{1,18})")
_UNIX_TIME = re.compile(r"([0-9]{9,10})(?:\.([0-9]{1,9}))?")
_FORMS = "2027-03-01T22:00, +5m from the log's start, -5m from its end, or a position such as 3/120"


class Cut(NamedTuple):
    positions: list[int]
    """How many messages of each partition lie before it."""
    at_ns: int


def cut_at(tape: Tape, when: When) -> Cut:
    """None is the end. A position is just after that message."""
    if when is None:
        return Cut(tape.ends, end_ns(tape))
    positions = list(tape.starts)
    if match := isinstance(when, str) and _POSITION.fullmatch(when.strip()):
        wanted = int(match[1]), int(match[2])
        for at_ns, partition, message in tape.in_time_order():
            positions[partition] = message.ordinal + 1
            if (partition, message.ordinal) == wanted:
                return Cut(positions, at_ns)
        is_trimmed = wanted[0] < tape.partitions and wanted[1] < tape.starts[wanted[0]]
        cause = ": it has been trimmed" * is_trimmed
        raise InvalidInputError(f"the log has no message {wanted[1]} in partition {wanted[0]}{cause}")
    until_ns = min(max(time_in(tape, when), 0), MAX_INT)
    if tape.base and (early_ns := start_ns(tape) - until_ns) > 0:
        raise InvalidInputError(
            f"the log is trimmed, and {quoted(str(when))} is before its start, by {span(early_ns / NS_PER_S)}."
            " The start is +0s"
        )
    for at_ns, partition, message in tape.in_time_order():
        if at_ns > until_ns:
            break
        positions[partition] = message.ordinal + 1
    return Cut(positions, until_ns)


def time_in(tape: Tape, when: datetime | str | float) -> int:
    if isinstance(when, str) and (sign := when.strip()[:1]) in ("+", "-") and sign:
        offset_ns = round(parse_seconds(when.strip()[1:]) * NS_PER_S)
        return start_ns(tape) + offset_ns if sign == "+" else end_ns(tape) - offset_ns
    return absolute_ns(when)


def absolute_ns(when: datetime | str | float, forms: str = _FORMS) -> int:
    """Local unless it names a zone. Times are shown in microseconds, so one takes in all of its own."""
    if match := _UNIX_TIME.fullmatch(str(when).strip()):
        return int(match[1]) * NS_PER_S + int((match[2] or "").ljust(9, "0"))
    try:
        moment = when if isinstance(when, datetime) else datetime.fromisoformat(str(when).strip().upper())
        return nanoseconds_of(moment.astimezone()) + 999
    except (OverflowError, ValueError):
        raise InvalidInputError(
            f"{quoted(str(when))} is not a point in the log. Write a time such as {forms}"
        ) from None


def start_ns(tape: Tape) -> int:
    return next((each.at_ns for each in tape.in_time_order() if each.at_ns), 0) or _snapshot_ns(tape)


def end_ns(tape: Tape) -> int:
    return max((each.at_ns for each in tape.in_time_order()), default=0) or _snapshot_ns(tape)


def _snapshot_ns(tape: Tape) -> int:
    """For a log that is trimmed to its end: the last time that the snapshot knows of."""
    partitions = tape.first_state().partitions
    live = (job.changed_ns for each in partitions for job in each.jobs.values())
    ended = (tombstone.last_ns for each in partitions for tombstone in each.tombstones.values())
    return max(itertools.chain(live, ended), default=0)
