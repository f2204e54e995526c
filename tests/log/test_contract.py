"""What every adapter promises. Nothing here may go beyond the protocol."""

import asyncio
import contextlib
import random

import pytest

from armada_py.errors import InvalidInputError, StorageError
from armada_py.events.batching import MAX_MESSAGE_BYTES
from armada_py.events.message import Position, Record
from armada_py.log.follower import Follower
from armada_py.log.protocol import BATCH_MESSAGES, MAX_PAYLOAD_BYTES, Base, start_of
from armada_py.supervision import supervising
from tests.histories import plausible, records, state_after, value_of
from tests.log.reading import payloads, read, take


async def test_a_new_log_is_empty(log):
    assert log.id
    assert log.partitions == 3
    assert await log.append([]) == {}
    assert await log.ends() == {0: b"", 1: b"", 2: b""}
    assert await read(log) == []


async def test_each_partition_keeps_its_order_and_counts_from_0(log):
    await log.append([Record(0, b"a"), Record(2, b"b"), Record(0, b"c")])
    await log.append([Record(2, b"d")])
    found = sorted((each.partition, each.ordinal, each.payload) for each in await read(log))
    assert found == [(0, 0, b"a"), (0, 1, b"c"), (2, 0, b"b"), (2, 1, b"d")]


async def test_any_bytes_are_kept_as_they_are_and_so_are_repeats(log):
    sent = [b"", bytes(range(256)), b"same", b"same", b"x" * MAX_MESSAGE_BYTES]
    await log.append([Record(1, payload, "key") for payload in sent])
    assert payloads(await read(log)) == {1: sent}


async def test_cursors_ascend_and_append_and_ends_give_the_last(log):
    await log.append([Record(0, b"first")])
    cursors = await log.append([Record(1, b"x")] * 300)
    seen = [message.cursor for message in await read(log, {1: Position()})]
    assert [b"", *seen] == sorted({b"", *seen})
    assert cursors == {1: seen[-1]}
    assert await log.ends() == {0: (await read(log, {0: Position()}))[0].cursor, 1: seen[-1], 2: b""}


async def test_reading_resumes_after_any_message_of_the_partitions_asked_for(log):
    await log.append([Record(partition, bytes([number])) for number in range(4) for partition in range(3)])
    messages = await read(log, {1: Position()})
    assert payloads(messages) == {1: [b"\0", b"\1", b"\2", b"\3"]}
    for count, message in enumerate(messages, start=1):
        assert await read(log, {1: message.after}) == messages[count:]
    assert len(await read(log, {0: Position(), 1: messages[2].after})) == 5


async def test_a_long_read_ends_where_the_log_ended_when_it_began(log):
    sent = [b"%d" % number for number in range(2 * BATCH_MESSAGES + 1)]
    await log.append([Record(0, payload) for payload in sent])
    messages = []
    async for batch in log.read(start_of(log)):
        assert batch
        if not messages:
            await log.append([Record(0, b"late"), Record(2, b"late")])
        messages += batch
    assert payloads(messages) == {0: sent}


async def test_following_gives_what_is_there_and_then_what_comes(log):
    await log.append([Record(0, b"seen"), Record(0, b"old")])
    seen, _ = await read(log)
    async with contextlib.aclosing(log.follow({0: seen.after, 1: Position()})) as batches:
        assert payloads(await take(batches, 1)) == {0: [b"old"]}
        later = asyncio.create_task(take(batches, 2))
        await log.append([Record(2, b"not followed"), Record(1, b"new"), Record(0, b"newer")])
        assert payloads(await later) == {0: [b"newer"], 1: [b"new"]}


async def test_every_follower_gets_each_of_many_concurrent_appends_once(log):
    async def follow():
        async with contextlib.aclosing(log.follow(start_of(log))) as batches:
            return payloads(await take(batches, 100))

    async def write(writer):
        for number in range(10):
            await log.append([Record(writer % 3, bytes([writer, number]))])

    first, second, *_ = await asyncio.gather(follow(), follow(), *map(write, range(10)))
    assert first == second == payloads(await read(log))
    for writer in range(10):
        assert [number for who, number in first[writer % 3] if who == writer] == list(range(10))


async def test_a_cancelled_append_stores_a_prefix_and_does_not_hold_up_the_next(log):
    sent = [b"%d" % number for number in range(20)]
    append = asyncio.create_task(log.append([Record(0, payload) for payload in sent]))
    await asyncio.sleep(0)
    append.cancel()
    await log.append([Record(0, b"next")])
    stored = payloads(await read(log))[0]
    stored.remove(b"next")
    assert stored == sent[: len(stored)]


@pytest.mark.parametrize("partition_and_size", [(3, 1), (-1, 1), (0, MAX_PAYLOAD_BYTES + 1)])
async def test_a_wrong_record_refuses_the_whole_append(log, partition_and_size):
    partition, size = partition_and_size
    with pytest.raises(InvalidInputError):
        await log.append([Record(0, b"fine"), Record(partition, bytes(size))])
    assert await read(log) == []


async def test_a_follower_that_has_reached_an_append_has_folded_it(log):
    def without_cursors(state):
        control, partitions = value_of(state)
        return control, [each | {"cursor": b""} for each in partitions]

    follower, heard = Follower(log), []
    async with supervising() as start:
        start(follower.run())
        with follower.listening(heard.extend):
            await follower.reach(await log.append(records(plausible(1))))
    assert len(heard) == len(plausible(1))
    assert without_cursors(follower.state) == without_cursors(state_after(plausible(1)))


async def test_a_trimmed_log_begins_at_its_base_and_keeps_its_ordinals_and_ends(log):
    await log.append([Record(0, b"a"), Record(0, b"b"), Record(0, b"c"), Record(1, b"d")])
    (a, b, c), [d] = await read(log, {0: Position()}), await read(log, {1: Position()})
    ends, base = await log.ends(), Base({0: b.after, 1: d.after, 2: Position()}, random.Random(1).randbytes(1_200_000))
    assert await log.base() is None
    await log.trim(base)
    assert (await log.base(), await log.ends(), await read(log, base.positions)) == (base, ends, [c])
    await log.append([Record(1, b"e"), Record(2, b"f")])
    assert sorted((each.partition, each.ordinal) for each in await read(log, base.positions)) == [
        (0, 2),
        (1, 1),
        (2, 0),
    ]

    for start in (Position(), a.after):
        with pytest.raises(StorageError, match="trimmed"):
            await read(log, {0: start})
    for wrong in (a.after, Position(7), Position(7, b"\x7f" * len(a.cursor))):
        with pytest.raises(InvalidInputError, match="partition 0 has"):
            await log.trim(Base(base.positions | {0: wrong}, b"wrong"))
    assert await log.base() == base
    await log.trim(later := Base(base.positions | {0: c.after}, b"later"))
    assert await log.base() == later


async def test_an_empty_log_can_be_told_where_its_ordinals_begin(log):
    await log.trim(base := Base({0: Position(5), 1: Position(), 2: Position(9)}, b"state"))
    assert (await log.base(), await read(log, base.positions)) == (base, [])
    await log.append([Record(0, b"a"), Record(1, b"b")])
    assert sorted((each.partition, each.ordinal) for each in await read(log, base.positions)) == [(0, 5), (1, 0)]
