"""The calls behind armadactl's verbs that reach across job sets or queues."""

import msgspec

from armada_py.api.calls import Call, Outcome, PutQueue
from armada_py.state.states import JobState
from armada_py.views.answers import Explanation, ShareInfo


class Selection(msgspec.Struct, frozen=True):
    """Live jobs that match every field that is not empty. It names queues, an executor or both."""

    queues: tuple[str, ...] = ()
    executor: str = ""
    node: str = ""
    priority_classes: tuple[str, ...] = ()
    pools: tuple[str, ...] = ()
    states: tuple[JobState, ...] = ()


class CancelWhere(Call[Outcome], frozen=True):
    jobs: Selection
    reason: str = ""
    dry_run: bool = False


class PreemptWhere(Call[Outcome], frozen=True):
    """Of the selected jobs that hold room."""

    jobs: Selection
    reason: str = ""
    dry_run: bool = False


class CheckPuts(Call[None], frozen=True):
    """Fails if one of them, made in this order, would name a parent or a pool that does not exist."""

    requests: list[PutQueue]


class PoolReport(msgspec.Struct, frozen=True):
    nodes: int
    capacity: dict[str, str]
    allocated: dict[str, str]
    queues: dict[str, ShareInfo]


class Report(msgspec.Struct, frozen=True):
    pools: dict[str, PoolReport]
    waiting: list[Explanation]
    """In a queue's report, the first jobs in line that differ in what they ask for."""
    lines: list[str]
    """All of this, for people."""

    def __str__(self) -> str:
        return "\n".join(self.lines)


class ReportScheduling(Call[Report], frozen=True):
    """Each pool, with the queues that hold or want a part of it, or else the one that is named."""

    queue: str = ""
    idle_too: bool = False


class ReportQueue(Call[Report], frozen=True):
    queue: str
