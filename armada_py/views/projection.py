"""What a projection is. Ours and third parties' are found through the entry-point group `armada_py.projections`."""

from collections.abc import Callable, Iterable, Sequence
from importlib import metadata
from typing import Any

import msgspec

from armada_py.errors import ArmadaError
from armada_py.state.fold import Folded

ENTRY_POINT_GROUP = "armada_py.projections"

Row = Sequence[Any]


class Table(msgspec.Struct, frozen=True):
    """A row replaces the one with the same key. With `adds`, its other columns are added to that row's instead."""

    name: str
    columns: tuple[str, ...]
    key: tuple[str, ...]
    adds: bool = False


Write = tuple[Table, Sequence[Row]]


class Projection(msgspec.Struct, frozen=True):
    name: str
    tables: tuple[Table, ...]
    migrations: tuple[tuple[str, ...], ...]
    """The statements of each schema version, from the first on. A released one never changes."""
    project: Callable[[Sequence[Folded]], Iterable[Write]]
    """Turns a batch into rows. Its jobs are as the whole batch left them; where batches end must not matter."""


def installed_projections() -> list[Projection]:
    projections = []
    for entry_point in sorted(metadata.entry_points(group=ENTRY_POINT_GROUP), key=lambda each: each.name):
        try:
            projections.append(entry_point.load())
        except (ImportError, AttributeError) as error:
            raise ArmadaError(f"cannot load the projection {entry_point.value}: {error}") from error
    if not projections:
        raise ArmadaError("no projections are installed: install the armada-py package, not only its source")
    return projections
