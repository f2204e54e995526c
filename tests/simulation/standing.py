"""A service and some deployments, whose jobs the scheduler itself submits while the faults last."""

import asyncio
import contextlib
from collections import Counter

from armada_py import JobSpec, Role, ServiceSpec
from armada_py.api import workload_calls
from armada_py.client import workloads
from armada_py.errors import InvalidInputError, NotFoundError
from armada_py.spec.deployments import STRATEGIES, deployment_message

_SERVICE = "web"
_FOR_EVER_S = 10**6


class Standing:
    def __init__(self, world, call):
        self._world, self._rng, self._referee, self._call = world, world.rng, world.referee, call
        self._deployed = {}
        """How many jobs each deployment was said to have."""

    async def work(self, duration_s):
        for number in range(count := self._rng.randint(3, 6)):
            with contextlib.suppress(InvalidInputError, NotFoundError):  # There may be no node, or no service, yet.
                await self._rng.choice([self._apply, self._apply, self._scale, self._deploy])(number)
            await asyncio.sleep(self._rng.uniform(0, 2 * duration_s / count))
        while not (self._world.weather.is_calm and self._referee.state.control.executors):  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        await self._come_to_rest()
        await self._call(workload_calls.DeleteService(_SERVICE))
        made = Counter(job.job_set.name for job in self._referee.jobs.values() if job.shape.terms.node)
        self._referee.require(made == +Counter(self._deployed), "outcomes", f"{self._deployed} made the jobs {made}")

    async def _come_to_rest(self):
        """A good version ends with just its replicas running, whatever came before it."""
        while True:
            with contextlib.suppress(InvalidInputError):
                await self._apply("last", takes_s=_FOR_EVER_S, count=3)
                break
            await asyncio.sleep(0.5)
        while not await self._is_ready():  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        self._world.note("a service that is ready")

    async def _is_ready(self):
        info = await self._call(workload_calls.GetService(_SERVICE))
        return info.status == "ready" and self._versions_running() == ["last"] * 3

    def _versions_running(self):
        envs = (program.command.env for host in self._world.hosts for program in host.programs)
        return [env["VERSION"] for env in envs if "ARMADA_SERVICE" in env]

    async def _apply(self, version, takes_s=None, count=None):
        rng = self._rng
        job = _job(takes_s or rng.choice([_FOR_EVER_S, _FOR_EVER_S, 0.5, 4]), version)
        roles = {"main": Role(job, count or rng.randint(1, 3))}
        await self._call(workloads.applying(ServiceSpec(_SERVICE, roles, min_health_capacity=rng.choice([50, 100]))))

    async def _scale(self, _):
        await self._call(workloads.scaling(_SERVICE, self._rng.randrange(4), None))

    async def _deploy(self, number):
        rng, name = self._rng, f"deployment-{number}"
        request = deployment_message(name, _job(0.5, number), rng.randint(1, 3), rng.choice(STRATEGIES), 0, "default")
        self._deployed[name] = len((await self._call(workloads.deploying(request))).job_ids)
        self._world.note("a deployment")


def _job(takes_s, version):
    """It takes no CPU, so a replica keeps no other job from ending."""
    env = {"TAKES_S": str(takes_s), "FAILS": "0", "IGNORES_TERM": "", "VERSION": str(version)}
    return JobSpec("true", cpu=0, memory="1Mi", env=env, workdir="/")
