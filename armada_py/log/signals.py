"""What roles tell each other off the log: who leads, who is alive, what is new.

Any signal may be lost, repeated or late, and safety rests on none being delivered. Roles of two releases run side by
side during an upgrade, so add a field only with a default; a signal of an unknown kind is ignored.
"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec

from armada_py.log.protocol import MAX_SIGNAL_BYTES, Log


class Signal(msgspec.Struct, frozen=True, tag=True):
    @property
    def subject(self) -> bytes:
        """A hearer may ask for only those about one subject."""
        return b""


class LeaderBeat(Signal, frozen=True):
    epoch: tuple[int, str]
    resigning: bool = False


class Heartbeat(Signal, frozen=True):
    nonce: bytes
    executor: str
    leaving: bool


class Renewal(Signal, frozen=True):
    """The leader's answer to the heartbeat with this nonce."""

    nonce: bytes
    term_s: float

    @property
    def subject(self) -> bytes:
        return self.nonce


class IngesterBeat(Signal, frozen=True):
    crew: bytes
    """The same for ingesters that write the same projections to the same database."""
    member: bytes
    leaving: bool = False


class ViewsWanted(Signal, frozen=True):
    """A query is waiting, so ingesters should not linger."""


class ViewsWritten(Signal, frozen=True):
    pass


class OutputGrew(Signal, frozen=True):
    run_id: str


class ErrandOffered(Signal, frozen=True):
    executor: str
    run_id: str
    errand_id: str


S = TypeVar("S", bound=Signal)

_Known = LeaderBeat | Heartbeat | Renewal | IngesterBeat | ViewsWanted | ViewsWritten | OutputGrew | ErrandOffered
_decode = msgspec.msgpack.Decoder(_Known).decode


class Signals:
    """Roles in this process hear each other at once; the others, through the log's adapter."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._sender = os.urandom(8)
        self._hearers: dict[type, dict[bytes | None, list[Callable[[Any], None]]]] = defaultdict(dict)

    async def listen(self) -> None:
        await self._log.listen(self._receive)

    def send(self, signal: Signal) -> None:
        data = self._sender + msgspec.msgpack.encode(signal)
        if len(data) <= MAX_SIGNAL_BYTES:
            self._log.broadcast(data)
        self._deliver(signal)

    @contextlib.contextmanager
    def hearing(self, kind: type[S], hear: Callable[[S], None], *, about: bytes | None = None) -> Iterator[None]:
        hearers = self._hearers[kind].setdefault(about, [])
        hearers.append(hear)
        try:
            yield
        finally:
            hearers.remove(hear)
            if not hearers:
                del self._hearers[kind][about]

    def subjects(self, kind: type[Signal]) -> int:
        """How many are being listened for."""
        return len(self._hearers[kind])

    def _receive(self, data: bytes) -> None:
        if data.startswith(self._sender):
            return
        try:
            signal = _decode(data[len(self._sender) :])
        except (msgspec.DecodeError, UnicodeDecodeError):
            return
        self._deliver(signal)

    def _deliver(self, signal: Signal) -> None:
        hearers = self._hearers[type(signal)]
        for hear in (*hearers.get(None, ()), *hearers.get(signal.subject, ())):
            hear(signal)
