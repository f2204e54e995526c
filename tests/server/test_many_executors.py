"""What a server does differently once a cluster has many executors."""

import asyncio
import contextlib

from armada_py import JobSpec
from armada_py.api import calls
from armada_py.api.executor_calls import FollowLeases, Identity, Join, Report
from armada_py.api.folder import DataFolder
from armada_py.events import build
from armada_py.scheduler import waves
from armada_py.server.roles import Role, run_roles
from armada_py.server.settings import Settings
from armada_py.spec.submit import templates
from tests.histories import job_id


async def test_a_runs_end_travels_with_the_next_lease_or_in_time_by_itself(tmp_path, monkeypatch):
    async with run_roles(DataFolder(tmp_path), Settings(port=0), [Role.SERVER, Role.SCHEDULER]) as running:
        api, who = running.api, Identity("worker")
        await asyncio.gather(*(api.call(Join(Identity(f"idle-{number}"), {"memory": 1000})) for number in range(30)))
        await api.call(Join(who, {"cpu": 1000}))

        async def submit(number):
            event = build.submit(job_id(number), next(templates(JobSpec("true"))))
            await api.call(calls.Submit([build.sequence("default", "s", [event], 0).SerializeToString()]))

        async def end(lease):
            await api.call(Report(who, [build.run_succeeded(lease.job_id, lease.run_id).SerializeToString()]))
            await running.vitals.candidate.leader.settle()

        async with contextlib.aclosing(api.stream(FollowLeases(who))) as stream:
            assert (await anext(stream)).is_complete
            await submit(1)
            [first] = (await anext(stream)).leases
            monkeypatch.setattr(waves, "_fitted_s", lambda *_: 1e6)
            coming = asyncio.ensure_future(anext(stream))
            await end(first)
            await submit(2)
            orders = await coming
            assert (orders.ended, [each.job_id for each in orders.leases]) == ([first.run_id], [job_id(2)])
            monkeypatch.undo()
            await end(orders.leases[0])
            last = await anext(stream)
            assert (last.ended, last.leases) == ([orders.leases[0].run_id], [])
