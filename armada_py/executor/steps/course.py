"""One run's steps, from the setting up of its storage to its teardown.

    Setup -> DataIn -> PreRun -> (the job runs) -> PostRun -> DataOut -> Teardown

Teardown follows from any of them.
"""

import asyncio
import contextlib
import functools
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from armada_py.api.executor_calls import Lease
from armada_py.errors import NotFoundError
from armada_py.events import Event, pb
from armada_py.executor.keeper import files
from armada_py.executor.keeper.messages import Cause, Ended, Start
from armada_py.executor.reports import Outbox
from armada_py.executor.steps import health
from armada_py.executor.steps.notes import Note, Notes
from armada_py.executor.steps.ports import Ports
from armada_py.executor.steps.sides import COPYING, Sides
from armada_py.executor.steps.storage import Storage
from armada_py.spec.directives import VARIABLE, Copy, Staging, WorkflowState, parse_directives
from armada_py.spec.steps import port_variable
from armada_py.state.model import Progress
from armada_py.views.info import moment

_MAX_TEXT = 1024


class Yard(NamedTuple):
    """What the courses of one executor share."""

    folder: Path
    sides: Sides
    storage: Storage
    ports: Ports
    notes: Notes
    outbox: Outbox


class Course:
    """It takes one step at a time: to begin another is to give up the last."""

    def __init__(self, yard: Yard, lease: Lease, note: Note | None, plain: Callable[[], Start]) -> None:
        """`plain` gives what the keeper would start if there were no steps. The job must be a valid one."""
        self._yard = yard
        self._lease = lease
        self._plain = plain
        self._options = pb.SubmitJob.FromString(lease.shape).options
        self._staging = parse_directives(tuple(self._options.directives))
        self.note = note or Note(lease.run_id)
        self._progress = lease.progress or Progress()
        self._task: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()
        self._hurried = asyncio.Event()
        self._is_stopping = False
        self.is_preparing = self.is_prepared = False
        self.hear(lease)

    @property
    def failure(self) -> str:
        """Why the run has failed, whatever its own exit code."""
        return self.note.failure

    @property
    def owes_restart(self) -> bool:
        return self._lease.restarts > self.note.restarts

    def hear(self, lease: Lease) -> None:
        self._lease = lease
        if lease.stop and lease.stop.hurry:
            self._hurried.set()
        if ends := moment(lease.notice_ends_ns):
            self._yard.notes.save(self.note)
            with contextlib.suppress(OSError):
                files.replace(self._yard.notes.notice_path(lease.run_id), f"{ends:%Y-%m-%dT%H:%M:%SZ}\n".encode())

    def start(self) -> Start:
        """With the variables of its steps, which win over the job's own."""
        lease, plain = self._lease, self._plain()
        variables = {port_variable(name): str(port) for name, port in self.note.ports.items()}
        if self._options.directives:
            variables |= {"DW_WORKFLOW_NAME": lease.job_id, "DW_WORKFLOW_NAMESPACE": lease.queue}
            variables |= self._yard.storage.variables(lease.run_id, self._staging)
        if self._options.HasField("replica"):
            variables |= {"ARMADA_SERVICE": lease.job_set, "ARMADA_ROLE": self._options.replica.role}
        if self._options.HasField("spot"):
            variables["ARMADA_SPOT_NOTICE"] = str(self._yard.notes.notice_path(lease.run_id))
        init, main = ([replace(each, env=each.env | variables) for each in part] for part in (plain.init, plain.main))
        return replace(plain, init=init, main=main)

    def prepare(self, then: Callable[[str], None]) -> None:
        async def step() -> None:
            problem = await self._prepare()
            self.is_prepared = not problem
            then(problem)

        self.is_preparing = True
        self._begin(step)

    def attend(self, on_failure: Callable[[], None]) -> None:
        """Call it each time that the job's processes have started."""

        async def step() -> None:
            if self._progress.restarts != self.note.restarts:
                self._tell(restarts=self.note.restarts, healthy=None, message="")
            if self._options.after_start and self.note.hooked != self.note.restarts:
                if problem := await self._run(self._options.after_start):
                    self._remember(failure=f"its afterStart hook {problem}")
                    return on_failure()
                self._remember(hooked=self.note.restarts)
            return await self._watch_health() if self._options.HasField("replica") else None

        if not self._is_stopping and not self.failure:
            self._begin(step)

    def wind_down(self, then: Callable[[], None], *, for_restart: bool = False) -> None:
        """Runs `before_stop`, for no longer than the grace period. A failure of it changes nothing."""

        async def step() -> None:
            if self._options.before_stop and not self.failure:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._run(self._options.before_stop), self._plain().grace_s)
            self._is_stopping = not for_restart
            then()

        if for_restart:
            self._remember(restarts=self._lease.restarts)
        self._is_stopping = True
        self._begin(step)

    def finish(self, ended: Ended | None, then: Callable[[], None]) -> None:
        """`ended` is None if the job's processes never began, or were lost."""

        async def step() -> None:
            succeeded = ended is not None and ended.cause is Cause.SUCCEEDED
            if ended and ended.started_ns and not self.note.is_staged_out:
                self._enter(WorkflowState.POST_RUN)
                problem = "" if ended.cause is Cause.LEASE_EXPIRED else await self._stage_out()
                is_cause = succeeded and not self.failure
                self._remember(is_staged_out=True, **{"failure" if is_cause else "aside": problem})
            self._enter(WorkflowState.TEARDOWN)
            await self._tear_down(succeeded=succeeded and not self.failure)
            self._remember(making=[], needs_teardown=False)
            then()

        self._is_stopping = True
        self._begin(step)

    def give_up(self) -> None:
        if self._task:
            self._task.cancel()

    async def _prepare(self) -> str:
        yard, names = self._yard, self._options.ports
        if len(names) > len(yard.ports.numbers):
            return f"it needs {len(names)} ports, and the executor's pool has {len(yard.ports.numbers)}"
        self._enter(WorkflowState.SETUP)
        self._remember(
            ports=await yard.ports.take(names),
            making=list(self._staging.made),
            needs_teardown=bool(self._options.directives),
        )
        if names:
            self._tell(ports=tuple(self.note.ports.items()))
        try:
            await self._in_thread(functools.partial(yard.storage.set_up, self._lease.run_id, self._staging))
        except (OSError, NotFoundError) as error:
            return f"its storage could not be set up: {error}"
        self._enter(WorkflowState.DATA_IN)
        for copy in self._staging.copies_in:
            if problem := await self._copy(copy):
                return f"copy_in failed: {problem}"
        self._enter(WorkflowState.PRE_RUN)
        return ""

    async def _stage_out(self) -> str:
        """A job that has failed may have left only some of its files, so every copy is tried."""

        async def copy_all() -> str:
            problems = [await self._copy(copy) for copy in self._staging.copies_out]
            return next((f"copy_out failed: {problem}" for problem in problems if problem), "")

        if not self._hurried.is_set():
            self._enter(WorkflowState.DATA_OUT)
            tasks = asyncio.create_task(copy_all()), asyncio.create_task(self._hurried.wait())
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
            if tasks[0].done() and not tasks[0].cancelled():
                return tasks[0].result()
        return "it was hurried before its data was staged out" * bool(self._staging.copies_out)

    async def _copy(self, copy: Copy) -> str:
        try:
            env, folders = self.start().main[0].env, list(self._yard.storage.folders(self._lease.run_id, self._staging))
        except NotFoundError as error:
            return str(error)
        words = [VARIABLE.sub(lambda match: env.get(match[1] or match[2], ""), path) for path in copy]
        for _, volume, path in folders:
            if volume.size_bytes and Path(words[1]).is_relative_to(path):
                words += (str(path), str(volume.size_bytes))
        return await self._run((*COPYING, "stage", *words))

    async def _tear_down(self, *, succeeded: bool) -> None:
        stores = {"destroyed": self._staging.destroys} if succeeded else {"abandoned": tuple(self.note.making)}
        await self._in_thread(functools.partial(self._yard.storage.tear_down, self._lease.run_id, **stores))
        files.remove_workdir_if_empty(self._yard.folder, self._lease.run_id)

    async def _in_thread(self, work: Callable[[], None]) -> None:
        """Even if the step is given up, the next must not begin beside this."""
        if self._staging != Staging():
            done = asyncio.ensure_future(asyncio.to_thread(work))
            try:
                await asyncio.shield(done)
            except asyncio.CancelledError:
                await asyncio.wait([done])
                raise

    async def _watch_health(self) -> None:
        replica = self._options.replica
        check = replica.health if replica.HasField("health") else None
        async for healthy, message in health.verdicts(check, self.note.ports, self._run, self._progress.healthy):
            self._tell(healthy=healthy, message=message[:_MAX_TEXT])

    async def _run(self, argv: Sequence[str], timeout_s: float = 0) -> str:
        try:
            return await self._yard.sides.problem_of(self.start(), argv, timeout_s)
        except NotFoundError as error:
            return f"could not start: {error}"

    def _begin(self, step: Callable[[], Awaitable[None]]) -> None:
        async def in_turn() -> None:
            async with self._turn:
                await step()

        self.give_up()
        self._task = asyncio.create_task(in_turn())

    def _remember(self, **changes: Any) -> None:
        self.note = replace(self.note, **changes)
        self._yard.notes.save(self.note)

    def _enter(self, state: WorkflowState) -> None:
        """After a restart of the executor, a step may be taken again. The state never goes back."""
        order, now = list(WorkflowState), self._progress.workflow_state
        if self._options.directives and (now not in order or order.index(state) > order.index(WorkflowState(now))):
            self._tell(workflow_state=state.value)

    def _tell(self, **changes: Any) -> None:
        stamp = max(self._progress.stamp + 1, time.time_ns())
        progress = self._progress = replace(self._progress, stamp=stamp, **changes)
        body = pb.JobRunProgressed(
            job_id=self._lease.job_id,
            run_id=self._lease.run_id,
            stamp=stamp,
            workflow_state=progress.workflow_state,
            ports=dict(progress.ports),
            healthy=progress.healthy,
            message=progress.message,
            restarts=progress.restarts,
        )
        self._yard.outbox.put(Event(jobRunProgressed=body))
