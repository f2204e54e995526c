import pytest
from hypothesis import given
from hypothesis import strategies as st

from armada_py.errors import InvalidInputError
from armada_py.events import EventSequence, build, ids, pb, wire
from armada_py.events.batching import merge, records_of, split
from armada_py.events.message import partition_of

events = st.integers(0, 200).map(lambda size: build.cancel_set(reason="x" * size))
names = st.sampled_from("ab")
sequences = st.builds(
    EventSequence,
    queue=names,
    job_set_name=names,
    user_id=names,
    groups=st.lists(names, max_size=1),
    events=st.lists(events, max_size=8),
    epoch=st.sampled_from([None, pb.Epoch(counter=1)]),
)


def story_of(job_set, sequences):
    own = [each for each in sequences if each.job_set_name == job_set]
    return [(each.queue, each.user_id, list(each.groups), each.epoch, event) for each in own for event in each.events]


@given(st.lists(sequences, max_size=6))
def test_merging_keeps_each_sets_events_with_their_order_and_sender(given_sequences):
    merged = merge(given_sequences)
    assert all(each.events for each in merged)
    assert [story_of(name, merged) for name in "ab"] == [story_of(name, given_sequences) for name in "ab"]


def test_merging_joins_across_other_sets_but_not_across_another_sender():
    senders = [("s", "ann"), ("t", "ann"), ("s", "ann"), ("s", "bob"), ("s", "ann")]
    merged = merge(build.sequence("q", job_set, [build.cancel_set()], 1, user) for job_set, user in senders)
    assert [(each.job_set_name, len(each.events)) for each in merged] == [("s", 2), ("t", 1), ("s", 1), ("s", 1)]


@given(sequences, st.integers(1, 5), st.integers(240, 900))
def test_splitting_keeps_everything_within_both_limits(sequence, max_events, max_bytes):
    pieces = list(split(sequence, max_events, max_bytes))
    assert all(0 < len(piece.events) <= max_events and piece.ByteSize() <= max_bytes for piece in pieces)
    assert story_of(sequence.job_set_name, pieces) == story_of(sequence.job_set_name, [sequence])


def test_the_limits_are_1000_events_and_4_mib():
    many = EventSequence(events=[build.cancel_set()] * 2001)
    large = EventSequence(events=[build.cancel_set(reason="x" * (1 << 20))] * 5)
    assert [[len(piece.events) for piece in split(each)] for each in (many, large)] == [[1000, 1000, 1], [3, 2]]


def test_one_event_that_is_too_large_is_an_error():
    with pytest.raises(InvalidInputError, match="a cancelJobSet event takes 4,194,"):
        list(split(EventSequence(events=[build.cancel_set(reason="x" * (4 << 20))])))


@pytest.mark.parametrize(
    ("key", "digest"),
    [
        ("", 0),
        ("ab", 97 * 31 + 98),
        ("é", 0xC3 * 31 + 0xA9),  # Bytes, not characters.
        ("hello", 99162322),
        ("polygenelubricants", 1 << 31),  # The top bit is kept.
    ],
)
def test_the_partition_is_that_of_armadas_go_client(key, digest):
    assert [partition_of(key, count) for count in (1, 7, 8, 1000)] == [digest % count for count in (1, 7, 8, 1000)]


def test_records_are_keyed_by_job_set_alone():
    found = records_of([build.sequence(queue, "ab", [build.cancel_set()], 1) for queue in "qr"], 8)
    assert [(record.partition, record.key) for record in found] == [(1, "ab"), (1, "ab")]


@given(st.integers(1, (1 << 128) - 2) | st.just((1 << 64) - 1), st.sampled_from([0, 1, 70, 75, 16_330, 70_000]))
def test_a_submit_written_by_hand_is_the_one_that_protobuf_writes(number, size):
    job_ids, template = (
        [ids.ulid_text(number), ids.ulid_text(number + 1)],
        pb.SubmitJob(scheduler="x" * size, array_index=0),
    )
    written = b"".join(wire.submit_events(job_ids, [template.SerializeToString()] * 2))
    assert EventSequence.FromString(written).events == [build.submit(job_id, template) for job_id in job_ids]
