"""The lists that clients return, which a notebook shows as tables."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from armada_py import markup
from armada_py.text import counted
from armada_py.views.answers import Preview
from armada_py.views.info import JobInfo, NodeInfo, QueueInfo, RunInfo

T = TypeVar("T")

SHOWN = 20
_COLUMNS: dict[type, tuple[str, ...]] = {
    JobInfo: ("job_id", "name", "state", "queue", "job_set", "exit_code", "node", "submitted", "message"),
    RunInfo: ("attempt", "state", "node", "exit_code", "started", "finished", "message"),
    QueueInfo: ("name", "priority_factor", "cordoned", "queued", "running", "parent", "pool"),
    NodeInfo: ("name", "pool", "status", "runs", "allocated", "capacity"),
    Preview: ("name", "array_index", "outcome", "node", "message"),
}


class Listing(list[T]):
    def __init__(self, items: Iterable[T], look_up: Callable[[Sequence[T]], Sequence[object]] = list) -> None:
        """`look_up` gives what to show for some of the items."""
        super().__init__(items)
        self._look_up = look_up

    def _repr_html_(self) -> str | None:
        shown = self._look_up(self[:SHOWN])
        if not shown or len(set(map(type, shown))) > 1 or not (columns := _COLUMNS.get(type(shown[0]))):
            return None
        rows = ([getattr(each, column) for column in columns] for each in shown)
        return markup.table(columns, rows, len(self) - len(shown))

    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        """A notebook stores the plain form too, which for half a million handles would be large."""
        printer.pretty(self[:SHOWN])
        if len(self) > SHOWN:
            printer.text(f" and {counted(len(self) - SHOWN, 'other')}")
