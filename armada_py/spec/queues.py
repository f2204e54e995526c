"""What makes a queue's definition valid."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from google.protobuf.message import DecodeError

from armada_py.spec.fields import FieldError, Where
from armada_py.spec.names import check_queue_name
from armada_py.spec.values import wrong_type

if TYPE_CHECKING:
    from armada_client.armada.submit_pb2 import Queue

SUBJECT_KINDS = ("User", "Group")
OWNERS_VERBS = ("submit", "cancel", "preempt", "reprioritize", "watch")
VERBS = (*OWNERS_VERBS, "exec")


def check_queue(queue: Queue) -> None:
    check_queue_name(queue.name, ("name",))
    if not 1 <= queue.priority_factor < math.inf:
        raise wrong_type(queue.priority_factor, ("priority_factor",), "a number of at least 1")
    for key in sorted(queue.labels):
        if not key or not queue.labels[key]:
            raise FieldError(("labels", key), "a label needs both a key and a value")
    for entry, permission in enumerate(queue.permissions):
        for index, subject in enumerate(permission.subjects):
            _check_choice(subject.kind, SUBJECT_KINDS, ("permissions", entry, "subjects", index, "kind"))
        for index, verb in enumerate(permission.verbs):
            _check_choice(verb, VERBS, ("permissions", entry, "verbs", index))


def definition_in(details: bytes) -> Queue:
    """Armada's message in a queue's `details`, or an empty one if that does not decode."""
    from armada_client.armada.submit_pb2 import Queue

    try:
        return Queue.FromString(details)
    except DecodeError:
        return Queue()


def verbs_by_subject(details: bytes) -> dict[str, list[str]]:
    granted: dict[str, set[str]] = {}
    for entry in definition_in(details).permissions if details else ():
        for subject in entry.subjects:
            granted.setdefault(f"{subject.kind}:{subject.name}", set()).update(entry.verbs)
    return {subject: [verb for verb in VERBS if verb in verbs] for subject, verbs in granted.items()}


def _check_choice(text: str, choices: Sequence[str], where: Where) -> None:
    if text not in choices:
        raise wrong_type(text, where, f"one of {', '.join(choices)}")
