"""The keeper's end of the socket. It serves one executor at a time, and never waits for it."""

import math
import selectors
import socket
import time

import msgspec

from armada_py.executor.keeper import files
from armada_py.executor.keeper.messages import PROTOCOL_VERSION, Refusal, Report, Request, Welcome, frame, take_frames

_READ_BYTES = 1 << 16
_GATHER_S = 0.025
"""News that frees no room is gathered for this long, so that many short runs share a commit and a round."""


class Link:
    def __init__(self, selector: selectors.BaseSelector, listener: socket.socket) -> None:
        self._selector = selector
        self._listener = listener
        self._peer: socket.socket | None = None
        self._decode = msgspec.msgpack.Decoder(Request).decode
        self._received = bytearray()
        self._unsent = bytearray()
        self._requests: list[Request] = []
        self.attached = False
        self.backlogged = False
        self.flush_at = math.inf
        """When what has been sent must be on its way."""
        listener.setblocking(False)
        self._watch(listener)

    def accept(self) -> bool:
        """Attaches the next executor if there is none, and says whether it did. Until then it waits in the backlog."""
        if self.attached:
            return False
        try:
            peer, _ = self._listener.accept()
        except OSError:
            return False
        self.hang_up()
        peer.setblocking(False)
        self._selector.unregister(self._listener)
        self._watch(peer)
        self._peer, self.attached = peer, True
        self._unsent += frame(PROTOCOL_VERSION)
        return True

    def hang_up(self) -> None:
        """Lets go of an executor that has detached. It waits for this, or for our exit."""
        if self._peer and not self.attached:
            self._peer.close()
            self._peer = None

    def take_requests(self) -> list[Request]:
        requests, self._requests = self._requests, []
        return requests

    def send(self, message: Report | Welcome | Refusal, *, may_wait: bool = False) -> None:
        if self.attached:
            self._unsent += frame(message)
            self.flush_at = min(self.flush_at, time.monotonic() + _GATHER_S if may_wait else -math.inf)

    def flush(self) -> None:
        if not self.backlogged and time.monotonic() < self.flush_at:
            return
        self.flush_at = math.inf
        if not self._peer or not self._unsent:
            return
        try:
            del self._unsent[: self._peer.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # The executor has died. What it had sent still counts, so we read on to the end.
        if self.backlogged != bool(self._unsent):
            self.backlogged = bool(self._unsent)
            events = selectors.EVENT_READ | (selectors.EVENT_WRITE if self.backlogged else 0)
            self._selector.modify(self._peer, events, self._receive)

    def _watch(self, endpoint: socket.socket) -> None:
        self._selector.register(endpoint, selectors.EVENT_READ, self._receive)

    def _receive(self) -> None:
        if not self._peer or not self.attached:
            return  # The listener woke the loop, which accepts on every turn.
        try:
            data = self._peer.recv(_READ_BYTES)
            self._received += data
            self._requests += map(self._decode, take_frames(self._received))
        except BlockingIOError:
            return
        except OSError:
            data = b""
        except msgspec.DecodeError as error:
            files.complain(f"detached an executor whose request makes no sense: {error}")
            data = b""
        if not data:
            self._detach(self._peer)

    def _detach(self, peer: socket.socket) -> None:
        self._selector.unregister(peer)
        self._watch(self._listener)
        self._received.clear()
        self._unsent.clear()
        self.attached = self.backlogged = False
