"""Finding the evictions that a pod's status does not show.

A pod that is evicted for passing its own limit on disk, and exits 0 on TERM, says only that it has succeeded. Only an
event tells. To answer for one pod the API server reads all the events of a namespace, so pods share one answer.
"""

import asyncio
import time
from typing import Any, NamedTuple

from armada_py.executor.kubernetes.api import Api

_REST = 4
"""Times as long as the last reading took, to spare an API server that has many events."""
_LONGEST_REST_S = 10


class _Reading(NamedTuple):
    began_s: float
    messages: dict[str, str]
    """By the pod's UID."""


class Evictions:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._turn = asyncio.Lock()
        self._rested_s = 0.0
        self._readings: dict[str, _Reading] = {}

    async def of(self, pod: Any) -> str | None:
        """Why a pod that has ended was evicted, if it was."""
        asked_s, namespace = time.monotonic(), pod.metadata.namespace
        async with self._turn:
            if namespace not in self._readings or self._readings[namespace].began_s <= asked_s:
                self._readings[namespace] = await self._read(namespace)
            return self._readings[namespace].messages.get(pod.metadata.uid)

    async def _read(self, namespace: str) -> _Reading:
        await asyncio.sleep(self._rested_s - time.monotonic())
        began_s = time.monotonic()
        events = await self._api.events(namespace, "reason=Evicted")
        now_s = time.monotonic()
        self._rested_s = now_s + min(_REST * (now_s - began_s), _LONGEST_REST_S)
        return _Reading(began_s, {each.involvedObject.uid: each.message for each in events})
