"""Pushes the fold's changes to the calls that wait for them.

A watcher holds a flag and a set of jobs, never a queue: a slow one holds up nobody, and cannot grow past its own jobs.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterator
from contextvars import ContextVar

from armada_py.errors import UnavailableError
from armada_py.state.fold import Folded
from armada_py.state.model import Job

before_waiting: ContextVar[Callable[[], Awaitable[None]] | None] = ContextVar("before_waiting", default=None)
"""A transport that gathers a stream's answers sets this, to send what it holds when no more are at hand."""


class Watcher:
    def __init__(self, watchers: "Watchers") -> None:
        self._watchers = watchers
        self._flag = asyncio.Event()
        self._jobs: dict[Job, None] = {}

    def tell(self, job: Job | None = None) -> None:
        if job is not None:
            self._jobs[job] = None
        self._flag.set()

    async def changes(self) -> list[Job]:
        """Waits for news since the last call. Returns the jobs that changed, of those watched by id or by executor."""
        if flush := before_waiting.get():
            await flush()
        if not self._watchers.closed_because:
            await self._flag.wait()
        if self._watchers.closed_because and not self._jobs:
            raise UnavailableError(self._watchers.closed_because)
        self._flag.clear()
        jobs, self._jobs = self._jobs, {}
        return list(jobs)


class Watchers:
    """A key is a job's id, a run's id (for its output), a queue and job set, or an executor's name in a tuple."""

    def __init__(self) -> None:
        self._by_key: dict[Hashable, list[Watcher]] = {}
        self.closed_because = ""

    @contextlib.contextmanager
    def watching(self, keys: Collection[Hashable], watcher: Watcher | None = None) -> Iterator[Watcher]:
        watcher = watcher or Watcher(self)
        for key in keys:
            self._by_key.setdefault(key, []).append(watcher)
        try:
            yield watcher
        finally:
            for key in keys:
                self._by_key[key].remove(watcher)
                if not self._by_key[key]:
                    del self._by_key[key]

    def on_batch(self, batch: list[Folded]) -> None:
        if not self._by_key:
            return
        for folded in batch:
            self.tell((folded.queue, folded.job_set))
            for job in folded.changes:
                for watcher in self._by_key.get(job.id, ()):
                    watcher.tell(job)
                for run in job.leases:
                    for watcher in self._by_key.get((run.executor,), ()):
                        watcher.tell(job)

    def tell(self, key: Hashable) -> None:
        for watcher in self._by_key.get(key, ()):
            watcher.tell()

    def close(self, because: str) -> None:
        """Nothing more will change, so every wait fails."""
        self.closed_because = because
        for key in self._by_key:
            self.tell(key)
