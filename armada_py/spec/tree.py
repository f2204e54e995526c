"""YAML or JSON text as mappings, lists and text that know their lines.

No scalar is given a type, so `no` and `010` stay as typed until a field says what it expects. The tree is built from
the parser's events without recursion, which lets every limit be checked before the work that it bounds is done.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from armada_py.spec.fields import Null, Table, Where
from armada_py.text import quoted

MAX_DEPTH = 64
# These two count an alias as a copy of what it names.
MAX_VALUES = 5_000_000
MAX_CHARACTERS = 128 << 20

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_PLAIN_TAGS = frozenset(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "map", "seq"))
_MERGE = "<<"
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}"]+')
_JSON_SPACE = re.compile(r"[ \t\n]*")
_SYNTAX_HINTS = (
    ("^ *\t", "Indent with spaces, not tabs."),
    ("(^ *|:)\xa0", "Replace the no-break space here or on the line before with a plain one."),
    ("^ *//", 'A comment starts with "#", not "//".'),
    ("^```", "Remove the Markdown fence."),
)
_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader


class TreeError(Exception):
    def __init__(self, line: int, cause: str, where: Where = ()) -> None:
        super().__init__(line, cause, where)
        self.line = line
        self.cause = cause
        self.where = where


class Items(list[Any]):
    """A file's list."""

    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: list[int] = []


class Root(NamedTuple):
    value: Any
    line: int
    # The top-level keys under which an anchor is defined.
    anchor_keys: set[str]


class _Anchored(NamedTuple):
    value: Any
    values: int
    characters: int
    height: int


@dataclass(slots=True)
class _Open:
    """A mapping or list whose end has not been read yet."""

    value: Table | Items
    line: int
    anchor: str | None
    values_before: int
    characters_before: int
    height: int = 1
    # The key whose value comes next.
    key: str | None = None


@dataclass(slots=True)
class _Builder:
    roots: list[Root] = field(default_factory=list)
    stack: list[_Open] = field(default_factory=list)
    anchors: dict[str, _Anchored] = field(default_factory=dict)
    anchor_keys: set[str] = field(default_factory=set)
    values: int = 0
    characters: int = 0

    def scalar(self, text: str, line: int, anchor: str | None = None) -> None:
        self.values += 1
        self.characters += len(text)
        if anchor:
            self._define(anchor, _Anchored(text, 1, len(text), 0))
        self._add(text, line)

    def open(self, value: Table | Items, line: int, anchor: str | None = None) -> None:
        self._check_depth(1, line)
        if anchor:
            self.anchors.pop(anchor, None)
        self.stack.append(_Open(value, line, anchor, self.values, self.characters))
        self.values += 1

    def close(self) -> None:
        done = self.stack.pop()
        if type(done.value) is Table and _MERGE in done.value:
            self._merge(done.value)
        if done.anchor:
            values, characters = self.values - done.values_before, self.characters - done.characters_before
            self._define(done.anchor, _Anchored(done.value, values, characters, done.height))
        self._add_nested(done.value, done.line, done.height)

    def alias(self, anchor: str, line: int) -> None:
        named = self.anchors.get(anchor)
        if named is None:
            inside = any(outer.anchor == anchor for outer in self.stack)
            cause = "is inside the value that it names" if inside else "names no earlier anchor of its document"
            raise self.error(line, f"the alias {quoted('*' + anchor)} {cause}")
        self._check_depth(named.height, line)
        self.values += named.values
        self.characters += named.characters
        self._add_nested(named.value, line, named.height)

    def error(self, line: int, cause: str) -> TreeError:
        steps = (len(outer.value) if type(outer.value) is Items else outer.key for outer in self.stack)
        return TreeError(line, cause, tuple(step for step in steps if step is not None))

    def _define(self, anchor: str, named: _Anchored) -> None:
        self.anchors[anchor] = named
        if self.stack and self.stack[0].key is not None:
            self.anchor_keys.add(self.stack[0].key)

    def _check_depth(self, height: int, line: int) -> None:
        if len(self.stack) + height > MAX_DEPTH:
            raise TreeError(line, f"nesting is deeper than the limit of {MAX_DEPTH} levels")

    def _add_nested(self, value: object, line: int, height: int) -> None:
        if self.stack and self.stack[-1].height <= height:
            self.stack[-1].height = height + 1
        self._add(value, line)

    def _add(self, value: object, line: int) -> None:
        if self.values > MAX_VALUES:
            raise TreeError(line, f"the file has more than the limit of {MAX_VALUES:,} values, with aliases expanded")
        if self.characters > MAX_CHARACTERS:
            raise TreeError(line, f"aliases expand the file beyond the limit of {MAX_CHARACTERS >> 20} MiB")
        if not self.stack:
            self._end_document(value, line)
            return
        outer = self.stack[-1]
        parent = outer.value
        if isinstance(parent, Items):
            parent.append(value)
            parent.lines.append(line)
        elif outer.key is not None:
            parent[outer.key] = value
            outer.key = None
        elif isinstance(value, str):
            outer.key = value
            if value in parent:
                raise self.error(line, f"repeats the key on line {parent.lines[value]}")
            parent.lines[value] = line
        else:
            raise self.error(line, "a key must be text. Put quotes around a value that starts with a bracket.")

    def _end_document(self, value: object, line: int) -> None:
        if type(value) is not Null:
            self.roots.append(Root(value, line, self.anchor_keys))
        self.anchors, self.anchor_keys = {}, set()

    def _merge(self, table: Table) -> None:
        merged, line = table.pop(_MERGE), table.lines.pop(_MERGE)
        for source in merged if isinstance(merged, Items) else [merged]:
            if not isinstance(source, Table):
                raise self.error(line, '"<<" takes a mapping or a list of mappings')
            for key, value in source.items():
                if key not in table:
                    table[key] = value
                    table.lines[key] = source.lines[key]
                    table.merged_from[key] = source.merged_from.get(key, source)


def parse(text: str) -> list[Root]:
    """The documents in `text` that are not blank. Raises TreeError."""
    builder = _Builder()
    if _is_json(text):
        _read_json(text, builder)
        return builder.roots
    try:
        _read_yaml(text, builder)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except yaml.reader.ReaderError as error:
        character = chr(error.character)
        line = text.count("\n", 0, text.find(character)) + 1
        raise TreeError(line, f"YAML does not allow the character {quoted(character)}") from None
    except UnicodeDecodeError:
        # The text is valid Unicode, so only the %-escapes that libyaml expands in tags can be at fault.
        raise builder.error(builder.stack[-1].line if builder.stack else 1, "a tag is not valid UTF-8") from None
    return builder.roots


def _read_yaml(text: str, builder: _Builder) -> None:
    next_event: Any = _LOADER(text).get_event
    for event in iter(next_event, None):
        kind = type(event)
        line = event.start_mark.line + 1
        if kind is yaml.ScalarEvent:
            value = event.value
            if event.tag:
                _check_tag(event.tag, line, builder)
            elif value in _NULLS and not event.style:
                value = Null(value)
            builder.scalar(value, line, event.anchor)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if event.tag:
                _check_tag(event.tag, line, builder)
            builder.open(Table() if kind is yaml.MappingStartEvent else Items(), line, event.anchor)
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            builder.close()
        elif kind is yaml.AliasEvent:
            builder.alias(event.anchor, line)


def _check_tag(tag: str, line: int, builder: _Builder) -> None:
    # Passing over a tag would turn the command `! grep x` into `grep x`.
    if tag not in _PLAIN_TAGS:
        raise builder.error(
            line, f'the tag {quoted(tag)} is not supported. Put quotes around text that starts with "!".'
        )


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> TreeError:
    lines = text.rstrip("\n").split("\n")
    line = min(error.problem_mark.line + 1, len(lines)) if error.problem_mark else 1
    cause = f"not valid YAML or JSON: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line + 1 < line:
        cause += f", {error.context} from line {error.context_mark.line + 1}"
    # The parser often notices a mistake one line late.
    nearby = "\n".join(lines[max(line - 2, 0) : line])
    hint = next((hint for sign, hint in _SYNTAX_HINTS if re.search(sign, nearby, re.MULTILINE)), "")
    if not hint and "mapping values are not allowed" in cause:
        hint = 'Check the indentation, and put quotes around text that contains ": ".'
    return TreeError(line, f"{cause}. {hint}" if hint else cause)


def _is_json(text: str) -> bool:
    """Whether `text` is one or more JSON objects. libyaml misreads some: surrogate pairs, tabs, rare line breaks."""
    # Only the syntax matters here, so numbers are not converted and objects are not kept.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=len)
    position = _after_space(text, 0)
    try:
        while text.startswith("{", position):
            position = _after_space(text, decoder.raw_decode(text, position)[1])
    except (ValueError, RecursionError):
        return False
    return position == len(text)


def _after_space(text: str, position: int) -> int:
    match = _JSON_SPACE.match(text, position)
    return match.end() if match else position


def _read_json(text: str, builder: _Builder) -> None:
    line = 1
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token[0] == '"':
            builder.scalar(json.loads(token) if "\\" in token else token[1:-1], line)
        elif token == "\n":
            line += 1
        elif token in ("{", "["):
            builder.open(Table() if token == "{" else Items(), line)
        elif token in ("}", "]"):
            builder.close()
        else:
            builder.scalar(Null(token) if token == "null" else token, line)
