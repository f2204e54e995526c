"""A machine that runs some of the real roles, and starts them again whenever they end."""

import asyncio
import signal

import msgspec

from armada_py.errors import UnavailableError
from armada_py.executor.settings import ExecutorSettings
from armada_py.server.roles import Role, run_remote_executor, run_roles
from armada_py.server.settings import Settings
from armada_py.server.vitals import Vitals
from tests.simulation.keepers import Keeper
from tests.simulation.kernel import MAX_DRIFT, Clock, Process, settle
from tests.simulation.storage import Folder, Snapshots
from tests.simulation.weather import Link


class Host:
    def __init__(self, world, name, roles=(), *, is_large=False):
        """Any job fits on one that `is_large`."""
        rng = world.rng
        self._world, self.name, self.roles = world, name, roles
        self.clock = Clock(rng.uniform(1, 1e5), 1 + rng.uniform(-MAX_DRIFT, MAX_DRIFT))
        self.path = world.path / name
        self.snapshots = Snapshots(world.note)
        self.programs = []
        self.saved_results = {}
        self.keeper = self.process = self.vitals = self._stop = None
        self._spared_until_s = 0
        self._offer = ExecutorSettings(
            name,
            cpus="4" if is_large else rng.choice(["2", "3"]),
            gpus=3 if is_large else rng.choice([0, 1]),
            resources={"ephemeral-storage": "1Gi"},
            address=name,
            storage={},
        )

    @property
    def may_be_harmed(self):
        return bool(self.roles) and self._world.kernel.now_s >= self._spared_until_s

    @property
    def is_serving(self):
        return self.process.is_alive and self.process.held is None and not self.vitals.phase

    @property
    def leads(self):
        return bool(self.process.is_alive and self.vitals.candidate and self.vitals.candidate.leader)

    def new_process(self):
        process = self.process = Process(self._world.kernel, self.name, self.clock, self)
        process.thread_delay_s = lambda: self._world.weather.delay_s(self, Link.DATABASE)
        return process

    def start(self):
        self.vitals = Vitals(list(self.roles))
        self._stop = self.new_process().create_future()
        self.process.create_task(self._main()).add_done_callback(self._on_exit)

    def terminate(self):
        settle(self._stop)

    def running_keeper(self):
        if not (self.keeper and self.keeper.process.is_alive):
            self.keeper = Keeper(self._world, self)
        return self.keeper

    def kill_keeper(self):
        """With its executor away as well, nothing would enforce leases. The manual names that limit."""
        if self.keeper and self.is_serving and not self._stop.done():
            self._spared_until_s = self._world.kernel.now_s + 1
            self.keeper.crash()

    def lose_power(self):
        self.process.kill()
        if self.keeper:
            self.keeper.process.kill()
        for program in list(self.programs):
            program.end(-signal.SIGKILL)

    async def _main(self):
        world, folder = self._world, Folder(self.path)
        scheduler = msgspec.structs.replace(world.config, lease_timeout_s=world.rng.choice(world.terms_s))
        settings = Settings(scheduler=scheduler, executor=self._offer)
        if self.roles == (Role.EXECUTOR,):
            roles = run_remote_executor(world.network, folder, settings, self.vitals)
        else:
            roles = run_roles(folder, settings, self.roles, vitals=self.vitals)
        async with roles as running:
            dismissed = asyncio.create_task(running.dismissed.wait())
            await asyncio.wait([self._stop, dismissed], return_when=asyncio.FIRST_COMPLETED)

    def _on_exit(self, task):
        """A start may fail for want of a service. Once the roles are up, no fault may end them."""
        world = self._world
        error = None if task.cancelled() else task.exception()
        if error and self.process.is_alive:
            world.note("a failed start", host=self.name, cause=str(error))
            if self.vitals.phase != "starting" or not isinstance(error, UnavailableError):
                world.kernel.fail(error)
        self.process.kill()
        if self.keeper:
            self.keeper.wake()
        is_quick = error or world.weather.is_calm or world.rng.random() < 0.5
        world.kernel.after(world.rng.uniform(0.1, 0.6) if is_quick else world.outage_s(), self.start)
