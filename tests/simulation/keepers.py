"""The real keeper's loop, with simulated programs below it and a simulated socket to its executor."""

import asyncio
import math
import signal
from types import SimpleNamespace

from armada_py.executor.keeper.handle import Keeper as RealHandle
from armada_py.executor.keeper.loop import Loop
from armada_py.executor.keeper.messages import Welcome
from tests.simulation.kernel import Process, settle

_SOCKET_S = 0.001
_DYING_S = 0.01
_STRAGGLER_S = 2


class Program:
    """A job's process, as the keeper's `Tree` shows it. Its environment says what it does."""

    cpu_s = 0.0
    meter = SimpleNamespace(breached=False, peak_bytes=0)

    def __init__(self, world, keeper, run_id, command):
        self.run_id, self.command, self.host = run_id, command, keeper.process.host
        self.status, self.exited_at, self.gone = None, math.inf, False
        self._world, self._keeper = world, keeper
        self._signals_at = {signal.SIGTERM: math.inf, signal.SIGKILL: math.inf}
        env = command.env
        world.referee.on_start(self)
        self.host.programs.append(self)
        is_straggler = env["ARMADA_ARRAY_INDEX"] == env.get("STRAGGLER")
        takes_s = _STRAGGLER_S if is_straggler else float(env["TAKES_S"])
        world.kernel.after(takes_s, self.end, int(int(env["ARMADA_ATTEMPT"]) <= int(env["FAILS"])))

    def stop(self, term_at, kill_at):
        for number, at in ((signal.SIGTERM, term_at), (signal.SIGKILL, kill_at)):
            if at < self._signals_at[number]:
                self._signals_at[number] = at
                self._keeper.process.call_at(at, self.receive, number)

    def receive(self, number):
        if number == signal.SIGKILL or not self.command.env["IGNORES_TERM"]:
            self._world.kernel.after(_DYING_S, self.end, -number)

    def end(self, status):
        if not self.gone:
            self.status, self.exited_at, self.gone = status, self._keeper.process.time(), True
            self.host.programs.remove(self)
            self._keeper.wake()


class Silence:
    """In place of a run's `Capture`: these programs write nothing."""

    announce_at = math.inf
    received_bytes = 0

    def __init__(self, *_):
        pass

    add = drain = finish = __init__


class _Forest:
    look_at = math.inf

    def __init__(self, world, keeper):
        self._world, self._keeper = world, keeper

    def plant(self, run_id, command, _workdir):
        return Program(self._world, self._keeper, run_id, command), -1, -1

    def reap(self, *_):
        pass

    tend = reap


class _Link:
    """The keeper's end of the socket."""

    backlogged = False
    flush_at = math.inf

    def __init__(self):
        self.peer = self.caller = None
        self.requests = []

    @property
    def attached(self):
        return self.peer is not None and self.peer.is_open

    def accept(self):
        if self.caller is None:
            return False
        self.peer, self.caller = self.caller, None
        return True

    def take_requests(self):
        requests, self.requests = self.requests, []
        return requests

    def send(self, message, may_wait=False):
        if self.attached:
            self.peer.process.after(_SOCKET_S, self.peer.receive, message)

    def flush(self):
        pass

    hang_up = flush


class Keeper(Loop):
    def __init__(self, world, host):
        super().__init__(host.path, -1, None)
        self._selector.close()
        self.process = Process(world.kernel, f"{host.name}'s keeper", host.clock, host)
        self.link = self._link = _Link()
        self._forest, self._selector = _Forest(world, self), self
        self._results = dict(host.saved_results)
        self._timer = None

    @property
    def holds(self):
        return [*self._runs, *self._results, *self._lanes.waiting]

    def wake(self, delay_s=0.0):
        if self._timer:
            self._timer.cancel()
        self._timer = self.process.after(delay_s, self._take_a_turn)

    def select(self, wait_s):
        if wait_s is not None and wait_s < math.inf:
            self.wake(wait_s / self.process.clock.pace)
        return ()

    def crash(self):
        self.process.kill()
        for handle in filter(None, (self.link.peer, self.link.caller)):
            handle.process.after(_SOCKET_S, handle.on_lost)

    def _take_a_turn(self):
        if self._turn():
            self._wait()
        else:
            self.process.host.saved_results = self._results
            self.process.kill()

    def _owns_folder(self):
        return True


class Handle:
    """The executor's end of the socket."""

    has_lanes = True
    start, stop, forget, renew = RealHandle.start, RealHandle.stop, RealHandle.forget, RealHandle.renew

    def __init__(self, keeper, on_report, on_lost):
        self.process = asyncio.get_running_loop()
        self._keeper, self._on_report, self.on_lost = keeper, on_report, on_lost
        self._welcome = self.process.create_future()
        self._early = []
        self._is_closed = False

    @classmethod
    async def connect(cls, _folder, on_report, on_lost):
        keeper = asyncio.get_running_loop().host.running_keeper()
        handle = keeper.link.caller = cls(keeper, on_report, on_lost)
        keeper.wake()
        handle.held = (await handle._welcome).held
        handle.process.call_soon(handle._deliver_early)
        return handle

    @property
    def is_open(self):
        return self.process.is_alive and not self._is_closed

    def receive(self, message):
        if isinstance(message, Welcome):
            settle(self._welcome, message)
        elif self._early is not None:
            self._early.append(message)
        elif self.is_open:
            self._on_report(message)

    def _send(self, request):
        if self.is_open:
            self._keeper.link.requests.append(request)
            self._keeper.wake()

    async def close(self):
        self._is_closed = True
        self._keeper.wake()

    def _deliver_early(self):
        early, self._early = self._early, None
        for message in early:
            self.receive(message)


async def sweep(_folder, run_ids):
    process = asyncio.get_running_loop()
    await process.wait(_DYING_S)
    for program in [each for each in process.host.programs if each.run_id in run_ids]:
        program.end(-signal.SIGKILL)
