"""Settings from the environment and from flags, laid over those of a file. Only the fields' types steer this."""

import os
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from armada_py.errors import InvalidInputError
from armada_py.spec.fields import FieldError, Where, dotted, refuse_unknown
from armada_py.spec.settings import as_setting
from armada_py.text import suggestion

S = TypeVar("S", bound=msgspec.Struct)

_LISTS = (list, tuple, set, frozenset)


class Override(NamedTuple):
    origin: str
    """The variable or flag, for an error to name."""
    value: object
    adds: bool = False
    """Whether a mapping keeps the keys that it had."""


Overrides = Mapping[Where, Override]
"""By the names of the fields that lead to a setting."""


def with_environment(settings: S, prefix: str = "ARMADA") -> S:
    return overridden(settings, from_environment(type(settings), prefix))


def from_environment(cls: type[msgspec.Struct], prefix: str = "ARMADA") -> dict[Where, Override]:
    """`ARMADA_PORT` sets `port`, and `ARMADA_PULSAR_TOKEN` `token` under `pulsar`. An empty one counts as unset."""
    return {
        path: Override(name, _parsed(name, annotation, text))
        for name, (path, annotation) in variables(cls, prefix).items()
        if (text := os.environ.get(name, "").strip())
    }


def variables(cls: type[msgspec.Struct], prefix: str = "ARMADA") -> dict[str, tuple[Where, Any]]:
    """Each variable's setting and its type."""
    return {"_".join((prefix, *path)).upper(): (path, annotation) for path, annotation in _leaves(cls, ())}


def misspelt_variables(cls: type[msgspec.Struct], prefix: str = "ARMADA") -> Iterator[str]:
    """Warnings. The environment is not ours alone, so only a near miss within a section gets one."""
    known = variables(cls, prefix)
    for section in dict.fromkeys(f"{prefix}_{path[0]}_".upper() for path, _ in known.values() if len(path) > 1):
        endings = [name.removeprefix(section) for name in known if name.startswith(section)]
        for name in sorted(name for name in os.environ if name.startswith(section) and name not in known):
            if hint := suggestion(name.removeprefix(section), endings):
                yield f"{name} is no setting." + hint.replace('"', f'"{section}', 1)


def overridden(settings: S, overrides: Overrides) -> S:
    """A section's overrides take effect together, so its checks never see a mixture that nobody asked for."""
    if not overrides:
        return settings
    values = msgspec.structs.asdict(settings)
    for field in msgspec.structs.fields(settings):
        if override := overrides.get((field.name,)):
            try:
                value = as_setting(field.type, override.value, (), refuse_unknown)
            except FieldError as error:
                raise InvalidInputError(f"{override.origin}: {error}") from None
            values[field.name] = (values[field.name] or {}) | value if override.adds else value
        elif isinstance(values[field.name], msgspec.Struct):
            inner = {path[1:]: each for path, each in overrides.items() if path[0] == field.name}
            values[field.name] = overridden(values[field.name], inner)
    try:
        return type(settings)(**values)
    except ValueError as error:
        if isinstance(error, FieldError) and (override := overrides.get(error.where[:1])):
            place = ": ".join(filter(None, (override.origin, dotted(error.where[1:]))))
            raise InvalidInputError(f"{place}: {error.cause}") from None
        raise InvalidInputError(f"{', '.join(each.origin for each in overrides.values())}: {error}") from None


def _leaves(cls: type[msgspec.Struct], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """A section that may be absent counts as one setting, since its required keys must come together."""
    for field in msgspec.structs.fields(cls):
        if isinstance(field.type, type) and issubclass(field.type, msgspec.Struct):
            yield from _leaves(field.type, (*path, field.name))
        else:
            yield (*path, field.name), field.type


def _parsed(name: str, annotation: Any, text: str) -> object:
    """A list is `a,b` and a mapping `a=1,b=2`. Either, and anything deeper, may be JSON or YAML in brackets."""
    kinds = set(_kinds(annotation))
    is_list, is_mapping = not kinds.isdisjoint(_LISTS), any(issubclass(kind, dict | msgspec.Struct) for kind in kinds)
    if (is_list or is_mapping) and text.startswith(("[", "{")):
        from armada_py.spec.tree import TreeError, parse

        try:
            return parse(text)[0].value
        except TreeError as error:
            raise InvalidInputError(f"{name}: {error.cause}") from None
    words = [word.strip() for word in text.split(",") if word.strip()]
    if is_list:
        return words
    if is_mapping and all("=" in word for word in words):
        return {key.strip(): value.strip() for key, _, value in (word.partition("=") for word in words)}
    return text


def _kinds(annotation: Any) -> Iterator[type]:
    kind, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if kind is Annotated or kind in (typing.Union, types.UnionType):
        for member in arguments[:1] if kind is Annotated else arguments:
            yield from _kinds(member)
    elif isinstance(kind, type):
        yield kind
