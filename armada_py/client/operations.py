"""What `Client` and `AsyncClient` do, written once. All of it runs on the home loop."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

from armada_py.api import calls
from armada_py.client import home, submitting
from armada_py.client.arguments import JobRef, OutputStream, checked, job_ids_of, seconds_of
from armada_py.client.listing import Listing
from armada_py.errors import ArmadaError, InvalidInputError
from armada_py.text import quoted
from armada_py.views.answers import Preview
from armada_py.views.info import JobInfo, JobSetInfo

R = TypeVar("R")

_STREAM_NUMBERS = {"stdout": (1,), "stderr": (2,), None: (1, 2)}
_FIRST_LOOK_S = 2
"""However short a wait's timeout, the server has this long to say what has ended already."""


class Operations:
    def __init__(self, api: calls.Api, close: Callable[[], Awaitable[None]] | None, default_workdir: str = "") -> None:
        self._api = api
        self.default_workdir = default_workdir
        self._close = close
        self.is_embedded = close is None

    async def close(self) -> None:
        if self._close:
            await self._close()

    async def call(self, request: calls.Call[R]) -> R:
        return await self._api.call(checked(request))

    def stream(self, request: calls.Stream[R]) -> AsyncGenerator[R]:
        return self._api.stream(checked(request))

    async def submit(self, requests: Iterable[submitting.Request]) -> list[str]:
        return [job_id async for job_ids in self.submit_in_steps(requests) for job_id in job_ids]

    def submit_in_steps(self, requests: Iterable[submitting.Request]) -> AsyncGenerator[list[str]]:
        return submitting.submit(self._api, requests)

    async def listing(self, request: calls.Call[list[R]]) -> list[R]:
        return Listing(await self.call(request))

    def glance(self, jobs: Sequence[JobRef]) -> list[JobInfo]:
        """For a notebook, from its own thread. Showing a handle must neither fail nor hang, so this may be empty."""

        async def look() -> list[JobInfo]:
            with contextlib.suppress(ArmadaError, TimeoutError):
                async with asyncio.timeout(_FIRST_LOOK_S):
                    return [await self.call(calls.GetJob(job_id)) for job_id in job_ids_of(jobs)]
            return []

        return home.wait(look())

    async def dry_run(self, requests: Iterable[submitting.Request]) -> list[Preview]:
        return Listing(await submitting.dry_run(self._api, requests))

    async def jobs(self, request: calls.ListJobs) -> list[JobInfo]:
        return Listing([job async for page in self.stream(request) for job in page.jobs])

    async def completions(self, job_ids: list[str], timeout: float | None) -> AsyncGenerator[list[JobInfo]]:
        """Each job once, although a stream that is opened again begins with all that have ended."""
        waiting = set(job_ids)
        deadline, first_look = _deadlines(timeout)
        async with contextlib.aclosing(self.stream(calls.FollowJobs(job_ids))) as pages:
            while waiting:
                try:
                    async with asyncio.timeout_at(first_look or deadline):
                        page = await anext(pages)
                except TimeoutError:
                    raise TimeoutError(f"{len(waiting):,} of {len(job_ids):,} jobs have not ended") from None
                if not page:
                    first_look = None
                ended = [job for job in page if job.job_id in waiting]
                waiting.difference_update(job.job_id for job in ended)
                yield ended

    async def wait(self, job_ids: list[str], timeout: float | None) -> list[JobInfo]:
        ended = {job.job_id: job async for page in self.completions(job_ids, timeout) for job in page}
        return Listing(ended[job_id] for job_id in job_ids)

    async def wait_for_job_set(self, queue: str, job_set: str, timeout: float | None) -> JobSetInfo:
        deadline, first_look = _deadlines(timeout)
        try:
            async with asyncio.timeout_at(first_look) as limit:
                async for counts in self.stream(calls.FollowJobSet(queue, job_set)):
                    last = counts
                    limit.reschedule(deadline if counts.live else None)
        except TimeoutError:
            raise TimeoutError(f"job set {quoted(job_set)} still has live jobs") from None
        return last

    async def output_chunks(self, request: calls.ReadOutput, stream: OutputStream) -> AsyncGenerator[bytes]:
        if stream not in list(_STREAM_NUMBERS):
            raise InvalidInputError('stream: must be "stdout", "stderr" or None')
        async with contextlib.aclosing(self.stream(request)) as pages:
            async for page in pages:
                if chunk := b"".join(data for number, data in page.frames if number in _STREAM_NUMBERS[stream]):
                    yield chunk

    async def output(self, request: calls.ReadOutput, stream: OutputStream) -> str:
        return b"".join([chunk async for chunk in self.output_chunks(request, stream)]).decode(errors="replace")


def _deadlines(timeout: float | None) -> tuple[float | None, float | None]:
    """When a wait ends, and when it ends if the server has not yet said how things stand."""
    if (seconds := seconds_of(timeout)) is None:
        return None, None
    now = asyncio.get_running_loop().time()
    return now + seconds, now + max(seconds, _FIRST_LOOK_S)
