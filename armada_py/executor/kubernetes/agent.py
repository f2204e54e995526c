"""The agent of a Kubernetes cluster: who it is, and how it joins."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import msgspec

from armada_py import logs
from armada_py.api import calls
from armada_py.api.executor_calls import GetLogId, Identity, Join
from armada_py.errors import AuthenticationError, InvalidInputError, UnavailableError
from armada_py.executor.agent import Agent
from armada_py.executor.backend import Backend
from armada_py.executor.kubernetes.access import find_access
from armada_py.executor.kubernetes.api import Api, RefusedError
from armada_py.executor.kubernetes.pods import Pods
from armada_py.executor.kubernetes.wire import NAMESPACE
from armada_py.executor.settings import ExecutorSettings
from armada_py.spec.kubernetes import KubernetesSettings

_FIRST_ANSWER_S = 20


@contextlib.asynccontextmanager
async def open_agent(
    server: calls.Api, folder: Path, settings: ExecutorSettings, own: KubernetesSettings
) -> AsyncIterator[Agent]:
    """Its identity is the cluster's and not a folder's, so that one that is started anywhere takes over at once."""
    async with contextlib.aclosing(Api(await find_access(own.context), own.context)) as api:
        instance = await _cluster_id(api)
        who = Identity(settings.name or f"kubernetes-{instance[:4]}", instance)
        yield _ClusterAgent(server, who, folder, settings, api, own)


class _ClusterAgent(Agent):
    def __init__(
        self,
        server: calls.Api,
        who: Identity,
        folder: Path,
        settings: ExecutorSettings,
        api: Api,
        own: KubernetesSettings,
    ) -> None:
        self._cluster, self._own, self._pool = api, own, settings.pool
        super().__init__(server, who, folder, msgspec.structs.replace(settings, cpus="0"))  # Not its own machine.

    @property
    def problem(self) -> str:
        return self._pods.problem or super().problem

    async def join(self) -> None:
        nodes = await self._pods.survey(await self._api.call(GetLogId(self.who)))
        self._join = Join(self.who, {}, self._pool, nodes=nodes, kubernetes=True)
        await super().join()
        logs.info("offering a cluster", executor=self.who.name, api_server=self._cluster.url)

    def _backend(self, folder: Path, settings: ExecutorSettings, on_output: Callable[[str], None] | None) -> Backend:
        self._pods = Pods(self._cluster, self._api, self.who, settings, self._own, self._outbox, self._may_launch)
        return self._pods


async def _cluster_id(api: Api) -> str:
    """A cluster has no id but that of its first namespace."""
    asking = asyncio.ensure_future(api.get(NAMESPACE, "", "kube-system"))
    try:
        for _ in range(_FIRST_ANSWER_S):
            if (await asyncio.wait([asking], timeout=1))[0]:
                if not asking.result():
                    raise InvalidInputError(
                        f"{api.url} is not a Kubernetes API server: it has no namespace kube-system"
                    )
                return str(asking.result().metadata.uid)
            if api.is_unauthorized:
                raise AuthenticationError(f"the Kubernetes API server at {api.url} does not accept these credentials")
    except RefusedError as error:
        raise InvalidInputError(f"Kubernetes refused this executor: {error}") from None
    finally:
        asking.cancel()
    raise UnavailableError(api.problem or f"the Kubernetes API server at {api.url} does not answer")
