"""Jobs' output and the progress made, sharing a terminal: a bar below the output there, plain lines elsewhere."""

import asyncio
import os
import re
import sys
import time
from collections.abc import Mapping
from typing import TextIO

from armada_py.cli.printing import tally
from armada_py.state.states import JobState
from armada_py.text import duration, printable

_BAR_CELLS = 24
_REDRAW_S = 0.1
_PLAIN_LINE_EVERY_S = 5
_ERASE_LINE = b"\r\x1b[K"
# Colours and the cursor moves of progress bars pass. Titles, clipboard writes and queries that type a reply do not.
_COMMANDING = re.compile(rb"\x1b(?!\[[0-9;]*[mKABG]|\[\?25[hl])|[\x00-\x06\x0e-\x1a\x1c-\x1f]|\xc2[\x80-\x9f]")


def write_output(stream: TextIO, data: bytes) -> None:
    """To a pipe or file, a job's output goes byte for byte."""
    if stream.isatty():
        data = _COMMANDING.sub(lambda match: repr(match[0])[2:-1].encode(), data)
    stream.buffer.write(data)
    stream.buffer.flush()


class Screen:
    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._began_s = self._last_line_s = time.monotonic()
        self._counts: Mapping[JobState, int] = {}
        self._last_tally = ""
        self._bar_shown = False
        self._mid_line = False
        self._writing = asyncio.Lock()

    @property
    def elapsed(self) -> str:
        return duration(time.monotonic() - self._began_s)

    def set_counts(self, counts: Mapping[JobState, int]) -> None:
        self._counts = counts

    async def show_progress(self) -> None:
        """Until it is cancelled."""
        try:
            while True:
                await asyncio.sleep(_REDRAW_S)
                if not self._writing.locked() and not self._mid_line and any(self._counts.values()):
                    self._draw_bar() if self._is_terminal else self._print_line()
        finally:
            self._erase_bar()

    async def output(self, stream: TextIO, data: bytes) -> None:
        """On a thread, since a reader that has stalled must not stall a scheduler in this process."""
        async with self._writing:
            self._erase_bar()
            await asyncio.to_thread(write_output, stream, data)
            if stream.isatty() or stream is sys.stderr:
                self._mid_line = not data.endswith(b"\n")

    def remark(self, message: str) -> None:
        self._erase_bar()
        print(("\n" if self._mid_line else "") + printable(message), file=sys.stderr, flush=True)
        self._mid_line = False

    def _draw_bar(self) -> None:
        total = sum(self._counts.values())
        ended = sum(count for state, count in self._counts.items() if state.ended)
        filled = _BAR_CELLS * ended // total
        full, empty = "█░" if sys.stderr.encoding.lower().startswith("utf") else "#-"
        line = (
            f"{full * filled}{empty * (_BAR_CELLS - filled)} {ended:,}/{total:,} {self.elapsed}  {tally(self._counts)}"
        )
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        sys.stderr.buffer.write(_ERASE_LINE + line[: columns - 1].encode(sys.stderr.encoding))
        sys.stderr.buffer.flush()
        self._bar_shown = True

    def _print_line(self) -> None:
        if time.monotonic() - self._last_line_s >= _PLAIN_LINE_EVERY_S and tally(self._counts) != self._last_tally:
            self._last_line_s, self._last_tally = time.monotonic(), tally(self._counts)
            self.remark(f"{self.elapsed}: {self._last_tally}")

    def _erase_bar(self) -> None:
        if self._bar_shown:
            self._bar_shown = False
            sys.stderr.buffer.write(_ERASE_LINE)
            sys.stderr.buffer.flush()
