"""One row for each attempt at a job."""

from collections.abc import Iterator, Sequence

from armada_py.state.fold import Folded
from armada_py.views.projection import Projection, Write
from armada_py.views.rows import changed_jobs, run_rows
from armada_py.views.tables import RUNS, RUNS_MIGRATIONS


def project(batch: Sequence[Folded]) -> Iterator[Write]:
    yield RUNS, [row for job in changed_jobs(batch) if job.runs for row in run_rows(job)]


projection = Projection("runs", (RUNS,), RUNS_MIGRATIONS, project)
