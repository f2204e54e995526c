"""Printing what replay and simulation find."""

import collections
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from armada_py.cli.options import Format
from armada_py.cli.printing import (
    as_json,
    label,
    local_time,
    print_jobs,
    print_json,
    print_nodes,
    print_queues,
    print_table,
    remark,
    tally,
)
from armada_py.debugging import Replay
from armada_py.replay.moments import Change, Difference, Moment
from armada_py.replay.simulation.figures import rows_of
from armada_py.replay.simulation.results import Outcomes
from armada_py.replay.verify import Verification
from armada_py.text import counted, printable
from armada_py.views.answers import Explanation
from armada_py.views.info import JobInfo

_TABLE_LIMIT = 1000
_COMPARED = {
    "job": ("state", "priority", "runs", "node"),
    "node": ("status", "pool", "runs", "capacity", "labels", "taints"),
    "queue": ("priority_factor", "cordoned", "parent", "pool", "limits", "queued", "running"),
}


def remark_if_outside(recording: Replay, moment: Moment) -> None:
    """A time in the wrong zone would otherwise pass for an empty cluster, or for one where nothing more happened."""
    if not moment.messages and (start := recording.at("+0s").time):
        remark(f"note: that is before the log begins, at {local_time(start)}")
    elif moment.time and (end := recording.at().time) and moment.time > end:
        remark(f"note: that is after the log ends, at {local_time(end)}")


def show_jobs(moment: Moment, jobs: Iterable[JobInfo], verification: Verification | None, output: Format) -> None:
    if output is Format.JSON:
        sys.stdout.write('{"jobs":[')
        for number, job in enumerate(jobs):
            sys.stdout.write(",\n" * bool(number) + as_json(job))
        rest = {"messages": moment.messages, "undecodable": moment.undecodable}
        print("]," + as_json(rest | ({"verification": verification} if verification else {}))[1:])
    elif verification:
        print("\n".join(map(printable, _verdict(verification))))
    else:
        last = collections.deque(enumerate(jobs, 1), _TABLE_LIMIT)
        print_jobs((job for _, job in last), moment.time)
        count, undecodable = last[-1][0] if last else 0, moment.undecodable
        passed_over = f", of which {undecodable:,} did not decode" if undecodable else ""
        cut = f"; showing the last {_TABLE_LIMIT:,}, and -o json has all" if count > _TABLE_LIMIT else ""
        remark(f"{counted(count, 'job')} from {counted(moment.messages, 'message')}{passed_over}{cut}")


def show_part(moment: Moment, part: str, output: Format) -> None:
    found: Any = moment.counts if part == "counts" else getattr(moment, part)()
    if output is Format.JSON:
        print_json({part: found})
    elif part == "counts":
        print(tally(found) or "no jobs")
    else:
        (print_nodes if part == "nodes" else print_queues)(found)


def show_explanation(explanation: Explanation, output: Format) -> None:
    print_json(explanation) if output is Format.JSON else print(explanation)


def show_difference(difference: Difference, output: Format) -> None:
    if output is Format.JSON:
        return print_json(difference)
    parts: dict[str, dict[str, Any]] = {"node": difference.nodes, "queue": difference.queues, "job": difference.jobs}
    rows = [
        (kind, name + (f" ({label(change.after, 30)})" if kind == "job" else ""), changed)
        for kind, changes in parts.items()
        for name, change in changes.items()
        if (changed := _changed(kind, change))
    ]
    remark(f"from {local_time(difference.since)} to {local_time(difference.until)}")
    return print_table(("what", "name", "change"), rows) if rows else print("Nothing changed")


def show_outcomes(
    outcomes: Outcomes, report: str | None, trace: str | None, export: str | None, output: Format
) -> None:
    if output is Format.JSON:
        print_json(outcomes.figures | {"assumptions": outcomes.assumptions})
    else:
        print_table(("figure", *outcomes.figures), rows_of(list(outcomes.figures.values())))
        print("".join(f"\n{each}" for each in outcomes.assumptions), end="\n" * bool(outcomes.assumptions))
    for path, write in ((report, outcomes.write_report), (trace, outcomes.write_trace), (export, outcomes.export)):
        if path is not None:
            write(path)


def _verdict(verification: Verification) -> Iterator[str]:
    for finding in verification.findings:
        yield f"FAILED at {finding.position}: {finding.message}"
        if finding.recorded or finding.expected:
            yield f"  recorded: {as_json(finding.recorded) if finding.recorded else 'nothing more'}"
            yield f"  expected: {as_json(finding.expected) if finding.expected else 'nothing more'}"
    if verification.ok and not (verification.rounds or verification.leases):
        yield "Nothing to verify: no round could be run again, and there is no lease."
        yield from verification.notes
    elif verification.ok:
        rounds = f"{counted(verification.rounds, 'round')} came out the same, and " * bool(verification.rounds)
        yield f"Verified: {rounds}{counted(verification.leases, 'lease')} kept the invariants."
        yield from verification.notes


def _changed(kind: str, change: Change[Any]) -> str:
    if change.before is None or change.after is None:
        return "gone" if change.after is None else f"new{f', and {change.after.state}' if kind == 'job' else ''}"
    pairs = ((field, getattr(change.before, field), getattr(change.after, field)) for field in _COMPARED[kind])
    return ", ".join(
        f"{field.replace('_', ' ')} {_shown(old)} -> {_shown(new)}" for field, old, new in pairs if old != new
    )


def _shown(value: object) -> str:
    return "none" if value is None else str(value) if isinstance(value, str) else msgspec.json.encode(value).decode()
