"""How many jobs each job set and each queue has in each state. Duplicates are not jobs, and are not counted."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from armada_py.state.fold import Folded
from armada_py.state.states import JobState
from armada_py.views.projection import Projection, Write
from armada_py.views.rows import changed_jobs
from armada_py.views.tables import JOB_SETS, JOB_SETS_MIGRATIONS, QUEUE_COUNTS


def project(batch: Sequence[Folded]) -> Iterator[Write]:
    moves: dict[tuple[str, str], Counter[JobState | None]] = defaultdict(Counter)
    for job, before in changed_jobs(batch).items():
        counts = moves[job.job_set.queue, job.job_set.name]
        counts[before] -= 1
        counts[None if job.duplicate_of else job.state] += 1
    rows = [(*key, *(counts[state] for state in JobState)) for key, counts in moves.items()]
    yield JOB_SETS, rows
    yield QUEUE_COUNTS, [(queue, *counts) for queue, _, *counts in rows]


projection = Projection("job_sets", (JOB_SETS, QUEUE_COUNTS), JOB_SETS_MIGRATIONS, project)
