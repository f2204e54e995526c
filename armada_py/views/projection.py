"""What a projection is. Ours and third parties' are found through the entry-point group `armada_py.projections`."""

from collections.abc import Callable, Collection, Iterable, Sequence
from importlib import metadata
from typing import Any, Literal

import msgspec

from armada_py.errors import ArmadaError, InvalidInputError
from armada_py.state.fold import Folded
from armada_py.text import quoted

ENTRY_POINT_GROUP = "armada_py.projections"

Row = Sequence[Any]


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
    """All of them, or those named."""
    projections = []
    for entry_point in sorted(metadata.entry_points(group=ENTRY_POINT_GROUP), key=lambda each: each.name):
        try:
            projections.append(entry_point.load())
        except (ImportError, AttributeError) as error:
            raise ArmadaError(f"cannot load the projection {entry_point.value}: {error}") from error
    if not projections:
        raise ArmadaError("no projections are installed: install the armada-py package, not only its source")
    known = [projection.name for projection in projections]
    for name in names:
        if name not in known:
            raise InvalidInputError(f"no projection is named {quoted(name)}. Those installed are {', '.join(known)}")
    return [projection for projection in projections if not names or projection.name in names]
