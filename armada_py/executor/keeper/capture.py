"""Drains a run's pipes into its stored output."""

import functools
import math
import os
import selectors

from armada_py.executor.output import MAX_FRAME_BYTES, OutputWriter

_ANNOUNCE_EVERY_S = 0.05
# Enough to empty the largest pipe. Bounded, since a process that is not the run's may have been handed the other end.
_MAX_FINAL_READS = 32


class Capture:
    def __init__(self, selector: selectors.BaseSelector, writer: OutputWriter) -> None:
        self._selector = selector
        self._writer = writer
        self._streams: dict[int, int] = {}
        self._grew = False
        self._quiet_until = -math.inf

    @property
    def received_bytes(self) -> int:
        return self._writer.received_bytes

    @property
    def announce_at(self) -> float:
        """When the executor should hear that there is more on disk."""
        return self._quiet_until if self._grew else math.inf

    def note_announced(self, now: float) -> None:
        self._grew = False
        self._quiet_until = now + _ANNOUNCE_EVERY_S

    def add(self, fd: int, stream: int) -> None:
        os.set_blocking(fd, False)
        self._streams[fd] = stream
        # One read for each turn of the loop, so that a chatty job gets no more than its share.
        self._selector.register(fd, selectors.EVENT_READ, functools.partial(self._read, fd))

    def drain(self) -> None:
        """Stores what is in the pipes now."""
        for fd in list(self._streams):
            for _ in range(_MAX_FINAL_READS):
                if not self._read(fd):
                    break

    def finish(self) -> None:
        for fd in list(self._streams):
            self._close(fd)
        self._grew |= self._writer.finish()

    def _read(self, fd: int) -> bool:
        try:
            data = os.read(fd, MAX_FRAME_BYTES)
        except BlockingIOError:
            return False
        if data:
            self._grew |= self._writer.write(self._streams[fd], data)
        else:
            self._close(fd)
        return bool(data)

    def _close(self, fd: int) -> None:
        del self._streams[fd]
        self._selector.unregister(fd)
        os.close(fd)
