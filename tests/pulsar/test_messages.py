"""What goes onto the topic, and what becomes of whatever others put there."""

import asyncio
import contextlib
import io
import random
import types

import pulsar
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armada_py import Submitter
from armada_py.events import EventSequence
from armada_py.events.message import Record
from armada_py.log.follower import Follower
from armada_py.log.protocol import BATCH_MESSAGES, MAX_PAYLOAD_BYTES, start_of, whole
from armada_py.log.pulsar import native
from armada_py.log.recording import Recording, export
from tests.log.reading import payloads, read, take
from tests.pulsar.outside import client_for, stored, topic_name
from tests.waiting import eventually


async def test_a_submitter_publishes_bare_sequences_keyed_and_placed_as_armadas_go_client_does(
    opening, pulsar_topic, pulsar_admin
):
    # h = 31 * h + byte, unsigned, modulo 3. Masking the sign bit would move the second, and hashing UTF-16 the third.
    homes = {"a": 97 % 3, "etl-2024": 2_936_440_624 % 3, "é": (31 * 0xC3 + 0xA9) % 3}
    await opening(pulsar_topic, 3, admin=pulsar_admin)
    with Submitter(log=pulsar_topic) as submitter:
        job_ids = {job_set: submitter.submit("true", job_set=job_set) for job_set in homes}
    found = {}
    for partition in range(3):
        for message in stored(pulsar_topic, partition):
            sequence = EventSequence.FromString(message.data())
            assert (message.partition_key(), message.properties()) == (sequence.job_set_name, {})
            found[sequence.job_set_name] = partition, sequence.events[0].submitJob.job_id
    assert found == {job_set: (homes[job_set], job_ids[job_set]) for job_set in homes}


async def test_messages_are_compressed_and_small_ones_share_an_entry(log, rest, pulsar_topic):
    await asyncio.gather(*(log.append([Record(0, b"%03d" % number * 100)]) for number in range(300)))
    stats = rest.topic("GET", pulsar_topic, "-partition-0/internalStats")
    assert stats["numberOfEntries"] == 1
    assert stats["totalSize"] < 300 * 300 / 10


@pytest.mark.parametrize("compression", ["NONE", "LZ4", "ZLib", "ZSTD", "SNAPPY"])
async def test_others_messages_are_read_batched_or_not_and_from_any_point(log, pulsar_topic, compression):
    sent = [b"%d" % number for number in range(7)]
    with client_for(pulsar_topic) as client:
        for is_batched in (False, True):
            producer = client.create_producer(
                topic_name(pulsar_topic),
                compression_type=getattr(pulsar.CompressionType, compression),
                batching_enabled=is_batched,
                batching_max_messages=3,
            )
            for payload in sent:
                producer.send_async(payload, lambda *_: None)
            producer.flush()
            messages = await read(log)
            assert await log.ends() == {0: messages[-1].cursor}
    assert payloads(messages) == {0: sent * 2}
    for count in (1, 8, 9, 10, 14):
        assert await read(log, {0: messages[count - 1].after}) == messages[count:]


async def test_reading_resumes_deep_in_anothers_large_batch(log, pulsar_topic):
    count = 40 * BATCH_MESSAGES
    with client_for(pulsar_topic) as client:
        limits = {"batching_max_messages": count, "batching_max_allowed_size_in_bytes": 1 << 22}
        producer = client.create_producer(
            topic_name(pulsar_topic),
            batching_enabled=True,
            batching_max_publish_delay_ms=600_000,
            max_pending_messages=0,
            max_pending_messages_across_partitions=0,
            **limits,
        )
        for number in range(count):
            producer.send_async(b"%d" % number, lambda *_: None)
        producer.flush()
    messages = await read(log)
    assert [int(each.payload) for each in messages] == list(range(count))
    assert await read(log, {0: messages[-2].after}) == messages[-1:]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 5), st.integers(0, 5))))
def test_cursors_are_right_where_the_client_repeats_part_of_a_batch(deliveries):
    """After a reconnect it goes on from where it was, or from an earlier message."""
    stream, at, received = [(entry, index) for entry in range(9) for index in range(entry % 4 * 2 + 1)], 0, []
    for back, *counts in deliveries:
        at = max(at - back, 0)
        received += stream[at : at + sum(counts)]
        at = min(at + sum(counts), len(stream))
    message_ids = [native.pulsar.MessageId(0, 7, *each) for each in received]
    messages = [types.SimpleNamespace(message_id=lambda each=each: each) for each in message_ids]
    assert native.cursors_of(messages) == list(map(native.cursor_of, message_ids))


async def test_a_message_too_large_for_any_log_is_passed_over_and_can_be_exported(log, pulsar_topic):
    with client_for(pulsar_topic) as client:
        zipping = client.create_producer(topic_name(pulsar_topic), compression_type=pulsar.CompressionType.ZLib)
        zipping.send(EventSequence(queue="q" * MAX_PAYLOAD_BYTES).SerializeToString())
    await (follower := Follower(log)).read_to_end()
    assert follower.state.partitions[0].undecodable == 1
    await log.append([Record(0, b"next")])
    assert payloads(await read(log, follower.state.positions)) == {0: [b"next"]}
    await export(await whole(log), file := io.BytesIO())
    assert len(list(Recording(io.BytesIO(file.getvalue()), "file").messages())) == 2


async def test_a_follower_misses_and_repeats_nothing_while_the_topic_moves(log, rest, pulsar_topic):
    """A broker unloads a topic to hand it to another, which cuts off its producers and readers in mid-batch."""
    rng, followed, count = random.Random(1), [], 0
    async with contextlib.aclosing(log.follow(start_of(log))) as batches:
        for _ in range(5):
            moving = asyncio.create_task(asyncio.to_thread(rest.unload, pulsar_topic))
            for _ in range(10):
                numbers = range(count, count := count + rng.randrange(1, 400))
                await log.append([Record(0, b"%d" % number) for number in numbers])
                followed += await take(batches, 1) if len(followed) < count else []
            await moving
        messages = await read(log)
        followed += await take(batches, len(messages) - len(followed))
    assert followed == messages
    # The client sends again what had no receipt, so the log itself may hold repeats.
    assert list(dict.fromkeys(int(message.payload) for message in messages)) == list(range(count))


async def test_signals_reach_other_processes_and_stay_off_the_log(log, opening, pulsar_topic):
    other, heard = await opening(pulsar_topic), []
    await other.listen(heard.append)
    log.broadcast(b"hello")
    await eventually(lambda: heard)
    assert (heard, await read(log)) == ([b"hello"], [])
    burst = [b"%d" % number for number in range(3000)]  # As many as a large cluster's heartbeats.
    for signal in burst:
        log.broadcast(signal)
    await log.close()
    await eventually(lambda: len(heard) > len(burst))
    assert heard[1:] == burst
