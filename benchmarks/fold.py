"""The fold, against its floor: decoding the same messages with protobuf and reading each event's job id.

The log holds whole lives, of seven events each, in 100 job sets: 100,000 jobs in the large messages that a busy cluster
writes, and 10,000 with a message for every event. Parsing in C with no field read is shown for scale. The loops count
CPU time, and there are five rounds.
"""

import functools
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
from armada_py.supervision import collect_garbage_rarely
from benchmarks.profiling import timed
from benchmarks.report import Result, main, scaled
from benchmarks.turns import Series, in_turns

JOB_SETS = 100
_EVENTS_PER_LIFE = 7


def measure(scale: float) -> Iterator[Result]:
    collect_garbage_rarely()
    for size, jobs_per_set, events_per_message in (("1,000 events", 1000, MAX_EVENTS), ("one event", 100, 1)):
        jobs = JOB_SETS * scaled(jobs_per_set, scale)
        messages = list(log_of_lives(jobs // JOB_SETS, events_per_message))
        check_all_succeeded(fold_all(messages), jobs)
        ours, bare, parser = (
            Series(name, functools.partial(_rate, loop, messages, jobs))
            for name, loop in (("fold", fold_all), ("bare decode", decode), ("parsing alone", _parse))
        )
        in_turns(5, scale, ours, bare, parser)
        yield ours.result(f"fold, {size} to a message", "events/s", bare, at_least=0.25)
        yield ours.result("the same", "events/s", parser)


def _rate(loop: Callable[[Sequence[Message]], object], messages: Sequence[Message], jobs: int) -> float:
    with timed():
        return jobs * _EVENTS_PER_LIFE / cpu_s(loop, messages)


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
