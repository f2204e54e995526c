"""Making topics that keep their messages, and letting go of trimmed ones. Policies are set on our own topics only."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import msgspec

from armada_py import logs
from armada_py.errors import StorageError, UnavailableError
from armada_py.events.message import Cursor
from armada_py.log.pulsar import native
from armada_py.log.pulsar.address import Address
from armada_py.log.pulsar.admin import CONFLICT, Admin, path_of
from armada_py.log.pulsar.connection import together
from armada_py.log.pulsar.partition import SUBSCRIPTION

_SETTLING_S = 10
"""Brokers learn of a topic's policies through another topic, so a change shows after a moment."""
_POLL_S = 0.05


class _Policy(msgspec.Struct, frozen=True):
    name: str
    is_met: Callable[[Any], bool]
    body: object = None
    query: str = ""


def _retention(limit: int) -> _Policy:
    wanted = {"retentionTimeInMinutes": limit, "retentionSizeInMB": limit}
    return _Policy("retention", lambda applied: applied == wanted, wanted)


def _no_quota(kind: str, limit: str) -> _Policy:
    return _Policy(
        "backlogQuota",
        lambda applied: (applied or {}).get(kind, {}).get(limit, -1) <= 0,
        {"limitSize": -1, "limitTime": -1, "policy": "producer_request_hold"},
        f"?backlogQuotaType={kind}",
    )


_KEEPING = (
    _retention(-1),
    _Policy(
        "inactiveTopicPolicies",
        lambda applied: not (applied or {}).get("deleteWhileInactive", True),
        {
            "inactiveTopicDeleteMode": "delete_when_no_subscriptions",
            "maxInactiveDurationSeconds": 60,
            "deleteWhileInactive": False,
        },
    ),
    _Policy("messageTTL", lambda applied: not applied, query="?messageTTL=0"),
    # The whole log is our subscription's backlog.
    _no_quota("destination_storage", "limitSize"),
    _no_quota("message_age", "limitTime"),
)


def commands_to_keep(topic: str) -> str:
    """What `keep` does, for an operator to do by hand."""
    return (
        f"pulsar-admin topicPolicies set-retention {topic} --size -1 --time -1; "
        f"pulsar-admin topicPolicies set-inactive-topic-policies {topic} --disable-delete-while-inactive"
        " --max-inactive-duration 1m --delete-mode delete_when_no_subscriptions; "
        f"pulsar-admin topicPolicies set-message-ttl {topic} --ttl 0"
    )


def command_to_create(topic: str, partitions: int) -> str:
    return f"pulsar-admin topics create-partitioned-topic {topic} --partitions {partitions}"


async def create_namespace(admin: Admin, address: Address) -> None:
    """Asks first about the namespace alone, which takes the fewest rights."""
    namespace, tenant = f"namespaces/{address.namespace}", f"tenants/{address.namespace.partition('/')[0]}"
    if await admin.get(namespace) is not None:
        return
    if not isinstance(clusters := await admin.get("clusters"), list):
        raise admin.not_pulsar()
    if await admin.get(tenant) is None:
        await _put(admin, tenant, {"adminRoles": [], "allowedClusters": clusters})
    await _put(admin, namespace, {})


async def is_partitioned(admin: Admin, topic: str) -> bool:
    described = await admin.get(f"{path_of(topic)}/partitions")
    return isinstance(described, dict) and bool(described.get("partitions"))


async def create(admin: Admin, topic: str, partitions: int) -> None:
    if not await is_partitioned(admin, topic):
        await _put(admin, f"{path_of(topic)}/partitions", partitions)


async def _put(admin: Admin, path: str, body: object) -> None:
    """Waits until it shows. A broker can say that another process has made it, and then that it does not exist."""
    await admin.request("PUT", path, body, tolerate=[CONFLICT])
    for _ in range(int(_SETTLING_S / _POLL_S)):
        if await admin.get(path) is not None:
            return
        await asyncio.sleep(_POLL_S)
    raise UnavailableError(f"the broker has created {path}, and does not show it")


async def keep(admin: Admin, topic: str) -> None:
    """Sees to it that the broker deletes nothing from the topic, and never stops its producers for its size."""
    await _enforce(admin, topic, _KEEPING)


async def release(admin: Admin, topic: str, first_kept: Mapping[str, Cursor]) -> None:
    """Frees the ledgers that lie wholly before the given message of each partition.

    A crash at any step loses nothing: our subscription holds the rest while retention is off, and the next process
    to open the log with the admin URL turns it on again.
    """
    await keep(admin, topic)
    await together(_move_subscription(admin, name, cursor) for name, cursor in first_kept.items())
    if not await _unreleased(admin, first_kept):
        return
    async with _without_retention(admin, topic):
        for _ in range(int(_SETTLING_S / _POLL_S / 10)):
            await _enforce(admin, topic, (_retention(0),))  # A process that opens the log meanwhile undoes it.
            await together(admin.request("POST", f"{path_of(name)}/trim") for name in first_kept)
            if not await _unreleased(admin, first_kept):
                return
            await asyncio.sleep(_POLL_S)
    logs.warning("trimmed messages still take up room; another subscription may hold them", topic=topic)


@contextlib.asynccontextmanager
async def _without_retention(admin: Admin, topic: str) -> AsyncIterator[None]:
    try:
        yield
    finally:
        await keep(admin, topic)


async def _move_subscription(admin: Admin, partition: str, cursor: Cursor) -> None:
    ledger, entry = native.entry_of(cursor)
    path = f"{path_of(partition)}/subscription/{SUBSCRIPTION}/resetcursor"
    await admin.request("POST", path, {"ledgerId": ledger, "entryId": entry})


async def _unreleased(admin: Admin, first_kept: Mapping[str, Cursor]) -> bool:
    described = await together(admin.request("GET", f"{path_of(name)}/internalStats") for name in first_kept)
    return any(
        ledger["ledgerId"] < native.entry_of(cursor)[0]
        for stats, cursor in zip(described, first_kept.values(), strict=True)
        for ledger in stats["ledgers"]
    )


async def _enforce(admin: Admin, topic: str, policies: tuple[_Policy, ...]) -> None:
    """Checks them all again after any change, since two changes at once can undo each other."""
    path = path_of(topic)
    deadline = asyncio.get_running_loop().time() + _SETTLING_S
    while True:
        applied = await together(admin.get(f"{path}/{_reading(policy)}?applied=true") for policy in policies)
        if not (unmet := [policy for policy, value in zip(policies, applied, strict=True) if not policy.is_met(value)]):
            return
        if asyncio.get_running_loop().time() > deadline:
            raise UnavailableError(f"the broker has not applied the {unmet[0].name} that was set on {topic}")
        for policy in unmet:
            try:
                await admin.request("POST", f"{path}/{policy.name}{policy.query}", policy.body)
            except StorageError as error:
                raise StorageError(f"{error}. Set this on the namespace instead") from error
        await asyncio.sleep(_POLL_S / 5)


def _reading(policy: _Policy) -> str:
    return "backlogQuotaMap" if policy.name == "backlogQuota" else policy.name
