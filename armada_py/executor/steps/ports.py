"""An executor's pool of ports. One that has been given back rests, so that a stale client reaches no other job."""

import asyncio
import contextlib
import random
import socket
import time
from collections.abc import Iterable, Sequence

_LOOK_AGAIN_S = 0.25


class Ports:
    def __init__(self, numbers: range, cooldown_s: float) -> None:
        self.numbers = numbers
        self._cooldown_s = cooldown_s
        self._taken: set[int] = set()
        self._rested_at: dict[int, float] = {}

    async def take(self, names: Sequence[str]) -> dict[str, int]:
        """Waits until there are enough."""
        while len(found := self._free(len(names))) < len(names):  # noqa: ASYNC110 - other programs let go unannounced
            await asyncio.sleep(_LOOK_AGAIN_S)
        self.hold(found)
        return dict(zip(names, found, strict=True))

    def hold(self, ports: Iterable[int]) -> None:
        self._taken.update(ports)

    def give_back(self, ports: Iterable[int]) -> None:
        for port in self._taken.intersection(ports):
            self._taken.remove(port)
            self._rested_at[port] = time.monotonic() + self._cooldown_s

    def _free(self, count: int) -> list[int]:
        """From a random place, since executors on one machine may share a range."""
        found: list[int] = []
        now, first = time.monotonic(), random.randrange(len(self.numbers))
        for port in (*self.numbers[first:], *self.numbers[:first]) if count else ():
            if port not in self._taken and self._rested_at.get(port, now) <= now and _is_unused(port):
                found.append(port)
                if len(found) == count:
                    break
        return found


def _is_unused(port: int) -> bool:
    """Binding without listening accepts nothing."""
    with contextlib.suppress(OSError), socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("", port))
        return True
    return False
