"""A history in the Trace Event Format, which Perfetto and Chrome's tracing page open."""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec

from armada_py.replay.simulation.figures import bounds_of
from armada_py.replay.simulation.history import History, Life, Stint
from armada_py.spec.quantities import format_milli

_CLUSTER = 1


def write_trace(history: History, file: BinaryIO) -> None:
    """A process for each node, with a track for each run that it had at once, and counters for the cluster."""
    file.write(b'{"displayTimeUnit":"ms","traceEvents":[\n')
    for number, event in enumerate(_events(history)):
        file.write(b",\n" * bool(number) + msgspec.json.encode(event))
    file.write(b"\n]}\n")


def _events(history: History) -> Iterator[dict[str, Any]]:
    origin_ns = bounds_of(history)[0]

    def micros(at_ns: int) -> int:
        return max(at_ns - origin_ns, 0) // 1000

    by_node: dict[str, list[tuple[Stint, Life]]] = defaultdict(list)
    waiting, running = Counter[int](), Counter[int]()
    for life in history.lives:
        waiting.update([micros(life.submitted_ns)])
        waiting.subtract([micros(life.stints[0].start_ns if life.stints else life.ended_ns)])
        for stint in life.stints:
            by_node[stint.node].append((stint, life))
            running.update([micros(stint.start_ns)])
            running.subtract([micros(stint.end_ns)])
    yield {"ph": "M", "pid": _CLUSTER, "name": "process_name", "args": {"name": "cluster"}}
    for name, changes in (("waiting", waiting), ("running", running)):
        times = sorted(changes)
        for at, count in zip(times, itertools.accumulate(map(changes.__getitem__, times)), strict=True):
            yield {"ph": "C", "pid": _CLUSTER, "name": name, "ts": at, "args": {"jobs": count}}
    tracks = itertools.count(len(by_node) + _CLUSTER + 1)
    for pid, node in enumerate(sorted(by_node), _CLUSTER + 1):
        yield {"ph": "M", "pid": pid, "name": "process_name", "args": {"name": node}}
        busy: list[tuple[int, int]] = []
        for stint, life in sorted(by_node[node], key=lambda each: each[0][:2]):
            start, end = micros(stint.start_ns), micros(stint.end_ns)
            if busy and busy[0][0] <= start:
                track = heapq.heappop(busy)[1]
            else:
                track = next(tracks)
                yield {"ph": "M", "pid": pid, "tid": track, "name": "thread_name", "args": {"name": "runs"}}
            heapq.heappush(busy, (end, track))
            details = {"job": life.job_id, "queue": life.queue, "end": stint.state}
            details |= {resource: format_milli(resource, milli) for resource, milli in stint.resources}
            yield {
                "ph": "X",
                "pid": pid,
                "tid": track,
                "ts": start,
                "dur": end - start,
                "name": life.name or life.queue,
                "args": details,
            }
