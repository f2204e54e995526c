"""What every run of a Kubernetes executor works with."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec

from armada_py import logs
from armada_py.executor.kubernetes.api import Api, RefusedError
from armada_py.executor.kubernetes.evictions import Evictions
from armada_py.executor.kubernetes.nodes import Nodes
from armada_py.executor.kubernetes.output import Outputs
from armada_py.executor.reports import Outbox
from armada_py.spec.kubernetes import KubernetesSettings

T = TypeVar("T")

_LONGEST_PAUSE_S = 60


class Shared(msgspec.Struct, frozen=True):
    api: Api
    nodes: Nodes
    outputs: Outputs
    evictions: Evictions
    outbox: Outbox
    settings: KubernetesSettings
    labels: dict[str, str]
    """Those that mark a pod as this executor's."""
    may_launch: Callable[[], bool]


async def insisting(what: str, attempt: Callable[[], Awaitable[T]]) -> T:
    """For a request that there is no doing without. A refusal lasts until someone mends a role or a webhook."""
    pause_s = 1
    while True:
        try:
            return await attempt()
        except RefusedError as error:
            if pause_s == 1:
                logs.warning(f"cannot {what}; trying until it works", cause=str(error))
        await asyncio.sleep(pause_s)
        pause_s = min(pause_s * 2, _LONGEST_PAUSE_S)
