"""Resource time and cost, by day in UTC, queue and owner. Sums are whole numbers, so that their order cannot matter."""

from collections.abc import Callable, Iterable, Sequence

from armada_py.events.build import NS_PER_S
from armada_py.spec.quantities import CPU, GPU, MEMORY
from armada_py.spec.terms import terms_of
from armada_py.state.model import Job
from armada_py.views.database import Database
from armada_py.views.projection import Table
from armada_py.views.workloads import UsageInfo

DAY_NS = 86400 * NS_PER_S
_FIGURES = ("runs", "cpu_ms", "memory_mib_s", "gpu_ms", "cost_millionths")
_MAX_DAYS = 3660
_MAX_FIGURE = 1 << 50
"""Of one run on one day. Anyone who can write to the log can claim anything, and the sums must still fit."""

DAILY_USAGE = Table("daily_usage", ("day", "queue", "owner", *_FIGURES), key=("day", "queue", "owner"), merge="add")
MIGRATIONS = (
    (
        """CREATE TABLE daily_usage (
            day BIGINT NOT NULL, queue TEXT NOT NULL, owner TEXT NOT NULL,
            runs BIGINT NOT NULL, cpu_ms BIGINT NOT NULL, memory_mib_s BIGINT NOT NULL, gpu_ms BIGINT NOT NULL,
            cost_millionths BIGINT NOT NULL,
            PRIMARY KEY (day, queue, owner))""",
    ),
)
_MAX_OWNER = 255

Tally = dict[tuple[int, str, str], list[int]]


def tally_of(jobs: Iterable[Job], now_ns: int = 0) -> Tally:
    """Live runs count until `now_ns`. A run counts on the day of its start, and its time on each day that it spans."""
    tally: Tally = {}
    for job in jobs:
        for run in job.runs:
            # Storage is held, and paid for, while data is staged in.
            start_ns = (run.progress and run.pending_ns) or run.started_ns
            if not start_ns:
                continue
            end_ns, first = max(now_ns if run.live else run.ended_ns, start_ns), start_ns // DAY_NS
            amounts = dict((terms_of(run.shape) if run.shape else job.shape.terms).requirements.resources)
            cpu, memory, gpu = amounts.get(CPU, 0), run.memory_milli or amounts.get(MEMORY, 0), amounts.get(GPU, 0)
            for day in range(first, min(end_ns // DAY_NS, first + _MAX_DAYS) + 1):
                length_ns = min(end_ns, (day + 1) * DAY_NS) - max(start_ns, day * DAY_NS)
                sums = tally.setdefault((day, job.job_set.queue, job.owner[:_MAX_OWNER]), [0] * len(_FIGURES))
                sums[0] += day == first
                sums[1] += min(cpu * length_ns // NS_PER_S, _MAX_FIGURE)
                if memory or gpu or run.price:
                    sums[2] += min(memory * length_ns // NS_PER_S // (1000 << 20), _MAX_FIGURE)
                    sums[3] += min(gpu * length_ns // NS_PER_S, _MAX_FIGURE)
                    sums[4] += round(min(run.price * length_ns / 3.6e6, _MAX_FIGURE))
    return tally


async def usage(database: Database, days: range, live: Callable[[], Tally]) -> list[UsageInfo]:
    """Of the jobs that have ended, with those that are `live` once the view has been read."""
    sums = ", ".join(f"sum({name})" for name in _FIGURES)
    sql = f"SELECT queue, owner, {sums} FROM daily_usage WHERE day >= ? AND day < ? GROUP BY queue, owner"
    rows = [*await database.query(sql, (days.start, days.stop))]
    rows += ((queue, owner, *figures) for (day, queue, owner), figures in live().items() if day in days)
    totals: dict[tuple[str, str], Sequence[int]] = {}
    for queue, owner, *figures in rows:
        earlier = totals.get((queue, owner), [0] * len(_FIGURES))
        totals[queue, owner] = [one + int(other) for one, other in zip(earlier, figures, strict=True)]
    return [
        UsageInfo(
            queue=queue,
            owner=owner,
            runs=runs,
            cpu_hours=cpu_ms / 3.6e6,
            memory_gib_hours=memory_mib_s / 1024 / 3600,
            gpu_hours=gpu_ms / 3.6e6,
            cost=cost / 1e6,
        )
        for (queue, owner), (runs, cpu_ms, memory_mib_s, gpu_ms, cost) in sorted(totals.items())
    ]
