"""When runs must be signalled for them to be dead by the lease's deadline."""

_MAX_MARGIN_S = 1.0


class Lease:
    def __init__(self, deadline: float, now: float) -> None:
        term_s = max(deadline - now, 0.0)
        # A killed process takes a moment to go.
        self.kill_at = deadline - min(term_s / 10, _MAX_MARGIN_S)
        # A long grace is cut, or it would stop runs whose renewal is not even late.
        self._max_grace_s = term_s / 5

    def term_at(self, grace_s: float) -> float:
        return self.kill_at - min(grace_s, self._max_grace_s)
