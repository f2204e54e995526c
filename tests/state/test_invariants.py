import os
import random
import subprocess
import sys
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from armada_py.events import Event
from armada_py.events.message import Record
from armada_py.state.fold import fold
from armada_py.state.model import State
from armada_py.state.states import JobState
from tests.histories import (
    PARTITIONS,
    absurd,
    check,
    check_job,
    eventful,
    histories,
    interleaved,
    numbered,
    orderly_histories,
    plausible,
    restored,
    seeds,
    state_after,
    value_of,
)
from tests.policy.estates import lived

quick = settings(max_examples=30)
rngs = seeds.map(random.Random)


def apart_from_positions(state):
    control, partitions = value_of(state)
    return control, [each | {"ordinal": 0, "cursor": b""} for each in partitions]


def test_the_generated_histories_reach_every_kind_of_event_and_every_state():
    def folds(history):
        state = State(PARTITIONS)
        return [fold(state, message) for message in history]

    wild = [folded for seed in range(40) for make in (absurd, eventful) for folded in folds(make(seed))]
    wild += folds(lived(0))
    kinds = {event.WhichOneof("event") for folded in wild for event in folded.sequence().events}
    assert kinds == {field.name for field in Event.DESCRIPTOR.oneofs_by_name["event"].fields}
    tame = [folded for seed in range(10) for folded in folds(plausible(seed))]
    states = {state for folded in tame for job, before in folded.changes.items() for state in (before, job.state)}
    assert states == {None, *JobState}


@given(st.lists(st.binary(max_size=40), max_size=5))
def test_the_fold_takes_any_bytes_and_a_snapshot_keeps_what_it_made_of_them(payloads):
    state = state_after(numbered([Record(0, payload) for payload in payloads]))
    assert state.partitions[0].ordinal == len(payloads)
    assert value_of(restored(state)) == value_of(state)
    check(state)


@quick
@given(seeds, rngs)
def test_the_fold_takes_a_history_with_changed_bytes(seed, rng):
    damaged = []
    for message in plausible(seed % 10):
        payload = bytearray(message.payload)
        payload[rng.randrange(len(payload))] ^= rng.choice([0, 1, 8, 128])
        damaged.append(Record(message.partition, bytes(payload)))
    check(restored(state_after(numbered(damaged))))


@settings(max_examples=60)
@given(histories)
def test_after_every_message_the_structure_holds_and_no_end_state_has_reopened(history):
    state, outcomes = State(PARTITIONS), {}
    for message in history:
        for job in fold(state, message).changes:
            assert job not in outcomes
            check_job(job)
            if job.state.ended:
                outcomes[job] = job.state
        check(state)
    assert all(job.state is outcome for job, outcome in outcomes.items())


@quick
@given(histories)
def test_a_message_repeated_at_once_changes_nothing(history):
    doubled = numbered([message for message in history for _ in range(2)])
    once, twice = State(PARTITIONS), State(PARTITIONS)
    for message, first, second in zip(history, doubled[::2], doubled[1::2], strict=True):
        assert len(fold(once, message).changes) == len(fold(twice, first).changes)
        assert not fold(twice, second).changes
    assert once.control == twice.control


@quick
@given(orderly_histories, rngs)
def test_messages_repeated_later_change_nothing(history, rng):
    state = State(PARTITIONS)
    for count, message in enumerate(history, start=1):
        fold(state, message)
        assert not any(fold(state, each).changes for each in rng.choices(history[:count][-30:], k=3))
    assert apart_from_positions(state) == apart_from_positions(state_after(history))


@quick
@given(orderly_histories)
def test_a_whole_history_twice_is_the_same_as_once(history):
    assert apart_from_positions(state_after(numbered(history * 2))) == apart_from_positions(state_after(history))


@quick
@given(histories, rngs)
def test_any_interleaving_of_partitions_gives_the_same_state(history, rng):
    assert value_of(state_after(interleaved(history, rng))) == value_of(state_after(history))


@quick
@given(histories, rngs)
def test_a_snapshot_at_any_point_and_the_rest_equal_a_full_fold(history, rng):
    cut = rng.randrange(len(history))
    state = restored(state_after(history[:cut]))
    check(state)
    assert value_of(state) == value_of(state_after(history[:cut]))
    assert value_of(state_after(history[cut:], state)) == value_of(state_after(history))


DIGEST = """
import hashlib
from armada_py.state import snapshot
from tests.histories import *
logs = [make(seed) for make in (plausible, absurd, eventful) for seed in range(4)]
print(hashlib.sha256(repr([(log, snapshot.encode(state_after(log), "")) for log in logs]).encode()).hexdigest())
"""


def test_states_and_decisions_do_not_depend_on_hash_order():
    def digest(seed):
        env = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "-c", DIGEST], env=env, cwd=Path(__file__).parents[2])

    assert digest("1") == digest("2") == digest("3")
