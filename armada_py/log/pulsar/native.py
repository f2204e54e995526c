"""pulsar-client's compiled module: its callbacks as futures, its ids as cursors, and its log lines as ours.

The Python layer above that module is not used: its asyncio client loses a message when a read is cancelled, and
neither of its clients can send without a callback or ask for a last id without blocking.
"""

import asyncio
import contextlib
import functools
import itertools
import os
import struct
import threading
from collections.abc import Callable, Sequence
from typing import Any

import _pulsar  # type: ignore[import-not-found]

from armada_py import logs
from armada_py.events.message import Cursor

pulsar: Any = _pulsar
OK = pulsar.Result.Ok

Handle = Any
"""A producer, consumer or reader."""
Outcome = tuple[Any, Any]
"""A `Result`, and the value that came with it."""

_CURSOR = struct.Struct(">qqi")
_LEDGER_BYTES = 8


def cursor_of(message_id: Any) -> Cursor:
    """A message outside a batch has index -1 or 0, depending on who tells of it. An empty topic ends at entry -1."""
    entry, index = message_id.entry_id(), message_id.batch_index()
    return _CURSOR.pack(message_id.ledger_id(), entry, index if index > 0 else 0) if entry >= 0 else b""


def cursors_of(messages: Sequence[Any]) -> list[Cursor]:
    """Asking for an id costs as much as reading the message, so only those at the ends of each batch are asked."""
    backwards: list[Cursor] = []
    pack = _CURSOR.pack
    while (last := len(messages) - len(backwards) - 1) >= 0:
        ledger, entry, index = _CURSOR.unpack(cursor_of(messages[last].message_id()))
        before = min(index, last)
        if before and cursor_of(messages[last - before].message_id()) != pack(ledger, entry, index - before):
            before = 0  # The client reconnected in this batch.
        backwards += [pack(ledger, entry, each) for each in range(index, index - before - 1, -1)]
    return backwards[::-1]


def cursor_in_batch(message_id: Any, index: int) -> Cursor:
    return _CURSOR.pack(message_id.ledger_id(), message_id.entry_id(), index)


def entry_of(cursor: Cursor) -> tuple[int, int]:
    """The ledger, and the entry in it."""
    ledger, entry, _ = _CURSOR.unpack(cursor)
    return ledger, entry


def is_cursor(cursor: Cursor) -> bool:
    return len(cursor) in (0, _CURSOR.size)


def in_one_ledger(first: Cursor, second: Cursor) -> bool:
    return first[:_LEDGER_BYTES] == second[:_LEDGER_BYTES]


def expect() -> tuple[asyncio.Future[Outcome], Callable[..., None]]:
    """A future, and a callback that the client's threads may settle it with."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[Outcome] = loop.create_future()

    def settle(result: Any, value: Any) -> None:
        if not future.done():
            future.set_result((result, value))
        elif result == OK and hasattr(value, "close_async"):
            discard(value)  # Whoever asked for this handle has given up.

    def callback(result: Any, value: Any = None) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(settle, result, value)

    return future, callback


def expect_all(count: int) -> tuple[asyncio.Future[Outcome], Callable[..., None]]:
    """The same for a callback that takes a number first. The value is a list by number; the loop is woken once."""
    future, settle = expect()
    values, arrivals = [None] * count, itertools.count(1)

    def callback(number: int, result: Any, value: Any) -> None:
        values[number] = value
        if result != OK or next(arrivals) == count:
            settle(result, values)

    return future, callback


def ignore(*_: object) -> None:
    return


def discard(handle: Handle) -> None:
    handle.close_async(ignore)


@functools.cache
def log_file() -> str:
    """A pipe for the client's warnings.

    A Python logger would be called for every line of every level, several to a message, with the client's locks held.
    """
    reading, writing = os.pipe()
    threading.Thread(target=_relay, args=(reading,), name="armada-pulsar-log", daemon=True).start()
    return f"/dev/fd/{writing}"


def _relay(descriptor: int) -> None:
    while text := os.read(descriptor, 1 << 16):
        for line in text.decode(errors="replace").splitlines():
            logs.debug("pulsar-client", said=line)
