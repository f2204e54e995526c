"""The questions that the views answer. Users' text reaches SQL only as parameters."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

import msgspec

from armada_py.errors import InvalidInputError
from armada_py.state.model import MAX_INT
from armada_py.state.states import JobState
from armada_py.views.database import Database, marks
from armada_py.views.info import JobSetInfo
from armada_py.views.rows import digest_of
from armada_py.views.tables import JobRow, RunRow

ShapedJob = tuple[JobRow, bytes]
"""A job's row, and its shape in full."""

PAGE = 500
COLUMNS = ", ".join(JobRow._fields)
SHAPE = "(SELECT data FROM shapes WHERE digest = shape)"
_SHAPED = f"SELECT {COLUMNS}, {SHAPE}"
_RUNS = f"SELECT {', '.join(RunRow._fields)} FROM runs"
ORDER = ("submitted_ns", "job_id", "log_partition", "ordinal")
KEY = ", ".join(ORDER)
NEWEST_FIRST = ", ".join(f"{column} DESC" for column in ORDER)
_EVENT_PAGE = 16
_EVENT_PAGE_BYTES = 1 << 16
_MOST_QUEUES_MERGED = 8

_Range = dict[str, Any]
"""Conditions, each with its parameter or a tuple of them, under which one index gives jobs as submitted."""


class JobFilter(msgspec.Struct, frozen=True):
    queue: str | None = None
    job_set: str | None = None
    states: tuple[JobState, ...] = ()
    among: tuple[str, ...] | None = None
    """Only in these queues. It counts where `queue` is not given."""


class Queries:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._query = database.query

    async def list_jobs(self, where: JobFilter, limit: int | None = None) -> AsyncIterator[list[ShapedJob]]:
        """Pages of jobs in the order of submission; with `limit`, of the last that many. Duplicates are left out."""
        if limit is not None and limit < 0:
            raise InvalidInputError(f"a limit cannot be negative, and {limit} is")
        if not (ranges := await self.ranges(where)):
            return
        after: Sequence[Any] = (-1, "", 0, 0)
        if limit is not None:
            limit = min(limit, MAX_INT - 1)
            newest, parameters = _first(KEY, ranges, None, limit + 1)
            last_left_out = f"SELECT * FROM ({newest}) AS newest ORDER BY {NEWEST_FIRST} LIMIT 1 OFFSET ?"
            after = next(iter(await self._query(last_left_out, [*parameters, limit])), after)
        left = limit
        while left != 0:
            page, parameters = _first(COLUMNS, ranges, after, min(PAGE, left or PAGE))
            jobs = _shaped(await self._query(f"{_SHAPED} FROM ({page}) AS page ORDER BY {KEY}", parameters))
            if not jobs:
                return
            yield jobs
            after = [getattr(jobs[-1][0], column) for column in ORDER]
            left = None if left is None else left - len(jobs)

    async def jobs(self, job_ids: Sequence[str]) -> dict[str, ShapedJob]:
        """Of several jobs with one id, the last that the scheduler did not reject stands for it."""
        found = await self.all_with(job_ids)
        by_id = {job[0].job_id: job for job in sorted(found, key=lambda job: _standing(job[0]))}
        return {job_id: by_id[job_id] for job_id in job_ids if job_id in by_id}

    async def all_with(self, job_ids: Sequence[str]) -> list[ShapedJob]:
        return _shaped(await self._by_keys(f"{_SHAPED} FROM jobs WHERE job_id", job_ids))

    async def queues_of(self, job_ids: Sequence[str]) -> list[tuple[str, str]]:
        """Each id with its queue, for every job that has one of them."""
        return await self._by_keys("SELECT job_id, queue FROM jobs WHERE job_id", job_ids)

    async def jobs_by_external_uri(self, queue: str, job_set: str, uri: str) -> list[JobRow]:
        sql = (
            f"SELECT {COLUMNS} FROM jobs"
            " WHERE external_uri_digest = ? AND queue || '' = ? AND job_set || '' = ? AND duplicate_of = ''"
        )
        rows = await self._query(sql, (digest_of(uri.encode(errors="surrogatepass")), queue, job_set))
        return sorted((JobRow(*row) for row in rows), key=_standing)

    async def runs_of(self, job_ids: Sequence[str]) -> list[RunRow]:
        """The runs of the job that stands for each id, in the order of their attempts."""
        keys = {(row.job_id, row.log_partition, row.ordinal) for row, _ in (await self.jobs(job_ids)).values()}
        runs = (RunRow(*row) for row in await self._by_keys(f"{_RUNS} WHERE job_id", job_ids))
        return sorted(run for run in runs if (run.job_id, run.log_partition, run.ordinal) in keys)

    async def runs(self, run_ids: Sequence[str]) -> list[RunRow]:
        return [RunRow(*row) for row in await self._by_keys(f"{_RUNS} WHERE run_id", run_ids)]

    async def job_set(self, queue: str, job_set: str) -> JobSetInfo:
        return JobSetInfo(queue=queue, job_set=job_set, counts=await self.counts(JobFilter(queue, job_set)))

    async def counts(self, where: JobFilter) -> dict[JobState, int]:
        matches = {"queue = ?": where.queue, "job_set = ?": where.job_set}
        conditions = " AND ".join(condition for condition, value in matches.items() if value is not None) or "TRUE"
        sums = ", ".join(f"coalesce(sum({state}), 0)" for state in JobState)
        parameters = [value for value in matches.values() if value is not None]
        if where.queue is None and where.among is not None:
            conditions += f" AND queue IN ({marks(len(where.among))})" if where.among else " AND FALSE"
            parameters += where.among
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
        """The next few of a job set's sequences from ordinal `start` on, each with its ordinal.

        A reader that stalls holds on to these, so large ones come one at a time.
        """
        later = "FROM events WHERE queue = ? AND job_set = ? AND log_partition = ? AND ordinal >= ?"
        sizes = f"SELECT ordinal, length(sequence) AS size {later} ORDER BY ordinal LIMIT {_EVENT_PAGE}"
        offsets = f"SELECT ordinal, sum(size) OVER (ORDER BY ordinal) - size AS skipped FROM ({sizes}) AS sizes"
        last = f"SELECT max(ordinal) FROM ({offsets}) AS offsets WHERE skipped < {_EVENT_PAGE_BYTES}"
        sql = f"SELECT ordinal, sequence {later} AND ordinal <= ({last}) ORDER BY ordinal"
        return await self._query(sql, (queue, job_set, partition, start) * 2)

    async def ranges(self, where: JobFilter) -> list[_Range]:
        """An index is of no use for a column unless both or neither concatenate it, so the planner has one to pick."""
        states = [state.value for state in dict.fromkeys(where.states or JobState)]
        if where.queue is None and where.among is not None:
            if len(where.among) <= _MOST_QUEUES_MERGED:
                each = [JobFilter(queue, where.job_set, where.states) for queue in where.among]
                return [one for narrower in each for one in await self.ranges(narrower)]
            among = {f"queue || '' IN ({marks(len(where.among))})": where.among}
            return [one | among for one in await self.ranges(JobFilter(None, where.job_set, where.states))]
        if where.job_set is None:
            if where.queue is None:
                return [{"state || '' = ?": state} for state in states]
            return [{"queue = ?": where.queue, "state = ?": state} for state in states]
        queues = [where.queue] if where.queue is not None else await self._queues_with(where.job_set)
        if len(queues) > _MOST_QUEUES_MERGED:  # So common a name is soon found among all jobs.
            return [{"job_set || '' = ?": where.job_set, "state || '' = ?": state} for state in states]
        return [
            {"job_set = ?": where.job_set, "queue || '' = ?": queue, "state = ?": state}
            for queue in queues
            for state in states
        ]

    async def _queues_with(self, job_set: str) -> list[str]:
        sql = "SELECT queue FROM job_sets WHERE job_set = ? LIMIT ?"
        return [queue for (queue,) in await self._query(sql, (job_set, _MOST_QUEUES_MERGED + 1))]

    async def _by_keys(self, select_where_column: str, keys: Sequence[str]) -> list[Any]:
        rows, keys = [], list(dict.fromkeys(keys))
        for start in range(0, len(keys), PAGE):
            chunk = keys[start : start + PAGE]
            rows += await self._query(f"{select_where_column} IN ({marks(len(chunk))})", chunk)
        return rows


def _first(columns: str, ranges: list[_Range], after: Sequence[Any] | None, count: int) -> tuple[str, list[Any]]:
    """The first jobs after a key, or with no key the newest. Each range gives at most `count`."""
    later = [] if after is None else [f"({KEY}) > ({marks(len(after))})"]
    ordered = f"ORDER BY {NEWEST_FIRST if after is None else KEY} LIMIT ?"
    one = " AND ".join([f"SELECT {columns} FROM jobs WHERE duplicate_of = ''", *ranges[0], *later])
    merged = " UNION ALL ".join([f"SELECT * FROM ({one} {ordered}) AS one"] * len(ranges))
    parameters = [value for each in ranges for value in (*_flat(each), *(after or ()), count)]
    return f"{merged} {ordered}", [*parameters, count]


def _flat(conditions: _Range) -> list[str]:
    return [value for each in conditions.values() for value in (each if isinstance(each, tuple) else (each,))]


def _standing(job: JobRow) -> tuple[bool, int, int, int]:
    return job.state != JobState.REJECTED, job.submitted_ns, job.log_partition, job.ordinal


def _shaped(rows: list[Any]) -> list[ShapedJob]:
    return [(JobRow(*row[:-1]), row[-1]) for row in rows]
