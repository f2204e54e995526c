"""Copying runs' output to the server as it is written, so that it can be read there after this executor has gone."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Collection
from pathlib import Path

from armada_py import logs
from armada_py.api import calls
from armada_py.api.executor_calls import Identity, PutOutput
from armada_py.errors import StorageError
from armada_py.executor.output import output_path, read_output
from armada_py.log.retrying import persistently

_RETRY_S = 1


class Uploads:
    def __init__(self, api: calls.Api, who: Identity, folder: Path) -> None:
        self._api = api
        self._who = who
        self._folder = folder
        self._offsets: dict[str, int] = {}
        self._grown: dict[str, None] = {}
        self._ended: dict[str, Callable[[], None] | None] = {}
        self._due = asyncio.Event()

    def resume(self, held: Collection[str]) -> None:
        """Takes up the files that lie in the folder. Those of runs that the keeper does not hold are final."""
        for path in output_path(self._folder, "any").parent.glob("*"):
            if path.name not in held:
                self._ended.setdefault(path.name, None)
            self.grew(path.name)

    def grew(self, run_id: str) -> None:
        self._grown[run_id] = None
        self._due.set()

    def finish(self, run_id: str, then: Callable[[], None]) -> None:
        """Calls `then` once all the output is stored, or the server has said that it cannot store any for now."""
        self._ended[run_id] = then
        self.grew(run_id)

    async def run(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            # A piece of each in turn, so that a chatty run holds up no other.
            while self._grown:
                run_id = next(iter(self._grown))
                del self._grown[run_id]
                await self._send_piece(run_id)

    async def _send_piece(self, run_id: str) -> None:
        offset, is_final = self._offsets.get(run_id, 0), run_id in self._ended
        try:
            frames, next_offset = await asyncio.to_thread(read_output, self._folder, run_id, offset)
        except StorageError as error:
            logs.warning("some output cannot be read", cause=str(error))
            frames, next_offset = [], offset
        if frames:
            put = functools.partial(self._api.call, PutOutput(self._who, run_id, offset, next_offset, frames))
            stored = await persistently("upload output", put)
            self.grew(run_id)
            if stored is not None:
                self._offsets[run_id] = stored
                return
            for waiting in list(self._ended):
                self._release(waiting)
            await asyncio.sleep(_RETRY_S)
        elif is_final:
            self._release(run_id)
            del self._ended[run_id]
            self._offsets.pop(run_id, None)
            with contextlib.suppress(OSError):
                output_path(self._folder, run_id).unlink()

    def _release(self, run_id: str) -> None:
        if then := self._ended[run_id]:
            self._ended[run_id] = None
            then()
