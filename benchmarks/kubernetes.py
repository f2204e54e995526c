"""Leases becoming pods, against a bare client that creates the same pods on the same API server.

The API server is real, with etcd in memory and 1,000 Node objects that have no kubelet. Each turn starts a server and
`armada executor --kubernetes`, queues 1,000 jobs and uncordons their queue. It is timed from the first lease to the
last `pending` event, which follows the pod's creation. Meanwhile the executor also watches every pod and reports on
every run, and the scheduler, the views and the API server share the cores. The bare client then posts the pods of that
turn, already encoded as protobuf, with no executor running. Both have 32 requests under way at once. Of three turns,
the one with the median ratio is reported.
"""

import asyncio
import contextlib
import json
import os
import time
import uuid
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

import aiohttp

from armada_py import Client, JobSpec
from armada_py.executor.kubernetes import wire
from armada_py.executor.kubernetes.access import find_access
from armada_py.executor.kubernetes.api import REQUESTS_AT_ONCE
from armada_py.executor.kubernetes.wire import NAMESPACE, NODE, POD, Kind
from benchmarks.commands import daemon, new_cluster
from benchmarks.report import Result, main, scaled

NEEDS = ("kubernetes",)

_NODES = 1000
_PODS = 1000
_TURNS = 3
_POLL_S = 0.5
_PATIENCE_S = 120


def measure(scale: float) -> Iterator[Result]:
    nodes, pods, name = scaled(_NODES, scale), scaled(_PODS, scale, least=4), f"benchmark-{uuid.uuid4().hex[:8]}"
    turns = []
    try:
        asyncio.run(_post(NAMESPACE, [NAMESPACE.one(metadata={"name": name})]))
        asyncio.run(_post(NODE, [_node(name, number) for number in range(nodes)]))
        for _ in range(_TURNS if scale >= 0.01 else 1):
            ours_s = _through_leases(name, pods)
            made = asyncio.run(_take(POD, name, name))
            assert len(made) == pods
            turns.append((pods / ours_s, pods / asyncio.run(_post(POD, list(map(_as_new, made))))))
            asyncio.run(_take(POD, name, name))
    finally:
        asyncio.run(_take(POD, name, name))
        asyncio.run(_take(NODE, "", name))
    ours, bare = sorted(turns, key=lambda turn: turn[0] / turn[1])[len(turns) // 2]
    spread, bare_spread = ((min(rates), max(rates)) for rates in zip(*turns, strict=True))
    yield Result(
        f"leases to pods, {nodes:,} nodes",
        ours,
        "pods/s",
        baseline=("bare client", bare),
        at_least=0.5,
        spread=spread,
        baseline_spread=bare_spread,
    )


def _through_leases(name: str, pods: int) -> float:
    mark = {name: "yes"}
    spec = JobSpec(
        "true",
        image="busybox",
        memory="1Gi",
        namespace=name,
        tolerations=[name],
        array=pods,
        labels=mark,
        node_selector=mark,
    )
    with new_cluster(0) as (client, data), daemon("executor", data, "--kubernetes", "--url", _url_in(data)):
        client.create_queue(name, cordoned=True)
        client.submit_many([spec], queue=name, job_set=name)[-1].why()  # By now the scheduler has accepted them all.
        client.update_queue(name, cordoned=False)
        _until_pending(client, name)
        events = list(client.events(name, name))
    leased, pending = (
        [each.time for each in events if each.event == kind and each.time] for kind in ("leased", "pending")
    )
    assert len(leased) == len(pending) == pods
    return (max(pending) - min(leased)).total_seconds()


def _url_in(data: Path) -> str:
    return str(json.loads((data / "server.json").read_bytes())["url"])


def _until_pending(client: Client, queue: str) -> None:
    deadline_s = time.monotonic() + _PATIENCE_S
    while client.jobs(queue=queue, state=["queued", "leased"], limit=1):
        assert time.monotonic() < deadline_s, "the jobs have not all become pods"
        time.sleep(_POLL_S)


def _node(name: str, number: int) -> Any:
    """Its taint keeps others' jobs away."""
    amounts = {"cpu": {"string": "64"}, "memory": {"string": "256Gi"}, "pods": {"string": "110"}}
    return NODE.one(
        metadata={"name": f"{name}-{number}", "labels": {name: "yes", "zone": f"zone-{number % 3}"}},
        spec={"taints": [{"key": name, "effect": "NoSchedule"}]},
        status={"capacity": amounts, "allocatable": amounts, "conditions": [{"type": "Ready", "status": "True"}]},
    )


def _as_new(stored: Any) -> Any:
    own = {field: getattr(stored.metadata, field) for field in ("name", "namespace", "labels", "annotations")}
    return POD.one(metadata=own, spec=stored.spec)


async def _post(kind: Kind, values: list[Any]) -> float:
    """Returns how many seconds it took."""
    bodies = iter([wire.encode(kind.version, kind.name, value) for value in values])
    path = kind.path(values[0].metadata.namespace)

    async def post_some(session: aiohttp.ClientSession) -> None:
        for body in bodies:
            async with session.post(path, data=body) as response:
                await response.read()

    async with _session() as session:
        began_s = time.perf_counter()
        await asyncio.gather(*(post_some(session) for _ in range(REQUESTS_AT_ONCE)))
        return time.perf_counter() - began_s


async def _take(kind: Kind, namespace: str, label: str) -> list[Any]:
    """Deletes those with the label, and returns them."""

    async def delete_some(session: aiohttp.ClientSession) -> None:
        for each in left:
            async with session.delete(kind.path(namespace, each.metadata.name), params={"gracePeriodSeconds": 0}):
                pass

    async with _session() as session:
        async with session.get(kind.path(namespace), params={"labelSelector": label}) as response:
            found = list(wire.decode(kind.many, await response.read()).items)
        left = iter(found)
        await asyncio.gather(*(delete_some(session) for _ in range(REQUESTS_AT_ONCE)))
    return found


@contextlib.asynccontextmanager
async def _session() -> AsyncIterator[aiohttp.ClientSession]:
    access = await find_access(None)
    assert access.url == os.environ["KUBERNETES_URL"], "KUBECONFIG is not the rig's"
    headers = {"Authorization": access.authorization, "Accept": wire.MEDIA_TYPE, "Content-Type": wire.MEDIA_TYPE}
    connector = aiohttp.TCPConnector(ssl=access.tls)
    async with aiohttp.ClientSession(
        access.url, headers=headers, connector=connector, raise_for_status=True
    ) as session:
        yield session


if __name__ == "__main__":
    main(measure)
