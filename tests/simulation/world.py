"""One seed's cluster, and its life: faults, then calm, then the audit."""

import contextlib
import functools
import hashlib
import os
import random
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import msgspec

from armada_py import logs
from armada_py.api.executor_calls import Identity
from armada_py.events import EventSequence, pb
from armada_py.executor import runs, settings
from armada_py.executor.keeper import loop
from armada_py.executor.machine import Machine
from armada_py.log import follower
from armada_py.policy import ahead
from armada_py.policy.config import SchedulerConfig
from armada_py.scheduler import candidate
from armada_py.server import roles, service
from armada_py.server.roles import Role
from armada_py.views import backlog
from armada_py.views.projection import installed_projections
from tests.simulation import keepers
from tests.simulation.audit import audit
from tests.simulation.broker import Broker
from tests.simulation.faults import strike
from tests.simulation.hosts import Host
from tests.simulation.kernel import Kernel
from tests.simulation.network import Network
from tests.simulation.referee import SECRET, Referee
from tests.simulation.storage import Backends, Database
from tests.simulation.users import CLASSES, Users
from tests.simulation.weather import Weather

_STORM_S = 14
_PATIENCE_S = 400
_QUIET_S = 4
_SERVER, _SCHEDULER, _INGESTER, _EXECUTOR, _UP = *((role,) for role in Role), tuple(Role)
_LAYOUTS = (
    [_EXECUTOR, _EXECUTOR, _SERVER, _SCHEDULER, _SCHEDULER, _INGESTER],
    [_EXECUTOR, _EXECUTOR, _SERVER, _SERVER, _SCHEDULER, _SCHEDULER, _INGESTER, _INGESTER],
    [_UP, _SCHEDULER, _EXECUTOR],
    [_UP, _UP],
    [_UP],
)

_projections = functools.cache(lambda: installed_projections(["jobs", "runs", "job_sets", "events"]))


class SeedError(AssertionError):
    """Its cause is what went wrong."""


def simulate(seed, trace=None):
    """Returns the world as it ended. `trace` is called with the time, the process and all that happens."""
    with tempfile.TemporaryDirectory() as folder:
        world = World(seed, Path(folder), trace)
        try:
            with world.in_place_of_the_real_one():
                world.kernel.run(world.live())
        except Exception as error:
            advice = f"Run it again with `python -m tests.simulation {seed} --trace`"
            raise SeedError(f"seed {seed}: {type(error).__name__}: {error}\n{advice}") from error
        finally:
            world.database.destroy()
    return world


class World:
    def __init__(self, seed, path, trace):
        self.rng = rng = random.Random(seed)
        self.path, self._trace = path, trace
        self.seen = Counter()
        self.kernel = Kernel()
        self.weather = Weather(self.kernel, rng, self.note)
        partitions = rng.choice([1, 2, 3, 3])
        self.referee = Referee(self.kernel, partitions, self.note)
        self.broker = Broker(partitions, self.referee.on_stored)
        self.database = Database(lambda: self.weather.brings("a failed commit"))
        self.projections = _projections()
        self.network = Network(self)
        self.terms_s = rng.choice([[5], [5], [8], [4, 8]])
        """A scheduler takes one of these lease terms each time that it starts."""
        config = {
            "priority_classes": CLASSES,
            "retention_s": rng.choice([60, 86400, 86400]),
            "usage_half_life_s": rng.choice([None, None, 2]),
            "rate_limit": rng.choice([None] * 4 + [{"jobs_per_s": 2, "burst": 3}]),
        }
        self.config = msgspec.convert(config, SchedulerConfig)
        self.burst_chance = rng.choice([0, 0, 0.1, 0.8])
        self.has_standing_work = seed % 4 == 3
        self.latest_skew_s = 0
        self.hosts = [
            Host(self, f"{'up' if each == _UP else each[0]}-{number}", each, is_large=number == 0)
            for number, each in enumerate(rng.choice(_LAYOUTS))
        ]

    def note(self, what, **details):
        self.seen[what] += 1
        if self._trace:
            self._trace(self.kernel.now_s, self.kernel.current.name, what, details)

    def outage_s(self):
        """Too short to notice, about as long as an election or a lease, or longer than both."""
        return self.rng.choice([0.2, 0.7, 1, 1.4]) * self.rng.uniform(0.7, 1.3) * max(self.terms_s)

    def digest(self):
        """Of the log. The order of a map's entries on the wire differs between processes, and means nothing."""
        digest = hashlib.sha256()
        for message in self.broker.messages:
            payload = message.payload
            if not payload.startswith(b"\xff"):
                payload = EventSequence.FromString(payload).SerializeToString(deterministic=True)
            digest.update(repr((message.partition, payload)).encode())
        return digest.hexdigest()

    @contextlib.contextmanager
    def in_place_of_the_real_one(self):
        """All that the roles are given in place of clocks, chance, files, sockets and other programs."""
        kernel, rng = self.kernel, self.rng
        stand_ins = [
            (time, "monotonic", kernel.monotonic),
            (time, "time_ns", kernel.time_ns),
            (os, "urandom", rng.randbytes),
            (os, "environ", {"ARMADA_TOKEN": SECRET}),
            (candidate, "random", rng),
            (logs, "_write", lambda _level, event, fields: self.note(event, **fields)),
            (service, "owner_name", lambda: "ann"),
            (settings, "detect", lambda: Machine(1000, 1 << 30, [])),
            (roles, "Backends", functools.partial(Backends, self)),
            (roles, "serve_grpc", self.network.serve),
            (roles, "installed_projections", lambda _names: self.projections),
            (roles, "claim", lambda path, name: contextlib.nullcontext((path, Identity(name, f"of {name}")))),
            (runs, "Keeper", keepers.Handle),
            (runs, "sweep", keepers.sweep),
            (loop, "Link", keepers.Silence),
            (loop, "Forest", keepers.Silence),
            (loop, "Capture", keepers.Silence),
            (loop, "OutputWriter", keepers.Silence),
            # With so few jobs, the real limits would never be reached.
            (ahead, "KEPT_BACK", 1),
            (follower, "_MIN_CHANGES_PER_SNAPSHOT", 40),
            (backlog, "MAX_SIZE", rng.choice([12, backlog.MAX_SIZE])),
        ]
        with contextlib.ExitStack() as stack:
            for stand_in in stand_ins:
                stack.enter_context(mock.patch.object(*stand_in))
            yield

    async def live(self):
        kernel, users, desk = self.kernel, Users(self), Host(self, "users")
        for host in self.hosts:
            host.start()
        work = desk.new_process().create_task(users.work(_STORM_S))
        await strike(self, _STORM_S)
        await kernel.outside.wait(max(_STORM_S - kernel.now_s, 0))
        self._calm([desk, *self.hosts])
        quiet_s, length, opening = 0, 0, None
        while quiet_s < _QUIET_S or self._unfinished(work):
            await kernel.outside.wait(0.5)
            if work.done():
                work.result()
            if self.referee.state.control.cordons and (not opening or (opening.done() and not opening.result())):
                opening = desk.process.create_task(users.uncordon())
            unfinished = self._unfinished(work)
            quiet_s = 0 if unfinished or length != len(self.broker.messages) else quiet_s + 0.5
            length = len(self.broker.messages)
            rule, detail = ("progress", unfinished) if unfinished else ("invariant 4", "an idle system keeps writing")
            self.referee.require(kernel.now_s < _STORM_S + _PATIENCE_S, rule, detail)
        await audit(self)

    def _calm(self, hosts):
        """Clocks are set forward, since what a fast one has put off would otherwise take hours to come due."""
        self.note("calm")
        self.weather.is_calm = True
        for host in hosts:
            host.clock.skew_s = self.latest_skew_s

    def _unfinished(self, work):
        state, hosts = self.referee.state, self.hosts
        if live := [f"{job.id} ({job.state})" for each in state.partitions for job in each.jobs.values()]:
            return f"jobs have not ended: {', '.join(live)}"
        if not work.done() or self.broker.on_their_way:
            return "a user is still waiting for an answer"
        if busy := [each.name for each in hosts if each.programs or not each.is_serving or self.weather.has_cut(each)]:
            return f"hosts have not come to rest: {busy}"
        if away := [each.id for each in state.control.executors.values() if each.status != pb.EXECUTOR_READY]:
            return f"executors are not ready: {away}"
        if sum(host.leads for host in hosts) != 1:
            return "there is not one leader"
        if behind := [
            each.name for each in hosts if (own := each.vitals.follower) and own.state.positions != state.positions
        ]:
            return f"hosts have not read the log: {behind}"
        [(written,)] = self.database.query("SELECT sum(ordinal) FROM positions")
        return "" if written == len(self.broker.messages) * len(self.projections) else "the views are behind the log"
