"""Results on standard output, as text or JSON, and remarks on standard error. Users' text is printed as text."""

import json
import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

import msgspec

from armada_py.spec.quantities import STORAGE
from armada_py.state.states import JobState
from armada_py.text import command_line, duration, printable, size
from armada_py.views.info import JobInfo, NodeInfo, QueueInfo

_MAX_CELL = 60
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_BEYOND_ASCII = re.compile("[^\x00-\x7e]")


def as_json(value: object) -> str:
    """Also escapes the control characters that JSON leaves as they are, and all but ASCII unless we write UTF-8."""
    unsafe = _UNSAFE_IN_JSON if sys.stdout.encoding.lower() == "utf-8" else _BEYOND_ASCII
    return unsafe.sub(lambda match: json.dumps(match[0])[1:-1], msgspec.json.encode(value).decode())


def print_json(value: object) -> None:
    print(as_json(value))


def remark(message: str) -> None:
    print(printable(message), file=sys.stderr)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[heading.upper() for heading in headings]]
    lines += [["-" if cell in (None, "") else printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_jobs(jobs: Iterable[JobInfo], now: datetime | None = None) -> None:
    print_table(
        ("job", "queue", "job set", "state", "priority", "runs", "exit", "time", "name", "cause"),
        (
            (
                job.job_id,
                _cut(job.queue),
                _cut(job.job_set),
                job.state,
                job.priority,
                job.runs,
                job.exit_code,
                time_between(job.started, job.finished or now),
                label(job, 40),
                "" if job.cause == job.state and not job.message else job.message or job.cause,
            )
            for job in jobs
        ),
    )


def print_nodes(nodes: Iterable[NodeInfo]) -> None:
    rows = []
    for node in nodes:
        taken, capacity = amounts(node.allocated), amounts(node.capacity)
        shown = [each for each in capacity if not each.startswith(STORAGE) or taken[each] != "0"]
        use = ", ".join(f"{resource} {taken[resource]}/{capacity[resource]}" for resource in shown)
        labels, taints = ",".join(map("=".join, node.labels.items())), ",".join(node.taints)
        rows.append(
            (node.name, node.executor, node.pool, node.status, node.runs, use, labels, taints, node.cordon_reason)
        )
    print_table(("node", "executor", "pool", "status", "runs", "taken", "labels", "taints", "cordon"), rows)


def print_queues(queues: list[QueueInfo]) -> None:
    rows = [
        (
            *(queue.name, queue.parent, f"{queue.priority_factor:g}", "cordoned" if queue.cordoned else "open"),
            *(
                queue.queued,
                queue.running,
                *(_percent(queue, figure) for figure in ("fair_share", "actual_share", "demand")),
            ),
            *(queue.pool, _joined(queue.limits), _joined(queue.labels)),
        )
        for queue in queues
    ]
    headings = ("queue", "parent", "priority factor", "status", "queued", "running", "fair share", "actual share")
    print_table((*headings, "demand", "pool", "limits", "labels"), rows)


def _percent(queue: QueueInfo, figure: str) -> str:
    """With several pools, for each that the queue has a demand in."""
    if len(queue.pools) < 2:
        return f"{getattr(queue, figure):.0%}"
    return _joined({pool: f"{getattr(share, figure):.0%}" for pool, share in queue.pools.items() if share.demand})


def _joined(mapping: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in mapping.items())


def label(job: JobInfo, limit: int = _MAX_CELL) -> str:
    """What a person would call the job."""
    name = job.name or command_line(job.command)
    return _cut(name, limit) + ("" if job.array_index is None else f"[{job.array_index}]")


def tally(counts: Mapping[JobState, int]) -> str:
    return ", ".join(f"{counts[state]:,} {state}" for state in JobState if counts.get(state))


def local_time(moment: datetime | None) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S.%f")[:-3] if moment else "-"


def time_between(start: datetime | None, end: datetime | None) -> str:
    return duration(((end or datetime.now(UTC)) - start).total_seconds()) if start else ""


def amounts(quantities: Mapping[str, str]) -> dict[str, str]:
    """Sizes rounded for reading, where the exact quantity has too many digits."""
    from armada_py.spec.quantities import parse_milli

    return {name: size(parse_milli(text) // 1000) if len(text) > 6 else text for name, text in quantities.items()}


def _cut(text: str, limit: int = _MAX_CELL) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF") for char in text)
