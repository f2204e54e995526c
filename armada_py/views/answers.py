"""What the scheduler tells users about its decisions, in Python and as JSON. These names and keys are public."""

from datetime import datetime

import msgspec

from armada_py import markup
from armada_py.state.states import JobState


class Explanation(msgspec.Struct, frozen=True, kw_only=True):
    """Why a job waits, or why it ended."""

    job_id: str
    state: JobState
    reason: str
    """One word: `room`, `limit`, `dependency` and so on, or for an ended job its cause."""
    message: str
    ahead: int | None
    """How many jobs of its queue come before it, if it stands in line."""
    estimated_start: datetime | None
    lines: list[str]
    """All of this, for people."""

    def __str__(self) -> str:
        return "\n".join(self.lines)

    def _repr_html_(self) -> str:
        return markup.table([self.job_id], ([line] for line in self.lines))


class Preview(msgspec.Struct, frozen=True, kw_only=True):
    """What would become of a job if it were submitted now."""

    name: str
    array_index: int | None
    outcome: str
    """`starts`, `preempts` (it starts once others have stopped), `waits`, `rejected`, `cancelled` or `duplicate`."""
    node: str | None
    preempts: list[str]
    """The ids of the jobs that would be stopped for it. A gang's are given with its first member."""
    message: str


class ShareInfo(msgspec.Struct, frozen=True, kw_only=True):
    """A queue's standing in one pool. Each figure is a fraction of the resource that it counts for most in."""

    fair_share: float
    actual_share: float
    demand: float
    """What its running and waiting jobs would hold together, within its limits. It can pass 1."""
    past_share: float
