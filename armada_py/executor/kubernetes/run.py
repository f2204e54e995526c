"""The life of one run: its pod is made or adopted, watched, stopped if need be, reported on and removed.

A pod that has ended is removed only once the log has its end. Until then it is the only record of what happened.
"""

import asyncio
import contextlib
import functools
import time
from collections.abc import Callable

from armada_py import logs
from armada_py.errors import NotFoundError
from armada_py.executor.kubernetes import reports, statuses
from armada_py.executor.kubernetes.api import RefusedError
from armada_py.executor.kubernetes.creating import STOPPED, Creation
from armada_py.executor.kubernetes.objects import addresses_of, remove_objects
from armada_py.executor.kubernetes.output import Output
from armada_py.executor.kubernetes.shared import insisting
from armada_py.executor.kubernetes.statuses import Ending, Trouble
from armada_py.executor.kubernetes.tracking import Tracked
from armada_py.executor.kubernetes.wire import POD
from armada_py.state.states import Cause
from armada_py.supervision import bare_errors
from armada_py.text import span

_ASK_FOR_EVENTS_S = 15
_LONGEST_ASK_S = 120
_FOLLOW_WITHIN_S = 2
_OUTPUT_BEFORE_REPORT_S = 60
_OUTPUT_BEFORE_REMOVAL_S = 600


class PodRun:
    def __init__(self, run: Tracked, hosts: list[str], on_reported: Callable[[], None]) -> None:
        self.tracked = self._run = run
        self.is_reported = False
        self._shared = run.shared
        self._creation = Creation(run, hosts)
        self._on_reported = on_reported
        self._output: Output | None = None
        self._copying: asyncio.Task[None] | None = None

    async def live(self) -> None:
        with bare_errors():
            async with asyncio.TaskGroup() as self._tasks:
                await self._live()
                if self._copying:
                    self._copying.cancel()

    async def _live(self) -> None:
        run = self._run
        ending = await self._creation.run() or await self._watch()
        if run.pod:
            ending = await self._check_events(await self._stop(ending))
            try:
                await remove_objects(self._shared.api, run.pod)
            except RefusedError as error:
                logs.warning("leaving a pod's objects to the garbage collector", cause=str(error))
            await self._until_copied(_OUTPUT_BEFORE_REPORT_S)
        await self._report(ending)
        while not run.is_released:
            await run.news()
        await self._until_copied(_OUTPUT_BEFORE_REMOVAL_S)
        if run.pod and not run.deletion:
            await self._delete()

    async def _watch(self) -> Ending:
        """Returns when the pod has ended, or has to."""
        run, start = self._run, _Start(self._run)
        while True:
            self._keep_up()
            if ending := run.own_ending or (STOPPED if run.must_stop else run.deletion):
                return ending
            if statuses.is_failing(run.pod) and (failure := statuses.failure_in(run.pod)):
                return failure
            ending, within_s = await start.judge()
            if ending:
                return ending
            await run.news(within_s)

    def _keep_up(self) -> None:
        """Passes on what is new about the pod."""
        run = self._run
        if self._output:
            self._output.see(run.pod, is_over=run.is_over)
        elif run.had_started:
            self._shared.outbox.put(reports.running(run.lease, run.pod), urgent=False)
            if addresses := addresses_of(self._creation.objects, run.pod):
                self._shared.outbox.put(reports.reachable(run.lease, run.pod, addresses), urgent=False)
            self._output = Output(self._shared.outputs, run.lease.run_id, may_have_any=not self._creation.is_new)
            self._output.see(run.pod, is_over=run.is_over)
            self._copying = self._tasks.create_task(self._copy(self._output))

    async def _copy(self, output: Output) -> None:
        with contextlib.suppress(NotFoundError):  # The cluster no longer knows us.
            await output.run()

    async def _stop(self, ending: Ending) -> Ending:
        """Returns once its containers are known to have ended, since the job may run again as soon as we say so."""
        run = self._run
        if not run.is_over and self._output:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._output.follow_closely(), _FOLLOW_WITHIN_S)
        if not (run.is_over or run.deletion) and not await self._delete():
            run.is_in_doubt = True
        grace_s = run.pod.spec.terminationGracePeriodSeconds
        overdue_s = time.monotonic() + grace_s + self._shared.settings.stuck_after_s
        while not run.is_over:
            left_s, stop = overdue_s - time.monotonic(), run.lease.stop
            if left_s <= 0 and (run.is_released or (stop and stop.cause in (Cause.CANCELLED, Cause.LIFETIME))):
                break  # No run can follow this one.
            if left_s <= 0:
                run.note("its pod has been deleted, and its node has not confirmed that it is gone")
            await run.news(0 if run.is_in_doubt else left_s if left_s > 0 else None)
            self._keep_up()
        self._keep_up()
        if self._output:
            self._output.see(run.pod, is_over=True)
        if run.is_gone and run.had_started and not statuses.has_ended(run.pod):
            await asyncio.sleep(grace_s)  # It was deleted by force, and its kubelet has yet to kill it.
        return run.own_ending or statuses.completed(ending, run.pod)

    async def _check_events(self, ending: Ending) -> Ending:
        """The kubelet kills for some causes that the pod's status does not give."""
        pod = self._run.pod
        if ending.cause is None and statuses.limits_disk(pod) and (why := await self._shared.evictions.of(pod)):
            return statuses.evicted(why)
        if ending.cause in (None, Cause.ERROR) and statuses.checks_containers(pod):
            return statuses.killing_in(await self._run.events(), pod, ending) or ending
        return ending

    async def _delete(self) -> bool:
        return await insisting("delete a pod", functools.partial(self._shared.api.delete, POD, self._run.pod.metadata))

    async def _until_copied(self, within_s: float) -> None:
        """Whoever sees that a run has ended is to find all its output."""
        if self._copying:
            await asyncio.wait([self._copying], timeout=within_s)

    async def _report(self, ending: Ending) -> None:
        run = self._run
        if ending.cause is Cause.RETURNED:
            await self._shared.nodes.tell()  # Or the job could be sent straight back to a node that is full.
        if not run.is_released:
            output_bytes = self._output.stored_bytes if self._output else 0
            self._shared.outbox.put(reports.ended(run.lease, ending, output_bytes, had_pod=bool(run.pod)))
        self.is_reported = True
        self._on_reported()


class _Start:
    """Judges whether a pod is stuck."""

    def __init__(self, run: Tracked) -> None:
        self._run = run
        self._settings = run.shared.settings
        self._began_s = time.monotonic()
        self._troubled_s: float | None = None
        self._ask_after_s = min(_ASK_FOR_EVENTS_S, self._settings.stuck_after_s / 2)
        self._ask_s = self._began_s + self._ask_after_s
        self._from_events: Trouble | None = None

    async def judge(self) -> tuple[Ending | None, float | None]:
        """How the run ends if it is, and otherwise when to judge again."""
        run, settings = self._run, self._settings
        trouble = statuses.trouble_of(run.pod) or (None if run.had_started else await self._ask())
        if run.had_started:  # It may have, while we asked.
            trouble = statuses.trouble_of(run.pod)
        if trouble and trouble.at_once:
            return Ending(trouble.at_once, trouble.message), None
        now_s = time.monotonic()
        if not trouble or self._troubled_s is None:
            self._troubled_s = now_s if trouble else None
            run.note(trouble.message if trouble else "")
        deadlines_s = [] if run.had_started else [self._ask_s, self._began_s + settings.pending_after_s]
        if trouble and self._troubled_s is not None:
            if now_s >= (stuck_s := self._troubled_s + settings.stuck_after_s):
                return Ending(Cause.RETURNED, trouble.message), None
            deadlines_s.append(stuck_s)
        if not run.had_started and now_s >= self._began_s + settings.pending_after_s:
            message = trouble.message if trouble else f"its pod has not started in {span(settings.pending_after_s)}"
            return Ending(Cause.RETURNED, message), None
        return None, min(deadlines_s) - now_s if deadlines_s else None

    async def _ask(self) -> Trouble | None:
        """Events are read only for a pod that its kubelet is slow to start."""
        pod = self._run.pod
        if time.monotonic() >= self._ask_s:
            if pod.status.startTime.seconds:
                self._from_events = statuses.trouble_in(await self._run.events())
                if not self._from_events:
                    self._ask_after_s = min(self._ask_after_s * 2, _LONGEST_ASK_S)
            self._ask_s = time.monotonic() + self._ask_after_s
        return self._from_events
