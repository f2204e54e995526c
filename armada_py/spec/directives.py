"""`#DW` directives: the storage that a job asks for, and what is copied into and out of it."""

import functools
import re
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import PurePosixPath
from typing import NamedTuple

from armada_py.spec.fields import FieldError, Where
from armada_py.spec.quantities import MAX_MILLI, STORAGE
from armada_py.spec.values import check_text
from armada_py.text import quoted, suggestion

PREFIX = "#DW"
TYPES = ("raw", "xfs", "gfs2", "lustre")
ALL_STORAGE = f"{STORAGE}total"
"""Every request counts against this too, since types can share a disk."""
MAX_DIRECTIVES = 64
VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")

_MAX_LENGTH = 8192
# The keys that each command needs, and those that it may have.
_COMMANDS = {
    "jobdw": (("type", "capacity", "name"), ("profile",)),
    "create_persistent": (("type", "name"), ("capacity", "profile")),
    "persistentdw": (("name",), ()),
    "destroy_persistent": (("name",), ()),
    "copy_in": (("source", "destination"), ("profile",)),
    "copy_out": (("source", "destination"), ("profile",)),
}
_NAME = re.compile("[a-z][a-z0-9-]{1,62}")
_CAPACITY = re.compile("([0-9]{1,18})([KMGT])(i?)B")
_OWN_VARIABLES = ("ARMADA_JOB_ID", "ARMADA_ATTEMPT", "ARMADA_ARRAY_INDEX", "ARMADA_ARRAY_ITEM", "ARMADA_GANG_RANK")


class WorkflowState(StrEnum):
    """In their order. The job itself runs between PreRun and PostRun."""

    PROPOSAL = "Proposal"
    SETUP = "Setup"
    DATA_IN = "DataIn"
    PRE_RUN = "PreRun"
    POST_RUN = "PostRun"
    DATA_OUT = "DataOut"
    TEARDOWN = "Teardown"


class Volume(NamedTuple):
    name: str
    type: str
    size_bytes: int


class Copy(NamedTuple):
    source: str
    destination: str


class Staging(NamedTuple):
    scratch: tuple[Volume, ...] = ()
    creates: tuple[Volume, ...] = ()
    uses: tuple[str, ...] = ()
    """Persistent stores, which may be among those that it creates."""
    destroys: tuple[str, ...] = ()
    copies_in: tuple[Copy, ...] = ()
    copies_out: tuple[Copy, ...] = ()

    @property
    def made(self) -> tuple[str, ...]:
        return tuple(volume.name for volume in self.creates)

    @property
    def needed(self) -> tuple[str, ...]:
        """The stores that must exist, all on the job's node."""
        return tuple(dict.fromkeys(name for name in (*self.uses, *self.destroys) if name not in self.made))

    def resources(self, members: int) -> dict[str, int]:
        """For one member of a gang. Lustre's capacity is for all of them together."""
        needs: dict[str, int] = {}
        for volume in (*self.scratch, *self.creates):
            size_bytes = -(-volume.size_bytes // members) if volume.type == "lustre" else volume.size_bytes
            for resource in resources_of(volume.type) if size_bytes else ():
                needs[resource] = min(needs.get(resource, 0) + 1000 * size_bytes, MAX_MILLI)
        return needs


def resources_of(storage_type: str) -> tuple[str, str]:
    return STORAGE + storage_type, ALL_STORAGE


def capacity_text(size_bytes: int) -> str:
    """Any capacity that can be written is a whole number of one of these."""
    return f"{size_bytes // 1000}KB" if size_bytes % 1024 else f"{size_bytes // 1024}KiB"


def store_label(name: str) -> str:
    """To the policy, the node that holds a persistent store has this label."""
    return f"store/{name}"


def variable_for(kind: str, name: str) -> str:
    """`kind` is JOB or PERSISTENT."""
    return f"DW_{kind}_{name.replace('-', '_')}"


def directives_in(lines: Iterable[str]) -> list[str]:
    """Those at the head of a script, which ends at the first line that is neither blank nor a comment."""
    found = []
    for line in map(str.strip, lines):
        if line and not line.startswith("#"):
            break
        if line.split(maxsplit=1)[:1] == [PREFIX]:
            found.append(line)
    return found


@functools.lru_cache(maxsize=256)
def parse_directives(lines: tuple[str, ...]) -> Staging:
    if len(lines) > MAX_DIRECTIVES:
        raise FieldError(("directives",), f"there are {len(lines):,}; the limit is {MAX_DIRECTIVES}")
    parsed = [(*_words(line, ("directives", index)), ("directives", index)) for index, line in enumerate(lines)]
    named: dict[str, dict[str, Volume]] = {command: {} for command in _COMMANDS}
    for command, keys, where in parsed:
        if "name" in keys:
            volume = _volume(keys, where)
            if named[command].setdefault(volume.name, volume) is not volume:
                raise FieldError(where, f"an earlier {command} has the name {quoted(volume.name)} too")
            if volume.name in named["create_persistent"].keys() & named["destroy_persistent"].keys():
                raise FieldError(where, f"one job cannot both create and destroy {quoted(volume.name)}")
    roots = [variable_for("JOB", name) for name in named["jobdw"]]
    roots += (variable_for("PERSISTENT", name) for name in (*named["persistentdw"], *named["create_persistent"]))
    copies = [(command, _copy(command, keys, roots, where)) for command, keys, where in parsed if "source" in keys]
    return Staging(
        tuple(named["jobdw"].values()),
        tuple(named["create_persistent"].values()),
        tuple(named["persistentdw"]),
        tuple(named["destroy_persistent"]),
        tuple(copy for command, copy in copies if command == "copy_in"),
        tuple(copy for command, copy in copies if command == "copy_out"),
    )


def _words(line: str, where: Where) -> tuple[str, dict[str, str]]:
    check_text(line, where)
    if len(line) > _MAX_LENGTH:
        raise FieldError(where, f"is longer than the limit of {_MAX_LENGTH:,} characters")
    prefix, command, *words = (*line.split(), "", "")[: max(len(line.split()), 2)]
    if prefix != PREFIX:
        raise FieldError(where, f'{quoted(line)} does not begin with "{PREFIX} "')
    if command not in _COMMANDS:
        advice = suggestion(command, _COMMANDS) or f" There are {', '.join(_COMMANDS)}."
        raise FieldError(where, f"{quoted(command)} is not a command.{advice}")
    (required, optional), keys = _COMMANDS[command], dict[str, str]()
    for word in words:
        key, _, value = word.partition("=")
        if not (key and value):
            raise FieldError(where, f"write {quoted(word)} as key=value. A value has no spaces or quotes")
        if key not in (known := (*required, *optional)):
            advice = suggestion(key, known) or f" It takes {', '.join(known)}."
            raise FieldError(where, f"{command} has no key {quoted(key)}.{advice}")
        if key in keys:
            raise FieldError(where, f"the key {key} is repeated")
        keys[key] = value
    if missing := [key for key in required if key not in keys]:
        raise FieldError(where, f"{command} needs {' and '.join(f'{key}=' for key in missing)}")
    return command, keys


def _volume(keys: dict[str, str], where: Where) -> Volume:
    name, storage_type = keys["name"], keys.get("type", "")
    if not _NAME.fullmatch(name):
        rule = "2 to 63 lower-case letters, digits and hyphens, with a letter first"
        raise FieldError(where, f"name: {quoted(name)} is not {rule}")
    if storage_type and storage_type not in TYPES:
        raise FieldError(where, f"type: {quoted(storage_type)} is not one of {', '.join(TYPES)}")
    return Volume(name, storage_type, _size_bytes(keys["capacity"], where) if "capacity" in keys else 0)


def _size_bytes(text: str, where: Where) -> int:
    match = _CAPACITY.fullmatch(text)
    if not match or not int(match[1]):
        units = "KB, MB, GB, TB, KiB, MiB, GiB or TiB"
        raise FieldError(where, f"capacity: {quoted(text)} is not a whole number above 0 with {units}")
    size_bytes: int = int(match[1]) * (1024 if match[3] else 1000) ** ("KMGT".index(match[2]) + 1)
    if size_bytes * 1000 > MAX_MILLI:
        raise FieldError(where, f"capacity: {quoted(text)} is too large")
    return size_bytes


def _copy(command: str, keys: dict[str, str], roots: Sequence[str], where: Where) -> Copy:
    inner = "destination" if command == "copy_in" else "source"
    for key in ("source", "destination"):
        path = keys[key]
        for name in (braced or bare for braced, bare in VARIABLE.findall(path)):
            if name not in (*roots, *_OWN_VARIABLES):
                advice = suggestion(name, (*roots, *_OWN_VARIABLES))
                raise FieldError(where, f"{key}: no directive of this job gives the variable {quoted(name)}.{advice}")
        if path.startswith("~") or "*" in path:
            raise FieldError(
                where, f'{key}: no shell expands the "~" or "*" in {quoted(path)}. Name a file or a folder'
            )
        first = VARIABLE.fullmatch(path.partition("/")[0])
        is_in_storage = bool(first and (first[1] or first[2]) in roots)
        if key == inner and not is_in_storage:
            raise FieldError(where, f"{key}: {quoted(path)} does not begin with a $DW_JOB_ or $DW_PERSISTENT_ folder")
        if is_in_storage and ".." in PurePosixPath(path).parts:
            raise FieldError(where, f'{key}: {quoted(path)} leaves its storage through ".."')
    return Copy(keys["source"], keys["destination"])
