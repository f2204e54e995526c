"""The fold against its floor: decoding the same messages with protobuf, and reading each event's job id.

The log holds whole lives, of seven events each, in 100 job sets. It is folded once in the large messages that a busy
cluster writes, and once with a message for every event. The loops count CPU time, and the best of three is reported.
"""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence

from armada_py import JobSpec
from armada_py.events import Event, EventSequence, build, ids, pb
from armada_py.events.batching import MAX_EVENTS, split
from armada_py.events.message import Message, partition_of
from armada_py.log.protocol import DEFAULT_PARTITIONS
from armada_py.spec.submit import templates
from armada_py.state.fold import fold
from armada_py.state.model import State
from armada_py.state.states import JobState
from benchmarks.report import Result, main, scaled

JOB_SETS = 100
_EVENTS_PER_LIFE = 7
_REPEATS = 3


def measure(scale: float) -> Iterator[Result]:
    ours, bare, parser = _rates(scaled(1000, scale), MAX_EVENTS)
    yield Result("fold, 1,000 events to a message", ours, "events/s", baseline=("bare decode", bare), at_least=0.15)
    yield Result("the same, against C alone", ours, "events/s", baseline=("parsing, no field read", parser))
    ours, bare, _ = _rates(scaled(100, scale), 1)
    yield Result("fold, one event to a message", ours, "events/s", baseline=("bare decode", bare), at_least=0.15)


def _rates(jobs_per_set: int, events_per_message: int) -> Iterator[float]:
    messages, jobs = list(log_of_lives(jobs_per_set, events_per_message)), JOB_SETS * jobs_per_set
    check_all_succeeded(fold_all(messages), jobs)
    repeats = [[cpu_s(loop, messages) for loop in (fold_all, decode, _parse)] for _ in range(_REPEATS)]
    return (jobs * _EVENTS_PER_LIFE / min(times) for times in zip(*repeats, strict=True))


def fold_all(messages: Sequence[Message]) -> State:
    state = State(DEFAULT_PARTITIONS)
    for message in messages:
        fold(state, message)
    return state


def decode(messages: Sequence[Message]) -> None:
    for message in messages:
        for event in EventSequence.FromString(message.payload).events:
            getattr(event, event.WhichOneof("event")).job_id  # noqa: B018 - reading it is the work


def _parse(messages: Sequence[Message]) -> None:
    for message in messages:
        EventSequence.FromString(message.payload)


def cpu_s(loop: Callable[[Sequence[Message]], object], messages: Sequence[Message]) -> float:
    began = time.process_time()
    loop(messages)
    return time.process_time() - began


def check_all_succeeded(state: State, jobs: int) -> None:
    """A fold that passed its events over would be fast too."""
    outcomes = [each.outcome for partition in state.partitions for each in partition.tombstones.values()]
    if outcomes != [JobState.SUCCEEDED] * jobs:
        raise RuntimeError("the fold did not take every job to its end")


def log_of_lives(jobs_per_set: int, events_per_message: int) -> Iterator[Message]:
    template = next(templates(JobSpec(["python", "train.py"], cpu=2, memory="4Gi")))
    ordinals = [itertools.count() for _ in range(DEFAULT_PARTITIONS)]
    job_ids, run_ids = ids.new_job_ids(), map(ids.uuid_text, itertools.count(int.from_bytes(ids.new_run_seed())))
    for job_set in (f"set-{number}" for number in range(JOB_SETS)):
        partition = partition_of(job_set, DEFAULT_PARTITIONS)
        lives = [_life(next(job_ids), next(run_ids), template) for _ in range(jobs_per_set)]
        for stage in zip(*lives, strict=True):
            sequence = build.sequence("default", job_set, stage, time.time_ns(), "user")
            for piece in split(sequence, events_per_message):
                yield Message(partition, next(ordinals[partition]), piece.SerializeToString())


def _life(job_id: str, run_id: str, template: pb.SubmitJob) -> list[Event]:
    place = ("executor", "node", "default")
    return [
        build.submit(job_id, template),
        build.validated(job_id, ["default"]),
        build.leased(job_id, run_id, *place, 1),
        build.run_assigned(job_id, run_id, *place),
        build.run_running(job_id, run_id, *place),
        build.run_succeeded(job_id, run_id, pb.RunResult(exit_code=0, peak_memory_bytes=1 << 30, cpu_ms=1000)),
        build.succeeded(job_id),
    ]


if __name__ == "__main__":
    main(measure)
