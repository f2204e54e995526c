from armada_py.log.follower import Follower
from armada_py.log.memory import MemoryLog
from armada_py.views.ingester import Ingester
from armada_py.views.queries import JobFilter, Queries
from tests.histories import PARTITIONS, records


async def log_of(messages):
    log = MemoryLog(PARTITIONS)
    await log.append(records(messages))
    return log


async def ingested(views, log):
    await (await Ingester.open(views, log)).catch_up(Follower(log))
    return views


async def rows(views):
    return {
        table.name: sorted(await views.query(f"SELECT {', '.join(table.columns)} FROM {table.name}"), key=repr)
        for projection in views.projections
        for table in projection.tables
    }


async def listed(views, limit=None, **where):
    return [job async for page in Queries(views).list_jobs(JobFilter(**where), limit) for job in page]
