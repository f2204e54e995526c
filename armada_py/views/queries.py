"""The questions that the views answer. Users' text reaches SQL only as parameters."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

import msgspec

from armada_py.errors import InvalidInputError
from armada_py.state.model import MAX_INT
from armada_py.state.states import JobState
from armada_py.views.database import Database
from armada_py.views.info import JobSetInfo
from armada_py.views.tables import JobRow, RunRow

ShapedJob = tuple[JobRow, bytes]
"""A job's row, and its shape in full."""

PAGE = 500
_JOBS = (
    f"SELECT {', '.join(f'jobs.{column}' for column in JobRow._fields)}, shapes.data"
    " FROM jobs CROSS JOIN shapes WHERE shapes.digest = jobs.shape"  # CROSS makes SQLite walk the jobs, not the shapes.
)
_RUNS = f"SELECT {', '.join(RunRow._fields)} FROM runs"
_ORDER = ("submitted_ns", "job_id", "log_partition")
_EVENT_PAGE = 16


class JobFilter(msgspec.Struct, frozen=True):
    queue: str | None = None
    job_set: str | None = None
    states: tuple[JobState, ...] = ()


class Queries:
    def __init__(self, database: Database) -> None:
        self._query = database.query

    async def list_jobs(self, where: JobFilter, limit: int | None = None) -> AsyncIterator[list[ShapedJob]]:
        """Pages of jobs in the order of submission; with `limit`, of the last that many. Duplicates are left out."""
        if limit is not None and limit < 0:
            raise InvalidInputError(f"a limit cannot be negative, and {limit} is")
        order = ", ".join(_ORDER)
        after: Sequence[Any] = (-1, "", 0)
        if limit is not None:
            keys, parameters = _by_state(f"SELECT {order} FROM jobs WHERE TRUE", [], where)
            last_left_out = f"{keys} ORDER BY {', '.join(f'{column} DESC' for column in _ORDER)} LIMIT 1 OFFSET ?"
            after = next(iter(await self._query(last_left_out, [*parameters, min(limit, MAX_INT)])), after)
        left = limit
        while left != 0:
            page, parameters = _by_state(f"{_JOBS} AND ({order}) > (?, ?, ?)", after, where)
            jobs = _shaped(
                await self._query(f"{page} ORDER BY {order} LIMIT ?", [*parameters, min(PAGE, left or PAGE)])
            )
            if not jobs:
                return
            yield jobs
            after = [getattr(jobs[-1][0], column) for column in _ORDER]
            left = None if left is None else left - len(jobs)

    async def jobs(self, job_ids: Sequence[str]) -> dict[str, ShapedJob]:
        """If an id was submitted to two partitions, the job that the scheduler accepted stands for it."""
        found = _shaped(await self._by_keys(f"{_JOBS} AND job_id", job_ids))
        found.sort(key=lambda job: job[0].state != JobState.REJECTED)
        return {job[0].job_id: job for job in found}

    async def jobs_by_external_uri(self, queue: str, job_set: str, uri: str) -> list[JobRow]:
        conditions, parameters = _conditions(JobFilter(queue, job_set))
        sql = f"{_JOBS} AND {' AND '.join(conditions)} AND duplicate_of = '' AND external_job_uri = ?"
        return [row for row, _ in _shaped(await self._query(sql, [*parameters, uri]))]

    async def runs_of(self, job_ids: Sequence[str]) -> list[RunRow]:
        """Each job's runs in the order of its attempts."""
        return sorted(RunRow(*row) for row in await self._by_keys(f"{_RUNS} WHERE job_id", job_ids))

    async def runs(self, run_ids: Sequence[str]) -> list[RunRow]:
        return [RunRow(*row) for row in await self._by_keys(f"{_RUNS} WHERE run_id", run_ids)]

    async def job_set(self, queue: str, job_set: str) -> JobSetInfo:
        return JobSetInfo(queue=queue, job_set=job_set, counts=await self.counts(JobFilter(queue, job_set)))

    async def counts(self, where: JobFilter) -> dict[JobState, int]:
        matches = {"queue = ?": where.queue, "job_set = ?": where.job_set}
        conditions = " AND ".join(condition for condition, value in matches.items() if value is not None) or "TRUE"
        sums = ", ".join(f"coalesce(sum({state}), 0)" for state in JobState)
        parameters = [value for value in matches.values() if value is not None]
        [row] = await self._query(f"SELECT {sums} FROM job_sets WHERE {conditions}", parameters)
        return {
            state: int(count)
            for state, count in zip(JobState, row, strict=True)
            if not where.states or state in where.states
        }

    async def load_by_queue(self) -> dict[str, tuple[int, int]]:
        """How many jobs each queue has waiting, and how many hold room."""
        sql = "SELECT queue, sum(queued), sum(leased + pending + running) FROM job_sets GROUP BY queue"
        return {queue: (int(queued), int(active)) for queue, queued, active in await self._query(sql)}

    async def sequences(self, queue: str, job_set: str, partition: int, start: int) -> list[tuple[int, bytes]]:
        """The next few of a job set's sequences from ordinal `start` on, each with its ordinal."""
        sql = (
            "SELECT ordinal, sequence FROM events WHERE queue = ? AND job_set = ? AND log_partition = ?"
            " AND ordinal >= ? ORDER BY ordinal LIMIT ?"
        )
        return await self._query(sql, (queue, job_set, partition, start, _EVENT_PAGE))

    async def _by_keys(self, select_where_column: str, keys: Sequence[str]) -> list[Any]:
        rows, keys = [], list(dict.fromkeys(keys))
        for start in range(0, len(keys), PAGE):
            chunk = keys[start : start + PAGE]
            rows += await self._query(f"{select_where_column} IN ({_marks(chunk)})", chunk)
        return rows


def _by_state(select: str, select_parameters: Sequence[Any], where: JobFilter) -> tuple[str, list[Any]]:
    """`select`, narrowed to the filter once for each state. Each is a range of an index, so ordering only merges."""
    conditions, parameters = _conditions(where)
    states = dict.fromkeys(where.states or JobState)
    one = " AND ".join([select, *conditions, "duplicate_of = ''", "state = ?"])
    values = [value for state in states for value in (*select_parameters, *parameters, state.value)]
    return " UNION ALL ".join([one] * len(states)), values


def _conditions(where: JobFilter) -> tuple[list[str], list[Any]]:
    conditions, parameters = [], []
    if where.job_set is not None:
        conditions.append("job_set = ?")
        parameters.append(where.job_set)
    if where.queue is not None:
        # With a job set named, the concatenation keeps the planner on that set's index.
        conditions.append("queue = ?" if where.job_set is None else "queue || '' = ?")
        parameters.append(where.queue)
    return conditions, parameters


def _marks(values: Sequence[Any]) -> str:
    return ", ".join("?" * len(values))


def _shaped(rows: list[Any]) -> list[ShapedJob]:
    return [(JobRow(*row[:-1]), row[-1]) for row in rows]
