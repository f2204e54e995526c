"""Wakes the followers of a file in other processes, so that they need not poll it.

Each follower keeps a named pipe open in a shared folder, and a writer drops a byte in every pipe that it finds there.
"""

import asyncio
import contextlib
import errno
import os
import uuid
from collections.abc import Callable
from pathlib import Path


class Doorbell:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._name = uuid.uuid4().hex
        self._descriptor: int | None = None

    def listen(self, on_ring: Callable[[], None]) -> None:
        if self._descriptor is not None:
            return
        self._folder.mkdir(mode=0o700, exist_ok=True)
        # A pipe with no reader looks abandoned, so it gets its name only once it is open.
        unopened = self._folder / f".{self._name}"
        os.mkfifo(unopened, 0o600)
        descriptor = self._descriptor = os.open(unopened, os.O_RDWR | os.O_NONBLOCK)
        unopened.rename(self._folder / self._name)

        def drain() -> None:
            with contextlib.suppress(BlockingIOError):
                os.read(descriptor, 1 << 16)
            on_ring()

        asyncio.get_running_loop().add_reader(descriptor, drain)

    def ring_others(self) -> None:
        try:
            names = os.listdir(self._folder)  # noqa: PTH208 - this runs for every commit, and Path objects are slow
        except OSError:
            return
        for name in names:
            if name != self._name and not name.startswith("."):
                _ring(self._folder / name)

    def close(self) -> None:
        if self._descriptor is not None:
            asyncio.get_running_loop().remove_reader(self._descriptor)
            with contextlib.suppress(OSError):
                (self._folder / self._name).unlink()
            os.close(self._descriptor)
            self._descriptor = None


def _ring(pipe: Path) -> None:
    try:
        descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:  # Its follower has died.
            with contextlib.suppress(OSError):
                pipe.unlink()
        return
    with contextlib.suppress(OSError):  # A full pipe has been rung enough.
        os.write(descriptor, b"!")
    os.close(descriptor)
