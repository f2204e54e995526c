"""What is known of one run: its lease from the log, and its pod from the API server."""

import asyncio
import contextlib
import functools
from typing import Any

from armada_py.api.executor_calls import Lease
from armada_py.executor.kubernetes import naming, reports, statuses
from armada_py.executor.kubernetes.shared import Shared, insisting
from armada_py.executor.kubernetes.statuses import Ending
from armada_py.executor.kubernetes.wire import POD
from armada_py.executor.launches import program_for


class Tracked:
    def __init__(self, shared: Shared, lease: Lease) -> None:
        self.shared = shared
        self.lease = lease
        self.is_released = False
        """Whether the log has ended the run."""
        self.is_dismissed = False
        """Whether it is to stop because the executor is leaving."""
        self.may_be_created = False
        self.pod: Any = None
        self.is_gone = False
        self.had_started = False
        self.own_ending: Ending | None = None
        """Only if it was seen to end before it was deleted: a deleted pod may go on to say that it has succeeded."""
        self.deletion: Ending | None = None
        self.is_in_doubt = False
        """Whether the watch may have missed the pod's whole life."""
        self._held_up_by = ""
        self._news = asyncio.Event()

    @property
    def must_stop(self) -> bool:
        return bool(self.lease.stop) or self.is_released or self.is_dismissed

    @property
    def is_over(self) -> bool:
        """Whether the pod's containers have all ended, as far as the API server knows."""
        return self.is_gone or statuses.has_ended(self.pod)

    def see(self, pod: Any, is_gone: bool) -> None:
        is_news = is_gone or not self.pod or pod.metadata.resourceVersion != self.pod.metadata.resourceVersion
        if self.is_gone or not is_news:
            return
        self.pod, self.is_gone = pod, is_gone
        self.had_started = self.had_started or any(map(statuses.has_started, statuses.containers_of(pod)))
        if is_gone or statuses.is_deleted(pod):
            self.deletion = self.deletion or statuses.deletion_of(pod, had_started=self.had_started)
        elif statuses.has_ended(pod):
            self.own_ending = self.own_ending or statuses.ending_of(pod)
        self.wake()

    def wake(self) -> None:
        self._news.set()

    async def news(self, within_s: float | None = None) -> None:
        """Returns when anything may have changed."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(within_s):
                await self._news.wait()
        self._news.clear()
        if self.is_in_doubt:
            await self.look_up()

    async def look_up(self) -> None:
        """Asks for the pod itself, where the watch cannot be relied on."""
        self.is_in_doubt, known = False, self.pod
        place = program_for(self.lease.shape).namespace, naming.pod_name(self.lease)
        pod = await insisting("look for a pod", functools.partial(self.shared.api.get, POD, *place))
        if self.pod is not known:
            return  # The watch has spoken meanwhile.
        if pod and pod.metadata.labels.get(naming.RUN_LABEL) == self.lease.run_id:
            self.see(pod, False)
        elif known:
            self.see(known, True)

    async def events(self) -> Any:
        meta = self.pod.metadata
        return await self.shared.api.events(meta.namespace, f"involvedObject.uid={meta.uid}")

    def note(self, held_up_by: str) -> None:
        """For `armada why`."""
        if held_up_by != self._held_up_by and not self.is_released:
            self._held_up_by = held_up_by
            self.shared.outbox.put(reports.held_up(self.lease, held_up_by))
