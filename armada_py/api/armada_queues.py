"""Between Armada's `Queue` message and our own queues."""

from collections.abc import Sequence

from armada_client.armada import submit_pb2 as api

from armada_py.api import calls
from armada_py.spec.queues import OWNERS_VERBS, check_queue, definition_in
from armada_py.state.model import Queue

_OUR_FIELDS = ("name", "priority_factor", "cordoned", "labels", "user_owners", "group_owners")


def put_request(queue: api.Queue) -> calls.PutQueue:
    """Replaces the whole definition. As in Armada, owners become a permission with every verb of Armada's."""
    check_queue(queue)
    details = api.Queue()
    details.CopyFrom(queue)
    for field in _OUR_FIELDS:
        details.ClearField(field)  # type: ignore[arg-type]
    owners = [("User", name) for name in queue.user_owners] + [("Group", name) for name in queue.group_owners]
    if owners:
        subjects = [api.Queue.Permissions.Subject(kind=kind, name=name) for kind, name in owners]
        details.permissions.add(subjects=subjects, verbs=OWNERS_VERBS)
    serialised = details.SerializeToString(deterministic=True)
    return calls.PutQueue(
        queue.name, queue.priority_factor, queue.cordoned, dict(queue.labels), serialised, owned_by_default=False
    )


def with_owners(details: bytes, kind: str, names: Sequence[str], *, alone: bool) -> bytes:
    """Gives Armada's verbs to these subjects. If they are to be owners `alone`, the others of their kind are not."""
    message, missing = api_queue(Queue("", details=details)), dict.fromkeys(names)
    message.ClearField("priority_factor")
    entries = []
    for entry in message.permissions:
        subjects = list(entry.subjects)
        if set(entry.verbs) >= set(OWNERS_VERBS):
            subjects = [each for each in subjects if not alone or each.kind != kind or each.name in names]
            for each in (each for each in subjects if each.kind == kind):
                missing.pop(each.name, None)
        if subjects:
            entries.append(api.Queue.Permissions(subjects=subjects, verbs=entry.verbs))
    if missing:
        subjects = [api.Queue.Permissions.Subject(kind=kind, name=name) for name in missing]
        entries.append(api.Queue.Permissions(subjects=subjects, verbs=OWNERS_VERBS))
    del message.permissions[:]
    message.permissions.extend(entries)
    return message.SerializeToString(deterministic=True)


def api_queue(queue: Queue) -> api.Queue:
    message = definition_in(queue.details)
    message.name, message.priority_factor, message.cordoned = queue.name, queue.priority_factor, queue.cordoned
    message.labels.update(queue.labels)
    return message
