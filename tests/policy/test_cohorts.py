import random

import pytest

from armada_py import JobSpec
from armada_py.events import build, ids
from armada_py.events.message import Message, partition_of
from armada_py.policy import index as indexing
from armada_py.policy import ordering, rounds
from armada_py.policy.index import Index
from armada_py.policy.ordering import JobOrder
from armada_py.spec.submit import templates
from armada_py.state.fold import fold
from armada_py.state.model import State

NOW_NS = 1_800_000_000 * 10**9
SPECS = [JobSpec("a"), JobSpec("b"), JobSpec("a", priority=3), JobSpec("a", cpu=99), JobSpec("a", lifetime=9)]


def append(state, sequence, partition=None):
    at = partition_of(sequence.job_set_name, 2) if partition is None else partition
    return fold(state, Message(at, state.partitions[at].ordinal, sequence.SerializeToString()))


def some_events(chance):
    """Runs of like jobs, with a few ids that are bad or used twice, children of later jobs, and requests."""
    job_ids = [ids.ulid_text(chance.randrange(1, 3000)) for _ in range(chance.randint(1, 30))]
    spec = chance.choice(SPECS)
    for job_id in job_ids:
        spec = chance.choice(SPECS) if chance.random() < 0.1 else spec
        event = build.submit(job_id if chance.random() < 0.99 else job_id.upper() + "!", next(templates(spec)))
        if chance.random() < 0.03:
            event.submitJob.options.after.add(job_id=chance.choice(job_ids))
        yield event
    if chance.random() < 0.4:
        yield chance.choice([build.cancel_set(), build.reprioritise_set(1), build.cancel(job_ids[0])])


def decisions(seed):
    chance, state, decided = random.Random(seed), State(2), []
    append(state, build.control([build.executor_registered("e", "default", {"n": {"cpu": 40_000}})], NOW_NS))
    index = Index(state)
    for number in range(1, 40):
        if number < 20:
            queue = chance.choice(["default"] * 9 + ["unknown"])
            sequence = build.sequence(queue, chance.choice("abc"), some_events(chance), NOW_NS + number)
            index.update([append(state, sequence)])
        settled = tuple(each.ordinal for each in state.partitions)
        plan = rounds.decide(index, rounds.Facts(number, NOW_NS + 99, settled, (number << 64).to_bytes(16)))
        index.update([append(state, sequence, at) for at, sequence in plan.sequences])
        decided += [plan.sequences, [entry[:4] for entry in index.lines.in_order("default")]]
    return decided


@pytest.mark.parametrize("seed", range(20))
def test_cohorts_are_decided_as_their_jobs_would_be_one_by_one(seed, monkeypatch):
    monkeypatch.setattr(rounds, "MAX_JOBS_PER_PHASE", 17)
    monkeypatch.setattr(ordering, "CHUNK", 2)
    together = decisions(seed)
    for module in (rounds, indexing):
        monkeypatch.setattr(module, "cohorts_of", lambda jobs: ([job] for job in jobs))
    assert together == decisions(seed)
    assert any(event.HasField("jobRunLeased") for plan in together[::2] for _, each in plan for event in each.events)


def test_jobs_stay_in_order_wherever_they_join_and_leave(monkeypatch):
    monkeypatch.setattr(ordering, "CHUNK", 2)
    chance, order, expected = random.Random(0), JobOrder(), {}
    events = [build.submit(ids.ulid_text(number), next(templates(SPECS[0]))) for number in range(1, 60)]
    jobs = list(append(State(2), build.sequence("q", "s", events, NOW_NS)).changes)
    for _ in range(1000):
        start, number = chance.randrange(len(jobs)), chance.choice([None, chance.randrange(9)])
        some = jobs[start : start + chance.randint(1, 12)]
        order.set_all(some, number)
        expected |= dict.fromkeys(some, number)
        kept = [job for job in jobs if expected.get(job) is not None]
        assert list(order) == sorted(kept, key=expected.get)
