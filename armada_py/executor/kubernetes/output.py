"""Copying a pod's logs to the server, so that they can be read there after the pod has gone.

Each piece that is stored says how far the logs had been read, so an executor that takes over needs no disk to go on.
"""

import asyncio
import contextlib
import functools
import re
import time
from collections.abc import AsyncGenerator
from typing import Any

import msgspec

from armada_py import logs
from armada_py.api import calls
from armada_py.api.executor_calls import GetOutputMark, Identity, PutOutput
from armada_py.errors import UnavailableError
from armada_py.executor.kubernetes import statuses
from armada_py.executor.kubernetes.api import Api, Query, RefusedError
from armada_py.executor.output import MARK, MAX_FRAME_BYTES, STDERR, STDOUT, clock_frame
from armada_py.log.retrying import persistently
from armada_py.spec.pods import is_sidecar

_POLL_S = 15
_RETRY_S = 1
_LAST_TRIES = 4
_TAIL_LINES = 1000
_STAMPED = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}(?:Z|[+-]\d\d:\d\d)) ")
_SECONDS = slice(19)
_ZONE = slice(29, None)


class _Place(msgspec.Struct, array_like=True):
    """In one container's log. The kubelet can go back to a whole second, so the rest is counted in bytes."""

    stamp: bytes = b""
    bytes_in_second: int = 0
    is_done: bool = False


class _Mark(msgspec.Struct):
    places: dict[str, _Place] = {}
    version: int = 1


class Outputs:
    """What the copies of all pods share."""

    def __init__(self, api: Api, server: calls.Api, who: Identity, limit_bytes: int, max_followed: int) -> None:
        self.api = api
        self.server = server
        self.who = who
        self.tail_bytes = min(limit_bytes // 4, MAX_FRAME_BYTES)
        self.head_bytes = limit_bytes - self.tail_bytes
        self.max_followed = max_followed
        self.followed = 0


class Output:
    """Of one run. Kubernetes does not keep standard output and error apart."""

    def __init__(self, shared: Outputs, run_id: str, *, may_have_any: bool) -> None:
        self.stored_bytes = 0
        self._shared = shared
        self._run_id = run_id
        self._pod: Any = None
        self._may_have_any = may_have_any
        self._mark = _Mark()
        self._is_over = False
        self._is_urgent = False
        self._unfollowed: set[str] = set()
        self._news = asyncio.Event()
        self._storing = asyncio.Lock()

    def see(self, pod: Any, *, is_over: bool) -> None:
        self._pod, self._is_over = pod, is_over
        self._announce()

    async def follow_closely(self) -> None:
        """A pod's logs go with it, so before it is deleted every container's is followed, however many others are."""
        self._is_urgent = True
        self._announce()
        await asyncio.sleep(0)
        while self._unfollowed:
            await self._news.wait()

    async def run(self) -> None:
        """Returns when all is stored that can be."""
        if self._may_have_any:
            ask = functools.partial(self._shared.server.call, GetOutputMark(self._shared.who, self._run_id))
            self.stored_bytes, mark = await persistently("find where output ends", ask)
            with contextlib.suppress(msgspec.DecodeError):
                self._mark = msgspec.msgpack.decode(mark, type=_Mark)
        async with asyncio.TaskGroup() as group:
            for container in self._pod.spec.initContainers:
                if is_sidecar(container):
                    group.create_task(self._copy(container.name, restarts=True))
                else:
                    await self._copy(container.name, restarts=False)
            for container in self._pod.spec.containers:
                group.create_task(self._copy(container.name, restarts=False))

    def _announce(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    async def _copy(self, name: str, *, restarts: bool) -> None:
        place, failures = self._mark.places.setdefault(name, _Place()), 0
        while not place.is_done:
            news = self._news
            status = next((each for each in statuses.containers_of(self._pod) if each.name == name), None)
            is_last = self._is_over or bool(status and status.state.HasField("terminated") and not restarts)
            pause_s = None
            try:
                if status and statuses.has_started(status):
                    pause_s = await self._read(name, place, is_last=is_last)
            except UnavailableError:
                is_last, pause_s = False, _RETRY_S
            except RefusedError as error:
                # A kubelet that cannot be reached shows as a server error.
                failures += 1
                if error.status >= 500 and failures < _LAST_TRIES:
                    is_last = False
                elif is_last and not statuses.is_deleted(self._pod):
                    logs.warning("cannot read a pod's logs", pod=self._pod.metadata.name, cause=str(error))
                pause_s = min(_RETRY_S * failures, _POLL_S)
            if is_last:
                return
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), pause_s)

    async def _read(self, name: str, place: _Place, *, is_last: bool) -> float | None:
        """Returns how long to wait before the next reading, if nothing changes."""
        shared = self._shared
        follows = not is_last and (self._is_urgent or shared.followed < shared.max_followed)
        if not self._is_full:
            shared.followed += follows
            self._unfollowed.add(name)
            try:
                await self._read_head(name, place, follows=follows)
            finally:
                shared.followed -= follows
                self._note_followed(name)
        if self._is_full and is_last:
            await self._read_tail(name, place)
        return None if self._is_full else _RETRY_S if follows else _POLL_S

    @property
    def _is_full(self) -> bool:
        return self.stored_bytes >= self._shared.head_bytes

    def _note_followed(self, name: str) -> None:
        if name in self._unfollowed:
            self._unfollowed.remove(name)
            if self._is_urgent and not self._unfollowed:
                self._announce()

    async def _read_head(self, name: str, place: _Place, *, follows: bool) -> None:
        query: dict[str, str | int] = {"follow": int(follows)}
        if place.stamp:
            query["sinceTime"] = (place.stamp[_SECONDS] + place.stamp[_ZONE]).decode()
        to_skip, first_second = place.bytes_in_second, place.stamp[_SECONDS]
        async with contextlib.aclosing(self._lines(name, query)) as batches:
            async for lines in batches:
                if follows:
                    self._note_followed(name)
                kept, room = [], self._shared.head_bytes - self.stored_bytes
                latest, count = place.stamp, place.bytes_in_second
                for stamp, text in lines:
                    second = stamp[_SECONDS]
                    if to_skip and second == first_second:
                        text, to_skip = text[to_skip:], max(to_skip - len(text), 0)
                    if room <= 0:
                        break
                    kept.append(text := text[:room])
                    room -= len(text)
                    if second >= latest[_SECONDS]:  # The two streams are not quite in order.
                        count = len(text) + (count if second == latest[_SECONDS] else 0)
                        latest = max(stamp, latest)
                if data := b"".join(kept):
                    await self._store([(STDOUT, data)], name, _Place(latest, count))
                if self._is_full:
                    return

    async def _read_tail(self, name: str, place: _Place) -> None:
        tail = b""
        async with contextlib.aclosing(self._lines(name, {"tailLines": _TAIL_LINES})) as batches:
            async for lines in batches:
                tail += b"".join(text for stamp, text in lines if stamp > place.stamp)
                tail = tail[-self._shared.tail_bytes :]
        notice = b"\n[armada: output has reached its limit, and only its last lines follow]\n"
        await self._store([(STDERR, notice), (STDOUT, tail)], name, _Place(is_done=True))

    async def _lines(self, name: str, query: Query) -> AsyncGenerator[list[tuple[bytes, bytes]]]:
        """Each with its time. A line comes whole unless it is long."""
        rest, stamp = b"", b""
        log = self._shared.api.log(self._pod, {"container": name, "timestamps": 1, **query})
        async with contextlib.aclosing(log) as pieces:
            async for piece in pieces:
                *whole, rest = (rest + piece).split(b"\n")
                lines = [line + b"\n" for line in whole]
                if len(rest) >= MAX_FRAME_BYTES:
                    lines, rest = [*lines, rest], b""
                stamped, stamp = _with_stamps(lines, stamp)
                yield stamped
        yield _with_stamps([rest], stamp)[0]

    async def _store(self, frames: list[tuple[int, bytes]], name: str, reached: _Place) -> None:
        shared, size_bytes = self._shared, sum(len(data) for _, data in frames)
        pieces = [
            (stream, data[start : start + MAX_FRAME_BYTES])
            for stream, data in frames
            for start in range(0, len(data), MAX_FRAME_BYTES)
        ]
        async with self._storing:
            place = self._mark.places[name]
            place.stamp, place.bytes_in_second, place.is_done = msgspec.structs.astuple(reached)
            pieces = [clock_frame(time.time_ns()), *pieces, (MARK, msgspec.msgpack.encode(self._mark))]
            while True:
                put = PutOutput(shared.who, self._run_id, self.stored_bytes, self.stored_bytes + size_bytes, pieces)
                end = await persistently("upload output", functools.partial(shared.server.call, put))
                self.stored_bytes = self.stored_bytes if end is None else end
                if end == put.next_offset:
                    return
                await asyncio.sleep(_RETRY_S)


def _with_stamps(lines: list[bytes], stamp: bytes) -> tuple[list[tuple[bytes, bytes]], bytes]:
    """`stamp` is that of a line that the first continues. A line with none is the kubelet's own complaint."""
    stamped = []
    for line in lines:
        if not stamp and (found := _STAMPED.match(line)):
            stamp, line = found[1], line[found.end() :]
        if stamp:
            stamped.append((stamp, line))
        if line.endswith(b"\n"):
            stamp = b""
    return stamped, stamp
