"""Following the jobs of one `armada run`: their output as it comes, their progress, and how they ended."""

import asyncio
import sys
from collections import Counter
from typing import TextIO

from armada_py.api import calls
from armada_py.cli.printing import label, tally
from armada_py.cli.screen import Screen
from armada_py.state.states import JobState
from armada_py.supervision import bare_errors
from armada_py.text import counted, printable
from armada_py.views.info import JobInfo, fate

_MAX_LIVE_STREAMS = 64
"""The output of any further job is shown when it ends."""
_BRIEF_S = 0.25
"""Among more jobs than that, one gets a stream only after this long: opening it costs more than a brief job does."""
_MAX_LINE_BYTES = 1 << 20
_MAX_NAMED_FAILURES = 20


class Relay:
    def __init__(self, api: calls.Api, job_ids: list[str], *, stdout: TextIO, is_lone: bool) -> None:
        self.screen = Screen()
        self._api = api
        self._states = dict.fromkeys(job_ids, JobState.QUEUED)
        self._counts = Counter(self._states.values())
        self._ended: dict[str, JobInfo] = {}
        self._streams = {1: stdout, 2: sys.stderr}
        self._is_lone = is_lone
        self._relayed: set[str] = set()
        self._live_streams = 0
        self._soon: dict[str, asyncio.TimerHandle] = {}

    @property
    def unfinished(self) -> list[str]:
        return [job_id for job_id in self._states if job_id not in self._ended]

    @property
    def results(self) -> list[JobInfo]:
        return [self._ended[job_id] for job_id in self._states]

    @property
    def exit_code(self) -> int:
        if self._counts[JobState.SUCCEEDED] == len(self._states):
            return 0
        code = self.results[0].exit_code if self._is_lone else None
        return code if code and 0 < code < 256 else 1

    async def follow(self) -> None:
        """Returns once every job has ended and all its output is shown."""
        self.screen.set_counts(self._counts)
        progress = asyncio.create_task(self.screen.show_progress())
        try:
            with bare_errors():
                async with asyncio.TaskGroup() as live:
                    await self._take_all(live)
        finally:
            progress.cancel()

    def summarise(self) -> None:
        failures = [job for job in self.results if not job.succeeded]
        # After Ctrl-C, a line for each job that it cancelled would say nothing new.
        named = [job for job in failures if self._is_lone or job.state is not JobState.CANCELLED]
        for job in named[:_MAX_NAMED_FAILURES]:
            self.screen.remark(f"job {job.job_id} ({label(job)}) {fate(job)}")
        if len(named) > _MAX_NAMED_FAILURES:
            self.screen.remark(f"and {len(named) - _MAX_NAMED_FAILURES:,} more; `armada jobs` lists them all")
        if self._states and not (self._is_lone and failures):
            self.screen.remark(f"{counted(len(self._states), 'job')} in {self.screen.elapsed}: {tally(self._counts)}")

    async def _take_all(self, live: asyncio.TaskGroup) -> None:
        try:
            async for page in self._api.stream(calls.FollowJobs(list(self._states), running_too=True)):
                for job in page:
                    await self._take(job, live)
        finally:
            for timer in self._soon.values():
                timer.cancel()

    async def _take(self, job: JobInfo, live: asyncio.TaskGroup) -> None:
        if job.job_id in self._ended:
            return
        self._counts[self._states[job.job_id]] -= 1
        self._counts[job.state] += 1
        self._states[job.job_id] = job.state
        if job.state.ended:
            self._ended[job.job_id] = job
        if job.state.ended and (timer := self._soon.pop(job.job_id, None)):
            timer.cancel()
        if job.job_id in self._relayed or job.job_id in self._soon:
            return
        if job.state.ended and (job.output_bytes or job.runs > 1 or (job.runs and not job.succeeded)):
            await self._relay(job)
        elif not job.state.ended and len(self._states) > _MAX_LIVE_STREAMS:
            self._soon[job.job_id] = asyncio.get_running_loop().call_later(_BRIEF_S, self._relay_live, job, live)
        elif not job.state.ended:
            self._relay_live(job, live)

    def _relay_live(self, job: JobInfo, live: asyncio.TaskGroup) -> None:
        self._soon.pop(job.job_id, None)
        if self._live_streams < _MAX_LIVE_STREAMS:
            self._relayed.add(job.job_id)
            self._live_streams += 1
            live.create_task(self._relay(job)).add_done_callback(self._count_off)

    def _count_off(self, _: object) -> None:
        self._live_streams -= 1

    async def _relay(self, job: JobInfo) -> None:
        """A lone job's output is passed on as it is. Many jobs' goes in whole lines, named on a terminal."""
        unfinished = dict.fromkeys(self._streams, b"")
        async for page in self._api.stream(calls.ReadOutput(job.job_id, attempt=1, follow=True)):
            for number, data in page.frames:
                if not self._is_lone:
                    data = unfinished[number] + data
                    whole = len(data) if len(data) > _MAX_LINE_BYTES else data.rfind(b"\n") + 1
                    data, unfinished[number] = data[:whole], data[whole:]
                await self._show(job, number, data)
        for number, rest in unfinished.items():
            await self._show(job, number, rest and rest + b"\n")

    async def _show(self, job: JobInfo, number: int, data: bytes) -> None:
        stream = self._streams[number]
        if data and not self._is_lone and stream.isatty():
            name = job.name or (job.job_id[-6:] if job.array_index is None else "")
            index = "" if job.array_index is None else f"[{job.array_index}]"
            prefix = f"{printable(name)}{index} | ".encode()
            data = prefix + data[:-1].replace(b"\n", b"\n" + prefix) + data[-1:]
        if data:
            await self.screen.output(stream, data)
