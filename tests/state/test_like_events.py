"""A message of like events is folded from its bytes. That must never differ from folding them one by one."""

import pytest

from armada_py import JobSpec
from armada_py.events import EventSequence, build, columns, ids
from armada_py.events.message import Message
from armada_py.spec.submit import templates
from armada_py.state.fold import fold
from armada_py.state.model import State
from armada_py.views.rows import job_row
from tests.histories import check, value_of

AT_NS = 1_800_000_000_123_456_789
JOB_IDS = [ids.ulid_text((7 << 100) + number) for number in range(1, 4)]


@pytest.fixture(autouse=True)
def _even_short_messages(monkeypatch):
    monkeypatch.setattr(columns, "MIN_EVENTS", 2)


def submits(*specs, job_ids=JOB_IDS, at_ns=AT_NS):
    bodies = (body for spec in specs for body in templates(spec))
    events = [build.submit(job_id, body) for job_id, body in zip(job_ids, bodies, strict=False)]
    return build.sequence("q", "s", events, at_ns, "u").SerializeToString()


def verdicts(job_ids=JOB_IDS, **fields):
    events = [build.validated(job_id, ["pool"]) for job_id in job_ids]
    for event in events:
        event.jobValidated.MergeFrom(type(event.jobValidated)(**fields))
    return build.sequence("q", "s", events, AT_NS + 1).SerializeToString()


def outcome(payloads):
    state, seen = State(1), []
    for ordinal, payload in enumerate(payloads):
        rows = list(map(job_row, state.partitions[0].jobs.values()))
        folded = fold(state, Message(0, ordinal, payload))
        assert not folded.only_accepts or rows == list(map(job_row, state.partitions[0].jobs.values()))
        seen.append(([(job.id, was) for job, was in folded.changes.items()], folded.passed_over, folded.problem))
    check(state)
    return seen, value_of(state)


def assert_same_either_way(*payloads):
    at_once = outcome(payloads)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns, "MIN_EVENTS", 99)
        assert at_once == outcome(payloads)


SWEEP = submits(*(JobSpec(f"echo {number}", at_most_once=True) for number in range(3)))
ARRAY = submits(JobSpec("true", array=[0, 5, 9]))
LATER_IN_AN_ARRAY = submits(JobSpec("true", array=[20_000, 20_001, 20_002]))


@pytest.mark.parametrize("payload", [SWEEP, ARRAY, LATER_IN_AN_ARRAY, verdicts()], ids=range(4))
def test_no_changed_byte_is_overlooked(payload):
    sequence = EventSequence.FromString(payload)
    is_submit = sequence.events[0].HasField("submitJob")
    assert (columns.like_submits if is_submit else columns.like_verdicts)(sequence, payload)
    for at, byte in enumerate(payload):
        for other in (0, byte ^ 1, byte ^ 8, byte ^ 0x80):
            assert_same_either_way(*[SWEEP][is_submit:], payload[:at] + bytes([other]) + payload[at + 1 :])


@pytest.mark.parametrize(
    "payloads",
    [
        (SWEEP, SWEEP, verdicts(), verdicts()),
        (submits(JobSpec("true"), job_ids=JOB_IDS[1:]), ARRAY, verdicts(JOB_IDS[1:2]), verdicts()),
        (ARRAY, verdicts(not_before_ns=5, originals={"a": "b"})),
        (ARRAY, verdicts(seat={"gang": "g", "size": 3})),
        (ARRAY, verdicts([*JOB_IDS, JOB_IDS[1]])),
        (submits(JobSpec("true", array=3, client_id="c")), verdicts()),
        (submits(*[JobSpec("true", client_id="c")] * 3), verdicts()),
        (submits(JobSpec("true", array=3), at_ns=0), verdicts()),
        (submits(JobSpec("true"), at_ns=0), ARRAY, verdicts()),
        (ARRAY.replace(b"\xc8\x3e\x05", b"\x18\x81\x01"),),  # A priority, in just the room of an index.
        (LATER_IN_AN_ARRAY.replace(b"\xc8\x3e\xa1\x9c\x01", b"\xc8\x3e\x01\x18\x07"),),
        (submits(JobSpec("true", array=3), job_ids=["é" * 70, "e" * 140, "f" * 140]),),
    ],
    ids=range(12),
)
def test_repeats_and_special_jobs_are_folded_as_ever(payloads):
    assert_same_either_way(*payloads)
