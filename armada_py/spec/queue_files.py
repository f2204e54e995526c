"""Queue files, as armadactl reads them."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from armada_client.armada.submit_pb2 import Queue

from armada_py.errors import InvalidInputError
from armada_py.spec import values
from armada_py.spec.document import Document, Warnings, read_documents
from armada_py.spec.fields import FieldError, Keys, camel_case
from armada_py.spec.limits import as_limits, as_quota
from armada_py.spec.messages import as_message
from armada_py.spec.queues import check_queue
from armada_py.spec.source import source_name
from armada_py.text import quoted

_HEADER = {"api_version": "armadaproject.io/v1beta1", "kind": "Queue"}
# armadactl passes over these, so to honour them would give a file more effect here than its author has seen.
_REPLACED_BY = {
    "user_owners": "permissions",
    "group_owners": "permissions",
    "resource_limits": "resource_limits_by_priority_class_name",
    "labels_deprecated": "labels",
}
_OUR_KEYS = ("parent", "pool", "limits", "quota")
_KEYS = Keys((*_HEADER, *Queue.DESCRIPTOR.fields_by_name, *_OUR_KEYS))


class QueueDefinition(NamedTuple):
    queue: Queue
    parent: str = ""
    pool: str = ""
    limits: Mapping[str, str] = {}
    quota: Mapping[str, str] | None = None


def load_queue_file(path: str | os.PathLike[str]) -> tuple[list[QueueDefinition], list[str]]:
    """A checked queue for each document, parents first, and the warnings about the file. `-` is standard input."""
    warnings = Warnings()
    queues: dict[str, QueueDefinition] = {}
    for document in read_documents(path, warnings):
        with document.placing_errors():
            definition = _queue(document)
            name, parent = definition.queue.name, definition.parent
            if queues.setdefault(name, definition) is not definition:
                raise FieldError(("name",), f"an earlier document defines {quoted(name)} too")
            if name in _lineage(queues, parent):
                raise FieldError(("parent",), f"{quoted(name)} would be under itself")
    if not queues:
        raise InvalidInputError(f'{source_name(path)}:1: the file is empty. It needs a queue with a "name".')
    return sorted(queues.values(), key=lambda each: len(_lineage(queues, each.parent))), warnings.listed(
        source_name(path)
    )


def _lineage(queues: Mapping[str, QueueDefinition], name: str) -> set[str]:
    """The queue and those above it, as far as the file has them."""
    found = set()
    while name in queues and name not in found:
        found.add(name)
        name = queues[name].parent
    return found


def _queue(document: Document) -> QueueDefinition:
    top = values.as_mapping(document.value, (), 'a mapping with a queue\'s "name"')
    found = _KEYS.match(top, (), document.on_unknown)
    fields = {}
    for name, (value, where) in found.items():
        if name in _REPLACED_BY:
            document.warn(where, f'has no effect. Use "{camel_case(_REPLACED_BY[name])}".')
        elif name in _OUR_KEYS:
            continue
        elif name not in _HEADER:
            fields[where[-1]] = value
        elif values.as_text(value, where).lower() != _HEADER[name].lower():
            raise values.wrong_type(value, where, quoted(_HEADER[name]))
    if "name" not in found:
        raise FieldError((), 'the queue\'s "name" is missing')
    queue = as_message(Queue, fields, (), document.on_unknown)
    if "priority_factor" not in found:
        queue.priority_factor = 1
    check_queue(queue)
    parent, pool = (values.as_text(*found[key]) if key in found else "" for key in ("parent", "pool"))
    limits = as_limits(*found["limits"]) if "limits" in found else {}
    return QueueDefinition(queue, parent, pool, limits, as_quota(*found["quota"]) if "quota" in found else None)
