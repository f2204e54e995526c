"""How each control event changes queues, executors and settings."""

import math
from collections.abc import Callable
from typing import Any

import msgspec

from armada_py.events import pb
from armada_py.state.model import DEFAULT_QUEUE, Control, Executor, Node, Queue

_MAX_NAME_LENGTH = 1024
"""Every lease repeats these names, and must fit in a message."""


def _queue_upserted(control: Control, body: pb.QueueUpserted) -> None:
    factor = body.priority_factor if 1 <= body.priority_factor < math.inf else 1.0
    control.queues[body.name] = Queue(body.name, factor, body.cordoned, _in_order(body.labels), body.details)


def _queue_deleted(control: Control, body: pb.QueueDeleted) -> None:
    if body.name != DEFAULT_QUEUE:
        control.queues.pop(body.name, None)


def _executor_registered(control: Control, body: pb.ExecutorRegistered) -> str | None:
    if max(map(len, (body.executor_id, body.pool, *(node.name for node in body.nodes)))) > _MAX_NAME_LENGTH:
        return f"it registers an executor, pool or node with a name of more than {_MAX_NAME_LENGTH} characters"
    known = control.executors.get(body.executor_id)
    if known and known.instance != body.instance and known.status == pb.EXECUTOR_READY:
        return None
    nodes = {node.name: Node(node.name, _in_order(node.capacity_milli), _in_order(node.labels)) for node in body.nodes}
    executor = Executor(body.executor_id, body.pool, tuple(nodes.values()), instance=body.instance)
    control.executors[executor.id] = executor
    return None


def _executor_status_changed(control: Control, body: pb.ExecutorStatusChanged) -> None:
    if executor := control.executors.get(body.executor_id):
        control.executors[executor.id] = msgspec.structs.replace(executor, status=body.status)


def _executor_deleted(control: Control, body: pb.ExecutorDeleted) -> None:
    if executor := control.executors.get(body.executor_id):
        control.executors[executor.id] = msgspec.structs.replace(executor, nodes=(), removed=True)
    control.cordons.pop(body.executor_id, None)


def _settings_upserted(control: Control, body: pb.ExecutorSettingsUpserted) -> None:
    if body.cordoned:
        control.cordons[body.executor_id] = body.reason
    else:
        control.cordons.pop(body.executor_id, None)


def _settings_deleted(control: Control, body: pb.ExecutorSettingsDeleted) -> None:
    control.cordons.pop(body.executor_id, None)


def _scheduler_configured(control: Control, body: pb.SchedulerConfigured) -> None:
    control.config_json = body.config_json


def _in_order(protobuf_map: Any) -> dict[str, Any]:
    """A protobuf map's order differs between processes."""
    return dict(sorted(protobuf_map.items()))


CONTROL_RULES: dict[str, Callable[[Control, Any], str | None]] = {
    "queueUpserted": _queue_upserted,
    "queueDeleted": _queue_deleted,
    "executorRegistered": _executor_registered,
    "executorStatusChanged": _executor_status_changed,
    "executorDeleted": _executor_deleted,
    "executorSettingsUpserted": _settings_upserted,
    "executorSettingsDeleted": _settings_deleted,
    "schedulerConfigured": _scheduler_configured,
}
"""A rule that refuses its event returns the cause."""
