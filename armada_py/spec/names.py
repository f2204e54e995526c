"""The names that callers choose: of queues, of job sets, and for their own jobs."""

import re
from collections.abc import Iterable

from armada_py.spec.fields import FieldError, Where
from armada_py.spec.values import as_text
from armada_py.text import quoted, suggestion

MAX_QUEUE_BYTES = 512
MAX_JOB_SET_BYTES = 1023
MAX_CLIENT_ID_BYTES = 100
MAX_EXECUTOR_BYTES = 128
MAX_SUBJECT_BYTES = 255
MAX_PLACE_BYTES = 255
"""Every lease repeats the names of its pool and node, and those of a whole gang must fit in a message."""
MAX_COPIES = 1000
"""Of one role of a service, or in one deployment."""

_PLAIN_NAME = re.compile("[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")


def check_names(queue: str, job_set: str) -> None:
    check_queue_name(queue)
    check_job_set_name(job_set)


def check_queue_name(name: str, where: Where = ("queue",)) -> None:
    _check_name(name, where, MAX_QUEUE_BYTES)


def check_job_set_name(name: str, where: Where = ("job_set",)) -> None:
    _check_name(name, where, MAX_JOB_SET_BYTES)


def check_executor_name(name: str) -> None:
    _check_name(name, ("name",), MAX_EXECUTOR_BYTES)


def check_subject_name(name: str, where: Where) -> None:
    """Of a user, a group or a token."""
    _check_name(name, where, MAX_SUBJECT_BYTES)
    if not name.isprintable() or name != name.strip():
        raise FieldError(where, f"{quoted(name, 40)} has a control character, or a space at one end")


def check_place(pool: str, address: str) -> None:
    """An executor's. Either may be empty, for the default."""
    for field, text in (("pool", pool), ("address", address)):
        if text:
            _check_name(text, (field,), MAX_PLACE_BYTES)


def check_client_id(text: str) -> None:
    _check_name(text, ("client_id",), MAX_CLIENT_ID_BYTES)


def as_name(value: object, where: Where) -> str:
    """Of a service, a role or a deployment."""
    name = as_text(value, where)
    if not _PLAIN_NAME.fullmatch(name):
        raise FieldError(where, f'{quoted(name)} is not 1 to 63 letters, digits, "_", "." and "-", with no sign first')
    return name


def no_such_queue(name: str, known: Iterable[str]) -> str:
    advice = suggestion(name, known) or " Create it with `armada create queue`."
    return f"queue {quoted(name)} does not exist.{advice}"


def member_client_id(client_id: str, array_index: int) -> str:
    """Each member of an array needs a client id of its own, or all but the first would be duplicates."""
    return f"{client_id}[{array_index}]"


def _check_name(name: str, where: Where, max_bytes: int) -> None:
    size_bytes = len(as_text(name, where).encode())
    if not size_bytes:
        raise FieldError(where, "must not be empty")
    if size_bytes > max_bytes:
        raise FieldError(where, f"{quoted(name, 40)} has {size_bytes:,} bytes; the limit is {max_bytes:,}")
