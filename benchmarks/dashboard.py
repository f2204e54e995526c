"""The dashboard's overview and its first page of jobs, with a million jobs against the same with 10,000.

Both logs cover the last hour, in ten queues and in job sets of 100. A fifth of the jobs are still queued, 400 run on 20
nodes, and the rest have ended, one in twenty by failing. A real ingester writes the views, and the clock then runs from
a request to a real server until the whole page has arrived. There are 41 rounds. The rows without a target search
for a word that no job has, which is the most that a page reads unless it is asked to look at every job.
"""

import asyncio
import contextlib
import http.client
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from armada_py import JobSpec
from armada_py.api.folder import DataFolder
from armada_py.events import Event, EventSequence, build, ids
from armada_py.events.build import NS_PER_S
from armada_py.events.message import Record, partition_of, record_of
from armada_py.log.sqlite import SqliteLog
from armada_py.spec.submit import templates
from armada_py.state.failures import error_for
from armada_py.state.states import Cause
from benchmarks.commands import daemon, scratch_folder
from benchmarks.postgres import new_database
from benchmarks.report import Result, main, scaled
from benchmarks.turns import Series, in_turns

NEEDS = ("postgres",)

_SET_SIZE = 100
_QUEUES = 10
_NODES = 20
_RUNNING_SETS = 4
_SPAN_S = 3600
_SETS_PER_APPEND = 500
_PAGES = {
    "overview": ("/", b"Failures by cause", 2),
    "first page of jobs": ("/jobs", b'rel="next"', 2),
    "fruitless search": ("/jobs?q=absent", b"No job matches", None),
}
"""Each one's path, something that it must show, and its target."""

_ID_STEM = b"0" * 24
_DATE_S = 2_000_000_000
"""One job set is built with these, and each of the others is its bytes with them replaced."""

Fetch = Callable[[str], bytes]


def measure(scale: float) -> Iterator[Result]:
    sizes = [scaled(100, scale, least=10), scaled(10_000, scale, least=20)]
    with scratch_folder() as scratch, contextlib.ExitStack() as stack:
        flags = {}
        for sets in sizes:
            asyncio.run(_write_log(log := scratch / f"{sets}.db", sets))
            flags["SQLite", sets] = ["--log", str(log)]
            flags["PostgreSQL", sets] = ["--log", str(log), "--db", stack.enter_context(new_database())]
        folders = {key: scratch / "-".join(map(str, key)) for key in flags}
        with ThreadPoolExecutor(len(flags)) as threads:
            stacks = [stack.enter_context(contextlib.ExitStack()) for _ in flags]
            fetches = dict(zip(flags, threads.map(_serve, stacks, folders.values(), flags.values()), strict=True))
        for database in ("SQLite", "PostgreSQL"):
            for name, (path, shown, target) in _PAGES.items():
                few, many = (_series(fetches[database, sets], sets, path, shown) for sets in sizes)
                in_turns(41 if target else 5, scale, few, many)
                yield many.result(f"{name} with {many.name}, on {database}", "ms", few, at_most=target, explain=None)


def _series(fetch: Fetch, sets: int, path: str, shown: bytes) -> Series:
    def turn() -> float:
        began_s = time.perf_counter()
        page = fetch(path)
        if shown not in page or b'id="stale"' in page:
            raise RuntimeError(f"{path} is not the page that was to be measured: {page[-500:]!r}")
        return 1000 * (time.perf_counter() - began_s)

    turn()  # The first compiles the template.
    return Series(f"{sets * _SET_SIZE:,} jobs", turn)


def _serve(stack: contextlib.ExitStack, data: Path, flags: list[str]) -> Fetch:
    with daemon("ingester", data, *flags):
        pass  # It is ready once it has written the whole log.
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    stack.enter_context(daemon("server", data, *flags, "--port", "0", "--http-port", str(port)))
    headers = {"Authorization": f"Bearer {DataFolder(data).token()}"}

    def fetch(path: str) -> bytes:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", path, headers=headers)
            return connection.getresponse().read()

    return fetch


async def _write_log(path: Path, sets: int) -> None:
    log, now_s = SqliteLog(path), int(time.time())
    queued, running, ended = _job_sets()

    def record(number: int) -> Record:
        name, at_s = f"set-{number}", now_s - _SPAN_S + _SPAN_S * (number + 1) // sets
        events = running if number >= sets - _RUNNING_SETS else queued if number % 5 == 0 else ended
        events = events.replace(_ID_STEM, ids.ulid_text(1 << 120 | number << 10)[:-2].encode())
        heading = EventSequence(queue=f"queue-{number // 5 % _QUEUES}", job_set_name=name, user_id="benchmark")
        payload = heading.SerializeToString() + events.replace(_varint(_DATE_S), _varint(at_s))
        return Record(partition_of(name, log.partitions), payload, name)

    nodes = {f"node-{number}": {"cpu": 32_000} for number in range(_NODES)}
    control = [Event(queueUpserted={"name": f"queue-{number}", "priority_factor": 1}) for number in range(_QUEUES)]
    control.append(build.executor_registered("executor", "default", nodes))
    try:
        await log.append([record_of(build.control(control, (now_s - _SPAN_S) * NS_PER_S), log.partitions)])
        for first in range(0, sets, _SETS_PER_APPEND):
            await log.append([record(number) for number in range(first, min(first + _SETS_PER_APPEND, sets))])
    finally:
        await log.close()


def _job_sets() -> Iterator[bytes]:
    """The events of one whose jobs are queued, of one whose jobs run, and of one whose jobs have ended."""
    template, events = next(templates(JobSpec("python train.py"))), list[Event]()
    jobs = list(enumerate(map(ids.ulid_text, range(_SET_SIZE))))
    error = error_for(Cause.ERROR, "exited with code 1", exit_code=1)
    steps = [
        [each for _, job in jobs for each in (build.submit(job, template), build.validated(job, ["default"]))],
        [
            Event(**{kind: {"job_id": job, "run_id": job, **more}})
            for number, job in jobs
            for kind, more in (
                ("jobRunLeased", {"executor_id": "executor", "node_id": f"node-{number % _NODES}", "pool": "default"}),
                ("jobRunRunning", {}),
            )
        ],
        [build.succeeded(job) if number % 20 else build.failed(job, error) for number, job in jobs],
    ]
    for step in steps:
        events += (build.dated(event, _DATE_S * NS_PER_S) for event in step)
        yield EventSequence(events=events).SerializeToString()


def _varint(seconds: int) -> bytes:
    return Event(created={"seconds": seconds}).created.SerializeToString()


if __name__ == "__main__":
    main(measure)
