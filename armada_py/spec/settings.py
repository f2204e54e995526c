"""A file's values as a msgspec Struct, converted by the types of its fields."""

import types
import typing
from typing import Annotated, Any, Literal

import msgspec

from armada_py.spec import values
from armada_py.spec.fields import FieldError, Keys, OnUnknown, Where, camel_case, is_null

SECRET = msgspec.Meta(extra={"secret": True})
"""In `Annotated`, for a setting in which a value of the wrong type may be a password. No error quotes it."""


def as_setting(annotation: Any, value: object, where: Where, on_unknown: OnUnknown) -> Any:
    """`value` as the type `annotation`. msgspec checks each level apart, since its errors leave out a dict's keys."""
    converted = _converted(annotation, value, where, on_unknown)
    try:
        return msgspec.convert(converted, annotation)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`", "")
        raise FieldError(where, cause[0].lower() + cause[1:]) from None


def _converted(annotation: Any, value: object, where: Where, on_unknown: OnUnknown) -> object:
    kind, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if kind is Annotated:
        try:
            return _converted(arguments[0], value, where, on_unknown)
        except FieldError as error:
            if SECRET not in arguments:
                raise
            raise FieldError(error.where, error.cause.partition(", found ")[0]) from None
    if kind in (typing.Union, types.UnionType):
        return _first_that_fits(arguments, value, where, on_unknown)
    if kind is Literal:
        return _choice(arguments, value, where)
    if kind in (list, tuple, set, frozenset):
        item_type = arguments[0] if arguments else str
        items = enumerate(values.as_list(value, where))
        return [as_setting(item_type, item, (*where, index), on_unknown) for index, item in items]
    if kind is dict:
        item_type = arguments[1] if arguments else str
        pairs = values.as_mapping(value, where).items()
        return {str(key): as_setting(item_type, item, (*where, key), on_unknown) for key, item in pairs}
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        return _struct(kind, value, where, on_unknown)
    return _scalar(kind, value, where)


def _scalar(kind: object, value: object, where: Where) -> object:
    if kind is bool:
        return values.as_bool(value, where)
    if kind is int:
        return values.as_int(value, where, -(2**63), 2**63 - 1)
    if kind is float:
        return values.as_number(value, where)
    # Python callers write an amount as a number, where a file's is text as typed.
    return values.as_quantity(value, where) if type(value) in (int, float) else values.as_text(value, where)


def _choice(choices: tuple[object, ...], value: object, where: Where) -> object:
    for choice in choices:
        if value == str(choice):
            return choice
    raise values.wrong_type(value, where, " or ".join(map(str, choices)))


def _first_that_fits(members: tuple[Any, ...], value: object, where: Where, on_unknown: OnUnknown) -> object:
    if is_null(value) and types.NoneType in members:
        return None
    *others, last = (member for member in members if member is not types.NoneType)
    for member in others:
        try:
            return as_setting(member, value, where, on_unknown)
        except FieldError:
            continue
    return as_setting(last, value, where, on_unknown)


def _struct(cls: type[msgspec.Struct], value: object, where: Where, on_unknown: OnUnknown) -> msgspec.Struct:
    fields = msgspec.structs.fields(cls)
    keys = Keys((), aliases={camel_case(field.encode_name): field.name for field in fields})
    found = {} if is_null(value) else keys.match(values.as_mapping(value, where), where, on_unknown)
    arguments = {}
    for field in fields:
        if field.name in found:
            arguments[field.name] = as_setting(field.type, *found[field.name], on_unknown)
        elif field.required:
            raise FieldError(where, f'"{camel_case(field.encode_name)}" is missing')
    try:
        return cls(**arguments)
    except FieldError as error:
        raise FieldError((*where, *error.where), error.cause) from None
    except ValueError as error:
        raise FieldError(where, str(error)) from None
