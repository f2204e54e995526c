"""Heartbeats, which stay off the log, and the verdicts on them, which go on it. Times are monotonic seconds."""

import math
from collections.abc import Mapping

from armada_py.events import pb
from armada_py.state.model import Executor

_SILENT_AFTER = 0.3
"""The part of a lease term without a heartbeat after which an executor gets no more work."""
_LONGEST_SILENCE_S = 20


class Liveness:
    def __init__(self, lease_timeout_s: float, now_s: float, promised_s: float = 0) -> None:
        """No lease expires before `promised_s` have passed."""
        self._promised_until_s = now_s + promised_s
        self._lease_timeout_s = lease_timeout_s
        self._silence_s = min(lease_timeout_s * _SILENT_AFTER, _LONGEST_SILENCE_S)
        self._listening_since_s = now_s
        self._heard_s: dict[str, float] = {}
        self._first_seen_s: dict[tuple[str, str], float] = {}
        self._leaving: set[str] = set()
        self.next_check_s = now_s
        """No verdict can change before this, unless an executor's heartbeat or registration changes it."""

    def heard(self, executor: str, now_s: float, *, leaving: bool = False) -> None:
        self._heard_s[executor] = now_s
        if leaving:
            self._leaving.add(executor)
        else:
            self._leaving.discard(executor)

    def check_soon(self, now_s: float) -> None:
        self.next_check_s = min(self.next_check_s, now_s)

    def verdicts(self, executors: Mapping[str, Executor], now_s: float) -> dict[str, pb.ExecutorStatus]:
        """The executors whose folded status is no longer right."""
        if now_s < self.next_check_s:
            return {}
        if now_s - self.next_check_s > self._silence_s:
            # We were the ones away: paused, or cut off from the log. Everyone gets a fresh term.
            self._listening_since_s = now_s
        self.next_check_s = math.inf
        statuses = {executor.id: self._status(executor, now_s) for executor in executors.values()}
        if self.next_check_s < math.inf:  # A pause shows only as a late check, so no pause may fit between two.
            self.next_check_s = min(self.next_check_s, now_s + self._silence_s / 2)
        return {name: status for name, status in statuses.items() if status != executors[name].status}

    def _status(self, executor: Executor, now_s: float) -> pb.ExecutorStatus:
        heard_s = self._heard_s.get(executor.id, -math.inf)
        first_seen_s = self._first_seen_s.setdefault((executor.id, executor.instance), now_s)
        since_s = max(heard_s, first_seen_s, self._listening_since_s)
        was_heard = now_s < heard_s + self._silence_s
        lost_s = max(since_s + self._lease_timeout_s, self._promised_until_s)
        if now_s >= lost_s or (executor.status == pb.EXECUTOR_LOST and not was_heard):
            return pb.EXECUTOR_LOST
        in_grace = executor.status == pb.EXECUTOR_READY and now_s < since_s + self._silence_s
        ready = (was_heard or in_grace) and executor.id not in self._leaving
        self.next_check_s = min(self.next_check_s, since_s + self._silence_s if ready else lost_s)
        return pb.EXECUTOR_READY if ready else pb.EXECUTOR_SILENT
