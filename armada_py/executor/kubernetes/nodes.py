"""The cluster's nodes as the scheduler is to see them: what each can allocate, less what others' pods hold."""

import asyncio
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from armada_py.api import calls
from armada_py.api.executor_calls import ChangeNodes, Identity, NodeOffer
from armada_py.executor.kubernetes.statuses import has_ended
from armada_py.executor.settings import ExecutorSettings
from armada_py.log.retrying import persistently
from armada_py.spec import pods
from armada_py.spec.quantities import PODS

_CONDITION_TAINTS = "node.kubernetes.io/"
"""Such a taint comes and goes with a node's health. A job is to wait for it to go, not to be rejected for it."""
_CORDON_TAINT = "node.kubernetes.io/unschedulable"
_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")
_PERMANENT_OWNERS = ("DaemonSet", "Node")
_BYTES_PER_CALL = 2 << 20
_PAUSE_S = 1
"""Each change is an event on the log, so changes are gathered for this long."""


class _Tenant(NamedTuple):
    amounts: dict[str, int]
    is_permanent: bool


class Nodes:
    def __init__(self, api: calls.Api, who: Identity, settings: ExecutorSettings, has_lease: Callable[[str], bool]):
        """`has_lease` says, by a pod's UID, whether the scheduler counts it already."""
        self._api = api
        self._who = who
        self._settings = settings
        self._has_lease = has_lease
        self._nodes: dict[str, tuple[str, NodeOffer]] = {}
        """Each with its UID, and with all that it can allocate."""
        self._tenants: dict[str, dict[str, Any]] = defaultdict(dict)
        """By node and UID: a pod, or a `_Tenant` once it has had to be counted."""
        self._homes: dict[str, str] = {}
        self._told: dict[str, NodeOffer] = {}
        self._stale: set[str] = set()
        self._is_cut_off = False
        self._due = asyncio.Event()
        self._telling = asyncio.Lock()

    def resources_of(self, name: str) -> dict[str, int] | None:
        """None if there is no such node."""
        return self._nodes[name][1].capacity_milli if name in self._nodes else None

    def see_node(self, node: Any, is_gone: bool) -> None:
        name = node.metadata.name
        if is_gone:
            self._nodes.pop(name, None)
        else:
            self._nodes[name] = node.metadata.uid, _offer_of(node, self._settings)
        self._touch(name)

    def keep_nodes(self, uids: set[str]) -> None:
        for name in [name for name, (uid, _) in self._nodes.items() if uid not in uids]:
            del self._nodes[name]
            self._touch(name)

    def see_pod(self, pod: Any, is_gone: bool) -> None:
        uid, node = pod.metadata.uid, pod.spec.nodeName
        if is_gone or has_ended(pod):
            self.forget_pod(uid)
        elif node:
            self._homes[uid], self._tenants[node][uid] = node, pod
            if not self._has_lease(uid):
                self._touch(node)

    def forget_pod(self, uid: str) -> None:
        if node := self._homes.get(uid):
            if not self._has_lease(uid):
                self._touch(node)
            del self._homes[uid], self._tenants[node][uid]
            if not self._tenants[node]:
                del self._tenants[node]

    def keep_pods(self, uids: set[str]) -> None:
        for uid in self._homes.keys() - uids:
            self.forget_pod(uid)

    def recount(self, uid: str) -> None:
        """For a pod that has gained or lost its lease."""
        if uid in self._homes:
            self._touch(self._homes[uid])

    def cut_off(self, is_cut_off: bool) -> None:
        """While the API server is away, no node is ready, so that work goes to other clusters."""
        if is_cut_off != self._is_cut_off:
            self._is_cut_off = is_cut_off
            self.touch_all()

    def touch_all(self) -> None:
        for name in self._nodes:
            self._touch(name)

    def first_offers(self) -> list[NodeOffer]:
        """For joining. Those that do not fit in one call follow as changes."""
        offers = next(_in_pieces([self._offer(name) for name in self._nodes]), [])
        self._told = {offer.name: offer for offer in offers}
        return offers

    async def run(self) -> None:
        while True:
            await self._due.wait()
            await self.tell()
            await asyncio.sleep(_PAUSE_S)

    async def tell(self) -> None:
        """Returns once the log has every change so far."""
        async with self._telling:
            self._due.clear()
            stale, self._stale = sorted(self._stale), set()
            offers = (self._offer(name) for name in stale if name in self._nodes)
            changed = [offer for offer in offers if offer != self._told.get(offer.name)]
            gone = [name for name in stale if name not in self._nodes and name in self._told]
            for name in gone:
                del self._told[name]
            self._told.update((offer.name, offer) for offer in changed)
            changes = [ChangeNodes(self._who, piece) for piece in _in_pieces(changed)]
            for change in [*changes, ChangeNodes(self._who, gone=gone)] if gone else changes:
                await persistently("store its nodes", functools.partial(self._api.call, change))

    def _touch(self, name: str) -> None:
        self._stale.add(name)
        self._due.set()

    def _offer(self, name: str) -> NodeOffer:
        whole, tenants = self._nodes[name][1], self._tenants.get(name, {})
        permanent, passing = Counter[str](), Counter[str]()
        for uid, tenant in tenants.items():
            if not self._has_lease(uid):
                if not isinstance(tenant, _Tenant):
                    tenant = tenants[uid] = _tenant_of(tenant)
                (permanent if tenant.is_permanent else passing).update(tenant.amounts)
        most = {resource: max(milli - permanent[resource], 0) for resource, milli in whole.capacity_milli.items()}
        others = {resource: held for resource, milli in most.items() if (held := min(passing[resource], milli))}
        return msgspec.structs.replace(
            whole,
            capacity_milli={resource: milli - others.get(resource, 0) for resource, milli in most.items()},
            others_milli=others,
            not_ready=whole.not_ready or self._is_cut_off,
        )


def _offer_of(node: Any, settings: ExecutorSettings) -> NodeOffer:
    status = node.status
    conditions = {condition.type for condition in status.conditions if condition.status == "True"}
    barring = [taint for taint in node.spec.taints if taint.effect in ("NoSchedule", "NoExecute")]
    ailments = {taint.key for taint in barring if taint.key.startswith(_CONDITION_TAINTS)}
    taints = [f"{taint.key}={taint.value}:{taint.effect}" for taint in barring if taint.key not in ailments]
    allocatable = {resource: milli for resource, milli in pods.amounts_in(status.allocatable).items() if milli}
    return NodeOffer(
        node.metadata.name,
        {PODS: 0} | allocatable,
        dict(node.metadata.labels) | settings.labels,
        [*taints, *settings.taints],
        next((each.address for each in status.addresses if each.type == "InternalIP"), "")[:255],
        cordoned=node.spec.unschedulable or _CORDON_TAINT in ailments,
        not_ready="Ready" not in conditions or bool(conditions.intersection(_PRESSURES) or ailments - {_CORDON_TAINT}),
    )


def _tenant_of(pod: Any) -> _Tenant:
    """As the kubelet counts it: each init container runs beside the sidecars before it."""
    spec, sidecars, peak = pod.spec, Counter[str](), Counter[str]()
    for container in spec.initContainers:
        requests = Counter(pods.amounts_in(container.resources.requests))
        peak |= sidecars + requests
        if pods.is_sidecar(container):
            sidecars += requests
    together = sum((Counter(pods.amounts_in(each.resources.requests)) for each in spec.containers), sidecars)
    amounts = Counter(dict(peak | together) | pods.amounts_in(spec.resources.requests))
    amounts.update(pods.amounts_in(spec.overhead) | {PODS: 1000})
    return _Tenant(amounts, any(owner.kind in _PERMANENT_OWNERS for owner in pod.metadata.ownerReferences))


def _in_pieces(offers: list[NodeOffer]) -> Iterator[list[NodeOffer]]:
    piece, size_bytes = list[NodeOffer](), 0
    for offer in offers:
        piece.append(offer)
        if (size_bytes := size_bytes + len(msgspec.msgpack.encode(offer))) >= _BYTES_PER_CALL:
            yield piece
            piece, size_bytes = [], 0
    if piece:
        yield piece
