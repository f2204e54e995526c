"""The resource time and cost of the jobs that have ended."""

from collections.abc import Iterator, Sequence

from armada_py.state.fold import Folded
from armada_py.views.projection import Projection, Write
from armada_py.views.rows import ended_jobs
from armada_py.views.usage import DAILY_USAGE, MIGRATIONS, tally_of


def project(batch: Sequence[Folded]) -> Iterator[Write]:
    yield DAILY_USAGE, [(*key, *sums) for key, sums in tally_of(ended_jobs(batch)).items()]


projection = Projection("daily_usage", (DAILY_USAGE,), MIGRATIONS, project)
