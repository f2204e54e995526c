"""Virtual time, and processes that run in it. Each process is an event loop, and all share one order of callbacks."""

import asyncio
import heapq
import itertools
from collections import deque

START_NS = 1_800_000_000 * 10**9
MAX_DRIFT = 0.02
"""By what part a monotonic clock may be fast or slow."""
_TICK_S = 1e-6
"""A timer never fires at once, so a loop that waits for its clock to pass a deadline gets there."""
_MAX_CALLBACKS = 2_000_000


class Clock:
    """One host's. Its monotonic time has an origin and a pace of its own, and its wall time may be wrong."""

    def __init__(self, origin_s=0.0, pace=1.0):
        self.origin_s, self.pace, self.skew_s = origin_s, pace, 0.0


class Kernel:
    def __init__(self):
        self.now_s = 0.0
        self.ready = deque()
        self.timers = []
        self.numbers = itertools.count()
        self.processes = []
        self.failure = None
        self.outside = self.current = Process(self, "outside", Clock())
        """Runs what is no part of the system, and is never paused or killed."""

    def after(self, delay_s, callback, *args):
        return self.outside.after(delay_s, callback, *args)

    def fail(self, error):
        """Ends the run. To raise would not, since the code under test might catch it."""
        self.failure = self.failure or error

    def monotonic(self):
        return self.current.time()

    def time_ns(self):
        return START_NS + int((self.now_s + self.current.clock.skew_s) * 1e9)

    def run(self, main):
        task = self.outside.create_task(main)
        try:
            self._run_while(lambda: not task.done() and not self.failure)
            if self.failure:
                raise self.failure
            return task.result()
        finally:
            while living := [process for process in self.processes if process.tasks]:
                for process in living:
                    process.kill()
                self._run_while(lambda: self.ready)
            asyncio._set_running_loop(None)

    def _run_while(self, goes_on):
        ready, timers = self.ready, self.timers
        asyncio._set_running_loop(self.current)
        for _ in range(_MAX_CALLBACKS):
            if not goes_on():
                return
            if ready:
                handle = ready.popleft()
            else:
                self.now_s, _, handle = heapq.heappop(timers)
                if not handle.process.is_alive:
                    continue
            process = handle.process
            if handle.callback is None:
                continue
            if process.held is not None:
                process.held.append(handle)
                continue
            if process is not self.current:
                self.current = process
                asyncio._set_running_loop(process)
            handle.callback(*handle.args)
        raise AssertionError(f"{self.current.name} spins: {_MAX_CALLBACKS:,} callbacks by {self.now_s:.3f} s")


class _Handle:
    __slots__ = ("args", "callback", "process", "when_s")

    def __init__(self, process, callback, args):
        self.process, self.callback, self.args = process, callback, args

    def cancel(self):
        self.callback = self.args = None

    def when(self):
        return self.when_s


class _Task(asyncio.Task):
    """A task group cancels in the order of a set, which would otherwise follow addresses in memory."""

    def __init__(self, coroutine, process):
        self._number = next(process.kernel.numbers)
        super().__init__(coroutine, loop=process)

    def __hash__(self):
        return self._number


class Process(asyncio.AbstractEventLoop):
    """Once it is killed its tasks still unwind, so whatever it can reach must ignore a process that is not alive."""

    def __init__(self, kernel, name, clock, host=None):
        self.kernel, self.name, self.clock, self.host = kernel, name, clock, host
        self.is_alive = True
        self.held = None
        """While it is paused, the callbacks that are due."""
        self.tasks = {}
        self.thread_delay_s = lambda: 0.0
        kernel.processes.append(self)

    def pause(self, duration_s):
        if self.held is None and self.is_alive:
            self.held = []
            self.kernel.after(duration_s, self._resume)

    def kill(self):
        self.is_alive = False
        self._resume()
        for task in list(self.tasks):
            task.cancel()
        if self.tasks:  # One may begin another wait as it unwinds.
            self.kernel.after(0, self.kill)

    def after(self, delay_s, callback, *args):
        """Counted in true time."""
        handle, kernel = _Handle(self, callback, args), self.kernel
        heapq.heappush(kernel.timers, (kernel.now_s + delay_s + _TICK_S, next(kernel.numbers), handle))
        return handle

    def wait(self, delay_s):
        future = asyncio.Future(loop=self)
        self.after(delay_s, settle, future)
        return future

    def time(self):
        return self.clock.origin_s + self.kernel.now_s * self.clock.pace

    def call_soon(self, callback, *args, context=None):
        handle = _Handle(self, callback, args)
        self.kernel.ready.append(handle)
        return handle

    call_soon_threadsafe = call_soon

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.time() + delay, callback, *args)

    def call_at(self, when, callback, *args, context=None):
        handle = self.after(max(when - self.time(), 0) / self.clock.pace, callback, *args)
        handle.when_s = when
        return handle

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, *, name=None, context=None):
        task = _Task(coro, self)
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)
        return task

    def run_in_executor(self, executor, func, *args):
        """The work is done in one step, some time after it is asked for and some time before its answer."""
        future = self.create_future()

        def work():
            try:
                self.after(self.thread_delay_s(), settle, future, func(*args))
            except Exception as error:
                self.after(self.thread_delay_s(), settle, future, error)

        self.after(self.thread_delay_s(), work) if self.is_alive else future.cancel()
        return future

    def call_exception_handler(self, context):
        if self.is_alive:
            self.kernel.fail(context.get("exception") or AssertionError(context["message"]))

    def get_debug(self):
        return False

    def _resume(self):
        self.kernel.ready += self.held or ()
        self.held = None


def settle(future, outcome=None):
    if not future.done():
        (future.set_exception if isinstance(outcome, Exception) else future.set_result)(outcome)
