"""What becomes of a run, as events, and their way to the log."""

import asyncio
import functools
import time

from msgspec.structs import replace

from armada_py.api import calls
from armada_py.api.executor_calls import Identity, Lease, Report
from armada_py.events import Event, build, pb
from armada_py.executor.keeper import messages
from armada_py.log.retrying import persistently
from armada_py.state.failures import error_for
from armada_py.state.model import Reason
from armada_py.state.states import Cause

_LINGER_S = 0.02
"""How long news of a start may wait, so that a short run's start and end share one commit."""
_EVENTS_PER_CALL = 500
_STOPPED = "its executor was stopped"
_MAX_TEXT = 2048
_FAILURES = {
    messages.Cause.FAILED: Cause.ERROR,
    messages.Cause.START_FAILED: Cause.START_FAILED,
    messages.Cause.OUT_OF_MEMORY: Cause.OUT_OF_MEMORY,
    messages.Cause.TIMEOUT: Cause.TIMEOUT,
}


def assigned(lease: Lease) -> Event:
    return build.run_assigned(lease.job_id, lease.run_id, lease.executor, lease.node, lease.pool)


def running(lease: Lease) -> Event:
    return build.run_running(lease.job_id, lease.run_id, lease.executor, lease.node, lease.pool)


def ended(lease: Lease, end: messages.Ended, aside: str = "") -> Event:
    """`aside` is what else has gone wrong."""
    if aside:
        end = replace(end, message=f"{end.message}; {aside}")
        stop = lease.stop or Reason(Cause.LOST, _STOPPED)
        lease = replace(lease, stop=replace(stop, message=f"{stop.message}; {aside}".removeprefix("; ")))
    result = pb.RunResult(
        exit_code=end.exit_code,
        signal=end.signal,
        peak_memory_bytes=end.peak_memory_bytes,
        cpu_ms=end.cpu_ms,
        output_bytes=end.output_bytes,
    )
    if end.cause is messages.Cause.SUCCEEDED:
        return build.run_succeeded(lease.job_id, lease.run_id, result)
    if end.cause is messages.Cause.WITHDRAWN:
        return interrupted(lease, "the run before it has not ended", may_have_started=False)
    if end.cause in _FAILURES:
        return failed(lease, _FAILURES[end.cause], end.message, end.container, result)
    why = _STOPPED if end.cause is messages.Cause.STOPPED else "its lease was not renewed in time"
    return interrupted(lease, why, may_have_started=True, result=result)


def failed(lease: Lease, cause: Cause, message: str, container: str = "", result: pb.RunResult | None = None) -> Event:
    where = {"executor": lease.executor, "node": lease.node, "container": container}
    error = error_for(cause, message[:_MAX_TEXT], exit_code=result.exit_code if result else 0, **where)
    return build.run_failed(lease.job_id, lease.run_id, error, result)


def interrupted(lease: Lease, why: str, *, may_have_started: bool, result: pb.RunResult | None = None) -> Event:
    """For a run that did not end by itself: as stopped, if the log asked for that, and else as lost.

    A lease ahead that never had its turn is always handed back, whatever was asked, so that it counts as no attempt.
    """
    stop = None if lease.follows and not may_have_started else lease.stop
    if stop is None or stop.cause is Cause.LOST:
        event = failed(lease, Cause.LOST, stop.message if stop else why, result=result)
        event.jobRunErrors.errors[0].podLeaseReturned.run_attempted = may_have_started
        return event
    if stop.cause is Cause.LIFETIME:
        return failed(lease, Cause.LIFETIME, stop.message, result=result)
    report = build.run_preempted if stop.cause is Cause.PREEMPTED else build.run_cancelled
    return report(lease.job_id, lease.run_id, stop.message[:_MAX_TEXT], stop.by[:_MAX_TEXT], result)


class Outbox:
    """Sends reports in order. It holds a few for each live run at most, however long the server is away."""

    def __init__(self, api: calls.Api, who: Identity) -> None:
        self._api = api
        self._who = who
        self.linger_s = _LINGER_S
        self._events: list[bytes] = []
        self._due = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    def put(self, event: Event, at_ns: int = 0, *, urgent: bool = True) -> None:
        self._events.append(build.dated(event, at_ns or time.time_ns()).SerializeToString())
        if urgent:
            self._due.set()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(self.linger_s, self._due.set)

    async def run(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            if self._timer:
                self._timer.cancel()
            events, self._events, self._timer = self._events, [], None
            for start in range(0, len(events), _EVENTS_PER_CALL):
                report = Report(self._who, events[start : start + _EVENTS_PER_CALL])
                await persistently("store reports", functools.partial(self._api.call, report))
