"""Taking long-finished jobs out of the views. The log keeps them, so a rebuild brings them back."""

import asyncio
import functools
import itertools
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from armada_py.events.build import NS_PER_S
from armada_py.log.protocol import Log
from armada_py.state.snapshot_folder import SnapshotFolder
from armada_py.state.states import JobState
from armada_py.views.database import Connection, marks, values
from armada_py.views.ingester import catch_up
from armada_py.views.store import Views
from armada_py.views.tables import TIMELINE, TIMELINE_KEPT_STEPS, TIMELINE_STEPS_S

_JOBS_PER_TRANSACTION = 500
_WORK_S = 0.5
_REST_S = 0.11
"""SQLite has no queue for its lock: a waiting writer looks again every 0.1 s, and would seldom find it free."""
_EMPTY = " AND ".join(f"{state} = 0" for state in JobState)


class _Old(NamedTuple):
    job_id: str
    log_partition: int
    ordinal: int
    queue: str
    job_set: str
    duplicate_of: str


async def prune(
    views: Views,
    log: Log,
    snapshots: SnapshotFolder | None,
    before_ns: int,
    delete_output: Callable[[list[str]], Awaitable[None]],
) -> int:
    """Deletes the jobs that ended before then, a few at a time, and returns how many went.

    `delete_output` is given their runs' ids while the rows are still there, so what is cut short can be done again.
    """
    database, total = views.database, 0
    follower, backlog = await catch_up(views, log, snapshots)
    rested_s = time.monotonic()
    for state in filter(lambda state: state.ended, JobState):
        while True:
            async with database.one_transaction():
                await backlog.refresh()
                if not backlog.is_level:  # A projection that lags would write the rows of these jobs after us.
                    await backlog.catch_up(follower)
                jobs = await database.write(functools.partial(_old_jobs, state=state, before_ns=before_ns))
                if not jobs:
                    break
                await delete_output(await database.write(functools.partial(_delete, jobs=jobs, state=state)))
            total += len(jobs)
            if not database.adapter.is_shared and time.monotonic() - rested_s > _WORK_S:
                await asyncio.sleep(_REST_S)
                rested_s = time.monotonic()
    await database.write(_delete_unused_shapes, alone=True)
    await database.write(functools.partial(_thin_timeline, before_s=before_ns // NS_PER_S), alone=True)
    return total


def _old_jobs(connection: Connection, state: JobState, before_ns: int) -> list[_Old]:
    sql = (
        f"SELECT {', '.join(_Old._fields)} FROM jobs WHERE state || '' = ? AND submitted_ns < ? AND changed_ns < ?"
        " ORDER BY submitted_ns LIMIT ?"
    )
    return [_Old(*row) for row in connection.query(sql, (state.value, before_ns, before_ns, _JOBS_PER_TRANSACTION))]


def _delete(connection: Connection, jobs: list[_Old], state: JobState) -> list[str]:
    """Returns the ids of their runs."""
    these = f"job_id IN ({marks(len(jobs))}) AND (job_id, log_partition, ordinal) IN ({values(len(jobs), 3)})"
    keys = [*(job.job_id for job in jobs), *itertools.chain.from_iterable(job[:3] for job in jobs)]
    run_ids = [run_id for (run_id,) in connection.query(f"SELECT run_id FROM runs WHERE {these}", keys)]
    for table in ("runs", "jobs"):
        connection.change(f"DELETE FROM {table} WHERE {these}", keys)
    counts = Counter((job.queue, job.job_set) for job in jobs if not job.duplicate_of)
    its = "queue = ? AND job_set = ?"
    for key in {(job.queue, job.job_set) for job in jobs}:
        connection.change(f"UPDATE job_sets SET {state} = {state} - ? WHERE {its}", (counts[key], *key))
        connection.change(f"UPDATE queue_counts SET {state} = {state} - ? WHERE queue = ?", (counts[key], key[0]))
        # A job set's events go with its last job, so that a stream never begins in the middle of one.
        if connection.change(f"DELETE FROM job_sets WHERE {its} AND {_EMPTY}", key):
            connection.change(f"DELETE FROM events WHERE {its}", key)
    return run_ids


def _delete_unused_shapes(connection: Connection) -> None:
    connection.change("DELETE FROM shapes WHERE digest IN (SELECT digest FROM shapes EXCEPT SELECT shape FROM jobs)")


def _thin_timeline(connection: Connection, before_s: int) -> None:
    for step_s in TIMELINE_STEPS_S if connection.has_table(TIMELINE.name) else ():
        oldest_s = before_s - TIMELINE_KEPT_STEPS * step_s
        connection.change("DELETE FROM timeline WHERE step_s = ? AND at_s < ?", (step_s, oldest_s))
