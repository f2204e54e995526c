"""Messages as Go writes them in JSON: camelCase, enums as numbers, quantities as text, and nothing that is unset.

`spec.messages` reads the same form.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.timestamp_pb2 import Timestamp

from armada_py.spec.messages import INLINED

Schema = dict[str, Any]
Writer = Callable[[Any], Any]


class Plain(NamedTuple):
    """A message that is written as one value."""

    write: Writer
    schema: Schema


_TIME = {"type": "string", "format": "date-time"}
PLAIN = {
    "google.protobuf.Timestamp": Plain(Timestamp.ToJsonString, _TIME),
    "k8s.io.apimachinery.pkg.apis.meta.v1.Time": Plain(lambda at: Timestamp(seconds=at.seconds).ToJsonString(), _TIME),
    "k8s.io.apimachinery.pkg.api.resource.Quantity": Plain(
        lambda quantity: quantity.string, {"type": "string", "description": "A quantity, such as 2, 500m or 4Gi"}
    ),
    "k8s.io.apimachinery.pkg.util.intstr.IntOrString": Plain(
        lambda either: either.strVal if either.type else either.intVal,
        {"oneOf": [{"type": "integer"}, {"type": "string"}]},
    ),
}


def as_json(message: Any) -> dict[str, Any]:
    """What msgspec can encode."""
    values: dict[str, Any] = {}
    for field, value in message.ListFields():
        key, write = _plan(field)
        if key:
            values[key] = write(value) if write else value
        else:
            values |= as_json(value)
    return values


def fields_of(descriptor: Any) -> Iterator[Any]:
    """One for each key of the message's object."""
    for field in descriptor.fields:
        yield from fields_of(field.message_type) if field.name in INLINED else (field,)


def values_of(field: Any) -> Any:
    """The field that describes a map's values, or None if this is no map."""
    kind = field.message_type
    return kind.fields_by_name["value"] if kind and kind.GetOptions().map_entry else None


@functools.cache
def _plan(field: Any) -> tuple[str, Writer | None]:
    """The key, which is empty for an inlined struct, and what converts the value if anything must."""
    key, entry = "" if field.name in INLINED else field.json_name, values_of(field)
    write = _writer(entry or field)
    if not field.is_repeated:
        return key, write
    if write is None:
        return key, dict if entry else list
    if entry:
        return key, lambda entries: {name: write(value) for name, value in entries.items()}
    return key, lambda items: [write(item) for item in items]


def _writer(field: Any) -> Writer | None:
    if kind := field.message_type:
        return PLAIN[kind.full_name].write if kind.full_name in PLAIN else as_json
    if field.type in (FieldDescriptor.TYPE_DOUBLE, FieldDescriptor.TYPE_FLOAT):
        return lambda number: int(number) if number.is_integer() and abs(number) < 1 << 53 else number
    return None
