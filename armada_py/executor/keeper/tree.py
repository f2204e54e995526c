"""One command's processes: the leader that we spawned, and everything that came of it."""

import contextlib
import math
import os
import resource
import signal
import time

from armada_py.executor.keeper.memory import Meter
from armada_py.executor.keeper.messages import Command
from armada_py.executor.keeper.processes import TICK_S, Process, clock_s

SAMPLE_S = 0.1
_SLOWEST_SAMPLE_S = 1.0
_FASTEST_LOOK_S = 0.01


class Tree:
    """Names that end in `_at` are on the monotonic clock; `born_s` is on the process table's."""

    def __init__(self, run_id: str, command: Command, pid: int, born_s: float) -> None:
        self.run_id = run_id
        self.command = command
        self.pid = pid
        self.born_s = born_s
        self.spawned_at = time.monotonic()
        self.look_at = self.spawned_at + SAMPLE_S
        """When the tree next needs the process table read."""
        self.roots = {pid: clock_s()}
        """The pids and session ids known to be the tree's, each with a time at which it was."""
        self.meter = Meter(command.memory_limit_bytes)
        self.cpu_s = 0.0
        self.status: int | None = None
        """The leader's exit code, or its signal negated."""
        self.exited_at = math.inf
        self.gone = False
        self._term_at = math.inf
        self._kill_at = math.inf
        self._termed_s = math.inf
        self._termed_groups: set[int] = set()

    def stop(self, term_at: float, kill_at: float) -> None:
        """Sets the times for TERM and KILL. A later call can move them, but never brings a second TERM."""
        if self._termed_s == math.inf:
            self._term_at = term_at
            self.look_at = min(self.look_at, term_at)
        if kill_at != self._kill_at:
            self._kill_at = kill_at
            self.look_at = min(self.look_at, kill_at)

    def note_exit(self, pid: int, wait_status: int, usage: resource.struct_rusage) -> None:
        self.cpu_s += usage.ru_utime + usage.ru_stime
        self.meter.note_exit(usage)
        if pid == self.pid and self.status is None:
            self.status = os.waitstatus_to_exitcode(wait_status)
            self.exited_at = time.monotonic()
        if self.status is not None:
            self.look_at = -math.inf

    def note_members(self, members: list[Process], now: float) -> None:
        """Takes in a fresh reading of the process table, and sends the signals that are due."""
        roots = {process.session: process.born_s for process in members}
        roots |= {process.pid: process.born_s for process in members}
        if self.status is None:
            roots[self.pid] = self.roots[self.pid]
        self.roots = roots
        self.meter.sample(members)
        if now >= self._term_at:
            self._termed_s = min(self._termed_s, clock_s() + TICK_S)
        if now >= self._kill_at or self.meter.breached:
            self.kill(members)
        elif now >= self._term_at:
            self._terminate(members)

    def plan_next_look(self, now: float, rest_s: float) -> None:
        """Samples no sooner than in `rest_s`, but looks often just after a signal, when processes are about to go."""
        age_s = now - self.spawned_at
        wait_s = max(SAMPLE_S, rest_s, 0.0 if self.meter.limit_bytes else min(age_s, _SLOWEST_SAMPLE_S))
        for event_at in (self._term_at, self._kill_at, self.exited_at):
            if event_at <= now:
                wait_s = min(wait_s, max(_FASTEST_LOOK_S, now - event_at))
        self.look_at = min(now + wait_s, self._kill_at if self._kill_at > now else math.inf)

    def kill(self, members: list[Process]) -> None:
        for group in self._groups(members):
            _signal_group(group, signal.SIGKILL)

    def _terminate(self, members: list[Process]) -> None:
        # Each group gets one TERM, even one found late. What a handler starts in order to clean up gets none.
        groups = self._groups([process for process in members if process.born_s <= self._termed_s])
        for group in groups - self._termed_groups:
            _signal_group(group, signal.SIGTERM)
            _signal_group(group, signal.SIGCONT)
        self._termed_groups |= groups

    def _groups(self, members: list[Process]) -> set[int]:
        # A group lies within one session, and every session of a member was made by this tree. Signalling groups
        # rather than processes also reaches children forked since the table was read.
        return {process.group for process in members} | ({self.pid} if self.status is None else set())


def _signal_group(group: int, number: signal.Signals) -> None:
    if group > 1:  # A process that is being reaped can show a group of 0 or -1, which `killpg` reads otherwise.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)
