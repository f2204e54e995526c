"""What a projection is. Ours and third parties' are found through the entry-point group `armada_py.projections`."""

import itertools
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from importlib import metadata
from typing import Any, Literal

import msgspec

from armada_py.errors import ArmadaError, InvalidInputError, StorageError
from armada_py.state.fold import Folded
from armada_py.text import printable, quoted

ENTRY_POINT_GROUP = "armada_py.projections"

Row = Sequence[Any]
"""Of text, bytes, numbers and None, in the order of its table's columns."""


class Table(msgspec.Struct, frozen=True):
    name: str
    columns: tuple[str, ...]
    key: tuple[str, ...]
    merge: Literal["replace", "add", "keep"] = "replace"
    """What a row does to the one with the same key: replace it, add its other columns to it, or leave it be."""


Write = tuple[Table, Sequence[Row]]


class Projection(msgspec.Struct, frozen=True):
    name: str
    tables: tuple[Table, ...]
    migrations: tuple[tuple[str, ...], ...]
    """The statements of each schema version, from the first on. A released one never changes."""
    project: Callable[[Sequence[Folded]], Iterable[Write]]
    """Turns a batch into rows. Its jobs are as the whole batch left them; where batches end must not matter."""


def installed_projections(names: Collection[str] = ()) -> list[Projection]:
    """All of them, or those named. No other is imported, so a broken one can be left out."""
    found = metadata.entry_points(group=ENTRY_POINT_GROUP)
    if not found:
        raise ArmadaError("no projections are installed: install the armada-py package, not only its source")
    for name in names:
        if name not in found.names:
            known = ", ".join(sorted(found.names))
            raise InvalidInputError(f"no projection is named {quoted(name)}. Those installed are {known}")
    return [_loaded(found.select(name=name)) for name in sorted(set(names) or found.names)]


def writes_of(projection: Projection, batch: Sequence[Folded]) -> list[Write]:
    """Its rows as every database can take them: each table once, and in it each key once, in the order of the keys.

    One statement may not change a row twice, and two writers that take rows in one order cannot deadlock.
    """
    try:
        tables: dict[Table, list[Row]] = {}
        for table, rows in projection.project(batch):
            tables.setdefault(table, []).extend(rows)
        for table, rows in tables.items():
            _check(projection, table, rows)
        return [(table, _one_for_each_key(table, _storable(rows))) for table, rows in tables.items() if rows]
    except Exception as error:
        raise StorageError(f"the {projection.name} projection failed: {_described(error)}") from error


def without_nul(values: Sequence[Any]) -> list[Any]:
    """PostgreSQL's text cannot hold one. ASCII's substitute is as long, so a key that fitted an index still does."""
    return [value.replace("\0", "\x1a") if isinstance(value, str) else value for value in values]


def _loaded(entry_points: metadata.EntryPoints) -> Projection:
    first, *others = entry_points
    if others:
        raise ArmadaError(f"two projections are named {first.name}: {first.value} and {others[0].value}")
    try:
        projection = first.load()
    except Exception as error:
        raise ArmadaError(f"cannot load the projection {first.value}: {_described(error)}") from error
    if not isinstance(projection, Projection) or projection.name != first.name:
        raise ArmadaError(f"{first.value} is not a Projection named {quoted(first.name)}, as its entry point says")
    return projection


def _check(projection: Projection, table: Table, rows: list[Row]) -> None:
    if table not in projection.tables:
        raise ValueError(f"{table.name} is not among its tables, so a rebuild would not empty it")
    if widths := set(map(len, rows)) - {len(table.columns)}:
        raise ValueError(f"{table.name} has {len(table.columns)} columns, and a row has {min(widths)} values")


def _storable(rows: list[Row]) -> list[Row]:
    try:
        encoded = msgspec.json.encode(rows)  # Ten times as quick as looking at each value.
        if b"\\" not in encoded or b"\\u0000" not in encoded:  # And so is a search for a single byte.
            return rows
    except UnicodeEncodeError:
        rows = [[_without_surrogates(value) if isinstance(value, str) else value for value in row] for row in rows]
    return [without_nul(row) for row in rows]


def _without_surrogates(text: str) -> str:
    return text.encode(errors="replace").decode()


def _one_for_each_key(table: Table, rows: list[Row]) -> list[Row]:
    key_of = operator.itemgetter(*map(table.columns.index, table.key))
    ordered = sorted(rows, key=key_of)
    if not any(itertools.starmap(operator.eq, itertools.pairwise(map(key_of, ordered)))):
        return ordered
    merged = {key_of(row): row for row in (reversed(rows) if table.merge == "keep" else rows)}
    if table.merge == "add" and len(merged) < len(rows):
        merged = {}
        for row in rows:
            old = merged.get(key_of(row))
            merged[key_of(row)] = row if old is None else _added(table, old, row)
    return sorted(merged.values(), key=key_of)


def _added(table: Table, first: Row, second: Row) -> Row:
    columns = zip(table.columns, first, second, strict=True)
    return [one if column in table.key else one + other for column, one, other in columns]


def _described(error: Exception) -> str:
    return printable(f"{type(error).__name__}: {error}")
