"""One call, as its submitter holds it."""

import concurrent.futures
import contextlib
import pickle
import threading
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from armada_py import markup
from armada_py.client.blocking import JobHandle
from armada_py.errors import ArmadaError
from armada_py.functions import packing
from armada_py.state.states import Cause, JobState
from armada_py.text import printable, quoted
from armada_py.views.info import JobInfo, fate

T = TypeVar("T")


class JobError(ArmadaError):
    """A function's job ended with neither a result nor an exception that could be brought back."""

    def __init__(self, message: str, info: JobInfo | None = None) -> None:
        super().__init__(message)
        self.info = info


class JobFuture(concurrent.futures.Future[T]):
    """The outcome of one call. Unlike a thread's, it can be cancelled while it runs."""

    def __init__(self, job: JobHandle, name: str, stop: Callable[[str], None]) -> None:
        super().__init__()
        self._job = job
        self._name = name
        self._stop = stop
        self._info: JobInfo | None = None
        self._first_cancel = threading.Lock()

    @property
    def job(self) -> JobHandle:
        """For its output, its runs, why it waits and so on."""
        return self._job

    @property
    def job_id(self) -> str:
        return self._job.job_id

    def cancel(self) -> bool:
        """Stops the job. Returns False only if the call is done."""
        if not super().cancel():
            return False
        if self._first_cancel.acquire(blocking=False):
            self.set_running_or_notify_cancel()  # Only this wakes `wait` and `as_completed`.
            self._stop(self.job_id)
        return True

    def running(self) -> bool:
        return not self.done() and self._info is not None

    def __repr__(self) -> str:
        return f"<JobFuture {printable(self._name)} {self.job_id} {self._word()}>"

    def _repr_html_(self) -> str:
        facts: dict[str, object] = {"job": self.job_id}
        if info := self._info:
            facts |= {"node": info.node, "time": markup.time_between(info.started, info.finished)}
        if self.done() and not self.cancelled():
            error = self.exception()
            facts |= (
                {"error": markup.glimpse(error)} if error is not None else {"result": markup.glimpse(self.result())}
            )
        return markup.card(self._name, self._word(), facts)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a future cannot be sent to a job. Pass its result()")

    def _word(self) -> str:
        if self.cancelled():
            return JobState.CANCELLED
        if self.done():
            return JobState.SUCCEEDED if self.exception() is None else JobState.FAILED
        return JobState.RUNNING if self.running() else JobState.QUEUED


def settle(future: JobFuture[Any], info: JobInfo, outcome: bytes | None, last_words: str) -> None:
    """Gives the future what its ended job came to. It runs users' code: that of pickles, and callbacks."""
    if info.cause == Cause.CANCELLED:
        future.cancel()
        return
    value, error = _read(info, outcome, last_words)
    with contextlib.suppress(concurrent.futures.InvalidStateError):  # It has just been cancelled.
        if error is None:
            future.set_result(value)
        else:
            future.set_exception(error)


def fail(future: JobFuture[Any], error: BaseException) -> None:
    with contextlib.suppress(concurrent.futures.InvalidStateError):
        future.set_exception(error)


def _read(info: JobInfo, outcome: bytes | None, last_words: str) -> tuple[object, BaseException | None]:
    job = f"job {info.job_id}"
    if outcome is None:
        what = "ended without a result" if info.succeeded else printable(fate(info))
        return None, JobError(f"{job} {what}{_below('Its last words were', last_words)}", info)
    facts: dict[str, Any] = {}
    try:
        facts, file = packing.opened(outcome)
        value = pickle.load(file)
    except BaseException as cause:
        if "traceback" in facts:
            return None, JobError(
                f"{job}{_below('It raised an error that cannot be pickled', facts['traceback'])}", info
            )
        error = JobError(f"the result of {job} cannot be read here: {printable(str(cause))}", info)
        error.__cause__ = cause
        return None, error
    if "traceback" not in facts:
        return (value, None) if info.succeeded else _read(info, None, last_words)
    if not isinstance(value, BaseException):
        return None, JobError(f"{job}{_below('It raised', facts['traceback'])}", info)
    with contextlib.suppress(Exception):  # A frozen class takes no note.
        value.add_note(f"Raised in {job}, on node {quoted(info.node or '')}.")
    return None, value


def _below(heading: str, text: str) -> str:
    return f". {heading}:\n" + "\n".join(map(printable, text.splitlines())) if text.strip() else ""
