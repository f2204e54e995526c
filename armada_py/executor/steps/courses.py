"""The courses of an executor's runs, and the clearing up after those that are gone."""

import asyncio
from collections.abc import Callable, Collection
from pathlib import Path

from armada_py.api import calls
from armada_py.api.executor_calls import Identity, Lease
from armada_py.executor.keeper.handle import Keeper
from armada_py.executor.keeper.messages import Start
from armada_py.executor.reports import Outbox
from armada_py.executor.settings import ExecutorSettings
from armada_py.executor.steps.course import Course, Yard
from armada_py.executor.steps.errands import Errands
from armada_py.executor.steps.notes import Note, Notes
from armada_py.executor.steps.ports import Ports
from armada_py.executor.steps.sides import Sides
from armada_py.executor.steps.storage import Storage


class Courses:
    def __init__(
        self,
        api: calls.Api,
        who: Identity,
        folder: Path,
        settings: ExecutorSettings,
        outbox: Outbox,
        may_launch: Callable[[], bool],
    ) -> None:
        folder = folder.absolute()
        self.keeper: Keeper | None = None
        self.sides = Sides(folder, lambda: self.keeper, may_launch)
        self.errands = Errands(api, who, folder, self.sides)
        storage = Storage(settings.storage_roots(folder, who.name))
        ports = Ports(settings.port_numbers, settings.port_cooldown_s)
        self._yard = Yard(folder, self.sides, storage, ports, Notes(folder), outbox)
        self._courses: dict[str, Course] = {}
        self._adopted: dict[str, Note] = {}
        self._chores: set[asyncio.Future[None]] = set()

    def adopt(self) -> None:
        """Call it before any other, and `drop_all_but` once no process of an earlier executor is unaccounted for."""
        self.sides.drop_leftovers()
        self.errands.drop_leftovers()
        self._adopted = {note.run_id: note for note in self._yard.notes.all()}
        self._yard.ports.hold(port for note in self._adopted.values() for port in note.ports.values())

    def drop_all_but(self, run_ids: Collection[str]) -> None:
        for run_id in self._adopted.keys() - set(run_ids):
            self._drop(run_id)
        self._yard.storage.tear_down_all_but(run_ids)

    def begin(self, lease: Lease, plain: Callable[[], Start]) -> Course:
        course = self._courses[lease.run_id] = Course(self._yard, lease, self._adopted.pop(lease.run_id, None), plain)
        return course

    def end(self, run_id: str, *, has_processes: bool) -> None:
        """For a run that the log has ended. If it still has processes, call it again when they are gone."""
        self.errands.stop(run_id)
        if course := self._courses.get(run_id):
            course.give_up()
        if not has_processes:
            self._drop(run_id)

    def _drop(self, run_id: str) -> None:
        """A run that the log gave up has had no teardown yet."""
        course, yard = self._courses.pop(run_id, None), self._yard
        if not (note := course.note if course else self._adopted.pop(run_id, None)):
            return
        yard.ports.give_back(note.ports.values())
        yard.notes.drop(run_id)
        if note.needs_teardown:
            chore = asyncio.ensure_future(asyncio.to_thread(yard.storage.tear_down, run_id, abandoned=note.making))
            self._chores.add(chore)
            chore.add_done_callback(self._chores.discard)

    def close(self) -> None:
        self.errands.stop()
        for course in self._courses.values():
            course.give_up()
