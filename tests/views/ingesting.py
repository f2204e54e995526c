import asyncio
import contextlib
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from armada_py.events import build
from armada_py.log.memory import MemoryLog
from armada_py.log.signals import Signals, ViewsWritten
from armada_py.state.model import MAX_INT
from armada_py.state.states import JobState
from armada_py.supervision import supervising
from armada_py.views import pruning
from armada_py.views.ingester import Ingester, catch_up
from armada_py.views.progress import Progress
from armada_py.views.projection import Projection, Table, installed_projections
from armada_py.views.queries import JobFilter, Queries
from armada_py.views.sqlite import Sqlite
from armada_py.views.store import Views
from tests.histories import PARTITIONS, job_id, records, run_id, submit

on_sqlite = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("db_url", ["postgres"], indirect=True)

SIZES = Table("sizes", ("log_partition", "ordinal", "size"), key=("log_partition", "ordinal"))
FIRST = ("CREATE TABLE sizes (log_partition INT, ordinal INT, size BIGINT, PRIMARY KEY (log_partition, ordinal))",)


def sizes(*migrations, size=lambda message: len(message.payload)):
    """A projection of a third party's, with a row for each message."""

    def project(batch):
        yield SIZES, [(each.message.partition, each.message.ordinal, size(each.message)) for each in batch]

    return Projection("sizes", (SIZES,), migrations, project)


def ran(number, attempt=1):
    """The events of a run that succeeds, and of its job."""
    job, run = job_id(number), run_id(10 * number + attempt)
    return [build.leased(job, run, "e", "n", "p", 0), build.run_succeeded(job, run), build.succeeded(job)]


def submits(numbers, **spec):
    template = submit(0, **spec).submitJob
    return [build.submit(job_id(number), template) for number in numbers]


async def log_of(messages):
    log = MemoryLog(PARTITIONS)
    await log.append(records(messages))
    return log


async def ingested(views, log):
    await catch_up(views, log)
    return views


async def rows(views):
    return {
        table.name: sorted(await views.database.query(f"SELECT {', '.join(table.columns)} FROM {table.name}"), key=repr)
        for projection in views.projections
        for table in projection.tables
    }


async def rebuilt(log, projections=None):
    """The rows that one reading of the whole log gives, on SQLite."""
    with tempfile.TemporaryDirectory() as folder:
        async with Views.open(
            Sqlite(Path(folder, "views.db")), log.id, projections or installed_projections()
        ) as views:
            return await rows(await ingested(views, log))


async def listed(views, limit=None, **where):
    return [job async for page in Queries(views.database).list_jobs(JobFilter(**where), limit) for job in page]


async def prune(views, log, before_ns=MAX_INT, deleted=None):
    async def delete_output(run_ids):
        if deleted is not None:
            deleted.extend(run_ids)

    return await pruning.prune(views, log, None, before_ns, delete_output)


async def check_whole(views):
    """The tables agree with each other."""
    found, jobs = await rows(views), [row for row, _ in await listed(views)]
    assert Counter(await Queries(views.database).counts(JobFilter())) == Counter(job.state for job in jobs)
    in_queues = Counter(
        {(row[0], state): n for row in found["queue_counts"] for state, n in zip(JobState, row[1:], strict=True)}
    )
    assert in_queues == Counter((job.queue, job.state) for job in jobs)
    assert Counter(run[:3] for run in found["runs"]) == Counter({job[:3]: job.runs for job in jobs})
    assert {job.shape for job in jobs} <= {digest for digest, _ in found["shapes"]}
    assert {(job.queue, job.job_set) for job in jobs if job.job_set} <= {event[:2] for event in found["events"]}


@contextlib.asynccontextmanager
async def ingesting(views, log):
    """A running ingester with a fold of its own, as in a process of its own."""
    signals = Signals(log)
    await signals.listen()
    follower, backlog = await catch_up(views, log)
    ingester = Ingester(views, follower, backlog, signals)
    with follower.listening(ingester.take):
        async with supervising() as start:
            start(follower.run())
            start(ingester.run())
            yield ingester, follower


async def written(views, log):
    """Waits, as a query does, until the views hold all that the log does."""
    signals = Signals(log)
    await signals.listen()
    progress = Progress(views, signals)
    with signals.hearing(ViewsWritten, progress.on_written):
        async with asyncio.timeout(60):
            await progress.reach(await log.ends())
