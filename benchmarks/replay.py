"""Replaying an export of ten million events with the real command, and simulating 100,000 jobs.

The export is the log of `fold` again and again, with other ids and times, and with tombstones expiring as a scheduler
would have them. The figures are the CPU time and peak memory of `armada replay --show counts` on it and on a tenth of
it. In the simulation half of the jobs come one at a time, at 92% load. Each is run once.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from armada_py import simulate
from armada_py.events import Event, EventSequence, build, ids, pb
from armada_py.events.batching import MAX_EVENTS
from armada_py.events.message import Message
from armada_py.log.protocol import DEFAULT_PARTITIONS
from armada_py.log.recording import Exporter, open_recording
from armada_py.supervision import collect_garbage_rarely
from benchmarks import fold
from benchmarks.commands import ARMADA
from benchmarks.report import Result, main, scaled

_JOBS_PER_SET = 143
_REPEATS = 100
_MEASURER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=sys.stderr)
"""
"""A child's peak memory starts at its parent's, so the command needs a small parent."""
_WORKLOAD = """
nodes: [{{count: 27, cpu: 32, memory: 128Gi}}]
jobs:
  - {{queue: a, count: {single}, every: 0s-20s, runs: 5m-1h, cpu: 2, memory: 4Gi}}
  - {{queue: b, count: {single}, every: 0s-20s, runs: 1m-20m, cpu: 4, memory: 8Gi, timeout: 30m}}
  - {{queue: c, count: {arrays}, array: 50, every: 4m-12m, runs: 10m-40m, memory: 2Gi}}
"""


def measure(scale: float) -> Iterator[Result]:
    collect_garbage_rarely()
    messages = list(fold.log_of_lives(scaled(_JOBS_PER_SET, scale), MAX_EVENTS))
    events = sum(len(EventSequence.FromString(each.payload).events) for each in messages)
    with tempfile.TemporaryDirectory(prefix="armada-benchmark-") as scratch:
        folder = Path(scratch)
        (short_s, short_bytes), (long_s, long_bytes) = (
            _replay(folder, messages, n) for n in (_REPEATS // 10, _REPEATS)
        )
        bare = ("bare decode", events / min(fold.cpu_s(fold.decode, messages) for _ in range(5)))
        name = f"replay of {events * _REPEATS:,} events"
        yield Result(name, events * _REPEATS / long_s, "events/s", baseline=bare, at_least=0.15)
        yield Result("its time", long_s, "s", baseline=("a tenth of the log", short_s), at_most=11)
        yield Result(
            "its memory", long_bytes / 2**20, "MiB", baseline=("a tenth of the log", short_bytes / 2**20), at_most=1.2
        )
        listing_s, _ = _replay(folder, messages, _REPEATS // 10, "jobs")
        yield Result("a tenth, with every job as JSON", events * _REPEATS / 10 / listing_s, "events/s", baseline=bare)
        jobs, simulated_events, seconds = _simulate(folder, scale)
        folded = ("the fold", events / min(fold.cpu_s(fold.fold_all, messages) for _ in range(3)))
        yield Result(
            f"simulating {jobs:,} jobs", simulated_events / seconds, "events/s", baseline=folded, at_least=0.02
        )
        yield Result("the same", jobs / seconds, "jobs/s")


def _replay(folder: Path, messages: Sequence[Message], repeats: int, show: str = "counts") -> tuple[float, int]:
    """CPU time and peak memory."""
    with (folder / "export").open("wb") as file:
        exporter = Exporter(file, DEFAULT_PARTITIONS, None)
        exporter.write(repeated(messages, repeats, expiring=True))
        exporter.finish()
    command = [ARMADA, "replay", str(folder / "export"), "--show", show, "-o", "json"]
    with (folder / "output").open("w") as output:
        done = subprocess.run(
            [sys.executable, "-c", _MEASURER, *command], stdout=output, stderr=subprocess.PIPE, check=True
        )
    seconds, kibibytes = map(float, done.stderr.split()[-2:])
    found = json.loads((folder / "output").read_text())[show]
    jobs = repeats * sum(event.HasField("submitJob") for each in messages for event in _events(each))
    if (len(found) if show == "jobs" else found["succeeded"]) != jobs:
        raise RuntimeError("the replay did not take every job to its end")
    return seconds, int(kibibytes) * 1024


def repeated(messages: Sequence[Message], repeats: int, *, expiring: bool) -> Iterator[Message]:
    """Building ten million events would take longer than all the rest, so bytes are replaced in these."""
    first = _events(messages[0])[0]
    prefix, seconds = (
        first.submitJob.job_id[:6],
        {event.created.seconds for each in messages for event in _events(each)},
    )
    for repeat in range(repeats):
        shift_s = 1000 * repeat
        changes = {
            prefix.encode(): ids.ulid_text(ids.ulid_number(first.submitJob.job_id) + (repeat << 100))[:6].encode()
        }
        changes |= {_seconds_field(each): _seconds_field(each + shift_s) for each in seconds}
        for message in messages:
            payload = message.payload
            for old, new in changes.items():
                payload = payload.replace(old, new)
            yield Message(message.partition, 0, payload)
        if not expiring:
            continue
        horizon_ns = (min(seconds) + shift_s - 1) * build.NS_PER_S
        expired = build.sequence(
            "", "", [Event(tombstonesExpired=pb.TombstonesExpired(horizon_ns=horizon_ns))], horizon_ns
        )
        yield from (Message(partition, 0, expired.SerializeToString()) for partition in range(DEFAULT_PARTITIONS))


def _seconds_field(seconds: int) -> bytes:
    return build.dated(Event(), seconds * build.NS_PER_S).created.SerializeToString()


def _events(message: Message) -> Sequence[Event]:
    return EventSequence.FromString(message.payload).events


def _simulate(folder: Path, scale: float) -> tuple[int, int, float]:
    """Jobs, events and seconds. Half of the jobs come one at a time, and the cluster is nearly full."""
    (folder / "workload.yaml").write_text(_WORKLOAD.format(single=scaled(25_000, scale), arrays=scaled(1000, scale)))
    began_s = time.process_time()
    outcomes = simulate(folder / "workload.yaml")
    seconds = time.process_time() - began_s
    outcomes.export(folder / "simulated")
    with open_recording(folder / "simulated") as recording:
        return outcomes.figures["simulated"].jobs, sum(len(_events(each)) for each in recording.messages()), seconds


if __name__ == "__main__":
    main(measure)
