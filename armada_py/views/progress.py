"""Waiting for the views to hold given messages, wherever their ingesters run."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence

from armada_py.events.message import Cursor, Position
from armada_py.log.signals import Signals, ViewsWanted, ViewsWritten
from armada_py.views.store import Positions, Views

QUERIED = ("jobs", "runs", "job_sets", "events")
"""The projections that most of the API reads. Any other may lag or be absent without holding a query up."""

_UNSIGNALLED_S = 0.25


class Progress:
    def __init__(self, views: Views, signals: Signals) -> None:
        """Make `on_written` hear `ViewsWritten`."""
        self._views = views
        self._signals = signals
        self._positions: Positions = {}
        self._written = asyncio.Event()
        self._written.set()
        self._looking: asyncio.Task[None] | None = None

    def on_written(self, _: ViewsWritten) -> None:
        self._written.set()

    async def reach(self, cursors: Mapping[int, Cursor], names: Sequence[str] = QUERIED) -> None:
        while not self._holds(cursors, names):
            if self._looking is None:
                self._looking = asyncio.create_task(self._look_again())
                # Every caller may have given up by the time that it fails, and that is no error to report.
                self._looking.add_done_callback(lambda task: task.cancelled() or task.exception())
            await asyncio.shield(self._looking)

    def _holds(self, cursors: Mapping[int, Cursor], names: Sequence[str]) -> bool:
        start = Position()
        return all(
            self._positions.get((name, index), start).cursor >= cursor
            for index, cursor in cursors.items()
            for name in names
        )

    async def _look_again(self) -> None:
        """One look serves every caller that is waiting."""
        try:
            if not self._written.is_set():
                self._signals.send(ViewsWanted())
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_UNSIGNALLED_S):
                        await self._written.wait()
            self._written.clear()
            self._positions = await self._views.positions()
        finally:
            self._looking = None
