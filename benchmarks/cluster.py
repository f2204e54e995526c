"""The largest load that a cluster on Pulsar and PostgreSQL holds, with 1,000 simulated executors.

One server, one scheduler and one ingester are real processes. Each executor has its own token and gRPC connection, and
joins, renews its leases and reports as a real one does, but starts no program and sends no output. All have 16 slots
and are full, and 100,000 more jobs wait in 20 queues. Runs then end at a set rate, on executors picked at random, while
new jobs come at the same rate in job sets of 100. A rate is held if, over 8 s, 99% of the freed slots have a new job
within 1 s, and a query of the views each second is answered within 2 s. The rate doubles until it is not held, and the
gap is then halved twice. At the end the views must show each job as it is.

The broker, the database and the simulated executors share the machine with the three roles, so each one's CPU time for
a job is given too: at the largest load, where a role's is less its use when no job ends; and in bulk, when all the runs
end at once.
"""

import asyncio
import contextlib
import itertools
import math
import os
import resource
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg

from armada_py import AsyncClient, JobSpec
from armada_py.api.folder import DataFolder
from armada_py.client import home
from armada_py.events import build
from armada_py.events.message import record_of
from armada_py.log.opening import open_log
from armada_py.log.pulsar.address import Address
from armada_py.log.pulsar.admin import Admin, path_of
from armada_py.log.pulsar_settings import PulsarSettings
from armada_py.supervision import collect_garbage_rarely, supervising
from benchmarks.commands import daemon, scratch_folder
from benchmarks.fleet import RENEW_EVERY_S, Fleet
from benchmarks.postgres import new_database
from benchmarks.pulsar import new_topic
from benchmarks.report import Result, main, scaled

NEEDS = ("pulsar", "postgres")

_EXECUTORS = 1000
_FEWEST_EXECUTORS = 25
"""Enough to be served in waves."""
_SLOTS = 16
_BACKLOG = 100_000
_QUEUES = 20
_JOBS_PER_SET = 100
_FIRST_RATE = 250
_MOST_RATE = 8000
_HALVINGS = 2
_STEP_S = 8
_TICK_S = 0.01
_REFILL_WITHIN_S = 1
_ANSWER_WITHIN_S = 2
_PATIENCE_S = 120
_ROLES = ("server", "scheduler", "ingester")

Parts = dict[str, psutil.Process]
Seconds = dict[str, float]


def measure(scale: float) -> Iterator[Result]:
    collect_garbage_rarely()
    files, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(files, min(most_files, 4 * _EXECUTORS)), most_files))
    with scratch_folder() as folder, new_database() as db, contextlib.ExitStack() as stack:
        log, parts = new_topic(), Parts()
        for role in _ROLES:
            flags = ["--log", log, "--db", db, *["--port", "0"] * (role == "server")]
            parts[role] = psutil.Process(stack.enter_context(daemon(role, folder / role, *flags)).pid)
        parts |= _services() | {"simulated executors": psutil.Process()}
        yield from home.wait(_measure(folder / "server", log, db, parts, scale))


async def _measure(data: Path, log: str, db: str, parts: Parts, scale: float) -> list[Result]:
    executors, step_s = scaled(_EXECUTORS, scale, least=_FEWEST_EXECUTORS), max(_STEP_S * scale**0.5, 0.2)
    async with _with_tokens(data, log, db, executors) as load, supervising() as start:
        memory, began_s = parts["server"].memory_info().rss, time.monotonic()
        await load.fleet.join(start)
        results = [
            Result(f"{executors:,} executors join", time.monotonic() - began_s, "s"),
            Result(
                "server's memory for an executor", (parts["server"].memory_info().rss - memory) / executors, "bytes"
            ),
        ]
        await load.submit(executors * _SLOTS + scaled(_BACKLOG, scale, least=2 * _JOBS_PER_SET), 10 * _JOBS_PER_SET)
        await load.until_shown()
        results += [
            Result(f"memory when full, {role}", parts[role].memory_info().rss / 2**20, "MiB") for role in _ROLES
        ]
        roles = {role: parts[role] for role in _ROLES}
        with _using_cpu(roles) as used:
            await asyncio.sleep(idle_s := step_s * RENEW_EVERY_S / _STEP_S)
        idle = {role: each / idle_s for role, each in used.items()}
        results += [Result(f"CPU when no job ends, {role}", 100 * idle[role], "% of a core") for role in _ROLES]
        before = await load.stored_bytes()
        results += await _largest_load(load, parts, idle, step_s, scale)
        for store, size in (await load.stored_bytes()).items():
            results.append(Result(f"storage for a job, {store}", (size - before[store]) / load.ended, "bytes"))
        with _using_cpu(roles) as used:
            load.end_runs(executors * _SLOTS)
            await load.replace_ended()
            await load.until_shown()
        return results + _costs("in bulk", used, executors * _SLOTS)


class _Load:
    def __init__(self, client: AsyncClient, fleet: Fleet, log: str, db: str) -> None:
        self._client = client
        self.fleet = fleet
        self._log = log
        self._db = db
        self._sets = itertools.count()
        self._last_job = ""
        self.submitted = self.ended = self._replaced = 0

    async def submit(self, count: int, per_set: int) -> None:
        for first in range(0, count, per_set):
            number, size = next(self._sets), min(per_set, count - first)
            where = {"queue": f"queue-{number % _QUEUES}", "job_set": f"set-{number}"}
            jobs = await self._client.submit_many([JobSpec("true", memory="1Gi", array=size)], **where, progress=False)
            self.submitted, self._last_job = self.submitted + size, jobs[-1].job_id

    def end_runs(self, count: int) -> None:
        self.fleet.end_runs(count)
        self.ended += count

    async def replace_ended(self) -> None:
        count = (self.ended - self._replaced) // _JOBS_PER_SET * _JOBS_PER_SET
        self._replaced += count
        await self.submit(count, _JOBS_PER_SET)

    async def hold(self, rate: float, step_s: float) -> tuple[float, float]:
        """Returns the 99th percentile of refills, and the slowest query."""
        self.fleet.refills_s.clear()
        queries_s, first, began_s = [0.0], self.ended, time.monotonic()

        async def use() -> None:
            while time.monotonic() < began_s + step_s:
                await asyncio.sleep(step_s / _STEP_S)
                queries_s.append(await self._query())

        async with asyncio.TaskGroup() as group:
            group.create_task(use())
            while (due := round(rate * step_s) - (self.ended - first)) > 0:
                await asyncio.sleep(_TICK_S)
                due = min(due, round(rate * (time.monotonic() - began_s)) - (self.ended - first))
                if self.fleet.free_slots > 2 * rate * _REFILL_WITHIN_S or due > len(self.fleet.running):
                    queries_s.append(math.inf)  # To go on would only leave more to wait for.
                    break
                self.end_runs(due)
                group.create_task(self.replace_ended())
        await self._until_full()
        refills_s = sorted(self.fleet.refills_s) or [0]
        return refills_s[int(0.99 * len(refills_s))], max(queries_s)

    async def until_shown(self) -> None:
        """Waits until every slot is taken, and the views hold each job in its true state."""
        await self._until_full()
        running = len(self.fleet.running)
        true = {"succeeded": self.ended, "running": running, "queued": self.submitted - self.ended - running}
        deadline_s = time.monotonic() + _PATIENCE_S
        while (shown := await self._ask("SELECT state, count(*) FROM jobs GROUP BY state")) != {
            state: count for state, count in true.items() if count
        }:
            if time.monotonic() > deadline_s:
                raise RuntimeError(f"the jobs are {true}, and the views show {shown}")
            await asyncio.sleep(0.25)

    async def stored_bytes(self) -> dict[str, int]:
        admin = Admin(os.environ["PULSAR_ADMIN_URL"], PulsarSettings())
        stats = await admin.get(f"{path_of(Address.parse(self._log).topic)}/partitioned-stats")
        database = await self._ask("SELECT 'PostgreSQL', pg_database_size(current_database())")
        return {"Pulsar": stats["storageSize"], **database}

    async def _until_full(self) -> None:
        async with asyncio.timeout(_PATIENCE_S):
            while self.fleet.free_slots:  # noqa: ASYNC110 - a flag would cost the fleet more
                await asyncio.sleep(0.05)
            await self._query()

    async def _query(self) -> float:
        """Returns how long it took, which includes its wait for the views."""
        began_s = time.monotonic()
        await self._client.handle(self._last_job).info()
        return time.monotonic() - began_s

    async def _ask(self, sql: str) -> dict[str, int]:
        async with await psycopg.AsyncConnection.connect(self._db) as connection:
            return dict(await (await connection.execute(sql)).fetchall())


@contextlib.asynccontextmanager
async def _with_tokens(data: Path, log_url: str, db: str, executors: int) -> AsyncIterator[_Load]:
    address = DataFolder(data).address()
    assert address
    async with AsyncClient(data=data) as client, contextlib.aclosing(Fleet(address.url, _SLOTS)) as fleet:
        tokens = build.control([fleet.enrol(f"executor-{number}") for number in range(executors)], time.time_ns())
        log = await open_log(log_url, PulsarSettings())
        try:
            await log.append([record_of(tokens, log.partitions)])
        finally:
            await log.close()
        await asyncio.gather(*(client.create_queue(f"queue-{number}") for number in range(_QUEUES)))
        yield _Load(client, fleet, log_url, db)


async def _largest_load(load: _Load, parts: Parts, idle: Seconds, step_s: float, scale: float) -> list[Result]:
    """`idle` is each role's CPU time for a second in which no job ends."""
    results = [Result("largest load held", 0, "jobs/s")]
    held, missed, rate, halvings = 0.0, 0.0, max(_FIRST_RATE * scale, 40), 0
    while halvings <= _HALVINGS and rate <= max(_MOST_RATE * scale, 40):
        first, began_s = load.ended, time.monotonic()
        with _using_cpu(parts) as used:
            refill_s, query_s = await load.hold(rate, step_s)
        if refill_s <= _REFILL_WITHIN_S and query_s <= _ANSWER_WITHIN_S:
            held, elapsed_s = rate, time.monotonic() - began_s
            above_idle = {part: max(used[part] - idle.get(part, 0) * elapsed_s, 0) for part in used}
            results = [
                Result("largest load held", rate, "jobs/s"),
                Result("refill of a slot at that load, 99th percentile", refill_s, "s"),
                Result("slowest query at that load", query_s, "s"),
                Result("CPU at that load, all parts", 100 * sum(used.values()) / elapsed_s, "% of a core"),
                *_costs("at that load", above_idle, load.ended - first),
            ]
        else:
            missed = rate
        rate, halvings = (held + missed) / 2 if missed else 2 * rate, halvings + bool(missed)
    return results


def _costs(when: str, used: Seconds, jobs: int) -> list[Result]:
    return [Result(f"CPU for a job {when}, {part}", 1000 * each / jobs, "ms") for part, each in used.items()]


@contextlib.contextmanager
def _using_cpu(parts: Parts) -> Iterator[Seconds]:
    """It is filled in at the end of the block."""

    def cpu_s(part: str) -> float:
        total = 0.0
        for process in (parts[part], *(parts[part].children() if part == "PostgreSQL" else ())):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])  # With its children that have ended.
        return total

    used = {part: -cpu_s(part) for part in parts}
    yield used
    for part in parts:
        used[part] += cpu_s(part)


def _services() -> Parts:
    """Those that run on this machine, if it tells us who listens on their ports."""
    found = {}
    with contextlib.suppress(psutil.AccessDenied):
        listening = [each for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN]
        for name, variable in (("Pulsar", "PULSAR_URL"), ("PostgreSQL", "POSTGRES_URL")):
            url = urlsplit(os.environ[variable])
            if pid := next((each.pid for each in listening if tuple(each.laddr) == (url.hostname, url.port)), None):
                found[name] = psutil.Process(pid)
    return found


if __name__ == "__main__":
    main(measure)
