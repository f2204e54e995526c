"""How many jobs were submitted, started and ended in each stretch of time, for the dashboard's charts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from armada_py.events import EventSequence
from armada_py.events.build import NS_PER_S
from armada_py.state.fold import Folded, time_of
from armada_py.views.projection import Projection, Write
from armada_py.views.rows import ended_jobs
from armada_py.views.tables import TIMELINE, TIMELINE_COUNTS, TIMELINE_MIGRATIONS, TIMELINE_STEPS_S

_Tally = Counter[tuple[int, str, str, str]]
"""By second, queue, cause and column."""


def project(batch: Sequence[Folded]) -> Iterator[Write]:
    tally: _Tally = Counter()
    tally.update(_ends(batch))
    for folded in batch:
        _count_submits(folded, tally)
    rows: dict[tuple[int, int, str, str], Counter[str]] = defaultdict(Counter)
    for (at_s, queue, cause, column), count in tally.items():
        rows[0, 0, queue, ""][column] += count
        for step_s in TIMELINE_STEPS_S:
            rows[step_s, at_s - at_s % step_s, queue, cause][column] += count
    yield TIMELINE, [(*key, *(counts[column] for column in TIMELINE_COUNTS)) for key, counts in rows.items()]


def _ends(batch: Sequence[Folded]) -> Iterator[tuple[int, str, str, str]]:
    """A job's runs count once it has ended."""
    for job in ended_jobs(batch):
        queue = job.job_set.queue
        yield job.changed_ns // NS_PER_S, queue, job.ending.cause.value if job.ending else "", job.state
        for run in job.runs:
            if run.started_ns:
                yield run.started_ns // NS_PER_S, queue, "", "started"
                yield max(run.started_ns, run.ended_ns) // NS_PER_S, queue, "", "stopped"


def _count_submits(folded: Folded, tally: _Tally) -> None:
    """By the date of their message. An undated job's own would depend on how much had been folded since."""
    if not folded.message.payload:  # The jobs that a trimmed log begins with.
        tally.update((job.submitted_ns // NS_PER_S, job.job_set.queue, "", "submitted") for job in folded.changes)
    elif count := [*folded.changes.values()].count(None):
        at_ns = time_of(EventSequence.FromString(folded.message.payload).events[0])
        tally[at_ns // NS_PER_S, folded.queue, "", "submitted"] += count


projection = Projection("timeline", (TIMELINE,), TIMELINE_MIGRATIONS, project)
