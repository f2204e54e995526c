"""Stopping in good order on Ctrl-C, TERM or a hangup."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Iterator

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _heeded() -> list[signal.Signals]:
    """Under nohup a hangup is ignored, and stays so."""
    return [each for each in _STOP_SIGNALS if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN]


def exit_on_signals() -> None:
    """For a daemon that is still loading, and has nothing to put in order. `catching_signals` takes over."""
    for number in _heeded():
        signal.signal(number, lambda *_: os._exit(0))  # An exception could come out of an import as a traceback.


@contextlib.contextmanager
def catching_signals() -> Iterator[asyncio.Future[int]]:
    """The first signal's number. A second Ctrl-C ends the process; the keeper still sees a stopped run out."""
    loop = asyncio.get_running_loop()
    stop: asyncio.Future[int] = loop.create_future()
    caught = _heeded()

    def on_signal(number: int) -> None:
        if not stop.done():
            stop.set_result(number)
        elif number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    for number in caught:
        loop.add_signal_handler(number, on_signal, number)
    try:
        yield stop
    finally:
        for number in caught:
            loop.remove_signal_handler(number)
