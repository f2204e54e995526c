"""Settings from the environment: `ARMADA_PORT` for `port`, `ARMADA_PULSAR_TOKEN` for `token` under `pulsar`."""

import os
import typing
from typing import Any, TypeVar

import msgspec

from armada_py.errors import InvalidInputError
from armada_py.spec.fields import FieldError, refuse_unknown
from armada_py.spec.settings import as_setting

S = TypeVar("S", bound=msgspec.Struct)


def with_environment(settings: S, prefix: str = "ARMADA") -> S:
    """An empty variable counts as unset. A list is separated by commas, and so are a mapping's `KEY=VALUE` pairs."""
    if not any(name.startswith(prefix) for name in os.environ):
        return settings
    for field in msgspec.structs.fields(settings):
        name, current = f"{prefix}_{field.name.upper()}", getattr(settings, field.name)
        if isinstance(current, msgspec.Struct):
            settings = msgspec.structs.replace(settings, **{field.name: with_environment(current, name)})
        elif text := os.environ.get(name, "").strip():
            try:
                value = as_setting(field.type, _split(field.type, text), (), refuse_unknown)
                settings = msgspec.structs.replace(settings, **{field.name: value})
            except InvalidInputError as error:
                cause = error.cause if isinstance(error, FieldError) else str(error).removeprefix(f"{field.name}: ")
                raise InvalidInputError(f"{name}: {cause}") from None
    return settings


def _split(annotation: Any, text: str) -> object:
    kind = typing.get_origin(annotation)
    words = [word.strip() for word in text.split(",")]
    if kind is dict:
        return {word.partition("=")[0]: word.partition("=")[2] for word in words}
    return words if kind is list else text
