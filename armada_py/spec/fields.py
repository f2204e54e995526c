"""The fields of nested input: how their keys are matched, and how an error says which one it is about."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from armada_py.errors import InvalidInputError
from armada_py.text import printable, quoted, suggestion

# The keys and indexes that lead to a value.
Where = tuple[str | int, ...]
# Is told where an unknown key is, and which keys are known there.
OnUnknown = Callable[[Where, Iterable[str]], None]


class FieldError(InvalidInputError):
    """A wrong value. It keeps place and cause apart, so that a file's reader can put the line in front."""

    def __init__(self, where: Where, cause: str) -> None:
        super().__init__(where, cause)
        self.where = where
        self.cause = cause

    def __str__(self) -> str:
        return f"{dotted(self.where)}: {self.cause}" if self.where else self.cause


class Null(str):
    """A file's `null`, `~` or missing value. It leaves a field unset, but among words it stays as typed."""

    __slots__ = ()


class Table(dict[str, Any]):
    """A file's mapping. Its own keys come first, then those that `<<` merged in."""

    __slots__ = ("lines", "merged_from")

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self.merged_from: dict[str, Table] = {}


class Keys:
    """The keys that a mapping may have. Letter case, `_` and `-` make no difference to a match."""

    def __init__(self, names: Iterable[str], aliases: Mapping[str, str] | None = None) -> None:
        spellings = {camel_case(name): name for name in names} | dict(aliases or {})
        self._spellings = tuple(spellings)
        self._names = {folded(spelling): name for spelling, name in spellings.items()}

    def match(self, mapping: Mapping[str, object], where: Where, on_unknown: OnUnknown) -> dict[str, tuple[Any, Where]]:
        """The value and place of each name that `mapping` sets."""
        merged_from = mapping.merged_from if isinstance(mapping, Table) else {}
        keys: dict[str, str] = {}
        for key in mapping:
            name = self._names.get(key) or self._names.get(folded(key))
            if name is None:
                on_unknown((*where, key), self._spellings)
            elif name not in keys:
                keys[name] = key
            elif merged_from.get(key) is merged_from.get(keys[name]):
                raise FieldError((*where, key), f"repeats the key {quoted(keys[name])}")
        return {name: (mapping[key], (*where, key)) for name, key in keys.items() if not is_null(mapping[key])}


def is_null(value: object) -> bool:
    return value is None or type(value) is Null


def folded(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "")


def camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in others)


def dotted(where: Where) -> str:
    """A place as messages show it, such as `jobs[2].memory`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{printable(step[:80])}" for step in where)
    return "".join(steps).removeprefix(".")


def refuse_unknown(where: Where, known: Iterable[str]) -> None:
    """Python callers get an error for an unknown key, as they would for an unknown argument."""
    raise FieldError(where, f"unknown key.{suggestion(str(where[-1]), known)}")
