"""The keeper's event loop: requests, exits and output come in, and reports go out."""

import math
import os
import selectors
import signal
import socket
import time
from pathlib import Path

from armada_py.errors import StorageError
from armada_py.executor.keeper import files
from armada_py.executor.keeper.capture import Capture
from armada_py.executor.keeper.forest import Forest
from armada_py.executor.keeper.journal import Journal
from armada_py.executor.keeper.lanes import Lanes
from armada_py.executor.keeper.lease import Lease
from armada_py.executor.keeper.link import Link
from armada_py.executor.keeper.messages import (
    Cause,
    Ended,
    Forget,
    Held,
    Output,
    Refusal,
    Renew,
    Request,
    Restart,
    Start,
    Started,
    Stop,
    Welcome,
)
from armada_py.executor.keeper.results import Result, load_results, save_results
from armada_py.executor.keeper.run import Run
from armada_py.executor.keeper.workdirs import Workdirs
from armada_py.executor.output import OutputWriter

_FOLDER_CHECK_S = 0.5


class Loop:
    def __init__(self, folder: Path, lock_fd: int, listener: socket.socket) -> None:
        self._folder = folder
        self._lock_fd = lock_fd
        self._selector = selectors.DefaultSelector()
        self._link = Link(self._selector, listener)
        self._forest = Forest(Journal(folder))
        self._lease = Lease(deadline=-math.inf, now=0.0)
        self._runs: dict[str, Run] = {}
        self._lanes = Lanes()
        self._workdirs = Workdirs(folder)
        self._results: dict[str, Result] = {}
        self._forget_when_over: set[str] = set()
        self._check_folder_at = -math.inf
        self._quit_reason = ""

    def serve(self) -> None:
        """Returns once there is neither an executor nor a process to keep."""
        self._catch_signals()
        try:
            self._results = load_results(self._folder)
        except StorageError as error:
            self._link.accept()
            self._link.send(Refusal(str(error)))
            self._link.flush()
            return
        try:
            while self._turn():
                self._wait()
        except BaseException:
            self._forest.kill_all()  # Nobody would be left to enforce their leases.
            raise
        finally:
            if self._owns_folder():
                self._workdirs.remove_spares()
                save_results(self._folder, self._results)
                (self._folder / files.SOCKET).unlink(missing_ok=True)

    def _catch_signals(self) -> None:
        read_fd, write_fd = os.pipe()
        os.set_blocking(write_fd, False)
        signal.set_wakeup_fd(write_fd, warn_on_full_buffer=False)
        self._selector.register(read_fd, selectors.EVENT_READ, lambda: os.read(read_fd, 4096))
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._note_termination)

    def _note_termination(self, *_: object) -> None:
        self._quit_reason = "the executor's keeper process was told to stop"

    def _turn(self) -> bool:
        self._forest.reap()
        now = time.monotonic()
        self._forest.tend(now)
        for request in self._link.take_requests():
            self._handle(request, now)
        if self._link.accept():
            self._welcome()
        self._check_folder(now)
        for run_id in self._lanes.overdue(math.inf if self._quit_reason else now):
            self._withdraw(run_id)
        for run in list(self._runs.values()):
            self._advance(run)
        self._link.flush()
        if not self._runs and (self._quit_reason or not self._link.attached):
            return False
        self._link.hang_up()
        return True

    def _wait(self) -> None:
        times = [self._forest.look_at, self._lanes.due_at, self._link.flush_at]
        times += (run.due_at(self._lease) for run in self._runs.values())
        if not self._link.attached:
            times.append(self._check_folder_at)
        elif not self._link.backlogged:
            times += (run.capture.announce_at for run in self._runs.values())
        wait_s = max(min(times) - time.monotonic(), 0.0)
        # A live run is sampled every second or so, which keeps a timeout of centuries out of `select`.
        for key, _ in self._selector.select(wait_s if self._runs or self._link.flush_at < math.inf else None):
            key.data()

    def _handle(self, request: Request, now: float) -> None:
        match request:
            case Start(run_id=run_id):
                is_known = run_id in self._runs or run_id in self._results or run_id in self._lanes.waiting
                if not is_known and self._lanes.enter(request, now):
                    self._begin(request, now)
            case Stop(run_id=run_id) if run_id in self._lanes.waiting:
                self._withdraw(run_id)
            case Stop(run_id=run_id) if run_id in self._runs:
                self._runs[run_id].stop(Cause.STOPPED, "was stopped")
            case Restart(run_id=run_id) if run_id in self._runs:
                self._runs[run_id].restart()
            case Forget(run_id=run_id) if run_id in self._runs or run_id in self._lanes.waiting:
                self._forget_when_over.add(run_id)
            case Forget(run_id=run_id):
                self._results.pop(run_id, None)
            case Renew(deadline=deadline):
                self._lease = Lease(deadline, now)

    def _welcome(self) -> None:
        held = {run_id: Held(result.gpus) for run_id, result in self._results.items()}
        held |= {run_id: Held(run.start.gpus) for run_id, run in self._runs.items()}
        held |= {run_id: Held(start.gpus) for run_id, (start, _) in self._lanes.waiting.items()}
        self._link.send(Welcome(os.getpid(), held, has_lanes=True, can_restart=True))
        for run_id, result in self._results.items():
            if result.ended.started_ns:
                self._link.send(Started(run_id, result.ended.started_ns))
            self._link.send(result.ended)
        for run_id, run in self._runs.items():
            if run.started_ns:
                self._link.send(Started(run_id, run.started_ns))

    def _begin(self, start: Start, now: float) -> Run:
        writer = OutputWriter(self._folder, start.run_id, start.output_limit_bytes, time.time_ns)
        run = self._runs[start.run_id] = Run(start, self._workdirs, self._forest, Capture(self._selector, writer), now)
        return run

    def _advance(self, run: Run) -> None:
        """And then the next of its lane, if it ends."""
        while self._step(run, time.monotonic()) and (following := self._lanes.leave(run.start)):
            run = self._begin(following, time.monotonic())

    def _step(self, run: Run, now: float) -> bool:
        """Says whether it has ended."""
        run_id = run.start.run_id
        if self._quit_reason:
            run.stop(Cause.LEASE_EXPIRED, self._quit_reason)
        had_started = run.started_ns
        run.advance(now, self._lease)
        if run.started_ns != had_started:
            self._link.send(Started(run_id, run.started_ns), may_wait=True)
        if run.is_over:
            self._finish(run)
        elif run.capture.announce_at <= now and not self._link.backlogged:
            # Held back from a stalled executor, so that what waits to be sent stays bounded by the number of runs.
            run.capture.note_announced(now)
            self._link.send(Output(run_id), may_wait=bool(run.start.follows))
        return run.is_over

    def _finish(self, run: Run) -> None:
        ended, may_wait = run.finish(), self._lanes.is_followed(run.start)
        del self._runs[ended.run_id]
        if run.capture.announce_at != math.inf:
            self._link.send(Output(ended.run_id), may_wait=may_wait)
        self._report(Result(ended, run.start.gpus), may_wait=may_wait)
        self._link.flush()  # Now, so that the executor fills this slot while we spawn into others.

    def _withdraw(self, run_id: str) -> None:
        self._lanes.withdraw(run_id)
        self._report(Result(Ended(run_id, time.time_ns(), 0, Cause.WITHDRAWN, "", None, 0, "", 0, 0, 0), []))

    def _report(self, result: Result, *, may_wait: bool = False) -> None:
        run_id = result.ended.run_id
        if run_id in self._forget_when_over:
            self._forget_when_over.remove(run_id)
        else:
            self._results[run_id] = result
        self._link.send(result.ended, may_wait=may_wait)

    def _check_folder(self, now: float) -> None:
        if not self._link.attached and now >= self._check_folder_at:
            self._check_folder_at = now + _FOLDER_CHECK_S
            if not self._owns_folder():
                self._quit_reason = "the executor's folder was deleted"

    def _owns_folder(self) -> bool:
        """False once the folder is deleted, even if another keeper has since made it again."""
        try:
            return os.path.samestat(os.fstat(self._lock_fd), (self._folder / files.LOCK).stat())
        except OSError as error:
            # Any other failure, as of a network disk, may pass, and is no reason to kill jobs.
            return not isinstance(error, FileNotFoundError | NotADirectoryError)
