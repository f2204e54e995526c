"""What the overview asks of the views. Each answer reads a few rows for each queue, however many jobs there are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from armada_py.state.states import Cause, JobState
from armada_py.views.database import Database, marks
from armada_py.views.tables import TIMELINE, TIMELINE_COUNTS, TIMELINE_STEPS_S

Among = Sequence[str] | None
"""Queues. None stands for all."""

ENDS = tuple(state for state in JobState if state.ended)
FAILURES = (JobState.FAILED, JobState.PREEMPTED, JobState.REJECTED)
_NO_DUPLICATE = f"cause <> '{Cause.DUPLICATE}'"


class Column(NamedTuple):
    """One stretch of time."""

    at_s: int
    live: int
    running: int
    """Both as they were at its end. Only the runs of jobs that have ended since are in the second."""
    ended: dict[JobState, int]


class Failures(NamedTuple):
    cause: str
    count_by_queue: dict[str, int]
    latest: str | None
    """A job's id, unless it has been pruned."""


def among_queues(among: Among, column: str = "queue") -> tuple[str, list[Any]]:
    """A condition and its parameters."""
    if among is None:
        return "TRUE", []
    return f"{column} IN ({marks(len(among))})" if among else "FALSE", list(among)


class Timeline:
    def __init__(self, database: Database, among: Among) -> None:
        self._database = database
        self._among, self._queues = among_queues(among, "queue || ''")

    async def exists(self) -> bool:
        """A server does not make this view: the first ingester that writes it does."""
        return await self._database.call(lambda connection: connection.has_table(TIMELINE.name))

    async def last_change_s(self, now_s: int) -> int | None:
        """To within the second finest step."""
        sql = "SELECT at_s FROM timeline WHERE step_s = ? AND at_s <= ? ORDER BY at_s DESC LIMIT 1"
        return next((at_s for (at_s,) in await self._database.query(sql, (TIMELINE_STEPS_S[1], now_s))), None)

    async def columns(self, now_s: int, width_s: int, count: int) -> list[Column]:
        """The last holds `now_s`. They are worked out backwards from the totals, so nothing earlier is read."""
        first_s = now_s - now_s % width_s - (count - 1) * width_s
        sums = ", ".join(f"sum({column})" for column in TIMELINE_COUNTS)
        sums += f", sum(CASE WHEN {_NO_DUPLICATE} THEN 0 ELSE rejected END)"
        # One statement, so that no write comes between the totals and the rest.
        sql = (
            f"SELECT -1, {sums} FROM timeline WHERE step_s = 0 AND {self._among} GROUP BY step_s UNION ALL"
            f" SELECT (at_s - ?) / ?, {sums} FROM timeline WHERE step_s = ? AND at_s >= ? AND {self._among} GROUP BY 1"
        )
        parameters = [*self._queues, first_s, width_s, _step_for(width_s), first_s, *self._queues]
        rows = {row[0]: [*map(int, row[1:])] for row in await self._database.query(sql, parameters)}
        nothing = [0] * (len(TIMELINE_COUNTS) + 1)
        submitted, _, _, *ends, _ = rows.pop(-1, nothing)
        live, running, columns = submitted - sum(ends), 0, []
        for index in sorted({*rows, *range(count)}, reverse=True):  # Clocks may have dated some rows after now.
            submitted, started, stopped, *ends, duplicates = rows.get(index, nothing)
            if index < count:
                ended = dict(zip(ENDS, ends, strict=True))
                ended[JobState.REJECTED] -= duplicates
                columns.append(Column(first_s + index * width_s, live, running, ended))
            live, running = live - submitted + sum(ends), running - started + stopped
        return columns[::-1]

    async def failures(self, since_s: int) -> list[Failures]:
        """The commonest cause first. `since_s` is a multiple of the coarsest step."""
        failed = " + ".join(FAILURES)
        sql = (
            f"SELECT cause, queue, sum({failed}) FROM timeline WHERE step_s = ? AND at_s >= ?"
            f" AND {failed} > 0 AND {_NO_DUPLICATE} AND {self._among} GROUP BY cause, queue ORDER BY 3 DESC"
        )
        counts: dict[str, dict[str, int]] = {}
        for cause, queue, count in await self._database.query(sql, [TIMELINE_STEPS_S[-1], since_s, *self._queues]):
            counts.setdefault(cause, {})[queue] = int(count)
        found = [Failures(cause, each, await self._latest(cause, [*each])) for cause, each in counts.items()]
        return sorted(found, key=lambda each: (-sum(each.count_by_queue.values()), each.cause))

    async def _latest(self, cause: str, queues: list[str]) -> str | None:
        """In the few queues that it struck most."""
        one = (
            "SELECT * FROM (SELECT changed_ns, job_id FROM jobs WHERE cause <> '' AND cause = ? AND queue || '' = ?"
            " ORDER BY changed_ns DESC LIMIT 1) AS one"
        )
        parameters = [value for queue in queues[:8] for value in (cause, queue)]
        rows = await self._database.query(" UNION ALL ".join([one] * (len(parameters) // 2)), parameters)
        return str(max(rows)[1]) if rows else None


def _step_for(width_s: int) -> int:
    return max(step_s for step_s in TIMELINE_STEPS_S if width_s % step_s == 0)
