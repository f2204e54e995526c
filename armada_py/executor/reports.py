"""What becomes of a run, as events, and their way onto the log."""

import asyncio
import functools
import time

from armada_py.events import Event, build, pb
from armada_py.events.batching import split
from armada_py.events.message import Record
from armada_py.executor.keeper import messages
from armada_py.log.protocol import Log
from armada_py.log.retrying import until_stored
from armada_py.state.failures import error_for
from armada_py.state.model import Job, JobSet, Run
from armada_py.state.states import Cause

_LINGER_S = 0.02
"""How long news of a start may wait, so that a short run's start and end share one commit."""
_MAX_TEXT = 2048
_FAILURES = {
    messages.Cause.FAILED: Cause.ERROR,
    messages.Cause.START_FAILED: Cause.START_FAILED,
    messages.Cause.OUT_OF_MEMORY: Cause.OUT_OF_MEMORY,
    messages.Cause.TIMEOUT: Cause.TIMEOUT,
}


def assigned(job: Job, run: Run) -> Event:
    return build.run_assigned(job.id, run.id, run.executor, run.node, run.pool)


def running(job: Job, run: Run) -> Event:
    return build.run_running(job.id, run.id, run.executor, run.node, run.pool)


def ended(job: Job, run: Run, end: messages.Ended) -> Event:
    result = pb.RunResult(
        exit_code=end.exit_code,
        signal=end.signal,
        peak_memory_bytes=end.peak_memory_bytes,
        cpu_ms=end.cpu_ms,
        output_bytes=end.output_bytes,
    )
    if end.cause is messages.Cause.SUCCEEDED:
        return build.run_succeeded(job.id, run.id, result)
    if end.cause in _FAILURES:
        return failed(job, run, _FAILURES[end.cause], end.message, end.container, result)
    why = "its executor was stopped" if end.cause is messages.Cause.STOPPED else "its lease was not renewed in time"
    return interrupted(job, run, why, may_have_started=True, result=result)


def failed(
    job: Job, run: Run, cause: Cause, message: str, container: str = "", result: pb.RunResult | None = None
) -> Event:
    where = {"executor": run.executor, "node": run.node, "container": container}
    error = error_for(cause, message[:_MAX_TEXT], exit_code=result.exit_code if result else 0, **where)
    return build.run_failed(job.id, run.id, error, result)


def interrupted(job: Job, run: Run, why: str, *, may_have_started: bool, result: pb.RunResult | None = None) -> Event:
    """For a run that did not end by itself: as stopped, if the log asked for that, and else as lost."""
    stop = run.stop
    if stop is None:
        event = failed(job, run, Cause.LOST, why, result=result)
        event.jobRunErrors.errors[0].podLeaseReturned.run_attempted = may_have_started
        return event
    if stop.cause is Cause.LIFETIME:
        return failed(job, run, Cause.LIFETIME, stop.message, result=result)
    report = build.run_preempted if stop.cause is Cause.PREEMPTED else build.run_cancelled
    return report(job.id, run.id, stop.message[:_MAX_TEXT], stop.by[:_MAX_TEXT], result)


class Outbox:
    """Publishes reports in order. It holds a few for each live run at most, however long the log is away."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._events: dict[JobSet, list[Event]] = {}
        self._due = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    def put(self, job: Job, event: Event, at_ns: int = 0, *, urgent: bool = True) -> None:
        self._events.setdefault(job.job_set, []).append(build.dated(event, at_ns or time.time_ns()))
        if urgent:
            self._due.set()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_LINGER_S, self._due.set)

    async def run(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            if self._timer:
                self._timer.cancel()
            events, self._events, self._timer = self._events, {}, None
            records = [
                Record(job_set.partition, piece.SerializeToString(), job_set.name)
                for job_set, of_set in events.items()
                for piece in split(pb.EventSequence(queue=job_set.queue, job_set_name=job_set.name, events=of_set))
            ]
            await until_stored("reports", functools.partial(self._log.append, records))
