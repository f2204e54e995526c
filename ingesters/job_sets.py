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
    steps = [
        (job.job_set, before, None if job.ending and job.duplicate_of else job.state)
        for job, before in changed_jobs(batch).items()
    ]
    for (job_set, before, after), count in Counter(steps).items():
        counts = moves[job_set.queue, job_set.name]
        counts[before] -= count
        counts[after] += count
    rows = [(*key, *(counts[state] for state in JobState)) for key, counts in moves.items()]
    yield JOB_SETS, rows
    yield QUEUE_COUNTS, [(queue, *counts) for queue, _, *counts in rows]


projection = Projection("job_sets", (JOB_SETS, QUEUE_COUNTS), JOB_SETS_MIGRATIONS, project)
