"""A view of your own: for each queue and day, how many jobs ended, and for how long their runs ran."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from armada_py.state.fold import Folded
from armada_py.views.projection import Projection, Table, Write
from armada_py.views.rows import changed_jobs, job_row, run_rows

USAGE = Table("usage", ("queue", "day", "jobs", "run_ms"), key=("queue", "day"), merge="add")
MIGRATIONS = (("CREATE TABLE usage (queue TEXT, day TEXT, jobs BIGINT, run_ms BIGINT, PRIMARY KEY (queue, day))",),)


def project(batch: Sequence[Folded]) -> Iterator[Write]:
    rows = []
    for job in changed_jobs(batch):
        # A job never changes once it has ended, so it passes this test in just one batch.
        if job.state.ended and not job.duplicate_of:
            row = job_row(job)
            day = datetime.fromtimestamp(row.changed_ns // 10**9, UTC).date()
            run_ns = sum(max(0, run.ended_ns - run.started_ns) for run in run_rows(job) if run.started_ns)
            rows.append((row.queue, day.isoformat(), 1, run_ns // 10**6))
    yield USAGE, rows


projection = Projection("usage", (USAGE,), MIGRATIONS, project)
