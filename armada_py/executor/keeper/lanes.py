"""The runs that take turns in one piece of room: one goes on, and the others wait for it."""

import math
from collections import deque
from collections.abc import Iterator

from armada_py.executor.keeper.messages import Start

PATIENCE_S = 0.25
"""A run that has waited for this long is withdrawn: what it follows is not as short as the scheduler thought."""


class Lanes:
    def __init__(self) -> None:
        self.waiting: dict[str, tuple[Start, float]] = {}
        """In the order of arrival, each with the time when it is overdue."""
        self._behind: dict[str, deque[str]] = {}
        """For each lane with a run going on, the runs that wait."""

    @property
    def due_at(self) -> float:
        return next(iter(self.waiting.values()))[1] if self.waiting else math.inf

    def enter(self, start: Start, now: float) -> bool:
        """Says whether it may begin at once."""
        if (behind := self._behind.get(start.lane)) is None:
            self._behind[start.lane] = deque()
            return True
        behind.append(start.run_id)
        self.waiting[start.run_id] = start, now + PATIENCE_S
        return False

    def is_followed(self, start: Start) -> bool:
        return bool(self._behind.get(start.lane))

    def leave(self, start: Start) -> Start | None:
        """For a run that has ended. Returns the next, which must now begin."""
        if behind := self._behind[start.lane]:
            return self.waiting.pop(behind.popleft())[0]
        del self._behind[start.lane]
        return None

    def withdraw(self, run_id: str) -> None:
        self._behind[self.waiting.pop(run_id)[0].lane].remove(run_id)

    def overdue(self, now: float) -> Iterator[str]:
        """Withdraw each before asking for the next."""
        while self.waiting and self.due_at <= now:
            yield next(iter(self.waiting))
