"""How ingesters split the partitions. It only saves effort: two that write the same one still count nothing twice."""

import asyncio
import hashlib
import os
from collections.abc import Callable, Iterable

from armada_py import logs
from armada_py.log.signals import IngesterBeat, Signals

_BEAT_S = 0.5
_MISSED_BEATS = 4


class Crew:
    def __init__(self, signals: Signals, partitions: int, work: Iterable[str]) -> None:
        """Ingesters that name the same `work` are one crew."""
        self._signals = signals
        self._partitions = partitions
        self._beat = IngesterBeat(hashlib.blake2b(repr(sorted(work)).encode(), digest_size=8).digest(), os.urandom(8))
        self._missed: dict[bytes, int] = {}
        self.share = range(partitions)

    @property
    def is_alone(self) -> bool:
        return not self._missed

    async def run(self, is_able: Callable[[], bool]) -> None:
        """While we are not able to write, we keep quiet, and the others take our share."""
        try:
            with self._signals.hearing(IngesterBeat, self._hear):
                while True:
                    if is_able():
                        self._signals.send(self._beat)
                    await asyncio.sleep(_BEAT_S)
                    self._missed = {
                        member: count + 1 for member, count in self._missed.items() if count < _MISSED_BEATS
                    }
                    self._divide()
        finally:
            self._signals.send(IngesterBeat(self._beat.crew, self._beat.member, leaving=True))

    def _hear(self, beat: IngesterBeat) -> None:
        if beat.crew == self._beat.crew and beat.member != self._beat.member:
            self._missed[beat.member] = 0
            if beat.leaving:
                del self._missed[beat.member]
            self._divide()

    def _divide(self) -> None:
        rank = sum(member < self._beat.member for member in self._missed)
        share = range(rank, self._partitions, len(self._missed) + 1)
        if share != self.share:
            self.share = share
            logs.info("writing the views of", partitions=list(share), ingesters=len(self._missed) + 1)
