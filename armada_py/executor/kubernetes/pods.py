"""Makes the cluster's pods match the executor's leases.

Nothing here is kept on disk. The log says which runs are live, and the API server says which have pods.
"""

import asyncio
import functools
import time
from collections.abc import Callable
from typing import Any

from armada_py import logs
from armada_py.api import calls
from armada_py.api.executor_calls import Identity, Lease, NodeOffer, Orders
from armada_py.errors import InvalidInputError
from armada_py.events import pb
from armada_py.executor.kubernetes import naming, statuses
from armada_py.executor.kubernetes.api import Api, RefusedError
from armada_py.executor.kubernetes.evictions import Evictions
from armada_py.executor.kubernetes.mirror import Mirror
from armada_py.executor.kubernetes.nodes import Nodes
from armada_py.executor.kubernetes.objects import remove_objects
from armada_py.executor.kubernetes.output import Outputs
from armada_py.executor.kubernetes.run import PodRun
from armada_py.executor.kubernetes.shared import Shared, insisting
from armada_py.executor.kubernetes.tracking import Tracked
from armada_py.executor.kubernetes.wire import NODE, POD
from armada_py.executor.launches import program_for
from armada_py.executor.reports import Outbox
from armada_py.executor.settings import ExecutorSettings
from armada_py.spec.kubernetes import KubernetesSettings
from armada_py.supervision import bare_errors

_LINGER_S = 0.25
"""A pod takes seconds to start, so news of many can share one commit."""
_TICK_S = 1
_ORPHAN_AFTER_S = 5
"""A pod's lease may still be on its way to us, if an executor that is being replaced has made it."""


class Pods:
    def __init__(
        self,
        api: Api,
        server: calls.Api,
        who: Identity,
        settings: ExecutorSettings,
        own: KubernetesSettings,
        outbox: Outbox,
        may_launch: Callable[[], bool],
    ) -> None:
        self._api = api
        outbox.linger_s = _LINGER_S
        self._nodes = nodes = Nodes(server, who, settings, self._has_lease)
        outputs = Outputs(api, server, who, settings.output_limit_bytes, own.followed_logs)
        self._labels = {naming.EXECUTOR_LABEL: naming.label_value(who.name)}
        self._shared = Shared(api, nodes, outputs, Evictions(api), outbox, own, self._labels, may_launch)
        self._mirrors = (
            Mirror(api, NODE, nodes.see_node, nodes.keep_nodes),
            Mirror(api, POD, self._see, self._keep),
        )
        self._runs: dict[str, PodRun] = {}
        self._run_ids: dict[str, str] = {}
        """By UID, for each pod that has this executor's name on it."""
        self._unclaimed: dict[str, tuple[Any, float]] = {}
        """By run, those with no lease, and since when."""
        self._has_adopted = False
        self._leaving: bool | None = None
        """Once we are leaving, whether every pod is to be stopped."""
        self._tasks: asyncio.TaskGroup | None = None
        self._progress = asyncio.Event()

    @property
    def problem(self) -> str:
        return self._api.problem or next((mirror.refusal for mirror in self._mirrors if mirror.refusal), "")

    async def survey(self, log_id: str) -> list[NodeOffer]:
        """Reads the cluster, and returns the nodes to join with."""
        self._labels[naming.LOG_LABEL] = naming.label_value(log_id)
        try:
            for mirror in self._mirrors:
                await mirror.list()
        except RefusedError as error:
            raise InvalidInputError(f"Kubernetes refused this executor: {error}") from None
        return self._nodes.first_offers()

    async def adopt(self, leases: list[Lease]) -> None:
        self.obey(Orders(leases))
        self._has_adopted = True
        self._nodes.touch_all()
        await self._nodes.tell()

    async def run(self) -> None:
        with bare_errors():
            async with asyncio.TaskGroup() as self._tasks:
                for endless in (*(mirror.run() for mirror in self._mirrors), self._nodes.run()):
                    self._tasks.create_task(endless)
                for run in self._runs.values():
                    self._tasks.create_task(self._live(run))
                try:
                    await self._keep_house()
                finally:
                    self._tasks = None

    def obey(self, orders: Orders) -> None:
        ended = self._runs.keys() - {lease.run_id for lease in orders.leases} if orders.is_complete else orders.ended
        for run in (self._runs[run_id].tracked for run_id in ended if run_id in self._runs):
            run.is_released = True
            run.wake()
            if run.pod:
                self._nodes.recount(run.pod.metadata.uid)
        members = {(each.seat.gang, each.seat.rank): each for each in orders.leases if each.seat and not each.stop}
        for lease in orders.leases:
            if known := self._runs.get(lease.run_id):
                known.tracked.lease = lease
                known.tracked.wake()
            else:
                self._begin(lease, _hosts_of(lease, members))

    def renew(self, deadline_s: float) -> None:
        """Nothing could kill a pod at that time if we died, so the scheduler does not count on it."""

    def begin_leaving(self, *, everything: bool) -> int:
        self._leaving = everything
        for run in self._runs.values():
            self._dismiss(run.tracked)
        if staying := sum(not run.is_reported and not run.tracked.is_dismissed for run in self._runs.values()):
            logs.info("pods go on, for the next start to adopt", pods=staying)
        return 0

    async def until_stopped(self) -> None:
        await self._until(lambda run: run.is_reported or not run.tracked.is_dismissed)

    async def until_reported(self) -> None:
        await self._until(lambda run: not run.is_reported)

    async def close(self) -> None:
        """Pods need no one to look after them."""

    async def _until(self, holds_for_every: Callable[[PodRun], bool]) -> None:
        while not all(map(holds_for_every, self._runs.values())):
            self._progress.clear()
            await self._progress.wait()

    def _begin(self, lease: Lease, hosts: list[str]) -> None:
        tracked = Tracked(self._shared, lease)
        run = self._runs[lease.run_id] = PodRun(tracked, hosts, self._progress.set)
        if found := self._unclaimed.pop(lease.run_id, None):
            tracked.see(found[0], False)
            self._nodes.recount(found[0].metadata.uid)
        if self._leaving is not None:
            self._dismiss(tracked)
        if self._tasks:
            self._tasks.create_task(self._live(run))

    def _dismiss(self, run: Tracked) -> None:
        """Unless all are to stop, only a run that surely has no pod is handed back."""
        run.is_dismissed = bool(self._leaving) or not (run.pod or run.may_be_created or run.lease.assigned)
        run.wake()

    async def _live(self, run: PodRun) -> None:
        await run.live()
        del self._runs[run.tracked.lease.run_id]
        self._progress.set()

    def _has_lease(self, uid: str) -> bool:
        if (run_id := self._run_ids.get(uid)) is None:
            return False
        return not self._runs[run_id].tracked.is_released if run_id in self._runs else not self._has_adopted

    def _see(self, pod: Any, is_gone: bool) -> None:
        uid, labels = pod.metadata.uid, pod.metadata.labels
        if uid not in self._run_ids and labels.get(naming.EXECUTOR_LABEL) == self._labels[naming.EXECUTOR_LABEL]:
            self._note_new(pod)
        if run_id := self._run_ids.get(uid):
            if run_id in self._runs:
                self._runs[run_id].tracked.see(pod, is_gone)
            elif is_gone:
                self._unclaimed.pop(run_id, None)
            else:
                self._unclaimed[run_id] = pod, self._unclaimed.get(run_id, (pod, time.monotonic()))[1]
        self._nodes.see_pod(pod, is_gone)
        if is_gone:
            self._run_ids.pop(uid, None)

    def _note_new(self, pod: Any) -> None:
        """A copy that someone has made of one of our pods has its labels, and is not ours."""
        meta = pod.metadata
        run_id = meta.labels.get(naming.RUN_LABEL, "")
        own = self._runs[run_id].tracked.pod if run_id in self._runs else None
        if own.metadata.uid == meta.uid if own else naming.is_pod_of(meta.name, meta.labels.get(naming.JOB_LABEL, "")):
            self._run_ids[meta.uid] = run_id

    def _keep(self, uids: set[str]) -> None:
        """After a list. A pod that is not in it has gone, or is newer than the list."""
        self._nodes.keep_pods(uids)
        for uid in self._run_ids.keys() - uids:
            self._unclaimed.pop(self._run_ids.pop(uid), None)
        for run in (each.tracked for each in self._runs.values()):
            if run.pod and not run.is_gone and run.pod.metadata.uid not in uids:
                run.is_in_doubt = True
                run.wake()

    async def _keep_house(self) -> None:
        answered_s = time.monotonic()
        while True:
            await asyncio.sleep(_TICK_S)
            now_s = time.monotonic()
            answered_s = answered_s if self.problem else now_s
            self._nodes.cut_off(now_s - answered_s >= self._shared.settings.stuck_after_s / 2)
            for run_id, (pod, since_s) in list(self._unclaimed.items()) if self._shared.may_launch() else ():
                is_ours = pod.metadata.labels.get(naming.LOG_LABEL) == self._labels[naming.LOG_LABEL]
                if is_ours and now_s >= since_s + _ORPHAN_AFTER_S and not statuses.is_deleted(pod):
                    del self._unclaimed[run_id]
                    assert self._tasks
                    self._tasks.create_task(insisting("delete a pod", functools.partial(self._remove, pod)))

    async def _remove(self, pod: Any) -> None:
        logs.info("deleting a pod whose run has ended", pod=pod.metadata.name)
        await remove_objects(self._api, pod)
        await self._api.delete(POD, pod.metadata)


def _hosts_of(lease: Lease, members: dict[tuple[str, int], Lease]) -> list[str]:
    """By rank, as far as this member is told. A gang is leased at once, so `members` has all that are ours."""
    if not (seat := lease.seat):
        return []
    meeting = pb.Rendezvous.FromString(lease.rendezvous)
    hosts = list(meeting.hosts) or [meeting.host]
    for rank in range(len(hosts)):
        if member := members.get((seat.gang, rank)):
            hosts[rank] = f"{naming.member_name(seat.gang, rank)}.{program_for(member.shape).namespace}.svc"
    return hosts
