"""A trim frees the broker's storage, and any other loss of messages shows."""

import asyncio

import pytest

from armada_py.errors import InvalidInputError, StorageError, UnavailableError
from armada_py.events.message import Record
from armada_py.log.protocol import Base
from armada_py.log.pulsar import snapshots
from tests.log.reading import payloads, read
from tests.waiting import eventually


@pytest.fixture
async def messages(log, rest, pulsar_topic):
    """Three, each in a ledger of its own."""
    for payload in (b"a", b"b", b"c"):
        await log.append([Record(0, payload)])
        rest.unload(pulsar_topic)
    return await read(log)


async def test_a_trim_deletes_old_ledgers_and_leaves_retention_on(log, messages, opening, rest, pulsar_topic):
    before = rest.ledgers(pulsar_topic)
    await log.trim(base := Base({0: messages[1].after}, b"state"))
    assert rest.ledgers(pulsar_topic) == before[1:]
    assert set(rest.topic("GET", pulsar_topic, "/retention?applied=true").values()) == {-1}
    other = await opening(pulsar_topic)
    assert (await other.base(), payloads(await read(other, base.positions))) == (base, {0: [b"c"]})
    with pytest.raises(InvalidInputError, match="takes Pulsar's admin URL"):
        await other.trim(Base({0: messages[2].after}, b"later"))


async def test_messages_that_the_broker_dropped_are_an_error(log, messages, rest, pulsar_topic):
    first, second, *_ = rest.ledgers(pulsar_topic)
    rest.topic("POST", pulsar_topic, "/retention", {"retentionTimeInMinutes": 0, "retentionSizeInMB": 0})
    rest.topic("POST", pulsar_topic, "-partition-0/subscription/armada-py/skip/3")

    def are_dropped():
        rest.topic("POST", pulsar_topic, "-partition-0/trim")
        return not {first, second} & set(rest.ledgers(pulsar_topic))

    await eventually(are_dropped)
    await log.append([Record(0, b"d")])
    for after in (None, {0: messages[0].after}):
        with pytest.raises(StorageError, match="are gone, and no snapshot covers them"):
            await read(log, after)


async def test_of_two_trims_at_once_one_counts_and_its_snapshot_is_whole(log, messages, monkeypatch):
    store, both_stored = snapshots.store, asyncio.Barrier(2)

    async def store_and_wait(*arguments):
        stored = await store(*arguments)
        await both_stored.wait()
        return stored

    monkeypatch.setattr(snapshots, "store", store_and_wait)
    bases = [Base({0: message.after}, message.payload) for message in messages[:2]]
    outcomes = await asyncio.gather(*map(log.trim, bases), return_exceptions=True)
    winner = bases[outcomes.index(None)]
    assert await log.base() == winner
    assert [type(each) for each in outcomes if each] == [UnavailableError]
