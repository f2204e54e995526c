"""What holds of the SQLite adapter alone."""

import contextlib
import sqlite3

import pytest

from armada_py.errors import StorageError
from armada_py.events import build
from armada_py.state.states import JobState
from armada_py.views import queries as queries_module
from armada_py.views.queries import JobFilter, Queries
from tests.histories import Cluster, job_id, plausible, submit
from tests.views.ingesting import ingested, listed, log_of, rows

pytestmark = pytest.mark.parametrize("open_views", ["sqlite"], indirect=True)

ONE, TWO = (JobState.QUEUED,), (JobState.QUEUED, JobState.CANCELLED)
FILTERS = [
    {"queue": queue, "job_set": job_set, "states": states}
    for queue in (None, "default")
    for job_set in (None, "s")
    for states in ((), ONE, TWO)
]


async def test_a_damaged_file_is_begun_again(open_views, tmp_path, capsys):
    log = await log_of(plausible(1))
    (tmp_path / "views.db").write_bytes(b"\xff" * 9000)
    views = await ingested(open_views(log), log)
    assert await rows(views) == await rows(await ingested(open_views(log, "fresh"), log))
    assert "views.db is damaged" in capsys.readouterr().err


async def test_bookkeeping_from_a_newer_release_is_refused(open_views, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "views.db")) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(StorageError, match="version 2, from a newer release"):
        open_views(await log_of([]))


@pytest.mark.parametrize("where", FILTERS, ids=str)
async def test_a_listing_walks_an_index_and_never_sorts(open_views, where):
    views = open_views(await log_of([]))
    query, plans = views.query, []

    async def explaining(sql, parameters):
        plans.extend(row[-1] for row in await query(f"EXPLAIN QUERY PLAN {sql}", parameters))
        return await query(sql, parameters)

    views.query = explaining
    await listed(views, 10, **where)
    assert [step for step in plans if "TEMP B-TREE" in step] == []
    assert {"INDEX" in step for step in plans if step.startswith(("SCAN", "SEARCH"))} == {True}


async def test_the_work_of_a_page_does_not_grow_with_the_table(open_views, monkeypatch):
    monkeypatch.setattr(queries_module, "PAGE", 10)
    rare = [{"states": (JobState.CANCELLED,)}, {"queue": "default", "states": (JobState.CANCELLED, JobState.FAILED)}]
    rare += [{"queue": "small"}, {"queue": "small", "states": ONE}, {"job_set": "t"}]
    rare += [{"queue": "default", "job_set": "s", "states": (JobState.CANCELLED,)}]

    async def steps_with(count):
        cluster, event = Cluster(), submit(0).submitJob
        cluster.publish(submit(0), build.cancelled(job_id(0)))
        cluster.publish(submit(1), queue="small", job_set="t")
        cluster.publish(*(build.submit(job_id(2 + number), event) for number in range(count)))
        log = await log_of(cluster.messages)
        views, steps = await ingested(open_views(log, str(count)), log), []
        views._reader.set_progress_handler(lambda: steps.append(1), 10)
        for where in FILTERS + rare:
            for limit in (None, 5):
                assert await anext(Queries(views).list_jobs(JobFilter(**where), limit))
        return len(steps)

    assert await steps_with(3000) < 1.1 * await steps_with(100)
