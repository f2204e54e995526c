"""How each control event changes queues, executors, tokens and settings."""

import math
from collections.abc import Callable
from typing import Any

import msgspec

from armada_py.events import pb
from armada_py.spec.constraints import Taint
from armada_py.spec.names import MAX_PLACE_BYTES
from armada_py.state.model import DEFAULT_QUEUE, Control, Executor, Node, Queue, Token, Usage
from armada_py.state.standing_rules import STANDING_RULES


def _queue_upserted(control: Control, body: pb.QueueUpserted) -> None:
    factor = body.priority_factor if 1 <= body.priority_factor < math.inf else 1.0
    labels, limits = _in_order(body.labels), _in_order(body.limits)
    queue = Queue(body.name, factor, body.cordoned, labels, body.details, body.parent, body.pool, limits)
    control.queues[body.name] = queue


def _queue_deleted(control: Control, body: pb.QueueDeleted) -> None:
    if body.name != DEFAULT_QUEUE:
        control.queues.pop(body.name, None)
        control.quotas.pop(body.name, None)


def _executor_registered(control: Control, body: pb.ExecutorRegistered) -> str | None:
    names = [body.executor_id, body.pool, *(name for node in body.nodes for name in (node.name, node.address))]
    if any(len(name.encode()) > MAX_PLACE_BYTES for name in names):
        return f"it registers an executor, pool or node with a name of more than {MAX_PLACE_BYTES} bytes"
    known = control.executors.get(body.executor_id)
    if known and known.instance != body.instance and known.status == pb.EXECUTOR_READY:
        return None
    nodes = {node.name: _node(node) for node in body.nodes}
    control.executors[body.executor_id] = Executor(
        body.executor_id,
        body.pool,
        tuple(nodes.values()),
        instance=body.instance,
        kubernetes=body.kubernetes,
        takes_leases_ahead=body.takes_leases_ahead,
    )
    return None


def _nodes_changed(control: Control, body: pb.NodesChanged) -> str | None:
    if any(len(name.encode()) > MAX_PLACE_BYTES for node in body.nodes for name in (node.name, node.address)):
        return f"it registers a node with a name of more than {MAX_PLACE_BYTES} bytes"
    executor = control.executors.get(body.executor_id)
    if executor and executor.instance == body.instance and not executor.removed:
        gone = set(body.gone)
        nodes = {node.name: node for node in executor.nodes if node.name not in gone}
        nodes.update((node.name, _node(node)) for node in body.nodes)
        control.executors[executor.id] = msgspec.structs.replace(executor, nodes=tuple(nodes.values()))
    return None


def _node(node: pb.ExecutorRegistered.Node) -> Node:
    taints = tuple(Taint(each.key, each.value, each.effect) for each in node.taints)
    capacity, labels = _in_order(node.capacity_milli), _in_order(node.labels)
    standing = node.cordoned, node.not_ready, _in_order(node.others_milli)
    return Node(node.name, capacity, labels, taints, node.address, *standing)


def _executor_status_changed(control: Control, body: pb.ExecutorStatusChanged) -> None:
    if executor := control.executors.get(body.executor_id):
        control.executors[executor.id] = msgspec.structs.replace(executor, status=body.status)


def _executor_deleted(control: Control, body: pb.ExecutorDeleted) -> None:
    if executor := control.executors.get(body.executor_id):
        control.executors[executor.id] = msgspec.structs.replace(executor, nodes=(), removed=True)
    control.cordons.pop(body.executor_id, None)
    control.stores = {name: store for name, store in control.stores.items() if store.executor != body.executor_id}


def _settings_upserted(control: Control, body: pb.ExecutorSettingsUpserted) -> None:
    if body.cordoned:
        control.cordons[body.executor_id] = body.reason
    else:
        control.cordons.pop(body.executor_id, None)


def _settings_deleted(control: Control, body: pb.ExecutorSettingsDeleted) -> None:
    control.cordons.pop(body.executor_id, None)


def _scheduler_configured(control: Control, body: pb.SchedulerConfigured) -> None:
    control.config_json = body.config_json


def _token_issued(control: Control, body: pb.TokenIssued) -> None:
    is_taken = any(token.name == body.name and not token.revoked for token in control.tokens.values())
    if body.digest not in control.tokens:
        control.tokens[body.digest] = Token(
            body.digest,
            body.name,
            body.user,
            tuple(body.groups),
            tuple(body.permissions),
            body.executor_id,
            body.issued_by,
            body.issued_ns,
            body.expires_ns,
            revoked=is_taken,
        )


def _token_revoked(control: Control, body: pb.TokenRevoked) -> None:
    if token := control.tokens.get(body.digest):
        control.tokens[token.digest] = msgspec.structs.replace(token, revoked=True)


def _usage_sampled(control: Control, body: pb.UsageSampled) -> bool:
    if body.at_ns <= control.usage_ns:
        return False
    control.usage, control.usage_ns = {}, body.at_ns
    for each in body.usages:
        if 0 <= each.share < math.inf and 0 <= each.past < math.inf:
            control.usage.setdefault(each.pool, {})[each.queue] = Usage(each.share, each.past)
    return True


def _rates_spent(control: Control, body: pb.RatesSpent) -> bool:
    known = control.rates_full_at_ns
    later = {name: at_ns for name, at_ns in _in_order(body.full_at_ns).items() if at_ns > known.get(name, 0)}
    known.update(later)
    return bool(later)


def _in_order(protobuf_map: Any) -> dict[str, Any]:
    """A protobuf map's order differs between processes."""
    return dict(sorted(protobuf_map.items()))


CONTROL_RULES: dict[str, Callable[[Control, Any], str | None]] = {
    "queueUpserted": _queue_upserted,
    "queueDeleted": _queue_deleted,
    "executorRegistered": _executor_registered,
    "nodesChanged": _nodes_changed,
    "executorStatusChanged": _executor_status_changed,
    "executorDeleted": _executor_deleted,
    "executorSettingsUpserted": _settings_upserted,
    "executorSettingsDeleted": _settings_deleted,
    "schedulerConfigured": _scheduler_configured,
    "tokenIssued": _token_issued,
    "tokenRevoked": _token_revoked,
    **STANDING_RULES,
}
"""A rule that refuses its event returns the cause."""

LEDGER_RULES: dict[str, Callable[[Control, Any], bool]] = {"usageSampled": _usage_sampled, "ratesSpent": _rates_spent}
"""The scheduler's own accounts. They only move forward, so a repeat changes nothing."""
