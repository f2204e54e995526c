"""No query's work grows with the number of jobs that it does not return."""

import json

import pytest

from armada_py.events import build
from armada_py.state.states import JobState
from armada_py.views import queries as queries_module
from armada_py.views.queries import JobFilter, Queries
from tests.histories import Cluster, job_id, records, run_id, submit
from tests.views.ingesting import ingested, log_of, on_postgres, on_sqlite, submits

QUEUED, CANCELLED = JobState.QUEUED, JobState.CANCELLED
FILTERS = [
    JobFilter(queue, job_set, states)
    for queue in (None, "default", "late", "small")
    for job_set in (None, "s", "t", "u")
    for states in ((), (QUEUED,), (CANCELLED,), (QUEUED, JobState.LEASED))
]


def history(count):
    """A few rare jobs, then two crowds, one after the other: an index that is merely in order would do badly."""
    cluster = Cluster()
    cluster.publish(submit(0, external_job_uri="uri"), build.cancelled(job_id(0)))
    cluster.publish(submit(1), queue="small", job_set="t")
    cluster.publish(submit(2), queue="small")
    for first, where in ((10, {}), (10 + count, {"queue": "late", "job_set": "u"})):
        numbers = range(first, first + count)
        cluster.publish(*submits(numbers), **where)
        cluster.publish(*(build.leased(job_id(n), run_id(n), "e", "n", "p", 1) for n in numbers[::2]), **where)
    return cluster.messages


async def ask_everything(queries):
    for where in FILTERS:
        await queries.counts(where)
        for limit in (None, 5):
            await anext(queries.list_jobs(where, limit), None)
    assert len(await queries.jobs([job_id(0), job_id(10)])) == 2
    assert await queries.runs_of([job_id(10)]) == await queries.runs([run_id(10)]) != []
    assert await queries.jobs_by_external_uri("default", "s", "uri")
    assert await queries.load_by_queue()


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(queries_module, "PAGE", 10)


@on_sqlite
async def test_sqlite_takes_as_many_steps_among_many_jobs_as_among_few(open_views):
    async def steps_among(count):
        log, steps = await log_of(history(count)), []
        database = (await ingested(await open_views(log, f"of{count}"), log)).database

        def counting(connection, sql, parameters):
            connection._connection.set_progress_handler(lambda: steps.append(1), 10)
            return connection.query(sql, parameters)

        database.query = lambda sql, parameters=(): database.call(lambda each: counting(each, sql, parameters))
        await ask_everything(Queries(database))
        return len(steps)

    assert 0 < await steps_among(3000) < 1.1 * await steps_among(100)


async def change(views, sql):
    await views.database.call(lambda connection: connection.change(sql))


def rows_read(plan):
    own = (plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)) * plan["Actual Loops"]
    return max([own, *map(rows_read, plan.get("Plans", []))])


@on_postgres
@pytest.mark.parametrize("analysed_after", [None, 3, 7], ids=["no statistics", "stale ones", "fresh ones"])
async def test_postgres_reads_little_more_than_a_page(open_views, analysed_after):
    messages = history(2000)
    log = await log_of(messages[: analysed_after or 0])
    views = await ingested(await open_views(log), log)
    database, query = views.database, views.database.query
    for table in ("jobs", "runs", "shapes"):
        await change(views, f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
        if analysed_after:
            await change(views, f"ANALYZE {table}")
    await log.append(records(messages[analysed_after or 0 :]))
    await ingested(views, log)

    async def explaining(sql, parameters=()):
        [[[explained]]] = await query(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {sql}", parameters)
        plan = explained["Plan"]
        assert rows_read(plan) <= 50, json.dumps(plan)
        assert plan["Shared Hit Blocks"] + plan["Shared Read Blocks"] <= 100, json.dumps(plan)
        return await query(sql, parameters)

    database.query = explaining
    await ask_everything(Queries(database))
