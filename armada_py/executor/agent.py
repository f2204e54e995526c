"""The executor: it makes the processes on this machine match the runs that the fold has accepted, and reports back.

It keeps nothing of its own on disk. The log says which runs are live, and the keeper says which have processes.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec

from armada_py import logs
from armada_py.events import build
from armada_py.events.batching import records_of
from armada_py.executor import reports
from armada_py.executor.keeper.handle import Keeper
from armada_py.executor.keeper.messages import Ended, Output, Report, Started
from armada_py.executor.keeper.sweep import sweep
from armada_py.executor.launches import Launches, program_for
from armada_py.executor.settings import ExecutorSettings
from armada_py.log.follower import Follower
from armada_py.state.fold import Folded
from armada_py.state.model import Job, Run
from armada_py.state.states import Cause, RunState

Heartbeat = Callable[[str, bool], Awaitable[float]]
"""Takes the executor's name and whether it is leaving. Returns for how many seconds its leases are renewed."""

POOL = "default"
_HEARTBEATS_PER_TERM = 10
_KILL_BY = 0.9
"""The part of a lease term by which unrenewed runs are dead. The rest is a margin before the scheduler gives up."""


class _Local(msgspec.Struct, eq=False):
    """Our side of one live run."""

    job: Job
    run: Run
    announced: bool = False
    launched: bool = False
    stopping: bool = False
    reported: bool = False
    """Its end is on its way to the log."""


class Agent:
    def __init__(
        self,
        name: str,
        folder: Path,
        settings: ExecutorSettings,
        follower: Follower,
        heartbeat: Heartbeat,
        on_output: Callable[[str], None],
    ) -> None:
        self._name = name
        self._folder = folder
        self._follower = follower
        self._heartbeat = heartbeat
        self._on_output = on_output
        self.offer = settings.offer(folder.parent)
        self._launches = Launches(settings)
        self._outbox = reports.Outbox(follower.log)
        self._keeper: Keeper | None = None
        self._keeper_lost = asyncio.Event()
        self._runs: dict[str, _Local] = {}
        self._processes: dict[str, list[str]] = {}
        """The runs that still have processes, and their GPUs. A run that the log has given up can be among them."""
        self._leaving: Callable[[Job], bool] | None = None
        """Once we are leaving, whose runs are to be stopped."""
        self._progress = asyncio.Event()
        self._term_s = 0.0

    async def start(self) -> None:
        """Adopts or kills whatever an earlier executor left, and only then offers the machine."""
        for partition in self._follower.state.partitions:
            for job in partition.jobs.values():
                if job.runs:
                    self._track(job)
        if self._runs or self.offer.capacity_milli:
            await self._attach()
        if self.offer.capacity_milli or self._name in self._follower.state.control.executors:
            nodes = {self._name: self.offer.capacity_milli} if self.offer.capacity_milli else {}
            log = self._follower.log
            registered = build.control([build.executor_registered(self._name, POOL, nodes)], time.time_ns())
            await self._follower.reach(await log.append(records_of([registered], log.partitions)))

    def on_batch(self, batch: list[Folded]) -> None:
        """The follower's listener."""
        for folded in batch:
            for job in folded.changes:
                if job.runs:
                    self._track(job)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._outbox.run())
            tasks.create_task(self._replace_lost_keepers())
            while True:
                await self._renew()
                await asyncio.sleep(self._term_s / _HEARTBEATS_PER_TERM)

    def begin_leaving(self, *, everything: bool) -> list[Job]:
        """Stops the runs that may not outlive us, or `everything`, and returns the jobs that are left running."""

        def stops(job: Job) -> bool:
            return everything or not job.shape.outlives_lease

        self._leaving = stops
        for local in list(self._runs.values()):
            self._steer(local)
        return [local.job for local in self._runs.values() if local.launched and not stops(local.job)]

    async def until_stopped(self) -> None:
        """Tells the scheduler that we take no more work, and waits for the processes that are being stopped."""
        await self._renew()
        await self._until(lambda local: local.reported or not local.stopping)

    async def finish_leaving(self) -> None:
        """Waits until the log knows how those runs ended."""
        await self._until(lambda local: not local.reported)

    async def close(self) -> None:
        """Whatever still runs goes on under the keeper, for the next executor to adopt."""
        if self._keeper:
            await self._keeper.close()

    async def _until(self, holds_for_every: Callable[[_Local], bool]) -> None:
        while not all(map(holds_for_every, self._runs.values())):
            self._progress.clear()
            await self._progress.wait()

    async def _renew(self, keeper: Keeper | None = None) -> None:
        sent_s = time.monotonic()
        self._term_s = await self._heartbeat(self._name, self._leaving is not None)
        if keeper := keeper or self._keeper:
            keeper.renew(sent_s + self._term_s * _KILL_BY)

    async def _attach(self) -> None:
        early: list[Report] = []
        keeper = await Keeper.connect(
            self._folder,
            lambda report: self._on_report(report) if self._keeper else early.append(report),
            self._on_lost,
        )
        await self._renew(keeper)
        # Whatever the new keeper does not know may have been started by an earlier one, and may still be running.
        unknown = {*self._runs, *self._processes} - keeper.held.keys()
        if unknown:
            await sweep(self._folder, unknown)
        self._keeper = keeper
        self._processes = {run_id: held.gpus for run_id, held in keeper.held.items()}
        for run_id in keeper.held.keys() - self._runs.keys():
            keeper.stop(run_id)
        for run_id, local in self._runs.items():
            local.launched, local.stopping = run_id in keeper.held, False
            if run_id in unknown and not local.reported:
                self._interrupt(local, "its executor was restarted", may_have_started=self._may_have_started(local))
        for report in early:
            self._on_report(report)
        for local in list(self._runs.values()):
            self._steer(local)

    def _on_lost(self) -> None:
        logs.warning("the keeper has died; its runs will be killed and queued again")
        self._keeper = None
        self._keeper_lost.set()

    async def _replace_lost_keepers(self) -> None:
        while True:
            await self._keeper_lost.wait()
            self._keeper_lost.clear()
            await self._attach()

    def _track(self, job: Job) -> None:
        for run in job.runs:
            local = self._runs.get(run.id)
            if local is None and run.live and run.executor == self._name:
                local = self._runs[run.id] = _Local(job, run, announced=run.state is not RunState.LEASED)
            if local and local.run is run:
                self._steer(local)

    def _steer(self, local: _Local) -> None:
        """Takes the next step that the run's folded state calls for."""
        run, keeper = local.run, self._keeper
        if not run.live:
            del self._runs[run.id]
            self._progress.set()
            if keeper and local.launched:
                (keeper.stop if run.id in self._processes else keeper.forget)(run.id)
        elif keeper is None or local.reported:
            return
        elif not local.launched:
            self._launch(keeper, local)
        elif not local.stopping and (run.stop or (self._leaving and self._leaving(local.job))):
            local.stopping = True
            keeper.stop(run.id)

    def _launch(self, keeper: Keeper, local: _Local) -> None:
        job, run = local.job, local.run
        if run.stop or self._leaving:
            return self._interrupt(local, "its executor was stopped", may_have_started=False)
        if obstacle := self._launches.obstacle(job):
            local.reported = True
            return self._outbox.put(job, reports.failed(job, run, Cause.START_FAILED, obstacle))
        program = program_for(job.shape.data)
        gpus = self._free_gpus()[: program.gpus] if program.gpus else []
        if len(gpus) < program.gpus:
            return None  # A run that the log has given up is still dying on them.
        self._announce(local, urgent=job.shape.at_most_once)
        if job.shape.at_most_once and run.state is RunState.LEASED:
            return None  # The log must say that it may have started before it can.
        local.launched = True
        self._processes[run.id] = gpus
        return keeper.start(self._launches.start(job, run, gpus))

    def _announce(self, local: _Local, at_ns: int = 0, *, urgent: bool = False) -> None:
        if not local.announced:
            local.announced = True
            self._outbox.put(local.job, reports.assigned(local.job, local.run), at_ns, urgent=urgent)

    def _on_report(self, report: Report) -> None:
        local = self._runs.get(report.run_id)
        if isinstance(report, Output):
            self._on_output(report.run_id)
        elif isinstance(report, Started):
            if local:
                self._announce(local, report.at_ns)
                self._outbox.put(local.job, reports.running(local.job, local.run), report.at_ns, urgent=False)
        else:
            self._on_ended(local, report)

    def _on_ended(self, local: _Local | None, ended: Ended) -> None:
        freed_gpus = self._processes.pop(ended.run_id, None)
        if local:
            local.reported = True
            self._progress.set()
            self._outbox.put(local.job, reports.ended(local.job, local.run, ended), ended.at_ns)
        elif self._keeper:
            self._keeper.forget(ended.run_id)
        if freed_gpus:
            for waiting in [each for each in self._runs.values() if not each.launched]:
                self._steer(waiting)

    def _interrupt(self, local: _Local, why: str, *, may_have_started: bool) -> None:
        local.reported = True
        self._outbox.put(local.job, reports.interrupted(local.job, local.run, why, may_have_started=may_have_started))

    def _may_have_started(self, local: _Local) -> bool:
        return not (local.job.shape.at_most_once and local.run.state is RunState.LEASED)

    def _free_gpus(self) -> list[str]:
        taken = {gpu for gpus in self._processes.values() for gpu in gpus}
        return [gpu for gpu in self.offer.gpus if gpu not in taken]
