"""An executor's calls on their way: uploaded, submitted, followed, fetched, and deleted from the store.

All of it runs on the home loop, but for users' code, which has a thread of its own.
"""

import asyncio
import contextlib
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from armada_py import logs
from armada_py.api import blob_calls, calls
from armada_py.client.blocking import Client
from armada_py.client.submitting import Submission, check_may_follow, requests_for
from armada_py.errors import ArmadaError, LimitError, UnavailableError
from armada_py.functions.future import JobFuture, fail, settle
from armada_py.spec.job import JobSpec
from armada_py.state.states import Cause, RunState
from armada_py.views.info import JobInfo

PATIENCE_S = 600
"""How long a server may be away before the futures fail. Jobs outlast a restart, and so should their futures."""
_RETRY_S = 1
_NEW_OUTAGE_S = 90
"""No try takes this long to fail, so one that lasted so long was working."""
_GATHER_S = 0.02
"""One stream follows all the jobs, and is opened anew for more of them at most this often."""
_TIDY_AFTER_S = 0.2
_FETCHES = 8
_LAST_WORDS_CHARACTERS = 2000


class Blob(NamedTuple):
    name: str
    data: bytes


class Call(NamedTuple):
    spec: JobSpec
    inputs: Sequence[Blob]


class Tracker:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._do = client._do
        self.futures: dict[str, JobFuture[Any]] = {}
        """By job id, until the job has ended and the future is done."""
        self.ended: Counter[str] = Counter()
        self._followed: dict[str, list[str]] = {}
        """The names of the inputs of each job that has not ended."""
        self._users: Counter[str] = Counter()
        """For each stored input, how many of those jobs need it."""
        self._followable: set[str] = set()
        self._garbage: set[str] = set()
        self._to_cancel: list[str] = []
        self._tasks: set[asyncio.Task[Any]] = set()
        self._is_following = False
        self._has_news = asyncio.Event()
        self._is_draining = asyncio.Event()
        self._storing = asyncio.Lock()
        self._fetches = asyncio.Semaphore(_FETCHES)
        self._users_thread = ThreadPoolExecutor(1, "armada-futures")
        self._users_thread.submit(int)  # Python 3.12 starts no thread once the program has begun to exit.

    async def submit(self, queue: str, job_set: str, batch: Sequence[Call]) -> list[JobFuture[Any]]:
        """If the caller is interrupted, the submit is finished and its jobs are cancelled, so none is left unowned."""

        def abandon(task: asyncio.Task[list[JobFuture[Any]]]) -> None:
            for future in () if task.cancelled() or task.exception() else task.result():
                future.cancel()

        task = self._start(self._submit(queue, job_set, batch))
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            task.add_done_callback(abandon)
            raise

    async def drain(self) -> None:
        """Returns once every job has ended, every future is done, and nothing of them is stored."""
        self._is_draining.set()
        while self._tasks:
            await asyncio.wait(self._tasks)
        self._users_thread.shutdown(wait=False)

    def _start(self, work: Coroutine[Any, Any, calls.R]) -> asyncio.Task[calls.R]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _submit(self, queue: str, job_set: str, batch: Sequence[Call]) -> list[JobFuture[Any]]:
        requests = requests_for([Submission(queue, job_set, [call.spec for call in batch])], self._do.default_workdir)
        if queue not in self._followable:
            await check_may_follow(self._do, queue)
            self._followable.add(queue)
        names = [blob.name for call in batch for blob in call.inputs]
        try:
            async with self._storing:
                blobs = {each.name: each for call in batch for each in call.inputs if each.name not in self._users}
                self._users.update(names)
                self._garbage.difference_update(names)
                await self._upload(queue, blobs.values())
            job_ids = await self._do.submit(requests)
        except Exception:
            self._release(names)
            raise
        loop = asyncio.get_running_loop()

        def stop(job_id: str) -> None:
            loop.call_soon_threadsafe(self._cancel_soon, job_id)

        for job_id, call in zip(job_ids, batch, strict=True):
            self.futures[job_id] = JobFuture(self._client.handle(job_id), call.spec.name or "", stop)
            self._followed[job_id] = [blob.name for blob in call.inputs]
        self._has_news.set()
        if not self._is_following:
            self._is_following = True
            self._start(self._follow())
        return [self.futures[job_id] for job_id in job_ids]

    async def _upload(self, queue: str, blobs: Iterable[Blob]) -> None:
        pieces, size = list[tuple[str, blob_calls.Piece]](), 0
        for blob in blobs:
            for piece in blob_calls.pieces_of(blob.data):
                if len(pieces) == blob_calls.NAMES_PER_CALL or size + len(piece.data) > 2 * blob_calls.PIECE_BYTES:
                    await self._do.call(blob_calls.PutInputs(queue, pieces))
                    pieces, size = [], 0
                pieces.append((blob.name, piece))
                size += len(piece.data)
        if pieces:
            await self._do.call(blob_calls.PutInputs(queue, pieces))

    async def _follow(self) -> None:
        try:
            while self._followed:
                await self._patiently(self._follow_until_news)
        except Exception as error:
            lost, self._followed = self._followed, {}
            self._start(self._give_up(list(lost), error))
        finally:
            self._is_following = False

    async def _follow_until_news(self) -> None:
        self._has_news.clear()
        has_caught_up = asyncio.Event()

        async def read() -> None:
            request = calls.FollowJobs(list(self._followed), running_too=True)
            async with contextlib.aclosing(self._do.stream(request)) as pages:
                async for page in pages:
                    for info in page:
                        self._hear(info)
                    if not page:
                        has_caught_up.set()

        async def news() -> None:
            await has_caught_up.wait()
            await asyncio.sleep(_GATHER_S + len(self._followed) / 20_000)
            await self._has_news.wait()

        tasks = [asyncio.create_task(read()), asyncio.create_task(news())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        for task in done:
            task.result()

    def _hear(self, info: JobInfo) -> None:
        if info.job_id in self._followed:
            self.futures[info.job_id]._info = info
            if info.state.ended:
                self._start(self._finish(info, self._followed.pop(info.job_id)))

    async def _finish(self, info: JobInfo, inputs: list[str]) -> None:
        future = self.futures[info.job_id]
        try:
            async with self._fetches:
                if not future.done():
                    outcome, last_words = await self._patiently(lambda: self._outcome(info))
                    await asyncio.wrap_future(self._users_thread.submit(settle, future, info, outcome, last_words))
        except Exception as error:
            await self._give_up([info.job_id], error)
        else:
            self.ended[self.futures.pop(info.job_id)._word()] += 1
        self._release(inputs, [blob_calls.result_name(info.job_id, attempt + 1) for attempt in range(info.runs)])

    async def _give_up(self, job_ids: list[str], error: Exception) -> None:
        for job_id in job_ids:
            await asyncio.wrap_future(self._users_thread.submit(fail, self.futures[job_id], error))
            self.ended[self.futures.pop(job_id)._word()] += 1

    async def _outcome(self, info: JobInfo) -> tuple[bytes | None, str]:
        """What the job stored, or failing that the end of its standard error."""
        attempt = info.runs
        if info.succeeded and attempt > 1:  # Runs that are concurrency-safe may overlap, and an earlier one may win.
            runs = await self._do.call(calls.GetRuns(info.job_id))
            attempt = next((run.attempt for run in runs if run.state is RunState.SUCCEEDED), attempt)
        may_have_one = info.succeeded or info.cause == Cause.ERROR
        if may_have_one and (outcome := await self._download(blob_calls.result_name(info.job_id, attempt))):
            return outcome, ""
        output = await self._do.output(calls.ReadOutput(info.job_id), "stderr") if info.output_bytes else ""
        return None, output[-_LAST_WORDS_CHARACTERS:]

    async def _download(self, name: str) -> bytes | None:
        parts = list[bytes]()
        while piece := await self._do.call(blob_calls.GetBlob(name, len(parts))):
            parts.append(piece.data)
            if piece.number >= piece.last:
                return b"".join(parts)
        return None

    async def _patiently(self, attempt: Callable[[], Awaitable[calls.R]]) -> calls.R:
        deadline_s = last_s = -math.inf
        while True:
            try:
                return await attempt()
            except (LimitError, UnavailableError):  # Here a limit is on open streams, and others close.
                now_s = time.monotonic()
                if now_s - last_s > _NEW_OUTAGE_S:
                    deadline_s = now_s + PATIENCE_S
                if (last_s := now_s) > deadline_s or self._do.is_embedded:
                    raise
            await asyncio.sleep(_RETRY_S)

    def _cancel_soon(self, job_id: str) -> None:
        if job_id in self._followed:
            if not self._to_cancel:
                self._start(self._send_cancels())
            self._to_cancel.append(job_id)

    async def _send_cancels(self) -> None:
        await asyncio.sleep(_GATHER_S)
        job_ids, self._to_cancel = self._to_cancel, []
        try:
            await self._patiently(lambda: self._do.call(calls.Cancel(job_ids, "its future was cancelled")))
        except ArmadaError as error:
            logs.warning("the jobs of cancelled futures could not be stopped", jobs=len(job_ids), cause=str(error))

    def _release(self, inputs: Iterable[str], results: Iterable[str] = ()) -> None:
        was_tidy = not self._garbage
        self._garbage.update(results)
        for name in inputs:
            self._users[name] -= 1
            if self._users[name] <= 0:
                del self._users[name]
                self._garbage.add(name)
        if was_tidy and self._garbage:
            self._start(self._tidy())

    async def _tidy(self) -> None:
        """What cannot be deleted now is left for `armada views prune`."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._is_draining.wait(), _TIDY_AFTER_S)
        async with self._storing:
            names, self._garbage = list(self._garbage), set()
            with contextlib.suppress(ArmadaError):
                for start in range(0, len(names), blob_calls.NAMES_PER_CALL):
                    await self._do.call(blob_calls.DeleteBlobs(names[start : start + blob_calls.NAMES_PER_CALL]))
