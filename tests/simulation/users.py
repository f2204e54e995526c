"""What users and operators ask of the cluster while the faults last. Like our clients, they repeat what fails."""

import asyncio
import contextlib
import functools

from armada_py.api import calls
from armada_py.errors import InvalidInputError, NotFoundError, UnavailableError
from armada_py.events import build
from armada_py.events.batching import records_of
from armada_py.events.message import CONTROL_PARTITION, Record
from armada_py.log.retrying import persistently
from armada_py.server.roles import Role
from armada_py.supervision import bare_errors
from tests.histories import JOB_SETS, submits
from tests.simulation.broker import FaultyLog
from tests.simulation.standing import Standing

CLASSES = {"high": {"priority": 2000}, "low": {"priority": 10, "preemptible": True}}


class Users:
    def __init__(self, world):
        self._world, self._rng, self._referee = world, world.rng, world.referee
        self._queues = ["default"]
        self._next_number = 1
        self._homes = {}
        """The queue and job set of each job that has been acknowledged."""
        self._executors = [host.name for host in world.hosts if Role.EXECUTOR in host.roles]

    async def work(self, duration_s):
        rng = self._rng
        deeds = [self._submit] * 12 + [self._steer] * 3 + [self._new_queue, self._operate, self._write_rubbish]
        while "high" not in self._referee.state.control.config_json:  # noqa: ASYNC110 - until a scheduler has led
            await asyncio.sleep(0.2)
        with bare_errors():
            async with asyncio.TaskGroup() as group:
                if self._world.has_standing_work:
                    group.create_task(Standing(self._world, self._call).work(duration_s))
                for _ in range(count := rng.randint(6, 14)):
                    group.create_task(rng.choice(deeds)())
                    await asyncio.sleep(rng.uniform(0, 1.4 * duration_s / count))

    async def uncordon(self):
        for name in list(self._referee.state.control.cordons):
            with contextlib.suppress(NotFoundError):
                await self._call(calls.CordonExecutor(name, cordoned=False))

    def _call(self, request):
        return persistently("call", functools.partial(self._world.network.call, request))

    async def _append(self, records):
        await persistently("append", functools.partial(FaultyLog(self._world).append, records))

    def _spec(self):
        rng = self._rng
        if rng.random() < self._world.burst_chance:  # Short enough to be leased ahead, but for one.
            env = {"TAKES_S": "0.01", "FAILS": "0", "IGNORES_TERM": "", "STRAGGLER": str(rng.randrange(16))}
            return {"env": env, "workdir": "/", "priority_class": None, "array": 12}
        takes_s = rng.choice([0.01, 0.5, 2, 4, 8, 14])
        spec = {
            "env": {"TAKES_S": str(takes_s), "FAILS": rng.choice("00012"), "IGNORES_TERM": rng.choice(["", "yes"])},
            "workdir": "/",
            "cpu": rng.choice([1, 1, 2]),
            "priority_class": rng.choice([None, "high", "low", "low"]),
            "requeue_if_preempted": rng.random() < 0.7,
            **rng.choice([{}, {}, {"retries": 1}, {"retries": 2, "retry_delay": 1}]),
            **rng.choice([{}] * 3 + [{"gpu": 1}, {"timeout": 3}, {"lifetime": 10}]),
        }
        kinds = [{}, {"array": 3}, {"array": 3, "max_parallel": 2}, {"gang": 2}, {"gang": 3, "cpu": 1}]
        kinds += [{"at_most_once": True, "retries": 0, "retry_delay": None, "requeue_if_preempted": False}]
        kinds += [{"concurrency_safe": True}, {"client_id": "nightly"}]
        if self._homes and rng.random() < 0.25:
            spec[rng.choice(["after", "after", "after_failure", "after_any"])] = rng.choice(list(self._homes))
        return spec | rng.choice(kinds)

    async def _submit(self, queue=None):
        rng, referee, spec = self._rng, self._referee, self._spec()
        events = submits(self._next_number, **spec)
        self._next_number += len(events)
        home = queue or rng.choice(self._queues), rng.choice(JOB_SETS)
        job_ids = [event.submitJob.job_id for event in events]
        referee.specs.update(dict.fromkeys(job_ids, spec))
        sequence, originals = build.sequence(*home, events, self._world.kernel.time_ns(), "ann"), {}
        with referee.expecting_to_find():
            if queue or rng.random() < 0.15:  # As a `Submitter` does.
                await self._append(records_of([sequence], len(referee.state.partitions)))
                may_be_too_old = True
            else:
                horizons = referee.horizons
                originals = await self._call(calls.Submit([sequence.SerializeToString()]))
                may_be_too_old = horizons != referee.horizons
            for job_id in job_ids:
                referee.on_acknowledged(originals.get(job_id, job_id), may_be_too_old)
            self._homes.update((job_id, home) for job_id in job_ids if job_id not in originals)
            await self._call(calls.GetJob(originals.get(job_ids[0], job_ids[0])))

    async def _new_queue(self):
        """A job follows at once, and the leader is made to read of it first."""
        name = f"queue-{len(self._queues)}"
        for host in self._world.hosts:
            if host.leads and not self._world.weather.is_calm:
                self._world.weather.cut(host, CONTROL_PARTITION, self._rng.random())
        await self._call(calls.PutQueue(name, priority_factor=self._rng.choice([1, 3])))
        self._queues.append(name)
        await self._submit(name)

    async def _steer(self):
        if self._homes:
            job_id = self._rng.choice(list(self._homes)[-6:])
            requests = [calls.Cancel([job_id]), calls.Preempt([job_id]), calls.Reprioritize([job_id], 5)]
            if "client_id" not in self._referee.specs[job_id]:  # A duplicate makes no job set.
                requests.append(calls.CancelJobSet(*self._homes[job_id]))
            request = self._rng.choice(requests)
            self._referee.requests.append(request)
            with self._referee.expecting_to_find():
                await self._call(request)

    async def _operate(self):
        name = self._rng.choice(self._executors)
        with contextlib.suppress(NotFoundError, InvalidInputError, UnavailableError):
            if self._rng.random() < 0.5:
                self._world.note("a removal")
                await self._world.network.call(calls.RemoveExecutor(name, force=True))
                return
            self._world.note("a drain")
            async with contextlib.aclosing(self._world.network.stream(calls.DrainExecutor(name, True))) as counts:
                async for _ in counts:
                    pass

    async def _write_rubbish(self):
        await self._append([Record(self._rng.randrange(len(self._referee.state.partitions)), b"\xff rubbish")])
