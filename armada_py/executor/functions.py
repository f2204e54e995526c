"""The files of runs that call a Python function: inputs come before the start, and the result goes before the end.

The job itself needs no token, and nothing here unpickles.
"""

import asyncio
import contextlib
import functools
import hashlib
import os
import shutil
import sys
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path

import msgspec

from armada_py.api import blob_calls, calls
from armada_py.api.blob_calls import GetInput, Piece, PutResult
from armada_py.api.executor_calls import Identity, Lease
from armada_py.errors import ArmadaError, InvalidInputError, NotFoundError, StorageError, UnavailableError
from armada_py.executor.keeper.messages import Start
from armada_py.executor.output import file_name
from armada_py.log.retrying import persistently

Then = Callable[[str], None]
"""It is given what went wrong, or an empty text."""

_RESULT = "result"
_KEPT = "kept"
_KEEP_S = 30
"""A large input stays for this long, since the next run is likely to be of the same function."""
_TRANSFERS = 4


class FunctionFiles:
    def __init__(self, api: calls.Api, who: Identity, folder: Path) -> None:
        self._api = api
        self._who = who
        self._folder = folder / "functions"
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._kept: dict[Path, asyncio.TimerHandle] = {}
        self._transfers = asyncio.Semaphore(_TRANSFERS)

    def fetch(self, lease: Lease, then: Then) -> None:
        self._begin(lease, self._download, "its function could not be fetched", then)

    def store_result(self, lease: Lease, then: Then) -> None:
        self._begin(lease, self._upload, "its result could not be stored", then)

    def with_files(self, lease: Lease, start: Start) -> Start:
        """Adds to the command where its result is to go, and then where its inputs lie."""
        folder = self._folder_of(lease.run_id)
        paths = [str(folder / name) for name in (_RESULT, *blob_calls.inputs_of(lease.shape))]
        main = []
        for command in start.main:
            python, *words = command.argv
            if blob_calls.takes_any_python(lease.shape) and not os.access(python, os.X_OK):
                python = sys.executable
            main.append(msgspec.structs.replace(command, argv=[python, *words, *paths]))
        return msgspec.structs.replace(start, main=main)

    def drop(self, run_id: str) -> None:
        if task := self._tasks.pop(run_id, None):
            task.cancel()
        shutil.rmtree(self._folder_of(run_id), ignore_errors=True)

    def drop_all_but(self, run_ids: Collection[str]) -> None:
        wanted = set(map(self._folder_of, run_ids))
        for path in self._folder.glob("*"):
            if path not in wanted:
                shutil.rmtree(path, ignore_errors=True)

    def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        for path in list(self._kept):
            self._forget(path)

    def _folder_of(self, run_id: str) -> Path:
        return self._folder / f"run-{file_name(run_id)}"

    def _begin(self, lease: Lease, transfer: Callable[[Lease], Awaitable[None]], failure: str, then: Then) -> None:
        async def run() -> None:
            try:
                async with self._transfers:
                    await transfer(lease)
            except (ArmadaError, OSError) as error:
                then(f"{failure}: {error.strerror if isinstance(error, OSError) else error}")
            else:
                then("")

        if earlier := self._tasks.get(lease.run_id):
            earlier.cancel()
        self._tasks[lease.run_id] = asyncio.create_task(run())

    async def _download(self, lease: Lease) -> None:
        folder = self._folder_of(lease.run_id)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700, parents=True)
        for name in dict.fromkeys(blob_calls.inputs_of(lease.shape)):
            path, kept = folder / name, self._folder / _KEPT / name
            first = await self._piece(
                lease, name, 0
            )  # Even if it is here, the server says whether this job may have it.
            try:
                os.link(kept, path)
            except OSError:
                await self._write(lease, path, first)
            if first.last:
                self._keep(path, kept)

    async def _write(self, lease: Lease, path: Path, first: Piece) -> None:
        digest = hashlib.sha256()
        with path.open("wb") as file:
            for number in range(first.last + 1):
                data = (await self._piece(lease, path.name, number) if number else first).data
                digest.update(data)
                file.write(data)
        if digest.hexdigest() != path.name:
            raise StorageError("what is stored is not what was submitted")

    async def _piece(self, lease: Lease, name: str, number: int) -> Piece:
        piece = await self._call(GetInput(self._who, lease.job_id, lease.run_id, name, number))
        if piece is None:
            raise NotFoundError("it is no longer stored. Submit the call again from Python")
        return piece

    async def _upload(self, lease: Lease) -> None:
        with contextlib.suppress(FileNotFoundError), (self._folder_of(lease.run_id) / _RESULT).open("rb") as file:
            if (size := os.fstat(file.fileno()).st_size) > blob_calls.MAX_BLOB_BYTES:
                raise InvalidInputError(blob_calls.too_large("it", size))
            last = blob_calls.last_piece(size)
            for number in range(last + 1):
                piece = Piece(number, last, file.read(blob_calls.PIECE_BYTES))
                await self._call(PutResult(self._who, lease.job_id, lease.run_id, piece))

    async def _call(self, request: calls.Call[calls.R]) -> calls.R:
        """An outage is waited out. A full disk is not, since room may never come."""
        attempt = functools.partial(self._api.call, request)
        return await persistently("reach the store of functions", attempt, despite=(UnavailableError,))

    def _keep(self, path: Path, kept: Path) -> None:
        self._forget(kept)
        with contextlib.suppress(OSError):
            kept.parent.mkdir(mode=0o700, exist_ok=True)
            os.link(path, kept)
            self._kept[kept] = asyncio.get_running_loop().call_later(_KEEP_S, self._forget, kept)

    def _forget(self, kept: Path) -> None:
        if timer := self._kept.pop(kept, None):
            timer.cancel()
        with contextlib.suppress(OSError):
            kept.unlink()
