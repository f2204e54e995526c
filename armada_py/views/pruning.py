"""Taking long-finished jobs out of the views. The log keeps them, so a rebuild brings them back."""

import functools
from collections import Counter
from collections.abc import AsyncIterator

from armada_py.state.states import JobState
from armada_py.views.database import Connection, Database
from armada_py.views.tables import JOB_SETS

_JOBS_PER_TRANSACTION = 500
_SOME = (
    "SELECT job_id, log_partition, queue, job_set, duplicate_of FROM jobs"
    " WHERE state = ? AND submitted_ns < ? AND changed_ns < ? LIMIT ?"
)
_EMPTY = " + ".join(JobState) + " = 0"


async def prune(database: Database, before_ns: int) -> AsyncIterator[tuple[int, list[str]]]:
    """Deletes the jobs that ended before then, a few at a time. Yields how many went, and their runs' ids."""
    for state in filter(lambda state: state.ended, JobState):
        some = functools.partial(_some, state=state, before_ns=before_ns)
        while (pruned := await database.write(some, alone=True))[0]:
            yield pruned
    await database.write(_leftovers, alone=True)


def _some(connection: Connection, state: JobState, before_ns: int) -> tuple[int, list[str]]:
    jobs = connection.query(_SOME, (state.value, before_ns, before_ns, _JOBS_PER_TRANSACTION))
    run_ids: list[str] = []
    for partition in {job[1] for job in jobs}:
        job_ids = [job[0] for job in jobs if job[1] == partition]
        these = f"job_id IN ({', '.join('?' * len(job_ids))}) AND log_partition = ?"
        run_ids += [row[0] for row in connection.query(f"SELECT run_id FROM runs WHERE {these}", [*job_ids, partition])]
        for table in ("runs", "jobs"):
            connection.change(f"DELETE FROM {table} WHERE {these}", [*job_ids, partition])
    counts = Counter((queue, job_set) for _, _, queue, job_set, duplicate_of in jobs if not duplicate_of)
    connection.upsert(
        JOB_SETS, [(*key, *(-count * (each is state) for each in JobState)) for key, count in counts.items()]
    )
    return len(jobs), run_ids


def _leftovers(connection: Connection) -> None:
    """A job set's events go with its last job, so that a stream never begins in the middle of one."""
    connection.change(
        f"DELETE FROM events WHERE (queue, job_set) IN (SELECT queue, job_set FROM job_sets WHERE {_EMPTY})"
    )
    connection.change(f"DELETE FROM job_sets WHERE {_EMPTY}")
    connection.change("DELETE FROM shapes WHERE digest IN (SELECT digest FROM shapes EXCEPT SELECT shape FROM jobs)")
