"""One run's course: its commands in order, the verdict on it, and the stopping of what is left."""

import math
import signal
import time
from typing import NamedTuple

from armada_py.executor.keeper.capture import Capture
from armada_py.executor.keeper.forest import Forest
from armada_py.executor.keeper.lease import Lease
from armada_py.executor.keeper.messages import Cause, Command, Ended, Start
from armada_py.executor.keeper.spawn import SpawnError
from armada_py.executor.keeper.tree import Tree
from armada_py.executor.keeper.workdirs import Workdirs
from armada_py.executor.output import STDERR, STDOUT

_BRIEF_S = 0.1


class _Verdict(NamedTuple):
    cause: Cause
    message: str
    container: str = ""
    tree: Tree | None = None
    """Whose exit the run reports. It may be yet to come."""
    exit_code: int | None = None


class Run:
    def __init__(self, start: Start, workdirs: Workdirs, forest: Forest, capture: Capture, now: float) -> None:
        self.start = start
        self.capture = capture
        self.started_ns = 0
        self._workdirs = workdirs
        self._began_at = now
        self._forest = forest
        self._timeout_at = now + start.timeout_s if start.timeout_s > 0 else math.inf
        self._grace_s = start.grace_s if start.grace_s > 0 else 0.0
        self._init_left = start.init[::-1]
        self._own_workdir = ""
        self._trees: list[Tree] = []
        self._main: list[Tree] = []
        self._sidecars: list[Tree] = []
        self._verdict: _Verdict | None = None
        self._decided_at = math.inf
        self._restarts = False
        self._peak_memory_bytes = 0
        self._cpu_s = 0.0

    @property
    def is_over(self) -> bool:
        return self._verdict is not None and not self._trees

    def due_at(self, lease: Lease) -> float:
        """When the run must be advanced even if nothing happens. Its trees keep their own times."""
        return math.inf if self._verdict else min(self._timeout_at, self._expires_at(lease))

    def stop(self, cause: Cause, message: str) -> None:
        """Ends the run for `cause`, unless it has come to an end by itself."""
        self._judge()
        if self._restarts:
            self._verdict, self._restarts = _Verdict(cause, message), False
        tree = next((tree for tree in self._foreground() if tree.status is None), None)
        self._decide(_Verdict(cause, message, tree.command.name if tree else "", tree))

    def restart(self) -> None:
        self._judge()
        if self._verdict is None and self.started_ns:
            self._decide(_Verdict(Cause.STOPPED, "was restarted"))
            self._restarts = True

    def advance(self, now: float, lease: Lease) -> None:
        self._judge()
        self._retire_gone_trees()
        if self._restarts and not self._trees:
            self._verdict, self._decided_at, self._restarts = None, math.inf, False
            self._init_left, self._main, self._sidecars = self.start.init[::-1], [], []
        if now >= self.due_at(lease):
            if self._timeout_at <= self._expires_at(lease):
                self.stop(Cause.TIMEOUT, f"ran longer than its timeout of {self.start.timeout_s:.10g} s")
            else:
                self.stop(Cause.LEASE_EXPIRED, "its lease was not renewed in time")
        while self._verdict is None and not self._foreground():
            self._start_next()
        self._stop_trees(now, math.inf if self.start.outlives_lease else lease.kill_at)

    def finish(self) -> Ended:
        assert self._verdict is not None
        cause, message, container, tree, exit_code = self._verdict
        self.capture.finish()
        if self._own_workdir:
            self._workdirs.give_up(self.start.run_id, was_brief=time.monotonic() < self._began_at + _BRIEF_S)
        signal_number = 0
        if tree and tree.status is not None:
            signal_number = max(-tree.status, 0)
            exit_code = 128 + signal_number if signal_number else tree.status
        return Ended(
            run_id=self.start.run_id,
            at_ns=time.time_ns(),
            started_ns=self.started_ns,
            cause=cause,
            container=container,
            exit_code=exit_code,
            signal=signal_number,
            message=message,
            peak_memory_bytes=self._peak_memory_bytes,
            cpu_ms=round(self._cpu_s * 1000),
            output_bytes=self.capture.received_bytes,
        )

    def _expires_at(self, lease: Lease) -> float:
        return math.inf if self.start.outlives_lease else lease.term_at(self._grace_s)

    def _foreground(self) -> list[Tree]:
        return [tree for tree in self._trees if tree not in self._sidecars]

    def _decide(self, verdict: _Verdict) -> None:
        if self._verdict is None:
            self._verdict = verdict
            self._decided_at = time.monotonic()

    def _judge(self) -> None:
        for tree in self._trees:
            if tree.meter.breached:
                self._decide(_Verdict(Cause.OUT_OF_MEMORY, tree.meter.describe_breach(), tree.command.name, tree))
            elif tree.status:
                self._decide(_Verdict(Cause.FAILED, _describe_exit(tree.status), tree.command.name, tree))
        if self._main and all(tree.status == 0 for tree in self._main):
            self._decide(_Verdict(Cause.SUCCEEDED, _describe_exit(0), self._main[0].command.name, self._main[0]))

    def _retire_gone_trees(self) -> None:
        if gone := [tree for tree in self._trees if tree.gone]:
            # Before the next command starts, so that its output comes after theirs.
            self.capture.drain()
            self._cpu_s += sum(tree.cpu_s for tree in gone)
            self._peak_memory_bytes = max(self._peak_memory_bytes, sum(tree.meter.peak_bytes for tree in self._trees))
            self._trees = [tree for tree in self._trees if not tree.gone]

    def _start_next(self) -> None:
        if self._init_left:
            command = self._init_left.pop()
            if (tree := self._spawn(command)) and command.sidecar:
                self._sidecars.append(tree)
        elif not self.start.main:
            self._decide(_Verdict(Cause.START_FAILED, "there is no command to run"))
        else:
            for command in self.start.main:
                if not (tree := self._spawn(command)):
                    return
                self._main.append(tree)
            self.started_ns = time.time_ns()

    def _spawn(self, command: Command) -> Tree | None:
        try:
            tree, stdout, stderr = self._forest.plant(self.start.run_id, command, command.workdir or self._workdir())
        except SpawnError as error:
            self._decide(_Verdict(Cause.START_FAILED, str(error), command.name, exit_code=error.exit_code))
            return None
        self._trees.append(tree)
        self.capture.add(stdout, STDOUT)
        self.capture.add(stderr, STDERR)
        return tree

    def _workdir(self) -> str:
        try:
            self._own_workdir = self._own_workdir or self._workdirs.make(self.start.run_id)
        except OSError as error:
            raise SpawnError(f"its working folder could not be made: {error.strerror}") from error
        return self._own_workdir

    def _stop_trees(self, now: float, lease_kill_at: float) -> None:
        for tree in self._trees:
            ending_at = min(self._decided_at, tree.exited_at)
            if ending_at == math.inf:
                continue
            # The others may need a sidecar while they clean up, so its TERM waits for them. Its KILL does not.
            waits = tree in self._sidecars and tree.status is None and bool(self._foreground())
            kill_at = min(ending_at + self._grace_s, lease_kill_at)
            tree.stop(kill_at if waits else now, kill_at)


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with code {status}"
    try:
        return f"killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"killed by signal {-status}"
