"""Creating the topic and keeping its messages, with and without the admin URL."""

import asyncio
import re
import uuid

import pytest

from armada_py.errors import InvalidInputError, NotFoundError, StorageError
from armada_py.events.message import Position, Record
from armada_py.log.protocol import Base
from armada_py.log.pulsar.admin import Admin
from tests.log.reading import payloads, read
from tests.pulsar.outside import client_for, topic_name
from tests.rigs.fixtures import needs


async def test_with_the_admin_url_it_makes_tenant_namespace_and_topic_and_retains_for_ever(opening, rest, pulsar_admin):
    url = f"{needs('pulsar')}/tenant-{uuid.uuid4().hex[:8]}/batch/events"
    logs = await asyncio.gather(*(opening(url, admin=pulsar_admin) for _ in range(3)))
    assert len({log.id for log in logs}) == 1
    assert rest.topic("GET", url, "/partitions")["partitions"] == 8
    for topic in (url, f"{url}-armada-catalog"):
        assert set(rest.topic("GET", topic, "/retention?applied=true").values()) == {-1}
        assert not rest.topic("GET", topic, "/inactiveTopicPolicies?applied=true")["deleteWhileInactive"]


async def test_a_topic_that_shows_late_is_waited_for(opening, pulsar_topic, pulsar_admin, monkeypatch):
    """The race above meets this once in some twenty runs."""
    get, stale_answers = Admin.get, [None] * 3

    async def get_from_a_stale_cache(admin, path):
        is_ours = path.endswith(f"{pulsar_topic.rpartition('/')[2]}/partitions")
        return stale_answers.pop() if is_ours and stale_answers else await get(admin, path)

    monkeypatch.setattr(Admin, "get", get_from_a_stale_cache)
    assert ((await opening(pulsar_topic, 1, admin=pulsar_admin)).partitions, stale_answers) == (1, [])


async def test_the_namespaces_expiry_and_quota_are_lifted_for_our_topics_alone(opening, rest, pulsar_admin):
    namespace = f"public/strict-{uuid.uuid4().hex[:8]}"
    rest.call("PUT", f"namespaces/{namespace}", {})
    rest.call("POST", f"namespaces/{namespace}/messageTTL", 60)
    rest.call(
        "POST", f"namespaces/{namespace}/backlogQuota", {"limitSize": 1000, "policy": "consumer_backlog_eviction"}
    )
    await opening(url := f"{needs('pulsar')}/{namespace}/events", 1, admin=pulsar_admin)
    assert not rest.topic("GET", url, "/messageTTL?applied=true")
    assert rest.topic("GET", url, "/backlogQuotaMap?applied=true")["destination_storage"]["limitSize"] == -1
    assert rest.call("GET", f"namespaces/{namespace}/messageTTL") == 60


async def test_without_it_a_missing_topic_is_not_made_and_the_commands_are_given(opening, rest, pulsar_topic):
    with pytest.raises(NotFoundError, match=r"--pulsar-admin.*create-partitioned-topic.*set-retention"):
        await opening(pulsar_topic)
    assert not rest.has(pulsar_topic)


async def test_a_command_that_only_reads_makes_nothing_even_with_it(opening, rest, pulsar_topic, pulsar_admin):
    with pytest.raises(NotFoundError, match="there is no log at"):
        await opening(pulsar_topic, create=False, admin=pulsar_admin)
    assert not rest.has(pulsar_topic)


async def test_an_operators_topic_is_warned_of_until_its_retention_has_been_set(
    opening, rest, pulsar_topic, pulsar_admin, capsys
):
    rest.topic("PUT", pulsar_topic, "/partitions", 2)
    log = await opening(pulsar_topic)
    assert "set-retention TOPIC --size -1 --time -1" in capsys.readouterr().err
    await log.append([Record(1, b"a")])
    rest.unload(pulsar_topic, 1)
    await log.append([Record(1, b"b")])
    rest.topic("POST", pulsar_topic, "-partition-1/trim")  # The default retention would now drop "a".
    assert payloads(await read(log)) == {1: [b"a", b"b"]}

    assert (await opening(pulsar_topic, admin=pulsar_admin)).id == (await opening(pulsar_topic)).id == log.id
    assert "retention" not in capsys.readouterr().err


@pytest.mark.parametrize("creation", [None, {"topicType": "partitioned", "defaultNumPartitions": 3}])
async def test_it_works_whatever_topics_the_broker_makes_by_itself(opening, rest, pulsar_admin, creation):
    namespace = f"public/auto-{uuid.uuid4().hex[:8]}"
    rest.call("PUT", f"namespaces/{namespace}", {})
    policy = {"allowAutoTopicCreation": bool(creation)} | (creation or {})
    rest.call("POST", f"namespaces/{namespace}/autoTopicCreation", policy)
    by_us, by_hand = (f"{needs('pulsar')}/{namespace}/{name}" for name in ("by-us", "by-hand"))
    rest.topic("PUT", by_hand, "/partitions", 1)
    if not creation:
        with pytest.raises(InvalidInputError, match="Give the admin URL, or run") as raised:
            await opening(by_hand)
        for kind, name, count in re.findall(
            r"create-partitioned-topic (\S+)://(\S+) --partitions (\d)", str(raised.value)
        ):
            rest.call("PUT", f"{kind}/{name}/partitions", int(count))
    for log in (await opening(by_us, 1, admin=pulsar_admin), await opening(by_hand)):
        await log.trim(base := Base({0: Position(5)}, b"state"))
        await log.append([Record(0, b"a")])
        assert (await log.base(), payloads(await read(log, base.positions))) == (base, {0: [b"a"]})
        await log.listen(lambda _: None)
    await opening(by_hand, admin=pulsar_admin)
    for suffix in ("", "-armada-catalog", "-armada-base"):
        assert set(rest.topic("GET", by_hand + suffix, "/retention?applied=true").values()) == {-1}


async def test_a_topic_that_a_producer_made_unpartitioned_is_refused(opening, pulsar_topic, pulsar_admin):
    with client_for(pulsar_topic) as client:
        client.create_producer(topic_name(pulsar_topic)).send(b"early")
    with pytest.raises(InvalidInputError, match="is not partitioned, as happens when a producer connects"):
        await opening(pulsar_topic, admin=pulsar_admin)


async def test_the_number_of_partitions_cannot_be_changed(log, opening, rest, pulsar_topic):
    with pytest.raises(InvalidInputError, match="has 1 partitions, which cannot be changed to 2"):
        await opening(pulsar_topic, 2)
    rest.topic("POST", pulsar_topic, "/partitions", 2)
    with pytest.raises(StorageError, match="began with 1 partitions and now has 2"):
        await opening(pulsar_topic)


async def test_a_topic_that_is_deleted_and_made_again_is_another_log(log, opening, rest, pulsar_topic, pulsar_admin):
    await log.append([Record(0, b"old")])
    await log.close()
    rest.topic("DELETE", pulsar_topic, "/partitions?force=true")
    again = await opening(pulsar_topic, 2, admin=pulsar_admin)
    assert again.id != log.id
    assert await read(again) == []


async def test_a_catalog_from_a_newer_release_is_refused(log, opening, pulsar_topic):
    with client_for(pulsar_topic) as client:
        client.create_producer(f"{topic_name(pulsar_topic)}-armada-catalog").send(b'{"version": 2}')
    with pytest.raises(StorageError, match="has format version 2, and this release reads version 1"):
        await opening(pulsar_topic)
