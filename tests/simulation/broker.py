"""A log that does the worst that `log/protocol.py` allows."""

import asyncio

from armada_py.errors import UnavailableError
from armada_py.events.message import Message
from armada_py.log.protocol import check_records
from tests.simulation.kernel import settle
from tests.simulation.weather import Link


class Broker:
    def __init__(self, partitions, on_stored):
        self.partitions = [[] for _ in range(partitions)]
        self.messages = []
        """In the order in which they became durable."""
        self.on_their_way = 0
        self.listeners = {}
        self.waiting = []
        self._on_stored = on_stored

    def store(self, records):
        for record in records:
            kept = self.partitions[record.partition]
            kept.append(Message(record.partition, len(kept), record.payload, len(kept).to_bytes(8)))
            self.messages.append(kept[-1])
            self._on_stored(kept[-1])
        while self.waiting:
            settle(self.waiting.pop())

    def ends(self):
        return {index: kept[-1].cursor if kept else b"" for index, kept in enumerate(self.partitions)}


class SteadyLog:
    """Reads, at once and without fail."""

    id = "simulated"

    def __init__(self, broker):
        self._broker = broker
        self.partitions = len(broker.partitions)

    async def base(self):
        return None

    async def ends(self):
        return self._broker.ends()

    async def read(self, after):
        if unread := [each for index, at in after.items() for each in self._broker.partitions[index][at.ordinal :]]:
            yield unread


class FaultyLog(SteadyLog):
    """One process's connection."""

    def __init__(self, world):
        super().__init__(world.broker)
        self._world, self._weather, self._rng = world, world.weather, world.rng
        self._process = asyncio.get_running_loop()
        self._host = self._process.host

    async def append(self, records):
        check_records(records, self.partitions)
        process, weather = self._process, self._weather
        if self._host.may_be_harmed and weather.brings("a pause at an append"):
            process.pause(self._world.outage_s())
        await asyncio.sleep(0)
        if not process.is_alive:
            raise asyncio.CancelledError
        crashes = self._host.may_be_harmed and weather.brings("a crash at an append")
        fails = crashes or weather.brings("a failed append")
        cursors, longest_s = {}, 0
        for index in sorted({record.partition for record in records}):
            own = [record for record in records if record.partition == index]
            delay_s = self._delay_s()
            longest_s = max(longest_s, delay_s)
            if fails:
                self._send(delay_s + self._lateness_s(), own[: self._rng.randint(0, len(own))], {})
                continue
            self._send(delay_s, own, cursors)
            if weather.brings("a repeated append"):
                self._send(delay_s + self._delay_s() + self._lateness_s(), own, {})
        if crashes:
            process.kill()
        await process.wait(longest_s + self._delay_s())
        if fails:
            raise UnavailableError("the log did not answer")
        return cursors

    async def ends(self):
        ends = self._broker.ends()
        await self._process.wait(self._delay_s())
        if self._weather.brings("a failed read"):
            raise UnavailableError("the log did not answer")
        return ends

    async def read(self, after):
        await self._process.wait(self._delay_s())
        ordinals = {index: position.ordinal for index, position in after.items()}
        ends = {index: len(self._broker.partitions[index]) for index in after}
        while behind := [index for index in ends if ordinals[index] < ends[index]]:
            yield self._take(ordinals, self._rng.choice(behind), ends)
            await asyncio.sleep(0)

    async def follow(self, after):
        ordinals = {index: position.ordinal for index, position in after.items()}
        while True:
            ends = {index: len(self._broker.partitions[index]) for index in after}
            if self._weather.brings("a lagging partition"):
                self._weather.cut(self._host, self._rng.randrange(self.partitions), self._rng.random() * 0.3)
            cuts_s = {
                index: self._weather.cut_for_s(self._host, index) for index in ends if ordinals[index] < ends[index]
            }
            if behind := [index for index, cut_s in cuts_s.items() if not cut_s]:
                await self._process.wait(self._delay_s())
                some = self._rng.sample(behind, self._rng.randint(1, len(behind)))
                yield [message for index in some for message in self._take(ordinals, index, ends)]
            else:
                grown = self._process.wait(min(cuts_s.values())) if cuts_s else self._process.create_future()
                self._broker.waiting.append(grown)
                await grown

    def broadcast(self, signal):
        weather = self._weather
        if not self._process.is_alive:
            return
        self._world.referee.on_signal(self._host, signal)
        if weather.cut_for_s(self._host, Link.SIGNALS):
            return
        for process, hear in self._broker.listeners.items():
            if process is self._process or not process.is_alive or weather.cut_for_s(process.host, Link.SIGNALS):
                continue
            if not weather.brings("a lost signal"):
                process.after(weather.delay_s(process.host, Link.SIGNALS), hear, signal)
            if weather.brings("a repeated signal"):
                process.after(self._world.outage_s(), hear, signal)

    async def listen(self, hear):
        self._broker.listeners[self._process] = hear

    async def close(self):
        self._broker.listeners.pop(self._process, None)

    def _take(self, ordinals, index, ends):
        start = ordinals[index]
        ordinals[index] = ends[index] if self._rng.random() < 0.7 else self._rng.randint(start + 1, ends[index])
        return self._broker.partitions[index][start : ordinals[index]]

    def _send(self, delay_s, records, cursors):
        def arrive():
            self._broker.on_their_way -= 1
            self._broker.store(records)
            cursors.update((each.partition, self._broker.partitions[each.partition][-1].cursor) for each in records)

        self._broker.on_their_way += 1
        self._world.kernel.after(delay_s, arrive)

    def _delay_s(self):
        return self._weather.delay_s(self._host, Link.LOG)

    def _lateness_s(self):
        return self._world.outage_s() if self._weather.brings("a late append") else 0
