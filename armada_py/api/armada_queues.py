"""Between Armada's `Queue` message and our own queues."""

from armada_client.armada import submit_pb2 as api
from google.protobuf.message import DecodeError

from armada_py.api import calls
from armada_py.spec.queues import VERBS, check_queue
from armada_py.state.model import Queue

_OUR_FIELDS = ("name", "priority_factor", "cordoned", "labels", "user_owners", "group_owners")


def put_request(queue: api.Queue) -> calls.PutQueue:
    """Replaces the whole definition. As in Armada, owners become a permission with every verb."""
    check_queue(queue)
    details = api.Queue()
    details.CopyFrom(queue)
    for field in _OUR_FIELDS:
        details.ClearField(field)  # type: ignore[arg-type]
    owners = [("User", name) for name in queue.user_owners] + [("Group", name) for name in queue.group_owners]
    if owners:
        subjects = [api.Queue.Permissions.Subject(kind=kind, name=name) for kind, name in owners]
        details.permissions.add(subjects=subjects, verbs=VERBS)
    serialised = details.SerializeToString(deterministic=True)
    return calls.PutQueue(queue.name, queue.priority_factor, queue.cordoned, dict(queue.labels), serialised)


def api_queue(queue: Queue) -> api.Queue:
    try:
        message = api.Queue.FromString(queue.details)
    except DecodeError:
        message = api.Queue()
    message.name, message.priority_factor, message.cordoned = queue.name, queue.priority_factor, queue.cordoned
    message.labels.update(queue.labels)
    return message
