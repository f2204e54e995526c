"""One row for each job, and one for each distinct shape."""

from collections.abc import Iterator, Sequence

from armada_py.state.fold import Folded
from armada_py.views.projection import Projection, Write
from armada_py.views.rows import changed_jobs, digests_of, job_values
from armada_py.views.tables import JOBS, JOBS_MIGRATIONS, SHAPES


def project(batch: Sequence[Folded]) -> Iterator[Write]:
    jobs = changed_jobs([folded for folded in batch if not folded.only_accepts])
    data = {shape: shape.data for shape in {job.shape for job in jobs}}
    digests = dict(zip(data, map(digests_of, data.values()), strict=True))
    new = {job.shape for job, before in jobs.items() if before is None}
    new.update(job.shape for folded in batch if folded.resized for job in folded.changes)
    yield SHAPES, [(digests[shape][0], data[shape]) for shape in new]
    yield JOBS, [job_values(job, digests[job.shape]) for job in jobs]


projection = Projection("jobs", (JOBS, SHAPES), JOBS_MIGRATIONS, project)
