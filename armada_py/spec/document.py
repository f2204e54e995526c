"""A YAML or JSON file's documents, with errors and warnings that name file, line and field."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from armada_py.errors import InvalidInputError
from armada_py.spec.fields import FieldError, Table, Where, dotted, folded
from armada_py.spec.settings import as_setting
from armada_py.spec.source import read_source, source_name
from armada_py.spec.tree import Items, Root, TreeError, parse
from armada_py.text import quoted, suggestion

T = TypeVar("T", bound=msgspec.Struct)

# A generated file can repeat one mistake in every job.
MAX_WARNINGS = 100


class Warnings:
    """A file's warnings. A key that aliases bring to many places gets one."""

    def __init__(self) -> None:
        self.messages: list[str] = []
        self._seen: set[tuple[int, object]] = set()

    def admits(self, line: int, key: object) -> bool:
        if (line, key) in self._seen:
            return False
        self._seen.add((line, key))
        return len(self._seen) <= MAX_WARNINGS

    def listed(self, name: str) -> list[str]:
        left_out = len(self._seen) - MAX_WARNINGS
        return [*self.messages, f"{name}: {left_out:,} more warnings are not shown"] if left_out > 0 else self.messages


class Document:
    def __init__(self, name: str, root: Root, warnings: Warnings, folder: Path = Path()) -> None:
        self.value = root.value
        self.folder = folder
        """What the paths in it start from."""
        self._name = name
        self._root = root
        self._warnings = warnings
        # For each mapping that has one, a misspelt key and the hint for it.
        self._misspelt: dict[Where, str] = {}

    def place(self, where: Where) -> str:
        """Such as `jobs.yaml:14: jobs[2].memory`."""
        return _place(self._name, *self._locate(where))

    @contextlib.contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Puts file and line in front of a FieldError."""
        try:
            yield
        except FieldError as error:
            line, where = self._locate(error.where)
            # When a mapping lacks something, a misspelt key in it is the likely reason.
            hint = self._misspelt.get(where)
            cause = f"{error.cause.removesuffix('.')}. {hint}" if hint else error.cause
            raise InvalidInputError(f"{_place(self._name, line, where)}: {cause}") from None

    def warn(self, where: Where, cause: str) -> None:
        if self._warnings.admits(self._locate(where)[0], where[-1]):
            self._warnings.messages.append(f"{self.place(where)}: {cause}")

    def on_unknown(self, where: Where, known: Iterable[str]) -> None:
        key, top_level = str(where[-1]), len(where) == 1
        if top_level and key.lower().startswith("x-"):
            return
        # Finding the nearest key is slow, and pointless once warnings are only counted.
        hint = suggestion(key, known) if len(self._warnings.messages) < MAX_WARNINGS else ""
        if hint:
            self._misspelt.setdefault(where[:-1], f"The key {quoted(key)} is unknown.{hint}")
        if hint or not (top_level and key in self._root.anchor_keys):
            self.warn(where, f"unknown key, ignored.{hint}")

    def _locate(self, where: Where) -> tuple[int, Where]:
        """The line of `where`, or of as much of it as the file has, and its keys as the file spells them."""
        value, line, spelt = self.value, self._root.line, list(where)
        for index, step in enumerate(where):
            if isinstance(value, Items) and isinstance(step, int) and step < len(value):
                value, line = value[step], value.lines[step]
            elif isinstance(value, Table) and (key := _key_in(value, str(step))) is not None:
                value, line, spelt[index] = value[key], value.lines[key], key
            else:
                break
        return line, tuple(spelt)


def _key_in(table: Table, name: str) -> str | None:
    return name if name in table else next((key for key in table if folded(key) == folded(name)), None)


def _place(name: str, line: int, where: Where) -> str:
    return f"{name}:{line}: {dotted(where)}" if where else f"{name}:{line}"


def read_documents(path: str | os.PathLike[str], warnings: Warnings) -> list[Document]:
    """The documents of a file that are not blank. `-` is standard input."""
    name = source_name(path)
    try:
        return [Document(name, root, warnings, Path(path).parent) for root in parse(read_source(path))]
    except TreeError as error:
        raise InvalidInputError(f"{_place(name, error.line, error.where)}: {error.cause}") from None


def load_settings(path: str | os.PathLike[str], cls: type[T]) -> tuple[T, list[str]]:
    """A file of one document as a `cls`, and the warnings about it. An empty file leaves every default as it is."""
    name, warnings = source_name(path), Warnings()
    document, *others = read_documents(path, warnings) or [Document(name, Root(Table(), 1, set()), warnings)]
    if others:
        raise InvalidInputError(f"{others[0].place(())}: a settings file has only one document")
    with document.placing_errors():
        return as_setting(cls, document.value, (), document.on_unknown), warnings.listed(name)
