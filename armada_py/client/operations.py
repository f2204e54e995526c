"""What `Client` and `AsyncClient` do, written once. All of it runs on the home loop."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from typing import Literal, Protocol, TypeVar

from armada_py.api import calls
from armada_py.client import submitting
from armada_py.errors import InvalidInputError
from armada_py.events import EventSequence
from armada_py.state.states import JobState
from armada_py.text import quoted, suggestion
from armada_py.views.info import JobInfo, JobSetInfo

R = TypeVar("R")


class HasJobId(Protocol):
    @property
    def job_id(self) -> str: ...


JobRef = str | HasJobId
"""A job's id, its handle or its `JobInfo`."""
States = JobState | str | Iterable[JobState | str] | None
OutputStream = Literal["stdout", "stderr"] | None

_STREAM_NUMBERS = {"stdout": (1,), "stderr": (2,), None: (1, 2)}


def job_id_of(job: JobRef) -> str:
    """A ULID is the same in either letter case."""
    job_id = job if isinstance(job, str) else getattr(job, "job_id", None)
    if not isinstance(job_id, str):
        raise InvalidInputError(f"a job must be an id or a handle, not {type(job).__name__}")
    return job_id.lower()


def job_ids_of(jobs: JobRef | Iterable[JobRef]) -> list[str]:
    return [job_id_of(job) for job in ([jobs] if isinstance(jobs, str) or not isinstance(jobs, Iterable) else jobs)]


def states_of(states: States) -> tuple[JobState, ...]:
    names = [states] if isinstance(states, str) else list(states or ())
    for name in names:
        if name.lower() not in list(JobState):
            advice = suggestion(name, JobState) or f" The states are {', '.join(JobState)}."
            raise InvalidInputError(f"{quoted(name)} is not a state.{advice}")
    return tuple(dict.fromkeys(JobState(name.lower()) for name in names))


class Operations:
    def __init__(self, api: calls.Api, close: Callable[[], Awaitable[None]] | None, default_workdir: str = "") -> None:
        self.api = api
        self.default_workdir = default_workdir
        self._close = close

    async def close(self) -> None:
        if self._close:
            await self._close()

    async def submit(self, requests: Iterable[list[EventSequence]]) -> list[str]:
        return [job_id async for job_ids in submitting.submit(self.api, requests) for job_id in job_ids]

    async def jobs(self, request: calls.ListJobs) -> list[JobInfo]:
        return [job async for page in self.api.stream(request) for job in page.jobs]

    async def completions(self, job_ids: list[str], timeout: float | None) -> AsyncGenerator[list[JobInfo]]:
        """Each job once, although a stream that is opened again begins with all that have ended."""
        waiting = set(job_ids)
        deadline = None if timeout is None else asyncio.get_running_loop().time() + timeout
        async with contextlib.aclosing(self.api.stream(calls.FollowJobs(job_ids))) as pages:
            while waiting:
                try:
                    async with asyncio.timeout_at(deadline):
                        page = await anext(pages)
                except TimeoutError:
                    raise TimeoutError(f"{len(waiting):,} of {len(job_ids):,} jobs have not ended") from None
                ended = [job for job in page if job.job_id in waiting]
                waiting.difference_update(job.job_id for job in ended)
                yield ended

    async def wait(self, job_ids: list[str], timeout: float | None) -> list[JobInfo]:
        ended = {job.job_id: job async for page in self.completions(job_ids, timeout) for job in page}
        return [ended[job_id] for job_id in job_ids]

    async def wait_for_job_set(self, queue: str, job_set: str, timeout: float | None) -> JobSetInfo:
        try:
            async with asyncio.timeout(timeout):
                async for counts in self.api.stream(calls.FollowJobSet(queue, job_set)):
                    last = counts
        except TimeoutError:
            raise TimeoutError(f"job set {quoted(job_set)} still has live jobs") from None
        return last

    async def output_chunks(self, request: calls.ReadOutput, stream: OutputStream) -> AsyncGenerator[bytes]:
        if stream not in _STREAM_NUMBERS:
            raise InvalidInputError('stream: must be "stdout", "stderr" or None')
        async with contextlib.aclosing(self.api.stream(request)) as pages:
            async for page in pages:
                if chunk := b"".join(data for number, data in page.frames if number in _STREAM_NUMBERS[stream]):
                    yield chunk

    async def output(self, request: calls.ReadOutput, stream: OutputStream) -> str:
        return b"".join([chunk async for chunk in self.output_chunks(request, stream)]).decode(errors="replace")
