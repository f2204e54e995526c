"""Kubernetes' and Armada's YAML form of an object, read onto its protobuf message by the message's descriptor."""

import functools
import re
from typing import Any, TypeVar

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from armada_py.spec import values
from armada_py.spec.fields import FieldError, Keys, OnUnknown, Where, folded, is_null

M = TypeVar("M", bound=Message)

# Go embeds these structs, so YAML has their keys one level higher than protobuf does.
INLINED = frozenset({"volumeSource", "localObjectReference", "handler", "ephemeralContainerCommon"})
# Kubernetes has these, and the messages lack them. Passed over as unknown keys, they would be lost without a trace.
_NEWER_FIELDS = {
    "PodSpec": ("hostnameOverride", "workloadRef"),
    "Container": ("restartPolicyRules",),
    "EphemeralContainer": ("restartPolicyRules",),
    "EnvVarSource": ("fileKeyRef",),
    "Lifecycle": ("stopSignal",),
    "VolumeProjection": ("podCertificate",),
}
_FILE_MODES = frozenset({"mode", "defaultMode"})
_INT_RANGES = {
    FieldDescriptor.TYPE_INT32: (-(2**31), 2**31 - 1),
    FieldDescriptor.TYPE_INT64: (-(2**63), 2**63 - 1),
    FieldDescriptor.TYPE_UINT32: (0, values.MAX_UINT32),
}


def as_message(cls: type[M], value: object, where: Where, on_unknown: OnUnknown) -> M:
    """A new message from one of its own class, or from a mapping."""
    message = cls()
    if isinstance(value, cls):
        message.CopyFrom(value)
    else:
        _fill(message, value, where, on_unknown)
    return message


def as_messages(cls: type[M], value: object, where: Where, on_unknown: OnUnknown) -> tuple[M, ...]:
    items = values.as_list(value, where)
    return tuple(as_message(cls, item, (*where, index), on_unknown) for index, item in enumerate(items))


@functools.cache
def _layout(descriptor: Any) -> tuple[Keys, dict[str, tuple[str, Any]]]:
    """A message's keys, and for each the inlined struct that holds it, if any, and its field."""
    fields: dict[str, tuple[str, Any]] = {}
    for field in descriptor.fields:
        if field.name in INLINED:
            fields |= {inner.name: (field.name, inner) for inner in field.message_type.fields}
        else:
            fields[field.name] = ("", field)
    return Keys(fields), fields


def _fill(message: Any, value: object, where: Where, on_unknown: OnUnknown) -> None:
    descriptor = message.DESCRIPTOR
    if descriptor.name == "Quantity":
        message.string = values.as_quantity(value, where)
    elif descriptor.name == "IntOrString":
        _fill_int_or_string(message, value, where)
    else:
        keys, fields = _layout(descriptor)
        # An empty mapping can mean something, as in `emptyDir: {}`.
        message.SetInParent()
        mapping = values.as_mapping(value, where)
        newer = _NEWER_FIELDS.get(descriptor.name, ())
        for key in mapping if newer else ():
            if folded(key) in map(folded, newer) and not is_null(mapping[key]):
                raise FieldError((*where, key), "cannot be carried: it is newer than the pod spec of Armada's API")
        for name, (item, place) in keys.match(mapping, where, on_unknown).items():
            holder, field = fields[name]
            _set(getattr(message, holder) if holder else message, field, item, place, on_unknown)


def _fill_int_or_string(message: Any, value: object, where: Where) -> None:
    if isinstance(value, str) and not value.isdigit():
        message.type, message.strVal = 1, values.as_text(value, where)
    else:
        message.type, message.intVal = 0, values.as_int(value, where, *_INT_RANGES[FieldDescriptor.TYPE_INT32])


def _set(message: Any, field: Any, value: object, where: Where, on_unknown: OnUnknown) -> None:
    kind = field.message_type
    if not field.is_repeated:
        if kind is None:
            setattr(message, field.name, _scalar(field, value, where))
        else:
            _fill(getattr(message, field.name), value, where, on_unknown)
    elif kind is not None and kind.GetOptions().map_entry:
        _fill_map(getattr(message, field.name), kind.fields_by_name["value"], value, where, on_unknown)
    else:
        items = getattr(message, field.name)
        for index, item in enumerate(values.as_list(value, where)):
            if kind is None:
                items.append(_scalar(field, item, (*where, index)))
            else:
                _fill(items.add(), item, (*where, index), on_unknown)


def _fill_map(entries: Any, field: Any, value: object, where: Where, on_unknown: OnUnknown) -> None:
    for key, item in values.as_mapping(value, where).items():
        if field.message_type is None:
            entries[key] = _scalar(field, item, (*where, key))
        else:
            _fill(entries[key], item, (*where, key), on_unknown)


def _scalar(field: Any, value: object, where: Where) -> object:
    match field.type:
        case FieldDescriptor.TYPE_STRING:
            return values.as_text(value, where)
        case FieldDescriptor.TYPE_BYTES:
            return values.as_text(value, where).encode()
        case FieldDescriptor.TYPE_BOOL:
            return values.as_bool(value, where)
        case FieldDescriptor.TYPE_DOUBLE:
            return values.as_number(value, where)
        case FieldDescriptor.TYPE_ENUM:
            return _enum_number(field.enum_type, value, where)
    if field.name in _FILE_MODES and isinstance(value, str) and re.fullmatch("0[0-7]{1,4}", value):
        return int(value, 8)
    return values.as_int(value, where, *_INT_RANGES[field.type])


def _enum_number(enum: Any, value: object, where: Where) -> int:
    for choice in enum.values:
        if value == choice.number or (
            isinstance(value, str) and folded(value) in (folded(choice.name), str(choice.number))
        ):
            return int(choice.number)
    raise values.wrong_type(value, where, " or ".join(choice.name for choice in enum.values))
