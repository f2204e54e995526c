"""Short notes to the other processes that use a file, so that they need not poll it.

Each listener keeps a named pipe open in a shared folder, and a sender writes to every pipe that it finds there.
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

    def listen(self, hear: Callable[[bytes], None]) -> None:
        if self._descriptor is not None:
            return
        self._folder.mkdir(mode=0o700, exist_ok=True)
        # A pipe with no reader looks abandoned, so it gets its name only once it is open.
        unopened = self._folder / f".{self._name}"
        os.mkfifo(unopened, 0o600)
        descriptor = self._descriptor = os.open(unopened, os.O_RDWR | os.O_NONBLOCK)
        unopened.rename(self._folder / self._name)

        unread = bytearray()

        def drain() -> None:
            with contextlib.suppress(BlockingIOError):
                unread.extend(os.read(descriptor, 1 << 16))
            while len(unread) >= (end := 2 + int.from_bytes(unread[:2])):
                note = bytes(unread[2:end])
                del unread[:end]
                hear(note)

        asyncio.get_running_loop().add_reader(descriptor, drain)

    def ring_others(self, note: bytes = b"") -> None:
        """A short note is written whole or not at all, so those of several senders never mix."""
        try:
            names = os.listdir(self._folder)  # noqa: PTH208 - this runs for every commit, and Path objects are slow
        except OSError:
            return
        for name in names:
            if name != self._name and not name.startswith("."):
                _ring(self._folder / name, len(note).to_bytes(2) + note)

    def close(self) -> None:
        if self._descriptor is not None:
            asyncio.get_running_loop().remove_reader(self._descriptor)
            with contextlib.suppress(OSError):
                (self._folder / self._name).unlink()
            os.close(self._descriptor)
            self._descriptor = None


def _ring(pipe: Path, frame: bytes) -> None:
    try:
        descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:  # Its listener has died.
            with contextlib.suppress(OSError):
                pipe.unlink()
        return
    with contextlib.suppress(OSError):  # The pipe of a listener that is paused may be full.
        os.write(descriptor, frame)
    os.close(descriptor)
