"""What 500 idle watchers cost: jobs that do nothing, end to end, with them and without them.

Each watcher has a connection of its own, and a job set of its own whose one job stays queued. They take turns to be an
event stream over gRPC, one over REST, and a wait by our client. After each run their jobs are cancelled, and every one
must hear of it. Five runs of 2,000 jobs with them alternate with five without, and the pair with the median ratio is
reported.
"""

import asyncio
import contextlib
import itertools
import resource
import socket
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from pathlib import Path

from armada_client.armada import event_pb2
from grpc.aio import UnaryStreamMultiCallable

from armada_py import Client, JobSpec
from armada_py.api import calls
from armada_py.client.remote import RemoteApi, Target
from armada_py.client.submitting import Submission, requests_for, submit
from benchmarks.commands import daemon
from benchmarks.report import Result, main, scaled
from benchmarks.throughput import rate_of_jobs

_QUEUE = "parked"
_OPEN_FILES = 2048
_PATIENCE_S = 120

Watch = AsyncGenerator[None]
"""Yields once when it is waiting, and once when its job has been cancelled."""


def measure(scale: float) -> Iterator[Result]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(_OPEN_FILES, hard)), hard))
    with socket.create_server(("127.0.0.1", 0)) as free:
        http_port = free.getsockname()[1]
    watchers = scaled(500, scale, least=3)
    with tempfile.TemporaryDirectory(prefix="armada-benchmark-") as scratch:
        data = Path(scratch, "data")
        with (
            daemon("up", data, "--port", "0", "--http-port", str(http_port), "--cpus", "2"),
            Client(data=data) as client,
        ):
            pairs = asyncio.run(_Runs(client, Target(None, None, data), http_port).pairs(watchers, scale))
    watched, alone = sorted(pairs, key=lambda pair: pair[0] / pair[1])[len(pairs) // 2]
    yield Result(
        f"`true` jobs end to end, with {watchers} idle watchers",
        watched,
        "jobs/s",
        baseline=("with none", alone),
        at_least=0.9,
    )


class _Runs:
    def __init__(self, client: Client, target: Target, http_port: int) -> None:
        self._client = client
        self._target = target
        self._http_port = http_port
        self._address, self._token = target.resolve()
        self._names = (f"set-{number}" for number in itertools.count())

    async def pairs(self, watchers: int, scale: float) -> list[tuple[float, float]]:
        self._client.create_queue(_QUEUE, cordoned=True)
        await self._rate(scaled(100, scale))
        pairs = []
        for run in range(scaled(5, scale)):
            rates = {}
            for is_watched in (True, False) if run % 2 else (False, True):
                async with self._parked(watchers, is_watched):
                    rates[is_watched] = await self._rate(scaled(2000, scale))
            pairs.append((rates[True], rates[False]))
        return pairs

    async def _rate(self, jobs: int) -> float:
        return await asyncio.to_thread(rate_of_jobs, self._client, next(self._names), jobs)

    @contextlib.asynccontextmanager
    async def _parked(self, count: int, is_watched: bool) -> AsyncIterator[None]:
        """The jobs are parked for the baseline too, so that only the watchers differ."""
        kinds = itertools.cycle([self._over_grpc, self._over_rest, self._by_our_client]) if is_watched else ()
        job_sets = list(itertools.islice(self._names, count))
        requests = requests_for([Submission(_QUEUE, each, [JobSpec("true")]) for each in job_sets])
        async with contextlib.aclosing(RemoteApi(self._target)) as api:
            job_ids = [job_id async for some in submit(api, requests) for job_id in some]
        watches = [watch(*about) for watch, *about in zip(kinds, job_sets, job_ids, strict=False)]
        await _advance(watches)
        yield
        self._client.cancel(job_ids)
        await _advance(watches)
        await asyncio.gather(*(watch.aclose() for watch in watches))

    async def _over_grpc(self, job_set: str, _job_id: str) -> Watch:
        async with await self._target.channel(self._address) as channel:
            request = event_pb2.JobSetRequest(queue=_QUEUE, id=job_set, watch=True).SerializeToString()
            watch: UnaryStreamMultiCallable[bytes, bytes] = channel.unary_stream("/api.Event/GetJobSetEvents")
            async for data in watch(request, metadata=[("authorization", f"Bearer {self._token}")]):
                if event_pb2.EventStreamMessage.FromString(data).message.WhichOneof("events") in (
                    "queued",
                    "cancelled",
                ):
                    yield

    async def _over_rest(self, job_set: str, _job_id: str) -> Watch:
        reader, writer = await asyncio.open_connection("127.0.0.1", self._http_port)
        with contextlib.closing(writer):
            body = '{"watch": true}'
            headers = f"Host: localhost\r\nAuthorization: Bearer {self._token}\r\nContent-Length: {len(body)}"
            writer.write(f"POST /v1/job-set/{_QUEUE}/{job_set} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
            for awaited in (b'{"queued":', b'{"cancelled":'):
                await reader.readuntil(awaited)
                yield

    async def _by_our_client(self, _job_set: str, job_id: str) -> Watch:
        async with (
            contextlib.aclosing(RemoteApi(self._target)) as api,
            contextlib.aclosing(api.stream(calls.FollowJobs([job_id]))) as pages,
        ):
            async for _ in pages:
                yield


async def _advance(watches: list[Watch]) -> None:
    async with asyncio.timeout(_PATIENCE_S):
        await asyncio.gather(*(anext(watch) for watch in watches))


if __name__ == "__main__":
    main(measure)
