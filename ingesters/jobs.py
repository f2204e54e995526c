"""One row for each job, and one for each distinct shape."""

from collections.abc import Iterator, Sequence

from armada_py.state.fold import Folded
from armada_py.views.projection import Projection, Write
from armada_py.views.rows import changed_jobs, digest_of, job_row
from armada_py.views.tables import JOBS, JOBS_MIGRATIONS, SHAPES


def project(batch: Sequence[Folded]) -> Iterator[Write]:
    jobs = changed_jobs(batch)
    shapes = dict.fromkeys(job.shape.data for job, before in jobs.items() if before is None)
    yield SHAPES, [(digest_of(data), data) for data in shapes]
    yield JOBS, [job_row(job) for job in jobs]


projection = Projection("jobs", (JOBS, SHAPES), JOBS_MIGRATIONS, project)
