"""The PostgreSQL ingester against a bare COPY of the same rows.

A SQLite log is filled with whole lives of jobs, seven events each, a hundred jobs to a message. The ingester is timed
from the log to its last commit: reading, folding, making the rows of all four projections, and merging them into
indexed tables. The rows that it leaves are then read back, and the baseline is timed copying them, ready made, into
empty tables with the same indexes: one binary COPY for each table, in one transaction. Each runs three times, turn
about, and its best counts. Two logs are measured: jobs that end soon after their submit, and a backlog, in which every
job is first written as queued and then written again.
"""

import asyncio
import contextlib
import os
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg

from armada_py.events import Event, build, ids
from armada_py.events.message import Record, record_of
from armada_py.log.protocol import Log
from armada_py.log.sqlite import SqliteLog
from armada_py.spec.job import JobSpec
from armada_py.spec.submit import templates
from armada_py.views.database import adapter_for
from armada_py.views.ingester import catch_up
from armada_py.views.projection import Table, installed_projections
from armada_py.views.store import Views
from benchmarks.report import Result, main, scaled

NEEDS = ("postgres",)

_JOBS = 200_000
_JOBS_PER_MESSAGE = 100
_JOB_SETS = 16
_TURNS = 3

Rows = dict[Table, list[Any]]


def measure(scale: float) -> Iterator[Result]:
    jobs = scaled(_JOBS, scale, least=_JOBS_PER_MESSAGE)
    with new_database() as url:
        for name, is_backlog in (("jobs that end soon", False), ("a backlog", True)):
            rows, ours_s, bare_s = asyncio.run(_compare(url, jobs, is_backlog))
            baseline = ("bare COPY", rows / bare_s)
            yield Result(f"PostgreSQL ingester, {name}", rows / ours_s, "rows/s", baseline=baseline, at_least=0.25)


async def _compare(url: str, jobs: int, is_backlog: bool) -> tuple[int, float, float]:
    ours_s, bare_s = [], []
    with tempfile.TemporaryDirectory() as folder, psycopg.connect(url, autocommit=True) as connection:
        log = SqliteLog(Path(folder, "log.db"))
        try:
            await log.append(_history(jobs, is_backlog, log.partitions))
            for _ in range(_TURNS):
                async with _empty_views(connection, url, log) as views:
                    began_s = time.perf_counter()
                    await catch_up(views, log)
                    ours_s.append(time.perf_counter() - began_s)
                    rows = _rows_of(connection, views)
                assert connection.execute("SELECT count(*) FROM jobs WHERE state = 'succeeded'").fetchone() == (jobs,)
                async with _empty_views(connection, url, log):
                    bare_s.append(_copy(connection, rows))
        finally:
            await log.close()
    return sum(map(len, rows.values())), min(ours_s), min(bare_s)


def _history(jobs: int, is_backlog: bool, partitions: int) -> list[Record]:
    template = next(templates(JobSpec("true")))
    submits: list[Record] = []
    rest: list[Record] = [] if is_backlog else submits
    for number, first in enumerate(range(0, jobs, _JOBS_PER_MESSAGE)):
        numbers = range(first, min(first + _JOBS_PER_MESSAGE, jobs))
        lives = [_life(ids.ulid_text(1 << 120 | each), ids.uuid_text(1 << 120 | each), template) for each in numbers]
        for step, events in enumerate(zip(*lives, strict=True)):
            sequence = build.sequence("default", f"set-{number % _JOB_SETS}", events, time.time_ns(), "benchmark")
            (rest if step else submits).append(record_of(sequence, partitions))
    return submits + rest if is_backlog else submits


def _life(job_id: str, run_id: str, template: Any) -> list[Event]:
    return [
        build.submit(job_id, template),
        build.validated(job_id, ["default"]),
        build.leased(job_id, run_id, "executor", "node", "default", 1),
        build.run_assigned(job_id, run_id),
        build.run_running(job_id, run_id),
        build.run_succeeded(job_id, run_id),
        build.succeeded(job_id),
    ]


def _empty_views(
    connection: psycopg.Connection[Any], url: str, log: Log
) -> contextlib.AbstractAsyncContextManager[Views]:
    connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return Views.open(adapter_for(url), log.id, installed_projections())


def _rows_of(connection: psycopg.Connection[Any], views: Views) -> Rows:
    tables = [table for projection in views.projections for table in projection.tables]
    selects = {table: f"SELECT * FROM {table.name} ORDER BY {', '.join(table.key)}" for table in tables}
    return {table: connection.execute(select).fetchall() for table, select in selects.items()}


def _copy(connection: psycopg.Connection[Any], rows: Rows) -> float:
    described = {table: connection.execute(f"SELECT * FROM {table.name}").description or () for table in rows}
    began_s = time.perf_counter()
    with connection.transaction():
        for table, its_rows in rows.items():
            with connection.cursor().copy(f"COPY {table.name} FROM STDIN (FORMAT BINARY)") as copy:
                copy.set_types([column.type_code for column in described[table]])
                for row in its_rows:
                    copy.write_row(row)
    return time.perf_counter() - began_s


@contextlib.contextmanager
def new_database() -> Iterator[str]:
    server, name = os.environ["POSTGRES_URL"], f"benchmark_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(server)._replace(path=f"/{name}").geturl()
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


if __name__ == "__main__":
    main(measure)
