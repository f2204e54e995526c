"""Makes the processes on this machine match the executor's leases, and reports what becomes of them.

The log says which runs are live, and the keeper says which have processes. A run with steps around it has a course too.
"""

import asyncio
import functools
from collections.abc import Callable
from pathlib import Path

import msgspec

from armada_py import logs
from armada_py.api.blob_calls import inputs_of
from armada_py.api.executor_calls import Lease, Orders
from armada_py.errors import NotFoundError
from armada_py.executor import reports
from armada_py.executor.functions import FunctionFiles
from armada_py.executor.keeper import messages
from armada_py.executor.keeper.handle import Keeper
from armada_py.executor.keeper.messages import Ended, Output, Report, Start, Started
from armada_py.executor.keeper.sweep import sweep
from armada_py.executor.launches import Launches, program_for
from armada_py.executor.steps.course import Course
from armada_py.executor.steps.courses import Courses
from armada_py.executor.steps.sides import is_side
from armada_py.executor.uploads import Uploads
from armada_py.state.states import Cause


class _Local(msgspec.Struct, eq=False):
    """Our side of one live run."""

    lease: Lease
    announced: bool = False
    is_function: bool = False
    fetching: bool = False
    fetched: bool = False
    launched: bool = False
    is_up: bool = False
    """Its processes have started, and are not being restarted."""
    course: Course | None = None
    stopping: bool = False
    over: bool = False
    """Its end is on its way to the log."""


class Runs:
    def __init__(
        self,
        folder: Path,
        launches: Launches,
        files: FunctionFiles,
        courses: Courses,
        outbox: reports.Outbox,
        output: Uploads | Callable[[str], None],
        may_launch: Callable[[], bool],
    ) -> None:
        """`output` either uploads runs' output, or is told when there is more of it in the folder."""
        self._folder = folder
        self._launches = launches
        self._files = files
        self._courses = courses
        self._outbox = outbox
        self._output = output
        self._may_launch = may_launch
        self._keeper: Keeper | None = None
        self._keeper_lost = asyncio.Event()
        self._deadline_s: float | None = None
        self._runs: dict[str, _Local] = {}
        self._processes: dict[str, list[str]] = {}
        """The runs that still have processes, and their GPUs. A run that the log has given up can be among them."""
        self._leaving: Callable[[Lease], bool] | None = None
        """Once we are leaving, which runs are to be stopped."""
        self._progress = asyncio.Event()

    async def adopt(self, leases: list[Lease]) -> None:
        """Takes over or kills whatever an earlier executor left."""
        self._files.drop_all_but([lease.run_id for lease in leases])
        self._courses.adopt()
        self.obey(Orders(leases))
        await self._attach()
        self._courses.drop_all_but({*self._runs, *self._processes})

    def obey(self, orders: Orders) -> None:
        ended = self._runs.keys() - {lease.run_id for lease in orders.leases} if orders.is_complete else orders.ended
        for run_id in sorted(ended):
            local = self._runs.pop(run_id, None)
            if self._keeper and local and local.launched:
                (self._keeper.stop if run_id in self._processes else self._keeper.forget)(run_id)
            if local and local.is_function:
                self._files.drop(run_id)
            if local:
                self._courses.end(run_id, has_processes=run_id in self._processes)
            self._progress.set()
        for lease in orders.leases:
            if (local := self._runs.get(lease.run_id)) is None:
                local = self._runs[lease.run_id] = _Local(lease, lease.assigned, bool(inputs_of(lease.shape)))
            local.lease = lease
            if local.course:
                local.course.hear(lease)
            elif self._launches.has_course(lease):
                local.course = self._courses.begin(lease, functools.partial(self._plain_start, local))
            self._steer(local)
        for run_id, errand_id in orders.errands:
            if (local := self._runs.get(run_id)) and local.launched and not local.over:
                self._courses.errands.offered(errand_id, local.lease, functools.partial(self._start_of, local))

    def renew(self, deadline_s: float) -> None:
        """By this monotonic time the keeper will have killed every run that may not outlive its lease."""
        self._deadline_s = deadline_s
        if self._keeper:
            self._keeper.renew(deadline_s)

    async def run(self) -> None:
        """Replaces each keeper that is lost."""
        while True:
            await self._keeper_lost.wait()
            self._keeper_lost.clear()
            await self._attach()

    def begin_leaving(self, *, everything: bool) -> int:
        """Stops the runs that may not outlive us, or `everything`, and returns how many are left running."""

        def stops(lease: Lease) -> bool:
            return everything or not lease.outlives_lease

        self._leaving = stops
        self._steer_all()
        return sum(local.launched and not local.over and not stops(local.lease) for local in self._runs.values())

    async def until_stopped(self) -> None:
        await self._until(lambda local: local.over or not local.stopping)

    async def until_reported(self) -> None:
        await self._until(lambda local: not local.over)

    async def close(self) -> None:
        """Whatever still runs goes on under the keeper, for the next executor to adopt."""
        self._files.close()
        self._courses.close()
        if self._keeper:
            await self._keeper.close()

    async def _until(self, holds_for_every: Callable[[_Local], bool]) -> None:
        while not all(map(holds_for_every, self._runs.values())):
            self._progress.clear()
            await self._progress.wait()

    async def _attach(self) -> None:
        early: list[Report] = []
        keeper = await Keeper.connect(
            self._folder,
            lambda report: self._on_report(report) if self._keeper else early.append(report),
            self._on_lost,
        )
        # Whatever the new keeper does not know may have been started by an earlier one, and may still be running.
        unknown = {*self._runs, *self._processes} - keeper.held.keys()
        if unknown:
            await sweep(self._folder, unknown)
        if self._deadline_s is not None:
            keeper.renew(self._deadline_s)
        self._keeper = self._courses.keeper = keeper
        self._processes = {run_id: held.gpus for run_id, held in keeper.held.items()}
        if isinstance(self._output, Uploads):
            self._output.resume(keeper.held)
        for run_id in sorted(keeper.held.keys() - self._runs.keys()):
            keeper.stop(run_id)
        for run_id, local in self._runs.items():
            local.launched, local.stopping = run_id in keeper.held, False
            if run_id in unknown and not local.over:
                never_started = local.lease.at_most_once and not local.lease.assigned
                self._interrupt(local, "its executor was restarted", may_have_started=not never_started)
        for report in early:
            self._on_report(report)
        self._steer_all()

    def _on_lost(self) -> None:
        logs.warning("the keeper has died; its runs will be killed and queued again")
        self._keeper = self._courses.keeper = None
        for local in self._runs.values():
            if local.course and not local.over:
                local.course.give_up()
        self._courses.sides.on_keeper_lost()
        self._keeper_lost.set()

    def _steer_all(self) -> None:
        for local in self._runs.values():
            self._steer(local)

    def _steer(self, local: _Local) -> None:
        """Takes the next step that the lease calls for."""
        lease, course = local.lease, local.course
        if self._keeper is None or local.over:
            return
        if not local.launched:
            self._launch(self._keeper, local)
        elif local.stopping:
            return
        elif lease.stop or (self._leaving and self._leaving(lease)) or (course and course.failure):
            local.stopping = True
            stop = functools.partial(self._keeper.stop, lease.run_id)
            course.wind_down(stop) if course and local.is_up else stop()
        elif course and course.owes_restart and local.is_up and self._keeper.can_restart:
            local.is_up = False
            course.wind_down(functools.partial(self._keeper.restart, lease.run_id), for_restart=True)

    def _launch(self, keeper: Keeper, local: _Local) -> None:
        lease = local.lease
        if lease.stop or self._leaving:
            self._interrupt(local, "its executor was stopped", may_have_started=False)
        elif lease.follows and not keeper.has_lanes:
            self._interrupt(local, "the keeper is of an earlier release", may_have_started=False)
        elif obstacle := self._launches.obstacle(lease):
            self._refuse(local, obstacle)
        elif local.is_function and not local.fetched:
            self._fetch(local)
        elif local.course and not local.course.is_prepared:
            self._prepare(local, local.course)
        # If GPUs are short, a run that the log has given up is still dying on them.
        elif self._may_launch() and (gpus := self._free_gpus(program_for(lease.shape).gpus)) is not None:
            if not lease.follows:  # It stays untouched until it has its turn.
                self._announce(local, urgent=lease.at_most_once)
            if lease.assigned or not lease.at_most_once:  # The log must say that it may have started before it can.
                local.launched = True
                self._processes[lease.run_id] = gpus
                try:
                    start = self._start_of(local)
                except NotFoundError as error:
                    local.launched = False
                    del self._processes[lease.run_id]
                    self._refuse(local, str(error))
                else:
                    keeper.start(self._files.with_files(lease, start) if local.is_function else start)

    def _plain_start(self, local: _Local) -> Start:
        return self._launches.start(local.lease, self._processes.get(local.lease.run_id, []))

    def _start_of(self, local: _Local) -> Start:
        return local.course.start() if local.course else self._plain_start(local)

    def _prepare(self, local: _Local, course: Course) -> None:
        def prepared(problem: str) -> None:
            self._refuse(local, problem) if problem else self._steer(local)

        if not course.is_preparing and self._may_launch():
            self._announce(local, urgent=local.lease.at_most_once)
            course.prepare(prepared)

    def _refuse(self, local: _Local, obstacle: str) -> None:
        local.over = True
        self._after_steps(
            local, None, lambda: self._outbox.put(reports.failed(local.lease, Cause.START_FAILED, obstacle))
        )

    def _fetch(self, local: _Local) -> None:
        def fetched(problem: str) -> None:
            local.fetched = True
            if problem and not local.over:
                self._refuse(local, problem)
            self._steer(local)

        if not local.fetching:
            local.fetching = True
            self._files.fetch(local.lease, fetched)

    def _announce(self, local: _Local, at_ns: int = 0, *, urgent: bool = False) -> None:
        if not local.announced:
            local.announced = True
            self._outbox.put(reports.assigned(local.lease), at_ns, urgent=urgent)

    def _on_report(self, report: Report) -> None:
        local = self._runs.get(report.run_id)
        if not local and is_side(report.run_id):
            self._courses.sides.on_report(report)
        elif isinstance(report, Output):
            (self._output.grew if isinstance(self._output, Uploads) else self._output)(report.run_id)
        elif not isinstance(report, Started):
            self._on_ended(local, report)
        elif local:
            self._announce(local, report.at_ns)
            self._outbox.put(reports.running(local.lease), report.at_ns, urgent=False)
            local.is_up = True
            if local.course and not local.stopping:
                local.course.attend(functools.partial(self._steer, local))
                self._steer(local)

    def _on_ended(self, local: _Local | None, ended: Ended) -> None:
        def report() -> None:
            # Whoever sees that a run has ended must find its result too.
            if local and local.is_function and ended.cause in (messages.Cause.SUCCEEDED, messages.Cause.FAILED):
                self._files.store_result(local.lease, put)
            else:
                put("")

        def put(problem: str) -> None:
            course = local.course if local else None
            if course and local and (ended.cause is messages.Cause.SUCCEEDED or not local.lease.stop):
                problem = course.failure or problem
            end = msgspec.structs.replace(ended, cause=messages.Cause.FAILED, message=problem) if problem else ended
            if local:
                self._outbox.put(
                    reports.ended(local.lease, end, course.note.aside if course else ""), 0 if course else ended.at_ns
                )

        freed_gpus = self._processes.pop(ended.run_id, None)
        if local:
            local.over = True
            self._progress.set()
        elif self._keeper:
            self._keeper.forget(ended.run_id)
            self._courses.end(ended.run_id, has_processes=False)
        then = functools.partial(self._after_output, ended.run_id, report, may_have_any=bool(ended.output_bytes))
        self._after_steps(local, ended, then)
        if freed_gpus:
            self._steer_all()

    def _interrupt(self, local: _Local, why: str, *, may_have_started: bool) -> None:
        def report() -> None:
            self._outbox.put(reports.interrupted(local.lease, why, may_have_started=may_have_started))

        local.over = True
        self._progress.set()
        then = functools.partial(self._after_output, local.lease.run_id, report, may_have_any=may_have_started)
        self._after_steps(local, None, then)

    def _after_steps(self, local: _Local | None, ended: Ended | None, then: Callable[[], None]) -> None:
        """Whoever sees that a run has ended must find its data staged out, and its storage gone."""
        local.course.finish(ended, then) if local and local.course else then()

    def _after_output(self, run_id: str, report: Callable[[], None], *, may_have_any: bool) -> None:
        """Whoever sees that a run has ended must find all its output."""
        if may_have_any and isinstance(self._output, Uploads):
            self._output.finish(run_id, report)
        else:
            report()

    def _free_gpus(self, count: int) -> list[str] | None:
        taken = {gpu for gpus in self._processes.values() for gpu in gpus} if count else ()
        free = [gpu for gpu in self._launches.gpus if gpu not in taken][:count]
        return free if len(free) == count else None
